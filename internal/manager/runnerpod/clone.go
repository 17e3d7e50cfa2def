package runnerpod

import (
	"maps"
	"path"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/commandrun/commandrun/api/v1alpha1"
	"github.com/commandrun/commandrun/internal/wire/podlayout"
)

// ClonePlan says what a clone gets of its source.
type ClonePlan struct {
	// Directories are copied one by one, each without the Mounts below it.
	Directories, Mounts []string
	// Shared are the directories that are not copied, because the clone has a volume there that is not its alone.
	Shared []string
}

// PlanClone needs whole pods.
func PlanClone(spec *v1alpha1.CommandWorkspaceSpec, source, clone *corev1.Pod) (plan ClonePlan) {
	kept := []string{podlayout.WorkspaceDir, podlayout.HomeDir}
	for _, directory := range KeepPathsOf(spec) {
		kept = append(kept, path.Clean(directory))
	}
	from, to := mountsOf(source), mountsOf(clone)
	plan.Mounts = slices.Compact(slices.Sorted(slices.Values(slices.Concat(slices.Collect(maps.Keys(from)), slices.Collect(maps.Keys(to))))))
	for _, directory := range slices.Compact(slices.Sorted(slices.Values(slices.Concat(kept, plan.Mounts)))) {
		contains := func(outer string) bool { return podlayout.IsWithin(directory, outer) }
		isMount := slices.Contains(plan.Mounts, directory)
		switch {
		case !slices.ContainsFunc(kept, contains):
		case !isMount && slices.ContainsFunc(slices.Concat(plan.Directories, plan.Shared), contains):
		// What a template mounts into a kept directory, such as a Secret, is not the workspace's work.
		case !from.isPrivate(directory) && !slices.Contains(kept, directory):
		case !to.isPrivate(directory):
			plan.Shared = append(plan.Shared, directory)
		default:
			plan.Directories = append(plan.Directories, directory)
		}
	}
	return plan
}

// mountTable says of each mount whether it is writable, and no other pod's.
type mountTable map[string]bool

func mountsOf(pod *corev1.Pod) mountTable {
	table := mountTable{}
	for _, mount := range commandContainer(pod).VolumeMounts {
		table[path.Clean(mount.MountPath)] = !mount.ReadOnly && slices.ContainsFunc(pod.Spec.Volumes, func(volume corev1.Volume) bool {
			return volume.Name == mount.Name && (volume.EmptyDir != nil || volume.Ephemeral != nil || volume.Name == claimVolume)
		})
	}
	return table
}

func (m mountTable) isPrivate(directory string) bool {
	for ; directory != "/"; directory = path.Dir(directory) {
		if private, isMount := m[directory]; isMount {
			return private
		}
	}
	return true
}
