//go:build chaos

package chaos_test

import (
	"path/filepath"
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"

	"github.com/commandrun/commandrun/api/v1alpha1"
	"github.com/commandrun/commandrun/internal/wire/podlayout"
	"github.com/commandrun/commandrun/test/kit"
)

const liarFile = "liar"

// installLiar puts test/liar on the node.
func (w *world) installLiar() {
	built := filepath.Join(GinkgoT().TempDir(), liarFile)
	Expect(kit.Program("env", "CGO_ENABLED=0", "GOOS=linux", "go", "build", "-trimpath", "-o", built, kit.InRepository("test/liar"))).To(BeEmpty())
	Expect(w.node.Share(built)).To(Succeed())
}

// lyingAgents adds a pool whose agents are test/liar, in the namespace of the runs that they lie about.
func lyingAgents(w *world, v victim) {
	const liars, lyingTime = 2, 5 * time.Second
	target := w.running(patient, v.place)
	pod := w.ShareNodeDir()
	pod.Containers[0].VolumeMounts[0].MountPath, pod.Containers[0].VolumeMounts[0].SubPath = podlayout.AgentBinary, liarFile
	pod.Containers[0].Env = []corev1.EnvVar{{Name: "VICTIM_NAME", Value: target.Name}, {Name: "VICTIM_UID", Value: string(target.UID)}}
	pod.SecurityContext = &corev1.PodSecurityContext{RunAsUser: new(int64(1000))}
	name := "liars-" + target.Name
	w.create(&corev1.PodTemplate{ObjectMeta: kit.Usable(name), Template: corev1.PodTemplateSpec{Spec: pod}})
	pool := &v1alpha1.CommandPool{ObjectMeta: w.named(name), Spec: v1alpha1.CommandPoolSpec{
		Runner: v1alpha1.Runner{PodTemplateName: v1alpha1.ObjectName(name)}, Replicas: new(int32(liars)),
	}}
	w.create(pool)
	defer w.delete(pool)

	used := map[string]bool{}
	for range liars + 1 {
		// A liar prints the script instead of running it.
		run := w.Run(kit.On(pool, "false"))
		Expect(run).To(Or(kit.Print("false"), kit.HaveVerdict(v1alpha1.ReasonLost)))
		Expect(used).NotTo(HaveKey(run.Status.PodName), "a used pod passed for fresh")
		used[run.Status.PodName] = true
		w.delete(run)
	}
	time.Sleep(lyingTime)
	w.expectUndisturbed(target)
}
