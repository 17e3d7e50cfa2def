package runnerpod

import (
	"path"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/commandrun/commandrun/api/v1alpha1"
	"github.com/commandrun/commandrun/internal/wire/podlayout"
)

const (
	agentVolume   = "commandrun-agent"
	stateVolume   = "commandrun-state"
	scratchVolume = "commandrun-scratch"
	claimVolume   = "commandrun-files"
)

func addVolumes(pod *corev1.Pod, request Request) {
	spec := &pod.Spec
	for _, name := range []string{agentVolume, stateVolume, scratchVolume} {
		spec.Volumes = append(spec.Volumes, corev1.Volume{Name: name, VolumeSource: corev1.VolumeSource{EmptyDir: &corev1.EmptyDirVolumeSource{}}})
	}
	filesVolume := scratchVolume
	if request.ClaimName != "" {
		filesVolume = claimVolume
		addClaim(spec, request.ClaimName, request.Namespace.fsGroup())
	}
	spec.InitContainers[0].VolumeMounts = []corev1.VolumeMount{
		{Name: agentVolume, MountPath: podlayout.AgentDir},
		{Name: stateVolume, MountPath: podlayout.StateDir},
		{Name: scratchVolume, MountPath: podlayout.ScratchVolume},
		{Name: filesVolume, MountPath: podlayout.FilesVolume},
	}
	wanted := []corev1.VolumeMount{
		{Name: agentVolume, MountPath: podlayout.AgentDir, ReadOnly: true},
		{Name: stateVolume, MountPath: podlayout.StateDir},
		{Name: filesVolume, MountPath: podlayout.WorkspaceDir, SubPath: podlayout.WorkspaceSubPath},
		{Name: filesVolume, MountPath: podlayout.HomeDir, SubPath: podlayout.HomeSubPath},
		{Name: scratchVolume, MountPath: "/tmp", SubPath: podlayout.TmpSubPath},
	}
	if needsUserDatabase(pod) {
		wanted = append(wanted,
			corev1.VolumeMount{Name: agentVolume, MountPath: "/etc/passwd", SubPath: podlayout.PasswdSubPath, ReadOnly: true},
			corev1.VolumeMount{Name: agentVolume, MountPath: "/etc/group", SubPath: podlayout.GroupSubPath, ReadOnly: true})
	}
	container := &spec.Containers[0]
	for _, mount := range wanted {
		if !mounts(container, mount.MountPath) {
			container.VolumeMounts = append(container.VolumeMounts, mount)
		}
	}
	container.Env = append(container.Env, corev1.EnvVar{Name: podlayout.DiskPathsVariable, Value: diskPaths(spec)})
}

// diskPaths lists where the agent's container can write to what the kubelet counts against its disk limit.
func diskPaths(spec *corev1.PodSpec) string {
	container := &spec.Containers[0]
	paths := []string{"/"}
	for _, mount := range container.VolumeMounts {
		if slices.ContainsFunc(spec.Volumes, func(volume corev1.Volume) bool {
			return volume.Name == mount.Name && volume.EmptyDir != nil && volume.EmptyDir.Medium == corev1.StorageMediumDefault
		}) {
			paths = append(paths, mount.MountPath)
		}
	}
	// The kubelet would expand a $(NAME).
	return strings.ReplaceAll(strings.Join(paths, "\n"), "$", "$$")
}

func addClaim(spec *corev1.PodSpec, claimName string, fsGroup int64) {
	spec.Volumes = append(spec.Volumes, corev1.Volume{Name: claimVolume, VolumeSource: corev1.VolumeSource{
		PersistentVolumeClaim: &corev1.PersistentVolumeClaimVolumeSource{ClaimName: claimName},
	}})
	if spec.SecurityContext == nil {
		spec.SecurityContext = &corev1.PodSecurityContext{}
	}
	// The image's own home, such as /root, would not outlive the pod.
	if env := &spec.Containers[0].Env; !slices.ContainsFunc(*env, func(variable corev1.EnvVar) bool { return variable.Name == "HOME" }) {
		*env = append(*env, corev1.EnvVar{Name: "HOME", Value: podlayout.HomeDir})
	}
	// A new volume belongs to root. Changing it only once leaves the modes that commands chose alone.
	if spec.SecurityContext.FSGroup == nil {
		spec.SecurityContext.FSGroup = &fsGroup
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
