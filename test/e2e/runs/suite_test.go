//go:build e2e

// Package runs_test runs commands on a real node, through the chart.
package runs_test

import (
	"testing"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"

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
