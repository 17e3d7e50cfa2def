package streamapi

// The aggregated API.
const (
	Group        = "streams.commandrun.dev"
	Version      = "v1alpha1"
	GroupVersion = Group + "/" + Version
	// APIServiceName is the object that registers it with the API server.
	APIServiceName = Version + "." + Group
	// BasePath is its discovery document, and the prefix of its resources.
	BasePath = "/apis/" + GroupVersion
)

// ParamUID makes a request about a run fail with 404 if another run has taken its name.
const ParamUID = "uid"
