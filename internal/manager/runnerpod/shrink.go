package runnerpod

import (
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"
)

var readAnnotations = []string{
	ownerNameAnnotation, ownerUIDAnnotation, containerAnnotation, managerKeyAnnotation, revisionAnnotation, sourceAnnotation, borrowedAnnotation, rootAnnotation,
	doNotDisruptAnnotation, safeToEvictAnnotation,
}

// Shrink drops what the manager never reads of a pod that exists.
func Shrink(pod *corev1.Pod) {
	spec := corev1.PodSpec{NodeName: pod.Spec.NodeName, RestartPolicy: pod.Spec.RestartPolicy}
	spec.Containers = []corev1.Container{{Name: ContainerName(pod), Image: commandContainer(pod).Image}}
	for _, volume := range pod.Spec.Volumes {
		if volume.PersistentVolumeClaim != nil {
			spec.Volumes = append(spec.Volumes, volume)
		}
	}
	pod.Spec, pod.ManagedFields, pod.Finalizers = spec, nil, nil
	if pod.Annotations == nil {
		pod.Annotations = map[string]string{}
	}
	maps.DeleteFunc(pod.Annotations, func(key, _ string) bool { return !slices.Contains(readAnnotations, key) })
}
