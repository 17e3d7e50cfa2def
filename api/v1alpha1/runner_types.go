package v1alpha1

import corev1 "k8s.io/api/core/v1"

// Runner describes the pod that commands run in.
type Runner struct {
	// image is the container image to run in. Its entrypoint is not used and it needs no shell.
	// The pod passes the restricted Pod Security level, runs as user 65532 (on OpenShift, as the
	// namespace's first user) and has no token.
	// +optional
	// +kubebuilder:validation:MaxLength=512
	// +kubebuilder:validation:Pattern=`^[!-~]+$`
	Image string `json:"image,omitempty"`

	// podTemplateName names a PodTemplate in this namespace that is labelled
	// commandrun.dev/usable=true. Commands run in its first container.
	// +optional
	PodTemplateName ObjectName `json:"podTemplateName,omitempty"`

	// resources of the container, with image. What is left out comes from the namespace's
	// LimitRange, or else from the installation's defaults.
	// +optional
	Resources *Resources `json:"resources,omitempty"`

	// network is what the pod may reach, with image or podTemplateName. Public, the default, allows
	// DNS and public addresses. None allows nothing, and is refused where the cluster does not
	// enforce NetworkPolicies. Cluster leaves it to the namespace's own
	// policies, and needs the namespace label commandrun.dev/allow-cluster-network=true.
	// +optional
	Network Network `json:"network,omitempty"`
}

// ObjectName is the name of an object in the same namespace.
// +kubebuilder:validation:MaxLength=253
// +kubebuilder:validation:Pattern=`^[a-z0-9]([-a-z0-9.]*[a-z0-9])?$`
type ObjectName string

// Resources are a container's requests and limits.
type Resources struct {
	// limits are the most that the container may use, for example `memory: 1Gi`.
	// +optional
	// +kubebuilder:validation:MaxProperties=16
	Limits corev1.ResourceList `json:"limits,omitempty"`

	// requests are what the scheduler reserves, for example `cpu: 100m`.
	// +optional
	// +kubebuilder:validation:MaxProperties=16
	Requests corev1.ResourceList `json:"requests,omitempty"`
}

// Network is what a pod may reach.
// +kubebuilder:validation:Enum=Public;None;Cluster
type Network string

// The network modes.
const (
	NetworkPublic  Network = "Public"
	NetworkNone    Network = "None"
	NetworkCluster Network = "Cluster"
)
