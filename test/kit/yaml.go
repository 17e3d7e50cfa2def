package kit

import (
	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/yaml"

	"github.com/commandrun/commandrun/api/v1alpha1"
)

// Parse reads a value from YAML.
func Parse[T any](text string) (value T) {
	GinkgoHelper()
	Expect(yaml.UnmarshalStrict([]byte(text), &value)).To(Succeed())
	return value
}

// Template creates a usable template from a pod's spec in YAML, and returns a runner that names it.
func (n *Namespace) Template(podSpec string) v1alpha1.Runner {
	GinkgoHelper()
	added := Add(n, &corev1.PodTemplate{ObjectMeta: Usable(""), Template: corev1.PodTemplateSpec{Spec: Parse[corev1.PodSpec](podSpec)}})
	return v1alpha1.Runner{PodTemplateName: v1alpha1.ObjectName(added.Name)}
}
