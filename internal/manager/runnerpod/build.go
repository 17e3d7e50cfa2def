package runnerpod

import (
	"cmp"
	"encoding/json"
	"fmt"
	"slices"
	"strconv"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"

	"github.com/commandrun/commandrun/api/v1alpha1"
	"github.com/commandrun/commandrun/internal/manager/obstacle"
	"github.com/commandrun/commandrun/internal/wire/identity"
	"github.com/commandrun/commandrun/internal/wire/podlayout"
)

const (
	// gracePeriodSeconds replaces Kubernetes' 30, which only a sidecar that ignores SIGTERM would use.
	gracePeriodSeconds = 5
	// reportSeconds is what an agent needs to hear of its pod's deletion and send a result.
	reportSeconds = 2
)

// Builder holds what all runner pods of one installation share.
type Builder struct {
	AgentImage       string
	AgentPullPolicy  corev1.PullPolicy
	AgentPullSecrets []string
	Defaults         v1alpha1.Resources
	Settings         Settings
}

// Request is what one pod is built from.
type Request struct {
	Namespace Namespace
	Owner     Owner
	Runner    v1alpha1.Runner
	Workload  *v1alpha1.Workload
	// Source is the template or the workload that these name, or nil.
	Source      *Source
	LimitRanges []corev1.LimitRange
	// KeepPaths last as the workspace and home directories do, and ClaimName holds them all, if it is set.
	KeepPaths  []string
	ClaimName  string
	ClaimBytes int64
	ManagerKey identity.PublicKey
	// RunGraceSeconds is the grace period of the run that owns the pod, which must outlast it.
	RunGraceSeconds int32
}

func (r Request) network() v1alpha1.Network {
	if r.Workload != nil {
		return cmp.Or(r.Runner.Network, v1alpha1.NetworkCluster)
	}
	return cmp.Or(r.Runner.Network, v1alpha1.NetworkPublic)
}

// Build returns the pod, without a name. The pod is only an idle agent: no command is in it.
// Init containers ready it, which is right anywhere, and slow: see Hasten.
func (b Builder) Build(request Request) (*corev1.Pod, error) {
	template, err := b.templateFor(request)
	if err != nil {
		return nil, err
	}
	pod := &corev1.Pod{
		Namespace: request.Namespace.Name, Labels: template.Labels, Annotations: template.Annotations,
		Spec: template.Spec,
	}
	b.Settings.Apply(pod)
	mark(pod, request)
	plan := podlayout.Plan{Storage: request.ClaimName != "", StorageBytes: request.ClaimBytes, AsApp: request.Workload != nil}
	if plan.RunAs, err = chooseUser(pod, request); err != nil {
		return nil, err
	}
	b.configure(&pod.Spec, request)
	runAgent(&pod.Spec.Containers[0], request.ManagerKey)
	pod.Spec.InitContainers = slices.Insert(pod.Spec.InitContainers, 0, b.installer(&pod.Spec), seeder(&pod.Spec))
	if err := addVolumes(pod, request, plan); err != nil {
		return nil, err
	}

	encoded, err := json.Marshal(pod)
	if err != nil {
		return nil, err
	}
	pod.Annotations[revisionAnnotation] = digest(encoded)
	request.Owner.Mark(pod)
	// A pool's pods have a controller so that `kubectl drain` takes them. With a second owner, the
	// garbage collector leaves them when the pool goes, since some may be serving a run.
	if request.Owner.Role == RolePool {
		pod.OwnerReferences = append(pod.OwnerReferences, request.Namespace.reference())
	}
	return pod, nil
}

func (b Builder) templateFor(request Request) (*corev1.PodTemplateSpec, error) {
	template, err := request.template()
	if err != nil {
		return nil, err
	}
	rules := containerRules(request.LimitRanges)
	container := &template.Spec.Containers[0]
	container.Image = cmp.Or(request.Runner.Image, container.Image)
	if asked := request.Runner.Resources; asked != nil && !asked.Limits.Memory().IsZero() && asked.Limits.Memory().Cmp(leastMemory) < 0 {
		return nil, obstacle.Refused(fmt.Sprintf("the memory limit of %d bytes is too small to start a container: give it a unit, as in 512Mi", asked.Limits.Memory().Value()))
	}
	addAsked(&container.Resources, request.Runner.Resources, rules, b.Defaults)
	if request.Source == nil {
		fillResources(&container.Resources, rules, b.Defaults)
	} else if template.Spec.Resources == nil {
		// Without requests, a busy node gives the agent too little CPU to hold a deadline.
		fillResources(&container.Resources, rules, v1alpha1.Resources{Requests: b.Defaults.Requests})
	}
	return template, nil
}

// template returns a copy that may be changed.
func (r Request) template() (*corev1.PodTemplateSpec, error) {
	if r.Source == nil {
		return &corev1.PodTemplateSpec{ObjectMeta: outsideMeshes(), Spec: corev1.PodSpec{EnableServiceLinks: new(false), Containers: []corev1.Container{{Name: "command"}}}}, nil
	}
	template := r.Source.Template.DeepCopy()
	if r.Workload != nil {
		if err := narrow(template, r); err != nil {
			return nil, err
		}
	}
	if problem := unsuitable(template, r.ClaimName != ""); problem != "" {
		return nil, obstacle.Refused(fmt.Sprintf("%s %s", r.Source, problem))
	}
	return template, nil
}

