package runnerpod

import (
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/commandrun/commandrun/internal/wire/podlayout"
)

// The helpers are the containers that ready a pod, in this order.
const (
	// InstallerName installs the agent and makes its key.
	InstallerName = "commandrun-install"
	// SeederName copies what the volumes will hide of the image.
	SeederName = "commandrun-seed"
)

func (b Builder) installer(spec *corev1.PodSpec) corev1.Container {
	security := restricted()
	security.ReadOnlyRootFilesystem = new(true)
	security.RunAsUser = forcedUser(spec)
	security.RunAsNonRoot = new(security.RunAsUser == nil || *security.RunAsUser != 0)
	if own := spec.Containers[0].SecurityContext; own != nil {
		security.RunAsGroup = own.RunAsGroup
	}
	return corev1.Container{
		Name: InstallerName, Image: b.AgentImage, ImagePullPolicy: b.AgentPullPolicy,
		Command: []string{podlayout.InstallerBinary}, Args: []string{podlayout.VerbInstall},
		Resources: helperResources(spec), SecurityContext: security, TerminationMessagePolicy: corev1.TerminationMessageFallbackToLogsOnError,
	}
}

// seeder has the image and the user of the commands, so that it reads what they can and its copies are theirs.
func seeder(spec *corev1.PodSpec) corev1.Container {
	main := &spec.Containers[0]
	return corev1.Container{
		Name: SeederName, Image: main.Image, ImagePullPolicy: main.ImagePullPolicy, WorkingDir: "/",
		Command: []string{podlayout.AgentBinary}, Args: []string{podlayout.VerbSeed},
		Resources: helperResources(spec), SecurityContext: main.SecurityContext.DeepCopy(), TerminationMessagePolicy: corev1.TerminationMessageFallbackToLogsOnError,
	}
}

// helperResources are those of the commands. In an init container, that adds nothing to the pod's and satisfies
// any quota or LimitRange that they do.
func helperResources(spec *corev1.PodSpec) corev1.ResourceRequirements {
	resources := spec.Containers[0].Resources
	return corev1.ResourceRequirements{Requests: basicResources(resources.Requests), Limits: basicResources(resources.Limits)}
}

func isHelper(name string) bool {
	return name == InstallerName || name == SeederName
}

// startStatuses are those of the helpers and the agent's container, in their order.
func startStatuses(pod *corev1.Pod) []corev1.ContainerStatus {
	return []corev1.ContainerStatus{statusOf(pod, InstallerName), statusOf(pod, SeederName), commandStatus(pod)}
}

// overtaken reports whether a container ended before a helper that it needs had started, and whether that
// helper has ended since. The kubelet goes on to the next container when it cannot pull an image.
func overtaken(pod *corev1.Pod) (is, caughtUp bool) {
	if pod.Spec.RestartPolicy != corev1.RestartPolicyNever {
		return false, false
	}
	statuses := startStatuses(pod)
	for index, helper := range statuses {
		endedBefore := func(start time.Time) bool {
			return slices.ContainsFunc(statuses[index+1:], func(later corev1.ContainerStatus) bool {
				return later.State.Terminated != nil && later.State.Terminated.ExitCode != 0 && (start.IsZero() || later.State.Terminated.FinishedAt.Time.Before(start))
			})
		}
		switch state := helper.State; {
		case state.Waiting != nil && state.Waiting.Reason != "InvalidImageName" && endedBefore(time.Time{}),
			state.Running != nil && endedBefore(state.Running.StartedAt.Time):
			return true, false
		case state.Terminated != nil && state.Terminated.ExitCode == 0 && !state.Terminated.StartedAt.IsZero() && endedBefore(state.Terminated.StartedAt.Time):
			return true, true
		}
	}
	return false, false
}

// NeedsRemaking reports whether a run's pod never had an agent for want of an image that its node now has.
func NeedsRemaking(pod *corev1.Pod) bool {
	_, caughtUp := overtaken(pod)
	return caughtUp
}
