package runnerpod

import (
	"cmp"
	"fmt"
	"path"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/commandrun/commandrun/api/v1alpha1"
	"github.com/commandrun/commandrun/internal/manager/obstacle"
	"github.com/commandrun/commandrun/internal/wire/podlayout"
)

var unkeepable = []string{"/proc", "/sys", "/dev", podlayout.AgentDir, podlayout.StateDir}

// KeepPathsOf returns the directories that a workspace asks to keep.
func KeepPathsOf(spec *v1alpha1.CommandWorkspaceSpec) []string {
	if path.IsAbs(spec.WorkingDir) && path.Clean(spec.WorkingDir) != "/" {
		return append(slices.Clone(spec.KeepPaths), spec.WorkingDir)
	}
	return spec.KeepPaths
}

// seedsOf returns the directories that get a part of our volumes. A template's own mount wins.
func seedsOf(spec *corev1.PodSpec, request Request) ([]podlayout.Seed, error) {
	seeds := []podlayout.Seed{
		{Path: podlayout.WorkspaceDir, Volume: podlayout.FilesVolume, SubPath: podlayout.WorkspaceSubPath},
		{Path: podlayout.HomeDir, Volume: podlayout.FilesVolume, SubPath: podlayout.HomeSubPath},
	}
	var cleaned []string
	for _, kept := range request.KeepPaths {
		cleaned = append(cleaned, path.Clean(kept))
	}
	lasting := mountPaths(spec, func(volume corev1.Volume) bool { return lasts(volume, request.ClaimName != "") })
	// In order, so that a directory comes before those in it.
	for _, kept := range slices.Sorted(slices.Values(cleaned)) {
		contains := func(directory string) bool { return podlayout.IsWithin(kept, path.Clean(directory)) }
		switch {
		case kept == "/" || slices.ContainsFunc(unkeepable, contains):
			return nil, obstacle.Refused(fmt.Sprintf("%q cannot be kept: name a directory other than /, and outside %s", kept, strings.Join(unkeepable, ", ")))
		case slices.ContainsFunc(lasting, contains):
		case slices.ContainsFunc(spec.Containers[0].VolumeMounts, func(mount corev1.VolumeMount) bool { return contains(mount.MountPath) }):
			return nil, obstacle.Refused(fmt.Sprintf("%q cannot be kept, because %s mounts a volume there that does not last", kept, request.Source))
		case !slices.ContainsFunc(seeds, func(seed podlayout.Seed) bool { return contains(seed.Path) }):
			seeds = append(seeds, podlayout.Seed{Path: kept, Volume: podlayout.FilesVolume, SubPath: keptSubPath(kept)})
		}
	}
	if request.ClaimName != "" {
		seeds = append(seeds, podlayout.Seed{Path: podlayout.ShelfDir, Volume: podlayout.FilesVolume, SubPath: podlayout.ShelfSubPath})
	}
	if !slices.Contains(cleaned, podlayout.TmpDir) {
		seeds = append(seeds, podlayout.Seed{Path: podlayout.TmpDir, Volume: podlayout.ScratchVolume, SubPath: podlayout.TmpSubPath})
	}
	return slices.DeleteFunc(seeds, func(seed podlayout.Seed) bool { return mounts(&spec.Containers[0], seed.Path) }), nil
}

// keptSubPath is stored on users' volumes, and must never change.
func keptSubPath(kept string) string {
	return "kept-" + digest([]byte(kept))
}

// KeepRefusal returns why a pod's image cannot have the directories that are to be kept, or nil.
func KeepRefusal(pod *corev1.Pod) error {
	status := statusOf(pod, SeederName)
	if ended := cmp.Or(status.State.Terminated, status.LastTerminationState.Terminated); ended != nil && ended.ExitCode == podlayout.ExitUnkeepable && RunningSince(pod).IsZero() {
		return obstacle.Refused(strings.TrimSpace(ended.Message) + ": change workingDir, keepPaths or the image")
	}
	return nil
}
