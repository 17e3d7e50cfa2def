//go:build e2e

// Package runs_test runs commands on a real node, through the chart.
package runs_test

import (
	"testing"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	"sigs.k8s.io/yaml"

	"github.com/commandrun/commandrun/api/v1alpha1"
	"github.com/commandrun/commandrun/test/kit"
)

func TestRuns(t *testing.T) {
	RegisterFailHandler(Fail)
	RunSpecs(t, "runs")
}

var cluster *kit.Cluster

var _ = BeforeSuite(func() {
	cluster = kit.Connect()
})

func withMemory(image, limit string) v1alpha1.Runner {
	return v1alpha1.Runner{Image: image, Resources: &v1alpha1.Resources{Limits: corev1.ResourceList{corev1.ResourceMemory: resource.MustParse(limit)}}}
}

func parse[T any](text string) (value T) {
	GinkgoHelper()
	Expect(yaml.UnmarshalStrict([]byte(text), &value)).To(Succeed())
	return value
}

func template(ns *kit.Namespace, podSpec string) v1alpha1.Runner {
	GinkgoHelper()
	added := kit.Add(ns, &corev1.PodTemplate{ObjectMeta: kit.Usable(""), Template: corev1.PodTemplateSpec{Spec: parse[corev1.PodSpec](podSpec)}})
	return v1alpha1.Runner{PodTemplateName: v1alpha1.ObjectName(added.Name)}
}

// addVolume makes a volume that any user can write to, since a test cluster need have no provisioner.
// Its class is the namespace's name.
func addVolume(ns *kit.Namespace) {
	GinkgoHelper()
	own := cluster.NewNamespace()
	kit.Add(own, &corev1.PodTemplate{ObjectMeta: kit.Usable("node"), Template: corev1.PodTemplateSpec{Spec: own.ShareNodeDir()}})
	Expect(own.Run(kit.Spec{Runner: v1alpha1.Runner{PodTemplateName: "node"}, Command: []string{"chmod", "777", kit.SharedDir}})).To(kit.Print(""))
	volume := kit.Add(ns, &corev1.PersistentVolume{Spec: corev1.PersistentVolumeSpec{
		StorageClassName: ns.Name, Capacity: corev1.ResourceList{corev1.ResourceStorage: resource.MustParse("1Gi")},
		AccessModes:            []corev1.PersistentVolumeAccessMode{corev1.ReadWriteOnce},
		PersistentVolumeSource: corev1.PersistentVolumeSource{HostPath: own.NodeDir()},
	}})
	DeferCleanup(func() { ns.Remove(volume) })
}
