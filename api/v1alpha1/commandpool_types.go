package v1alpha1

import metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

// CommandPool keeps unused pods warm. Each serves one run or one workspace and is then deleted.
//
// +kubebuilder:object:root=true
// +kubebuilder:subresource:status
// +kubebuilder:subresource:scale:specpath=.spec.replicas,statuspath=.status.replicas,selectorpath=.status.selector
// +kubebuilder:resource:shortName=cmdpool,categories=commandrun-all
// +kubebuilder:printcolumn:name="Desired",type=integer,JSONPath=`.spec.replicas`
// +kubebuilder:printcolumn:name="Ready",type=integer,JSONPath=`.status.readyReplicas`
// +kubebuilder:printcolumn:name="Status",type=string,JSONPath=`.status.conditions[?(@.type=="Ready")].reason`
// +kubebuilder:printcolumn:name="Age",type=date,JSONPath=`.metadata.creationTimestamp`
// +kubebuilder:printcolumn:name="Message",type=string,priority=1,JSONPath=`.status.conditions[?(@.type=="Ready")].message`
type CommandPool struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata,omitempty"`

	// spec says which pods to keep warm. A change replaces the unused pods only.
	// +required
	Spec CommandPoolSpec `json:"spec"`

	// status says how many are warm.
	// +optional
	// +kubebuilder:default={"observedGeneration":-1}
	Status CommandPoolStatus `json:"status,omitzero"`
}

// CommandPoolList is a list of pools.
// +kubebuilder:object:root=true
type CommandPoolList struct {
	metav1.TypeMeta `json:",inline"`
	metav1.ListMeta `json:"metadata,omitempty"`
	Items           []CommandPool `json:"items"`
}

// CommandPoolSpec says which pods to keep warm.
//
// +kubebuilder:validation:XValidation:rule="has(self.image) || has(self.podTemplateName)",message="set image, podTemplateName or both"
// +kubebuilder:validation:XValidation:rule="self.replicas <= self.maxPods",message="replicas cannot exceed maxPods: raise maxPods"
type CommandPoolSpec struct {
	Runner `json:",inline"`

	// replicas is how many unused pods to keep warm. With 0, pods start only for waiting runs.
	// +optional
	// +kubebuilder:default=1
	// +kubebuilder:validation:Minimum=0
	// +kubebuilder:validation:Maximum=5000
	Replicas *int32 `json:"replicas,omitempty"`

	// maxPods bounds the unused pods and those that serve a run, together. A pod that a workspace
	// takes leaves the pool, and one that only waits for the archive does not count.
	// +optional
	// +kubebuilder:default=100
	// +kubebuilder:validation:Minimum=1
	// +kubebuilder:validation:Maximum=5000
	MaxPods int32 `json:"maxPods,omitempty"`
}

// CommandPoolStatus says how many pods are warm.
type CommandPoolStatus struct {
	// observedGeneration is the generation that this status describes, or -1 before the first.
	// +optional
	ObservedGeneration int64 `json:"observedGeneration,omitempty"`

	// conditions are Ready, which is True when replicas pods are warm and otherwise says why not;
	// and Reconciling or Stalled while it is False.
	// +optional
	// +listType=atomic
	Conditions []metav1.Condition `json:"conditions,omitempty"`

	// replicas is the number of unused pods, warm or starting.
	// +optional
	Replicas int32 `json:"replicas"`

	// readyReplicas is the number of unused pods whose agent answers.
	// +optional
	ReadyReplicas int32 `json:"readyReplicas"`

	// selector matches the pool's pods, for autoscalers.
	// +optional
	Selector string `json:"selector,omitempty"`
}
