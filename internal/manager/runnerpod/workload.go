package runnerpod

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"

	"github.com/commandrun/commandrun/api/v1alpha1"
	"github.com/commandrun/commandrun/internal/manager/obstacle"
)

// controllerLabels are those by which a workload's controller knows its own pods.
var controllerLabels = []string{
	appsv1.DefaultDeploymentUniqueLabelKey, appsv1.ControllerRevisionHashLabelKey,
	batchv1.ControllerUidLabel, "controller-uid", batchv1.JobNameLabel, "job-name",
}

// narrow turns a workload's template into one whose only container is that of the commands.
func narrow(template *corev1.PodTemplateSpec, request Request) error {
	spec, source := &template.Spec, request.Source
	main, err := chooseContainer(template, request)
	if err != nil {
		return err
	}
	// Its hooks and ports are those of the entrypoint that the agent replaces.
	main.Lifecycle, main.Ports = nil, nil
	spec.Containers = []corev1.Container{main}
	spec.InitContainers = slices.DeleteFunc(spec.InitContainers, func(container corev1.Container) bool {
		return ptr.Deref(container.RestartPolicy, "") != corev1.ContainerRestartPolicyAlways
	})
	for _, sidecar := range spec.InitContainers {
		// The application's own pod has them.
		for index := range sidecar.Ports {
			sidecar.Ports[index].HostPort = 0
		}
	}
	kept := slices.Concat(spec.Containers, spec.InitContainers)
	for _, claim := range source.Claims {
		if uses(kept, claim.Name) {
			return obstacle.Refused(fmt.Sprintf("%s mounts %q from its volumeClaimTemplates, which is one replica's own volume: "+
				"use kubectl exec in that replica, or a PodTemplate without the mount", source, claim.Name))
		}
	}
	spec.Volumes = slices.DeleteFunc(spec.Volumes, func(volume corev1.Volume) bool { return !uses(kept, volume.Name) })
	spec.ActiveDeadlineSeconds, spec.ShareProcessNamespace, spec.TopologySpreadConstraints = nil, nil, nil
	narrowMetadata(&template.ObjectMeta, kept)
	repointResourceFields(spec, kept)
	if request.Runner.RunAs == "" && request.Runner.Image == "" {
		metav1.SetMetaDataAnnotation(&template.ObjectMeta, v1alpha1.KeepPasswdAnnotation, "true")
	}
	preferOwnNodes(template)
	return nil
}

func chooseContainer(template *corev1.PodTemplateSpec, request Request) (corev1.Container, error) {
	var names []string
	for _, container := range template.Spec.Containers {
		names = append(names, container.Name)
	}
	asked := request.Workload.Container
	index := slices.Index(names, cmp.Or(asked, template.Annotations[defaultContainerAnnotation]))
	if len(names) == 0 || (index < 0 && asked != "") {
		return corev1.Container{}, obstacle.Refused(fmt.Sprintf("%s has no container %q to run in: it has %s, and a sidecar cannot be chosen", request.Source, asked, strings.Join(names, ", ")))
	}
	return template.Spec.Containers[max(index, 0)], nil
}

func uses(containers []corev1.Container, volume string) bool {
	return slices.ContainsFunc(containers, func(container corev1.Container) bool {
		return slices.ContainsFunc(container.VolumeMounts, func(mount corev1.VolumeMount) bool { return mount.Name == volume }) ||
			slices.ContainsFunc(container.VolumeDevices, func(device corev1.VolumeDevice) bool { return device.Name == volume })
	})
}

func narrowMetadata(metadata *metav1.ObjectMeta, kept []corev1.Container) {
	maps.DeleteFunc(metadata.Labels, func(key, _ string) bool { return slices.Contains(controllerLabels, key) })
	// The API server rejects a profile for a container that the pod lacks.
	maps.DeleteFunc(metadata.Annotations, func(key, _ string) bool {
		name, isProfile := strings.CutPrefix(key, corev1.DeprecatedAppArmorBetaContainerAnnotationKeyPrefix)
		return isProfile && !includes(kept, name)
	})
}

func includes(containers []corev1.Container, name string) bool {
	return slices.ContainsFunc(containers, func(container corev1.Container) bool { return container.Name == name })
}

// repointResourceFields gives the commands' own resources to whatever asks for those of a dropped container. The
// kubelet would not start the pod otherwise.
func repointResourceFields(spec *corev1.PodSpec, kept []corev1.Container) {
	var fields []*corev1.ResourceFieldSelector
	for _, container := range kept {
		for _, variable := range container.Env {
			fields = append(fields, ptr.Deref(variable.ValueFrom, corev1.EnvVarSource{}).ResourceFieldRef)
		}
	}
	for _, volume := range spec.Volumes {
		files := ptr.Deref(volume.DownwardAPI, corev1.DownwardAPIVolumeSource{}).Items
		for _, source := range ptr.Deref(volume.Projected, corev1.ProjectedVolumeSource{}).Sources {
			files = append(files, ptr.Deref(source.DownwardAPI, corev1.DownwardAPIProjection{}).Items...)
		}
		for _, file := range files {
			fields = append(fields, file.ResourceFieldRef)
		}
	}
	for _, field := range fields {
		if field != nil && field.ContainerName != "" && !includes(kept, field.ContainerName) {
			field.ContainerName = spec.Containers[0].Name
		}
	}
}

// preferOwnNodes is for a claim that only one node can mount at a time.
func preferOwnNodes(template *corev1.PodTemplateSpec) {
	spec := &template.Spec
	if len(template.Labels) == 0 || !slices.ContainsFunc(spec.Volumes, func(volume corev1.Volume) bool { return volume.PersistentVolumeClaim != nil }) {
		return
	}
	spec.Affinity = cmp.Or(spec.Affinity, &corev1.Affinity{})
	affinity := cmp.Or(spec.Affinity.PodAffinity, &corev1.PodAffinity{})
	affinity.PreferredDuringSchedulingIgnoredDuringExecution = append(affinity.PreferredDuringSchedulingIgnoredDuringExecution, corev1.WeightedPodAffinityTerm{
		Weight:          100,
		PodAffinityTerm: corev1.PodAffinityTerm{TopologyKey: corev1.LabelHostname, LabelSelector: &metav1.LabelSelector{MatchLabels: maps.Clone(template.Labels)}},
	})
	spec.Affinity.PodAffinity = affinity
}
