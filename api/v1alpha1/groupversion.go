// Package v1alpha1 holds the CommandRun, CommandPool and CommandWorkspace kinds.
//
// +kubebuilder:object:generate=true
// +groupName=commandrun.dev
package v1alpha1

import (
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
)

// GroupVersion identifies this API.
var GroupVersion = schema.GroupVersion{Group: "commandrun.dev", Version: "v1alpha1"}

// AddToScheme registers the three kinds.
func AddToScheme(scheme *runtime.Scheme) error {
	scheme.AddKnownTypes(GroupVersion,
		&CommandRun{}, &CommandRunList{},
		&CommandPool{}, &CommandPoolList{},
		&CommandWorkspace{}, &CommandWorkspaceList{})
	metav1.AddToGroupVersion(scheme, GroupVersion)
	return nil
}
