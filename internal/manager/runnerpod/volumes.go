package runnerpod

import (
	"cmp"
	"encoding/json"
	"path"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"

	"github.com/commandrun/commandrun/api/v1alpha1"
	"github.com/commandrun/commandrun/internal/wire/podlayout"
)

const (
	agentVolume   = "commandrun-agent"
	stateVolume   = "commandrun-state"
	scratchVolume = "commandrun-scratch"
	claimVolume   = "commandrun-files"
	sharedVolume  = "commandrun-shm"

	sharedMemoryDir = "/dev/shm"
)

// addVolumes completes the plan, and gives it to the seeder and the agent.
func addVolumes(pod *corev1.Pod, request Request, plan podlayout.Plan) (err error) {
	spec := &pod.Spec
	container, installer, seeder := &spec.Containers[0], &spec.InitContainers[0], &spec.InitContainers[1]
	if plan.Seeds, err = seedsOf(spec, request); err != nil {
		return err
	}
	for _, name := range []string{agentVolume, stateVolume, scratchVolume} {
		spec.Volumes = append(spec.Volumes, corev1.Volume{Name: name, EmptyDir: &corev1.EmptyDirVolumeSource{}})
	}
	volumes := map[string]string{podlayout.FilesVolume: scratchVolume, podlayout.ScratchVolume: scratchVolume}
	if plan.Storage {
		volumes[podlayout.FilesVolume] = claimVolume
		addClaim(spec, request, plan)
	}
	installer.VolumeMounts = []corev1.VolumeMount{{Name: agentVolume, MountPath: podlayout.AgentDir}, {Name: stateVolume, MountPath: podlayout.StateDir}}
	seeder.VolumeMounts = []corev1.VolumeMount{
		{Name: agentVolume, MountPath: podlayout.AgentDir},
		{Name: scratchVolume, MountPath: podlayout.ScratchVolume},
		{Name: volumes[podlayout.FilesVolume], MountPath: podlayout.FilesVolume},
	}
	wanted := []corev1.VolumeMount{{Name: agentVolume, MountPath: podlayout.AgentDir, ReadOnly: true}, {Name: stateVolume, MountPath: podlayout.StateDir}}
	for _, seed := range plan.Seeds {
		wanted = append(wanted, corev1.VolumeMount{Name: volumes[seed.Volume], MountPath: seed.Path, SubPath: seed.SubPath})
	}
	if plan.UserDatabase = needsUserDatabase(pod); plan.UserDatabase {
		wanted = append(wanted,
			corev1.VolumeMount{Name: agentVolume, MountPath: "/etc/passwd", SubPath: podlayout.PasswdSubPath, ReadOnly: true},
			corev1.VolumeMount{Name: agentVolume, MountPath: "/etc/group", SubPath: podlayout.GroupSubPath, ReadOnly: true})
	}
	for _, mount := range wanted {
		if !mounts(container, mount.MountPath) {
			container.VolumeMounts = append(container.VolumeMounts, mount)
		}
	}
	plan.Kept = mountPaths(spec, func(volume corev1.Volume) bool { return lasts(volume, plan.Storage) })
	plan.Kept = slices.DeleteFunc(plan.Kept, func(kept string) bool { return kept == podlayout.ShelfDir })
	addSharedMemory(spec, containerRules(request.LimitRanges))
	encoded, err := json.Marshal(plan)
	seeder.Env = []corev1.EnvVar{literal(podlayout.PlanVariable, string(encoded))}
	container.Env = append(container.Env, seeder.Env[0], literal(podlayout.DiskPathsVariable, diskPaths(spec)))
	return err
}

// literal keeps the kubelet from expanding a $(NAME).
func literal(name, value string) corev1.EnvVar {
	return corev1.EnvVar{Name: name, Value: strings.ReplaceAll(value, "$", "$$")}
}