func outsideMeshes() metav1.ObjectMeta {
	return metav1.ObjectMeta{
		Labels:      map[string]string{"sidecar.istio.io/inject": "false", "istio.io/dataplane-mode": "none"},
		Annotations: map[string]string{"linkerd.io/inject": "disabled"},
	}
}

func unsuitable(template *corev1.PodTemplateSpec, withStorage bool) string {
	switch spec := &template.Spec; {
	case len(spec.Containers) == 0:
		return "has no container to run commands in"
	case spec.HostPID:
		return "sets hostPID, but the agent must be PID 1: remove it"
	case spec.ShareProcessNamespace != nil && *spec.ShareProcessNamespace:
		return "sets shareProcessNamespace, but the agent must be PID 1: remove it"
	case spec.HostNetwork:
		return "sets hostNetwork, where agents would share a port and no NetworkPolicy applies: remove it"
	case withStorage && mounts(&spec.Containers[0], podlayout.WorkspaceDir):
		return "mounts " + podlayout.WorkspaceDir + " itself: remove that mount or the workspace's storage"
	default:
		return ""
	}
}

func mark(pod *corev1.Pod, request Request) {
	metav1.SetMetaDataLabel(&pod.ObjectMeta, managedByLabel, "commandrun")
	pod.Labels[NetworkLabel] = string(request.network())
	// By name, because an injector may put its own container first.
	metav1.SetMetaDataAnnotation(&pod.ObjectMeta, containerAnnotation, pod.Spec.Containers[0].Name)
	pod.Annotations[defaultContainerAnnotation] = pod.Spec.Containers[0].Name
	pod.Annotations[managerKeyAnnotation] = string(request.ManagerKey)
	if request.Source == nil {
		return
	}
	request.Source.mark(pod)
	for _, bypassedPorts := range []string{"traffic.sidecar.istio.io/excludeInboundPorts", "config.linkerd.io/skip-inbound-ports"} {
		pod.Annotations[bypassedPorts] = strings.TrimPrefix(pod.Annotations[bypassedPorts]+","+strconv.Itoa(podlayout.Port), ",")
	}
}

func (b Builder) configure(spec *corev1.PodSpec, request Request) {
	if spec.RestartPolicy = corev1.RestartPolicyAlways; request.Owner.Role == RoleRun {
		spec.RestartPolicy = corev1.RestartPolicyNever
	}
	if grace := spec.TerminationGracePeriodSeconds; grace == nil || *grace == corev1.DefaultTerminationGracePeriodSeconds {
		spec.TerminationGracePeriodSeconds = new(int64(gracePeriodSeconds))
	}
	spec.TerminationGracePeriodSeconds = new(max(*spec.TerminationGracePeriodSeconds, int64(request.RunGraceSeconds)+reportSeconds))
	if request.Workload == nil && spec.ServiceAccountName == "" && spec.AutomountServiceAccountToken == nil {
		spec.AutomountServiceAccountToken = new(false)
	}
	for _, name := range b.AgentPullSecrets {
		spec.ImagePullSecrets = append(spec.ImagePullSecrets, corev1.LocalObjectReference{Name: name})
	}
}

func runAgent(container *corev1.Container, manager identity.PublicKey) {
	container.Command = []string{podlayout.AgentBinary}
	container.Args = []string{"--" + podlayout.FlagManagerKey + "=" + string(manager), podlayout.VerbServe}
	// The probes were written for the entrypoint that the agent replaces.
	container.LivenessProbe, container.ReadinessProbe, container.StartupProbe = agentProbe(), nil, nil
	container.Env = append(container.Env, limitAs(podlayout.DiskLimitVariable, corev1.ResourceEphemeralStorage), limitAs(podlayout.CPULimitVariable, corev1.ResourceCPU))
	container.Stdin, container.TTY = false, false
	for index, variable := range container.Env {
		if variable.ValueFrom != nil && variable.ValueFrom.SecretKeyRef != nil {
			variable.Name = podlayout.SecretCopyPrefix + strconv.Itoa(index)
			container.Env = append(container.Env, variable)
		}
	}
	for index, source := range container.EnvFrom {
		if source.SecretRef != nil {
			source.Prefix = podlayout.SecretCopyPrefix + strconv.Itoa(index) + "_"
			container.EnvFrom = append(container.EnvFrom, source)
		}
	}
}

// agentProbe has the kubelet replace an agent that has been silent for a minute. The manager cannot tell such
// an agent from a healthy one that it is cut off from. The timeout is long, for an agent that is short of CPU.
func agentProbe() *corev1.Probe {
	return &corev1.Probe{
		HTTPGet:       &corev1.HTTPGetAction{Path: podlayout.HealthPath, Port: intstr.FromInt32(podlayout.Port)},
		PeriodSeconds: 15, TimeoutSeconds: 20, FailureThreshold: 3, TerminationGracePeriodSeconds: new(int64(1)),
	}
}

func limitAs(name string, resource corev1.ResourceName) corev1.EnvVar {
	return corev1.EnvVar{Name: name, ValueFrom: &corev1.EnvVarSource{ResourceFieldRef: &corev1.ResourceFieldSelector{Resource: "limits." + string(resource)}}}
}
