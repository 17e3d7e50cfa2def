package v1alpha1

import (
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
)

// MaxConcurrentRuns is how many runs a workspace executes at once. More wait, oldest first.
const MaxConcurrentRuns = 64

// CommandWorkspace is one pod that many runs share, so that files and background processes last
// between them.
//
// +kubebuilder:object:root=true
// +kubebuilder:subresource:status
// +kubebuilder:resource:shortName=cmdws,categories=commandrun-all
// +kubebuilder:printcolumn:name="Status",type=string,JSONPath=`.status.conditions[?(@.type=="Ready")].reason`
// +kubebuilder:printcolumn:name="Pod",type=string,JSONPath=`.status.podName`
// +kubebuilder:printcolumn:name="Age",type=date,JSONPath=`.metadata.creationTimestamp`
// +kubebuilder:printcolumn:name="Message",type=string,priority=1,JSONPath=`.status.conditions[?(@.type=="Ready")].message`
type CommandWorkspace struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata,omitempty"`

	// spec describes the pod. Only the two idle times can change.
	// +required
	Spec CommandWorkspaceSpec `json:"spec"`

	// status says whether the workspace takes runs.
	// +optional
	// +kubebuilder:default={"observedGeneration":-1}
	Status CommandWorkspaceStatus `json:"status,omitzero"`
}

// CommandWorkspaceList is a list of workspaces.
// +kubebuilder:object:root=true
type CommandWorkspaceList struct {
	metav1.TypeMeta `json:",inline"`
	metav1.ListMeta `json:"metadata,omitempty"`
	Items           []CommandWorkspace `json:"items"`
}

// CommandWorkspaceSpec describes a workspace's pod and how long it lives.
//
// +kubebuilder:validation:XValidation:rule="((has(self.image) || has(self.podTemplateName) || has(self.workload)) ? !has(self.poolName) : has(self.poolName) || has(self.cloneFrom)) && !(has(self.podTemplateName) && has(self.workload))",message="set exactly one of image, podTemplateName, workload and poolName, or leave that to cloneFrom; image can also go with podTemplateName or workload"
// +kubebuilder:validation:XValidation:rule="!has(self.poolName) || !(has(self.resources) || has(self.network) || has(self.runAs))",message="resources, network and runAs go only with image, podTemplateName or workload: set them on the pool instead"
// +kubebuilder:validation:XValidation:rule="!has(self.poolName) || !(has(self.keepPaths) || (has(self.workingDir) && self.workingDir.startsWith('/') && self.workingDir != '/' && !(self.workingDir + '/').startsWith('/workspace/')))",message="a warm pod cannot keep further directories: use keepPaths, or a workingDir outside /workspace, with image or podTemplateName"
// +kubebuilder:validation:XValidation:rule="!has(self.env) || self.env.map(e, size(e.name) + (has(e.value) ? size(e.value) : 100)).sum() <= 16384",message="a workspace's env may hold 16384 characters: take larger values from a ConfigMap"
// +kubebuilder:validation:XValidation:rule="!has(self.env) || self.env.all(e, !has(e.valueFrom) || !has(e.value))",message="give each variable of env a value or a valueFrom, not both"
// +kubebuilder:validation:XValidation:rule="!has(self.poolName) || !has(self.storage)",message="a warm pod cannot mount a new volume: use storage with image or podTemplateName, not poolName"
// +kubebuilder:validation:XValidation:rule="!has(self.suspendAfterIdleSeconds) || has(self.storage)",message="suspendAfterIdleSeconds needs storage, or suspending would lose the files"
// +kubebuilder:validation:XValidation:rule="(has(self.image) ? has(oldSelf.image) && self.image == oldSelf.image : !has(oldSelf.image)) && (has(self.podTemplateName) ? has(oldSelf.podTemplateName) && self.podTemplateName == oldSelf.podTemplateName : !has(oldSelf.podTemplateName)) && (has(self.workload) ? has(oldSelf.workload) && self.workload == oldSelf.workload : !has(oldSelf.workload)) && (has(self.poolName) ? has(oldSelf.poolName) && self.poolName == oldSelf.poolName : !has(oldSelf.poolName)) && (has(self.cloneFrom) ? has(oldSelf.cloneFrom) && self.cloneFrom == oldSelf.cloneFrom : !has(oldSelf.cloneFrom)) && (has(self.resources) ? has(oldSelf.resources) && self.resources == oldSelf.resources : !has(oldSelf.resources)) && (has(self.network) ? has(oldSelf.network) && self.network == oldSelf.network : !has(oldSelf.network)) && (has(self.runAs) ? has(oldSelf.runAs) && self.runAs == oldSelf.runAs : !has(oldSelf.runAs)) && (has(self.env) ? has(oldSelf.env) && self.env == oldSelf.env : !has(oldSelf.env)) && (has(self.workingDir) ? has(oldSelf.workingDir) && self.workingDir == oldSelf.workingDir : !has(oldSelf.workingDir)) && (has(self.keepPaths) ? has(oldSelf.keepPaths) && self.keepPaths == oldSelf.keepPaths : !has(oldSelf.keepPaths)) && (has(self.storage) ? has(oldSelf.storage) && self.storage == oldSelf.storage : !has(oldSelf.storage))",message="the spec is immutable, except suspendAfterIdleSeconds and deleteAfterIdleSeconds: create a workspace with a new name"
type CommandWorkspaceSpec struct {
	Runner `json:",inline"`

	// workload gives the workspace a pod with an application's own image, variables, volumes, service
	// account, sidecars and network.
	// +optional
	Workload *Workload `json:"workload,omitempty"`

	// poolName names a CommandPool to take a warm pod from.
	// +optional
	PoolName ObjectName `json:"poolName,omitempty"`

	// cloneFrom names a workspace whose kept directories this one starts with a copy of. Each field that is
	// unset here comes from there too, except the two idle times.
	// +optional
	CloneFrom ObjectName `json:"cloneFrom,omitempty"`

	// env is given to every run, below the run's own. It may hold 16384 characters.
	// +optional
	// +listType=atomic
	// +kubebuilder:validation:MaxItems=64
	Env []EnvVar `json:"env,omitempty"`

	// workingDir is where runs start, and relative paths of files. It is made if it is missing, and an
	// absolute one other than / is kept as if it were in keepPaths. The default is /workspace; with
	// workload, or runAs image, root or a name, it is the image's own directory unless that is /.
	// +optional
	// +kubebuilder:validation:MaxLength=256
	// +kubebuilder:validation:Pattern=`^[^:\x00-\x1f]*$`
	WorkingDir string `json:"workingDir,omitempty"`

	// keepPaths are further directories that last as /workspace does. Each starts with what the image
	// has there.
	// +optional
	// +listType=atomic
	// +kubebuilder:validation:MaxItems=16
	// +kubebuilder:validation:items:MaxLength=256
	// +kubebuilder:validation:items:Pattern=`^/[^:\x00-\x1f]+$`
	KeepPaths []string `json:"keepPaths,omitempty"`

	// storage puts /workspace, /home/commandrun and keepPaths on a PersistentVolumeClaim, so that
	// they outlive the pod. The claim is deleted with the workspace.
	// +optional
	Storage *Storage `json:"storage,omitempty"`

	// suspendAfterIdleSeconds stops the pod after this long without a run or a file transfer. The
	// next one starts it again. It needs storage and is off by default.
	// +optional
	// +kubebuilder:validation:Minimum=1
	// +kubebuilder:validation:Maximum=2147483647
	SuspendAfterIdleSeconds int32 `json:"suspendAfterIdleSeconds,omitempty"`

	// deleteAfterIdleSeconds deletes the workspace, with its files, after this long without a run or
	// a file transfer. It is off by default.
	// +optional
	// +kubebuilder:validation:Minimum=1
	// +kubebuilder:validation:Maximum=2147483647
	DeleteAfterIdleSeconds int32 `json:"deleteAfterIdleSeconds,omitempty"`
}

