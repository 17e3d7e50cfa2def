package runnerpod

import (
	"encoding/json"
	"fmt"

	corev1 "k8s.io/api/core/v1"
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
