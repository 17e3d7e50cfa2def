package runnerpod

import (
	"path"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"

	"github.com/commandrun/commandrun/internal/wire/podlayout"
)

// The kubelet notices the end of an init container, and reports a pod's address, only once a second. Ordinary
// containers start one after the other at once, but their resources add up.

const tokenVolume = "commandrun-announce"

// Under a quota, the seeder's memory comes out of that of the commands, if they have enough to spare it.
var seederMemory, ampleMemory = resource.MustParse("48Mi"), resource.MustParse("512Mi")

// Announcing says where an installer announces its agent.
type Announcing struct{ Address, Ticket string }

// Hasten returns a built pod with its seeder as an ordinary container, or nil if that would change what the
// pod may use. No quota counts more for it.
func Hasten(built *corev1.Pod, quotas []corev1.ResourceQuota) *corev1.Pod {
	pod := built.DeepCopy()
	spec := &pod.Spec
	main := spec.Containers[0].Resources
	if spec.Resources != nil || isGuaranteed(main) {
		return nil
	}
	seeder := moveHelper(spec, SeederName)
	// A container that ends would be started again.
	if spec.RestartPolicy != corev1.RestartPolicyNever {
		seeder.Args = slices.Insert(seeder.Args, 0, "--"+podlayout.FlagStay)
	}
	for _, name := range basicResourceNames {
		counted := slices.ContainsFunc(quotas, func(quota corev1.ResourceQuota) bool { return has(quota.Spec.Hard, "limits."+name) })
		switch limit, limited := main.Limits[name]; {
		case counted && (!limited || (name == corev1.ResourceMemory && limit.Cmp(ampleMemory) < 0)):
			return nil
		case counted && name == corev1.ResourceMemory:
			limit.Sub(seederMemory)
			main.Limits[name], seeder.Resources.Limits[name] = limit, seederMemory
			if has(main.Requests, name) {
				main.Requests[name] = smaller(main.Requests[name], limit)
			}
		// Zero is no limit of its own. The pod's disk limit covers all its containers.
		case counted || (limited && name == corev1.ResourceEphemeralStorage):
			seeder.Resources.Limits[name] = resource.Quantity{}
		}
	}
	return pod
}

// Announce makes the installer of a hastened pod an ordinary container too, which announces the agent. Only a
// pod that restarts no container can have that: the installer must end, to leave the key in the pod's status.
func Announce(pod *corev1.Pod, to Announcing) {
	spec := &pod.Spec
	seeder := spec.Containers[0].Resources.DeepCopy()
	installer := moveHelper(spec, InstallerName)
	// It runs nothing of the user's, so under a quota it can do without a memory limit.
	if installer.Resources.Limits = seeder.Limits; seeder.Limits.Memory().Equal(seederMemory) {
		installer.Resources.Limits[corev1.ResourceMemory] = resource.Quantity{}
	}
	installer.Args = slices.Insert(installer.Args, 0, "--"+podlayout.FlagAnnounce+"="+to.Address, "--"+podlayout.FlagTicket+"="+to.Ticket,
		"--"+podlayout.FlagManagerKey+"="+string(ManagerKeyOf(pod)))
	installer.Env = []corev1.EnvVar{{Name: podlayout.PodIPVariable, ValueFrom: &corev1.EnvVarSource{FieldRef: &corev1.ObjectFieldSelector{FieldPath: "status.podIP"}}}}
	directory, file := path.Split(podlayout.TokenFile)
	installer.VolumeMounts = append(installer.VolumeMounts, corev1.VolumeMount{Name: tokenVolume, MountPath: path.Clean(directory), ReadOnly: true})
	const shortestLife = 600
	spec.Volumes = append(spec.Volumes, corev1.Volume{Name: tokenVolume, Projected: &corev1.ProjectedVolumeSource{
		Sources: []corev1.VolumeProjection{{ServiceAccountToken: &corev1.ServiceAccountTokenProjection{
			Audience: podlayout.TokenAudience, ExpirationSeconds: new(int64(shortestLife)), Path: file,
		}}},
	}})
}

// moveHelper makes a helper the first ordinary container, with a hook that holds back the others.
func moveHelper(spec *corev1.PodSpec, name string) *corev1.Container {
	index := slices.IndexFunc(spec.InitContainers, func(container corev1.Container) bool { return container.Name == name })
	helper := spec.InitContainers[index]
	helper.Lifecycle = &corev1.Lifecycle{PostStart: &corev1.LifecycleHandler{Exec: &corev1.ExecAction{
		Command: []string{helper.Command[0], podlayout.VerbAwait, helper.Args[0]},
	}}}
	helper.Args = slices.Insert(helper.Args, 0, "--"+podlayout.FlagAwaited)
	for _, name := range basicResourceNames {
		helper.Resources.Requests[name] = resource.Quantity{}
	}
	spec.InitContainers, spec.Containers = slices.Delete(spec.InitContainers, index, index+1), slices.Insert(spec.Containers, 0, helper)
	return &spec.Containers[0]
}

// isGuaranteed is for the class of pod that a container without requests would take it out of.
func isGuaranteed(resources corev1.ResourceRequirements) bool {
	return !slices.ContainsFunc([]corev1.ResourceName{corev1.ResourceCPU, corev1.ResourceMemory}, func(name corev1.ResourceName) bool {
		return !has(resources.Limits, name) || (has(resources.Requests, name) && !resources.Requests[name].Equal(resources.Limits[name]))
	})
}

// IsHastened reports whether a pod that is yet to be created came from Hasten.
func IsHastened(pod *corev1.Pod) bool {
	return isHelper(pod.Spec.Containers[0].Name)
}

// ChargesForHelpers reports whether admission has given a hastened pod's helpers requests, as GKE Autopilot does.
func ChargesForHelpers(admitted *corev1.Pod) bool {
	return slices.ContainsFunc(admitted.Spec.Containers, func(container corev1.Container) bool {
		return isHelper(container.Name) && (!container.Resources.Requests.Cpu().IsZero() || !container.Resources.Requests.Memory().IsZero())
	})
}