// Storage describes a workspace's claim.
type Storage struct {
	// size is the capacity to request, for example 10Gi.
	Size resource.Quantity `json:"size"`

	// storageClassName is the claim's class. Without it the cluster's default applies.
	// +optional
	// +kubebuilder:validation:MaxLength=253
	StorageClassName *string `json:"storageClassName,omitempty"`
}

// CommandWorkspaceStatus says whether a workspace takes runs.
type CommandWorkspaceStatus struct {
	// observedGeneration is the generation that this status describes, or -1 before the first.
	// +optional
	ObservedGeneration int64 `json:"observedGeneration,omitempty"`

	// conditions are Ready, with the reason Ready, Pending, Suspended, Refused, PodLost or
	// StorageLost; Reconciling while it is Pending; and Stalled for the last three.
	// +optional
	// +listType=atomic
	Conditions []metav1.Condition `json:"conditions,omitempty"`

	// podName is the pod that holds the workspace, from when it is first ready.
	// +optional
	PodName string `json:"podName,omitempty"`

	// podUID tells that pod from a later one with the same name.
	// +optional
	PodUID types.UID `json:"podUID,omitempty"`

	// claimName is the PersistentVolumeClaim that holds the files, with storage.
	// +optional
	ClaimName string `json:"claimName,omitempty"`

	// claimUID tells that claim from a later one with the same name.
	// +optional
	ClaimUID types.UID `json:"claimUID,omitempty"`

	// clone says where a workspace with cloneFrom came from.
	// +optional
	Clone *Clone `json:"clone,omitempty"`

	// idleSince is when a workspace that has no pod now was last used.
	// +optional
	IdleSince *metav1.Time `json:"idleSince,omitempty"`

	// observedResume is the last value of the commandrun.dev/resume annotation that was acted on.
	// +optional
	ObservedResume string `json:"observedResume,omitempty"`
}

// Clone says where a workspace came from, and how far the copy is.
type Clone struct {
	// sourceUID tells the source from a later workspace with the same name.
	SourceUID types.UID `json:"sourceUID"`

	// spec is the workspace's own, completed from that of the source. It stays when the source is deleted.
	// +kubebuilder:validation:Schemaless
	// +kubebuilder:validation:Type=object
	// +kubebuilder:pruning:PreserveUnknownFields
	Spec CommandWorkspaceSpec `json:"spec"`

	// copied is set once the copy is whole. It is never made again.
	// +optional
	Copied bool `json:"copied,omitempty"`

	// failure says why the copy was given up. The workspace then stays Refused.
	// +optional
	Failure string `json:"failure,omitempty"`

	// notices name what was left out of the copy, or changed while it was read.
	// +optional
	// +listType=atomic
	Notices []string `json:"notices,omitempty"`

	// maskedSecrets are the Secrets' keys that the source had been given, as NAME/KEY with commas between.
	// +optional
	MaskedSecrets string `json:"maskedSecrets,omitempty"`
}
