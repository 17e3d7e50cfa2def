package podlayout

import "strings"

// Plan is what the seeder and the agent are told about their pod.
type Plan struct {
	// RunAs is "image", "root" or a user's name. It is empty where the pod's spec alone sets the user.
	RunAs string `json:"runAs,omitempty"`
	// AsApp gives commands the container's own working directory and home, as an application has them.
	AsApp bool `json:"asApp,omitempty"`
	// UserDatabase asks for a passwd and a group file that have the pod's user.
	UserDatabase bool   `json:"userDatabase,omitempty"`
	Seeds        []Seed `json:"seeds,omitempty"`
	// Kept are the directories that last as long as /workspace does.
	Kept []string `json:"kept,omitempty"`
	// Storage is set if they outlive the pod.
	Storage bool `json:"storage,omitempty"`
	// StorageBytes is the size that was asked for that storage.
	StorageBytes int64 `json:"storageBytes,omitempty"`
}

// RunAsImage is the Plan.RunAs that is no user's name.
const RunAsImage = "image"

// Seed is a directory of the image that a part of a volume stands in for.
type Seed struct {
	Path    string `json:"path"`
	Volume  string `json:"volume"`
	SubPath string `json:"subPath"`
}

// IsWithin reports whether a clean path is the directory, or lies below it.
func IsWithin(path, directory string) bool {
	return strings.HasPrefix(path+"/", strings.TrimSuffix(directory, "/")+"/")
}

// Announcement is what an installer sends, as JSON, over a TLS connection that presents the agent's key and
// has the ticket for its server name.
type Announcement struct {
	Token string `json:"token"`
	PodIP string `json:"podIP"`
}

// ExitUnkeepable is the seeder's exit code when the image has no directory where one is to be kept.
const ExitUnkeepable = 65

// StartsAtHome reports whether a user's path starts in their home directory.
func StartsAtHome(path string) bool {
	return path == "~" || strings.HasPrefix(path, "~/")
}
