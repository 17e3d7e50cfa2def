package v1alpha1

import corev1 "k8s.io/api/core/v1"

// Runner describes the pod that commands run in.
type Runner struct {
	// image is the container image to run in. Its entrypoint is not used and it needs no shell.
	// Alone, it gives a pod that passes the restricted Pod Security level and has no token. Beside
	// podTemplateName or workload, it replaces the image of the container that commands run in.
	// +optional
	// +kubebuilder:validation:MaxLength=512
	// +kubebuilder:validation:Pattern=`^[!-~]+$`
	Image string `json:"image,omitempty"`

	// podTemplateName names a PodTemplate in this namespace that is labelled
	// commandrun.dev/usable=true. Commands run in its first container.
	// +optional
	PodTemplateName ObjectName `json:"podTemplateName,omitempty"`

	// runAs is the user: image (the image's own), root, a name in the image's passwd file, or UID[:GID].
	// Unset, it is 65532 (on OpenShift, the namespace's first user), and a template or workload keeps its own.
	// Root, a name, and an image whose user is root or not a number need the namespace label
	// commandrun.dev/allow-root=true. On a run in a pool or a workspace it is the user of that run
	// alone, and needs a pod whose runAs is root or a name.
	// +optional
	RunAs RunAs `json:"runAs,omitempty"`

	// resources of the container. What is left out comes from the namespace's LimitRange, or else
	// from the installation's defaults. Beside podTemplateName or workload, it fills in what that leaves open.
	// +optional
	Resources *Resources `json:"resources,omitempty"`

	// network is what the pod may reach, with image, podTemplateName or workload. Public, the default, allows
	// DNS and public addresses. None allows nothing, and is refused where the cluster does not
	// enforce NetworkPolicies. Cluster leaves it to the namespace's own
	// policies, and needs the namespace label commandrun.dev/allow-cluster-network=true. With a
	// workload, Cluster is the default and needs no label.
	// +optional
	Network Network `json:"network,omitempty"`
}

// Workload names an application in the same namespace that is labelled commandrun.dev/usable=true.
type Workload struct {
	// kind is Deployment, StatefulSet, DaemonSet, Job or CronJob.
	Kind WorkloadKind `json:"kind"`

	// name of the workload.
	Name ObjectName `json:"name"`

	// container is the one whose settings commands get. The default is the one that kubectl would choose:
	// that of the annotation kubectl.kubernetes.io/default-container, or else the first.
	// +optional
	// +kubebuilder:validation:MaxLength=63
	// +kubebuilder:validation:Pattern=`^[a-z0-9]([-a-z0-9]*[a-z0-9])?$`
	Container string `json:"container,omitempty"`
}

// WorkloadKind is a kind that has a template for its pods.
// +kubebuilder:validation:Enum=Deployment;StatefulSet;DaemonSet;Job;CronJob
type WorkloadKind string

// The kinds of workload.
const (
	KindDeployment  WorkloadKind = "Deployment"
	KindStatefulSet WorkloadKind = "StatefulSet"
	KindDaemonSet   WorkloadKind = "DaemonSet"
	KindJob         WorkloadKind = "Job"
	KindCronJob     WorkloadKind = "CronJob"
)

// RunAs is image, root, a user's name, or UID[:GID].
// +kubebuilder:validation:MaxLength=64
// +kubebuilder:validation:Pattern=`^([a-zA-Z_][-a-zA-Z0-9_.]*|[0-9]{1,10}(:[0-9]{1,10})?)$`
type RunAs string

// The values of RunAs that are not a user's name or number.
const (
	RunAsImage RunAs = "image"
	RunAsRoot  RunAs = "root"
)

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