// mountPaths lists where the agent's container can write to the chosen volumes.
func mountPaths(spec *corev1.PodSpec, chosen func(corev1.Volume) bool) (paths []string) {
	for _, mount := range spec.Containers[0].VolumeMounts {
		if !mount.ReadOnly && slices.ContainsFunc(spec.Volumes, func(volume corev1.Volume) bool { return volume.Name == mount.Name && chosen(volume) }) {
			paths = append(paths, path.Clean(mount.MountPath))
		}
	}
	return paths
}

// lasts reports whether a volume keeps edits for as long as the workspace's own directories do.
func lasts(volume corev1.Volume, withStorage bool) bool {
	switch {
	case volume.Name == stateVolume || volume.ConfigMap != nil || volume.Secret != nil || volume.Projected != nil || volume.DownwardAPI != nil:
		return false
	default:
		return !withStorage || (volume.EmptyDir == nil && volume.Ephemeral == nil)
	}
}

// addSharedMemory replaces the runtime's 64 MiB, for all containers, since they share that too.
func addSharedMemory(spec *corev1.PodSpec, rules corev1.LimitRangeItem) {
	limits := merged(merged(rules.Default, cmp.Or(spec.Resources, &corev1.ResourceRequirements{}).Limits), spec.Containers[0].Resources.Limits)
	if limits.Memory().IsZero() || spec.HostIPC || mounts(&spec.Containers[0], sharedMemoryDir) {
		return
	}
	spec.Volumes = append(spec.Volumes, corev1.Volume{Name: sharedVolume, EmptyDir: &corev1.EmptyDirVolumeSource{
		Medium: corev1.StorageMediumMemory, SizeLimit: resource.NewQuantity(limits.Memory().Value()/2, resource.BinarySI),
	}})
	for _, containers := range [][]corev1.Container{spec.InitContainers, spec.Containers} {
		for index := range containers {
			if container := &containers[index]; !isHelper(container.Name) && !mounts(container, sharedMemoryDir) {
				container.VolumeMounts = append(container.VolumeMounts, corev1.VolumeMount{Name: sharedVolume, MountPath: sharedMemoryDir})
			}
		}
	}
}

// diskPaths lists where the agent's container can write to what the kubelet counts against its disk limit.
func diskPaths(spec *corev1.PodSpec) string {
	return strings.Join(append([]string{"/"}, mountPaths(spec, func(volume corev1.Volume) bool {
		return volume.EmptyDir != nil && volume.EmptyDir.Medium == corev1.StorageMediumDefault
	})...), "\n")
}

func addClaim(spec *corev1.PodSpec, request Request, plan podlayout.Plan) {
	spec.Volumes = append(spec.Volumes, corev1.Volume{Name: claimVolume,
		PersistentVolumeClaim: &corev1.PersistentVolumeClaimVolumeSource{ClaimName: request.ClaimName}})
	if spec.SecurityContext == nil {
		spec.SecurityContext = &corev1.PodSecurityContext{}
	}
	// The image's own home, such as /root, would not outlive the pod.
	if env := &spec.Containers[0].Env; plan.RunAs == "" && !slices.ContainsFunc(*env, func(variable corev1.EnvVar) bool { return variable.Name == "HOME" }) {
		*env = append(*env, corev1.EnvVar{Name: "HOME", Value: podlayout.HomeDir})
	}
	// A new volume belongs to root. Changing it only once leaves the modes that commands chose alone.
	if spec.SecurityContext.FSGroup == nil {
		spec.SecurityContext.FSGroup = new(request.Namespace.fsGroup())
		spec.SecurityContext.FSGroupChangePolicy = new(corev1.FSGroupChangeOnRootMismatch)
	}
}

// needsUserDatabase is for a forced user, whom the image's own /etc/passwd is unlikely to list.
func needsUserDatabase(pod *corev1.Pod) bool {
	user := forcedUser(&pod.Spec)
	return user != nil && *user != 0 && pod.Annotations[v1alpha1.KeepPasswdAnnotation] != "true" && !mounts(&pod.Spec.Containers[0], "/etc")
}

func mounts(container *corev1.Container, dir string) bool {
	return slices.ContainsFunc(container.VolumeMounts, func(mount corev1.VolumeMount) bool { return path.Clean(mount.MountPath) == dir })
}
