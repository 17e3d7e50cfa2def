package runnerpod

import (
	"cmp"
	"fmt"
	"net"
	"slices"
	"strconv"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/commandrun/commandrun/internal/manager/obstacle"
	"github.com/commandrun/commandrun/internal/wire/identity"
	"github.com/commandrun/commandrun/internal/wire/podlayout"
)

// Endpoint is how to reach a pod's agent, and how each side knows the other.
type Endpoint struct {
	Address              string
	AgentKey, ManagerKey identity.PublicKey
}

// NewEndpoint is that of an agent at an IP address.
func NewEndpoint(ip string, agent, manager identity.PublicKey) Endpoint {
	return Endpoint{Address: net.JoinHostPort(ip, strconv.Itoa(podlayout.Port)), AgentKey: agent, ManagerKey: manager}
}

// ManagerKeyOf returns the key that a pod trusts.
func ManagerKeyOf(pod *corev1.Pod) identity.PublicKey {
	return identity.PublicKey(pod.Annotations[managerKeyAnnotation])
}

// EndpointOf returns the endpoint once the installer has ended with the agent's key. A command can write its
// own container's termination message, but not this one; a kubelet that has lost it reports a sentence of its own.
func EndpointOf(pod *corev1.Pod) (Endpoint, bool) {
	installed := statusOf(pod, InstallerName).State.Terminated
	if pod.Status.PodIP == "" || installed == nil || installed.ExitCode != 0 || !identity.PublicKey(installed.Message).Valid() {
		return Endpoint{}, false
	}
	return NewEndpoint(pod.Status.PodIP, identity.PublicKey(installed.Message), ManagerKeyOf(pod)), true
}

// HasStarted reports whether the kubelet has ever started the agent's container. Until then, other init
// containers and the image's pull may take any time.
func HasStarted(pod *corev1.Pod) bool {
	return commandStatus(pod).State.Running != nil || LastDeath(pod) != nil
}

// RunningSince is when the agent's container started, by its node's clock. It is zero unless the
// kubelet says that it runs.
func RunningSince(pod *corev1.Pod) time.Time {
	if running := commandStatus(pod).State.Running; running != nil {
		return running.StartedAt.Time
	}
	return time.Time{}
}

// ContainerName names the agent's container.
func ContainerName(pod *corev1.Pod) string {
	return pod.Annotations[containerAnnotation]
}

// Death is the end of an agent's container.
type Death struct {
	OutOfMemory bool
	// Killed is a SIGKILL for which the runtime gives no reason.
	Killed bool
	Detail string
	At     time.Time
	// Replaced is set when the container has started again since.
	Replaced bool
}

// LastDeath returns the latest end of the agent's container, or nil.
func LastDeath(pod *corev1.Pod) *Death {
	status := commandStatus(pod)
	ended := cmp.Or(status.State.Terminated, status.LastTerminationState.Terminated)
	if ended == nil {
		return nil
	}
	const killed = 137
	return &Death{
		// The reason alone stays OOMKilled after the kernel killed any process in the container.
		OutOfMemory: ended.Reason == "OOMKilled" && ended.ExitCode == killed,
		Killed:      ended.Reason == "Error" && ended.ExitCode == killed,
		Detail:      describeEnd(status.Name, ended),
		At:          ended.FinishedAt.Time,
		Replaced:    status.State.Running != nil,
	}
}

// HasEnded reports whether the pod's status is final.
func HasEnded(pod *corev1.Pod) bool {
	return pod.Status.Phase == corev1.PodFailed || pod.Status.Phase == corev1.PodSucceeded
}

// Failure says why a pod will never have an agent again, or returns nothing.
func Failure(pod *corev1.Pod) string {
	if is, caughtUp := overtaken(pod); caughtUp || (is && !HasEnded(pod)) {
		return ""
	}
	hasBadName := func(status corev1.ContainerStatus) bool {
		return status.State.Waiting != nil && status.State.Waiting.Reason == "InvalidImageName"
	}
	if HasEnded(pod) || (pod.Spec.RestartPolicy == corev1.RestartPolicyNever && commandStatus(pod).State.Terminated != nil) ||
		slices.ContainsFunc(startStatuses(pod), hasBadName) {
		return cmp.Or(Trouble(pod), "it has ended")
	}
	return ""
}

// Disruption says who took a pod away, such as an eviction or a preemption, or returns nothing.
func Disruption(pod *corev1.Pod) string {
	return cmp.Or(obstacle.Explained(pod.Status.Reason, pod.Status.Message), conditionText(pod, corev1.DisruptionTarget, corev1.ConditionTrue))
}

func conditionText(pod *corev1.Pod, kind corev1.PodConditionType, status corev1.ConditionStatus) string {
	for _, condition := range pod.Status.Conditions {
		if condition.Type == kind && condition.Status == status {
			return obstacle.Explained(condition.Reason, condition.Message)
		}
	}
	return ""
}

// Trouble gives the kubelet's or the scheduler's own reason why a pod has no agent, or nothing while
// it is starting normally.
func Trouble(pod *corev1.Pod) string {
	if trouble := cmp.Or(Disruption(pod), conditionText(pod, corev1.PodScheduled, corev1.ConditionFalse)); trouble != "" {
		return trouble
	}
	for _, status := range slices.Concat(pod.Status.InitContainerStatuses, startStatuses(pod)) {
		if trouble := containerTrouble(status); trouble != "" {
			return trouble
		}
	}
	return ""
}

func containerTrouble(status corev1.ContainerStatus) string {
	waiting, ended := status.State.Waiting, status.State.Terminated
	if waiting != nil && waiting.Reason == "CrashLoopBackOff" {
		ended = status.LastTerminationState.Terminated
	}
	switch {
	case ended != nil && ended.ExitCode != 0:
		return describeEnd(status.Name, ended)
	case waiting != nil && waiting.Reason != "PodInitializing" && waiting.Reason != "ContainerCreating":
		return obstacle.Explained(waiting.Reason, waiting.Message)
	default:
		return ""
	}
}

// Describe names a pod with its image, for messages.
func Describe(pod *corev1.Pod) string {
	if image := commandContainer(pod).Image; image != "" {
		return fmt.Sprintf("pod %s (image %s)", pod.Name, image)
	}
	return "pod " + pod.Name
}

func commandContainer(pod *corev1.Pod) corev1.Container {
	for _, container := range pod.Spec.Containers {
		if container.Name == ContainerName(pod) {
			return container
		}
	}
	return corev1.Container{}
}

// describeEnd repeats a termination message only where no command can have written it, because it is
// not masked.
func describeEnd(container string, ended *corev1.ContainerStateTerminated) string {
	text := fmt.Sprintf("container %s ended with %s and exit code %d", container, ended.Reason, ended.ExitCode)
	if isHelper(container) || ended.Reason == "StartError" {
		return obstacle.Explained(text, strings.TrimSpace(ended.Message))
	}
	return text
}

func commandStatus(pod *corev1.Pod) corev1.ContainerStatus {
	return statusOf(pod, ContainerName(pod))
}

func statusOf(pod *corev1.Pod, name string) corev1.ContainerStatus {
	for _, statuses := range [][]corev1.ContainerStatus{pod.Status.ContainerStatuses, pod.Status.InitContainerStatuses} {
		for index := range statuses {
			if statuses[index].Name == name {
				return statuses[index]
			}
		}
	}
	return corev1.ContainerStatus{}
}
