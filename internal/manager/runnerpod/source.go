package runnerpod

import (
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/commandrun/commandrun/api/v1alpha1"
)

// Source is the PodTemplate or the workload that a pod is made from.
type Source struct {
	Kind, Name string
	Template   *corev1.PodTemplateSpec
	// Claims are a StatefulSet's volumeClaimTemplates.
	Claims []corev1.PersistentVolumeClaim
}

func (s *Source) String() string {
	return fmt.Sprintf("the %s %q", s.Kind, s.Name)
}

func (s *Source) digest() string {
	encoded, _ := json.Marshal(s.Template) // What was decoded encodes.
	return digest(encoded)
}

// HasChangedSince reports whether a pod was made from another version of the template.
func (s *Source) HasChangedSince(pod *corev1.Pod) bool {
	made := pod.Annotations[sourceAnnotation]
	return made != "" && made != s.digest()
}

func (s *Source) mark(pod *corev1.Pod) {
	pod.Annotations[sourceAnnotation] = s.digest()
	// It may have the labels of a Service, which sends its traffic to ready pods.
	pod.Spec.ReadinessGates = []corev1.PodReadinessGate{{ConditionType: neverReadyGate}}
	borrowed := slices.DeleteFunc(slices.Sorted(maps.Keys(s.Template.Labels)), func(key string) bool {
		return key == managedByLabel || strings.HasPrefix(key, v1alpha1.GroupVersion.Group+"/")
	})
	if delete(pod.Annotations, borrowedAnnotation); len(borrowed) > 0 {
		pod.Annotations[borrowedAnnotation] = strings.Join(borrowed, ",")
	}
}

// HasBorrowedLabels reports whether a pod still has the labels of its template or workload.
func HasBorrowedLabels(pod *corev1.Pod) bool {
	return pod.Annotations[borrowedAnnotation] != ""
}

// ReturnLabels is for a pod that only keeps a finished run's output, and must not hold up an application's
// disruption budget or scheduling meanwhile. The policies that those labels brought go too, so it is closed.
func ReturnLabels(pod *corev1.Pod) {
	for key := range strings.SplitSeq(pod.Annotations[borrowedAnnotation], ",") {
		delete(pod.Labels, key)
	}
	delete(pod.Annotations, borrowedAnnotation)
	pod.Labels[NetworkLabel] = string(v1alpha1.NetworkNone)
}
