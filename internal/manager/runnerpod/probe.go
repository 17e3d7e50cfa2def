package runnerpod

import (
	"maps"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/commandrun/commandrun/internal/wire/podlayout"
)

// Probe returns a pod of the manager's own that tries addresses until it has the wanted outcome. It goes
// where runner pods go, and has no name.
func (b Builder) Probe(manager *corev1.Pod, wanted podlayout.ProbeOutcome, patience time.Duration, addresses []string) *corev1.Pod {
	resources := corev1.ResourceList{corev1.ResourceCPU: resource.MustParse("100m"), corev1.ResourceMemory: resource.MustParse("64Mi")}
	security := restricted()
	security.ReadOnlyRootFilesystem = new(true)
	pod := &corev1.Pod{
		ObjectMeta: outsideMeshes(),
		Spec: corev1.PodSpec{
			RestartPolicy: corev1.RestartPolicyNever, AutomountServiceAccountToken: new(false), EnableServiceLinks: new(false),
			TerminationGracePeriodSeconds: new(int64(1)),
			// The manager's account and pull secrets are known to get this image.
			ServiceAccountName: manager.Spec.ServiceAccountName, ImagePullSecrets: manager.Spec.ImagePullSecrets,
			Containers: []corev1.Container{{
				Name: "probe", Image: b.AgentImage, ImagePullPolicy: b.AgentPullPolicy, SecurityContext: security,
				Command:   append([]string{podlayout.InstallerBinary, podlayout.VerbProbe, string(wanted), patience.String()}, addresses...),
				Resources: corev1.ResourceRequirements{Requests: resources, Limits: maps.Clone(resources)},

				TerminationMessagePolicy: corev1.TerminationMessageFallbackToLogsOnError,
			}},
		},
	}
	b.Settings.Apply(pod)
	pod.Namespace, pod.Annotations[containerAnnotation] = manager.Namespace, "probe"
	pod.OwnerReferences = []metav1.OwnerReference{{APIVersion: "v1", Kind: "Pod", Name: manager.Name, UID: manager.UID, Controller: new(true)}}
	return pod
}

// ProbeOutcome returns what a probe pod found, or nothing.
func ProbeOutcome(pod *corev1.Pod) podlayout.ProbeOutcome {
	if ended := commandStatus(pod).State.Terminated; ended != nil && ended.ExitCode == 0 {
		return podlayout.ProbeOutcome(ended.Message)
	}
	return ""
}
