package runnerpod

import corev1 "k8s.io/api/core/v1"

// Without these, Karpenter evicts any pod from a node that looks idle, and the cluster autoscaler keeps
// a node for any pod that has an emptyDir.
const (
	doNotDisruptAnnotation = "karpenter.sh/do-not-disrupt"
	safeToEvictAnnotation  = "cluster-autoscaler.kubernetes.io/safe-to-evict"
)

// Protect tells autoscalers to leave the pod alone.
func Protect(pod *corev1.Pod) {
	pod.Annotations[doNotDisruptAnnotation], pod.Annotations[safeToEvictAnnotation] = "true", "false"
}

// IsProtected reports whether Protect has been applied.
func IsProtected(pod *corev1.Pod) bool {
	return pod.Annotations[doNotDisruptAnnotation] == "true" && pod.Annotations[safeToEvictAnnotation] == "false"
}

func allowEviction(pod *corev1.Pod) {
	delete(pod.Annotations, doNotDisruptAnnotation)
	pod.Annotations[safeToEvictAnnotation] = "true"
}
