//go:build e2e

package lifecycle_test

import (
	"context"
	"maps"
	"slices"
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"

	"github.com/commandrun/commandrun/api/v1alpha1"
	"github.com/commandrun/commandrun/internal/manager/keyring"
	"github.com/commandrun/commandrun/internal/wire/identity"
	"github.com/commandrun/commandrun/test/kit"
)

var _ = Describe("The manager's key", func() {
	var (
		ns        *kit.Namespace
		found     *corev1.Secret
		pool      *v1alpha1.CommandPool
		workspace *v1alpha1.CommandWorkspace
	)
	// A pool shows which key the leader gives to new pods.
	awaitWarmPodTrusting := func(key identity.Key) {
		GinkgoHelper()
		Eventually(ns.Pods).WithPolling(kit.Unhurried).Should(ContainElement(And(
			HaveField("Labels", HaveKeyWithValue("commandrun.dev/pool", pool.Name)),
			HaveField("Annotations", HaveKeyWithValue("commandrun.dev/manager-key", string(key.Public))),
			HaveField("DeletionTimestamp", BeNil()),
		)))
	}
	BeforeEach(func() {
		ns, found = cluster.NewNamespace(), keySecret()
		pool = kit.Add(ns, &v1alpha1.CommandPool{Spec: v1alpha1.CommandPoolSpec{Runner: kit.Image(kit.Busybox), Replicas: new(int32(1))}})
		workspace = ns.Workspace(busybox)
		DeferCleanup(func() {
			setKeys(found.Data)
			awaitWarmPodTrusting(currentKey(found))
		})
	})

	It("is rotated while the pods that trust the old one go on", func() {
		run, release := gated(ns, workspace)
		rotated := maps.Clone(found.Data)
		name, seed := time.Now().UTC().Format("20060102150405"), identity.NewSeed()
		rotated[name] = seed

		setKeys(rotated)

		Expect(currentKey(keySecret()).Public).NotTo(Equal(currentKey(found).Public))
		awaitWarmPodTrusting(currentKey(keySecret()))
		Expect(ns.Run(kit.On(pool, "echo new"))).To(kit.Print("new\n"))
		Expect(ns.Run(kit.In(workspace, "cat starts"))).To(kit.Print("started\n"))
		release()
		Expect(ns.Await(run)).To(kit.Print("done\n"))
	})

	It("is made anew when lost, and what trusted it says so", func() {
		run, _ := gated(ns, workspace)

		manager.Remove(found)

		Expect(ns.Await(run)).To(kit.HaveVerdict(v1alpha1.ReasonLost, keyring.SecretName))
		Eventually(kit.Latest(ns, workspace)).Should(kit.HaveCondition(v1alpha1.ConditionReady, v1alpha1.ReasonRefused, keyring.SecretName, "restore it"))
		Expect(ns.Run(kit.In(workspace, "true"))).To(kit.HaveVerdict(v1alpha1.ReasonStartFailed, keyring.SecretName))
		Expect(ns.Run(kit.On(pool, "echo new"))).To(kit.Print("new\n"))

		By("restoring it")
		setKeys(found.Data)
		Eventually(kit.Latest(ns, workspace)).Should(kit.BeReady())
		Expect(ns.Run(kit.In(workspace, "cat starts"))).To(kit.Print("started\n"))
	})
})

func keySecret() *corev1.Secret {
	GinkgoHelper()
	secret := &corev1.Secret{Namespace: manager.Name, Name: keyring.SecretName}
	Eventually(kit.Latest(manager.Namespace, secret)).Should(HaveField("Data", Not(BeEmpty())))
	return secret
}

func setKeys(seeds map[string][]byte) {
	GinkgoHelper()
	secret := keySecret()
	secret.Data = seeds
	Expect(manager.Update(context.Background(), secret)).To(Succeed())
}

func currentKey(secret *corev1.Secret) identity.Key {
	GinkgoHelper()
	key, err := identity.Derive(secret.Data[slices.Max(slices.Collect(maps.Keys(secret.Data)))])
	Expect(err).NotTo(HaveOccurred())
	return key
}
