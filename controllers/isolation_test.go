package controllers_test

import (
	"context"
	"math/rand/v2"
	"net"
	"net/netip"
	"sync/atomic"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	networkingv1 "k8s.io/api/networking/v1"
	"k8s.io/apimachinery/pkg/api/resource"

	"github.com/commandrun/commandrun/api/v1alpha1"
	"github.com/commandrun/commandrun/internal/manager/enforcement"
	"github.com/commandrun/commandrun/internal/manager/netpolicy"
	"github.com/commandrun/commandrun/internal/wire/podlayout"
	"github.com/commandrun/commandrun/test/kit"
)

// Nothing enforces a policy here. Closing the probe port stands for one that takes effect.
var _ = Describe("isolation", func() {
	var (
		state     atomic.Value
		probePort net.Listener
		closed    = v1alpha1.Runner{Image: local.Image, Network: v1alpha1.NetworkNone}
	)
	BeforeEach(func() {
		newNamespace()
		state.Store(enforcement.Enforced)
		address := netip.AddrFrom4([4]byte{127, 255, byte(rand.IntN(255)), byte(1 + rand.IntN(254))})
		var err error
		probePort, err = net.ListenTCP("tcp", net.TCPAddrFromAddrPort(netip.AddrPortFrom(address, podlayout.ProbePort)))
		Expect(err).NotTo(HaveOccurred())
		DeferCleanup(func() { _ = probePort.Close() })
		go func(listener net.Listener) {
			for conn, err := listener.Accept(); err == nil; conn, err = listener.Accept() {
				_ = conn.Close()
			}
		}(probePort)
		startManager(func(s *setup) {
			s.options.Network.ManagerAddresses = []netip.Addr{address}
			s.options.Enforcement = func() enforcement.Finding { return enforcement.Finding{State: state.Load().(enforcement.State)} }
		})
	})

	DescribeTable("is proved before the first command, in every kind of pod",
		func(runner v1alpha1.Runner) {
			pool := kit.Add(ns, &v1alpha1.CommandPool{Spec: v1alpha1.CommandPoolSpec{Runner: runner}})
			pooled := kit.Add(ns, &v1alpha1.CommandWorkspace{Spec: workspaceSpec{PoolName: v1alpha1.ObjectName(pool.Name)}})
			log := newJournal()
			var runs []*v1alpha1.CommandRun
			for _, spec := range []kit.Spec{{Runner: runner}, kit.On(pool, ""), kit.In(ns.Workspace(workspaceSpec{Runner: runner}), ""), kit.In(pooled, "")} {
				spec.Script = log.append("ran")
				runs = append(runs, ns.Start(spec))
			}
			for _, run := range runs {
				Eventually(kit.Latest(ns, run)).Should(kit.HaveVerdict(v1alpha1.ReasonPending, "waiting for the network plugin"))
			}
			Expect(log.entries()).To(BeEmpty())
			Expect(probePort.Close()).To(Succeed())
			for _, run := range runs {
				Expect(ns.Await(run)).To(kit.Print(""))
			}
		},
		Entry("with None", closed),
		Entry("with Public", local),
	)

	It("makes None a refusal where nothing is enforced, and leaves a workspace its files", func() {
		Expect(probePort.Close()).To(Succeed())
		stored := workspaceSpec{Runner: closed, Storage: &v1alpha1.Storage{Size: resource.MustParse("1Gi")}}
		existing := ns.Workspace(stored)
		Expect(ns.Run(kit.In(existing, "true"))).To(kit.Print(""))
		state.Store(enforcement.NotEnforced)

		const cause = "does not enforce NetworkPolicies"
		pool := kit.Add(ns, &v1alpha1.CommandPool{Spec: v1alpha1.CommandPoolSpec{Runner: closed}})
		fresh := kit.Add(ns, &v1alpha1.CommandWorkspace{Spec: stored})
		for _, spec := range []kit.Spec{{Runner: closed, Script: "true"}, kit.On(pool, "true"), kit.In(fresh, "true"), kit.In(existing, "true")} {
			Expect(ns.Run(spec)).To(kit.HaveVerdict(v1alpha1.ReasonStartFailed, cause))
		}
		Eventually(kit.Latest(ns, pool)).Should(kit.HaveCondition(v1alpha1.ConditionReady, v1alpha1.ReasonRefused, cause))
		Expect(kit.Latest(ns, fresh)()).To(kit.HaveCondition(v1alpha1.ConditionReady, v1alpha1.ReasonRefused, cause))
		Expect(ns.Pods()).To(ConsistOf(HaveField("Name", existing.Status.PodName)))

		ns.Remove(ns.Pod(existing.Status.PodName))
		before := existing.Status.PodUID
		Eventually(kit.Latest(ns, existing)).Should(And(
			HaveField("Status.PodUID", Not(Equal(before))), kit.HaveCondition(v1alpha1.ConditionReady, v1alpha1.ReasonReady, cause)))
	})

	It("follows the namespace's policies", func() {
		Expect(probePort.Close()).To(Succeed())
		run, _ := startBusy(kit.Spec{Runner: local})
		pod := kit.Latest(ns, ns.Pod(run.Status.PodName))
		Expect(pod()).To(HaveField("Labels", HaveKeyWithValue(netpolicy.EgressLabel, "public")))
		ours := &networkingv1.NetworkPolicy{Namespace: ns.Name, Name: "commandrun-ingress"}
		Expect(ns.Delete(context.Background(), ours)).To(Succeed())
		Eventually(kit.Latest(ns, ours)).Should(HaveField("Spec.Ingress", HaveLen(1)))

		kit.Add(ns, &networkingv1.NetworkPolicy{Name: "own", Spec: networkingv1.NetworkPolicySpec{Egress: []networkingv1.NetworkPolicyEgressRule{{}}}})
		Eventually(pod).Should(HaveField("Labels", HaveKeyWithValue(netpolicy.EgressLabel, "closed")))
		Expect(ns.Run(kit.Spec{Image: "a", Network: v1alpha1.NetworkNone, Script: "true"})).To(kit.HaveVerdict(v1alpha1.ReasonStartFailed, `NetworkPolicy "own"`))
	})
})
