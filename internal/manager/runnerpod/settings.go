package runnerpod

import (
	"fmt"
	"maps"
	"strings"

	corev1 "k8s.io/api/core/v1"
	apivalidation "k8s.io/apimachinery/pkg/api/validation"
	metavalidation "k8s.io/apimachinery/pkg/apis/meta/v1/validation"
	"k8s.io/apimachinery/pkg/util/validation/field"
	"sigs.k8s.io/yaml"

	"github.com/commandrun/commandrun/api/v1alpha1"
)

// Settings are what the administrator gives every runner pod. They win over a template's.
type Settings struct {
	RuntimeClassName  string              `json:"runtimeClassName"`
	HostUsers         *bool               `json:"hostUsers"`
	NodeSelector      map[string]string   `json:"nodeSelector"`
	Tolerations       []corev1.Toleration `json:"tolerations"`
	PriorityClassName string              `json:"priorityClassName"`
	Labels            map[string]string   `json:"labels"`
	Annotations       map[string]string   `json:"annotations"`
}

// Parse reads the settings from JSON or YAML. It refuses what would otherwise fail every pod.
func (s *Settings) Parse(text string) error {
	if err := yaml.UnmarshalStrict([]byte(text), s); err != nil {
		return err
	}
	problems := metavalidation.ValidateLabels(s.Labels, field.NewPath("labels"))
	problems = append(problems, metavalidation.ValidateLabels(s.NodeSelector, field.NewPath("nodeSelector"))...)
	problems = append(problems, apivalidation.ValidateAnnotations(s.Annotations, field.NewPath("annotations"))...)
	for _, keys := range []map[string]string{s.Labels, s.Annotations} {
		for key := range keys {
			isOwn := strings.HasPrefix(key, v1alpha1.GroupVersion.Group+"/") && key != v1alpha1.KeepPasswdAnnotation
			if isOwn || key == doNotDisruptAnnotation || key == safeToEvictAnnotation {
				return fmt.Errorf("%s is set by CommandRun itself: remove it", key)
			}
		}
	}
	return problems.ToAggregate()
}

// Apply gives a pod the settings.
func (s *Settings) Apply(pod *corev1.Pod) {
	spec := &pod.Spec
	pod.Labels, pod.Annotations = merged(pod.Labels, s.Labels), merged(pod.Annotations, s.Annotations)
	spec.NodeSelector = merged(spec.NodeSelector, s.NodeSelector)
	spec.NodeSelector[corev1.LabelOSStable] = "linux"
	spec.Tolerations = append(spec.Tolerations, s.Tolerations...)
	if s.HostUsers != nil {
		spec.HostUsers = s.HostUsers
	}
	// Admission rejects a pod that still has what it derived from another class.
	if s.RuntimeClassName != "" {
		spec.RuntimeClassName, spec.Overhead = &s.RuntimeClassName, nil
	}
	if s.PriorityClassName != "" {
		spec.PriorityClassName, spec.Priority, spec.PreemptionPolicy = s.PriorityClassName, nil, nil
	}
}

func merged[Map ~map[Key]Value, Key comparable, Value any](base, winning Map) Map {
	all := Map{}
	maps.Copy(all, base)
	maps.Copy(all, winning)
	return all
}
