//go:build e2e

package platforms_test

import (
	"context"
	"fmt"
	"strings"
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"
	networkingv1 "k8s.io/api/networking/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/commandrun/commandrun/api/v1alpha1"
	"github.com/commandrun/commandrun/internal/manager/enforcement"
	"github.com/commandrun/commandrun/internal/wire/podlayout"
	"github.com/commandrun/commandrun/test/kit"
)

// publicAddress is reserved for documentation. A test gives it to the node before anything connects to it.
const publicAddress = "203.0.113.7"

const serveHTTP = "echo reached >/tmp/index.html; httpd -h /tmp -p 8099"

func startServer(ns *kit.Namespace, onHost bool) *corev1.Pod {
	GinkgoHelper()
	return ns.StartPod(&corev1.Pod{Labels: map[string]string{"server": fmt.Sprint(onHost)}, Spec: corev1.PodSpec{
		HostNetwork: onHost, Containers: []corev1.Container{{Name: "main", Image: kit.Busybox, Command: []string{"sh", "-c", serveHTTP + " -f"}}},
	}})
}

func fetch(address string) string {
	return "timeout 2 wget -qO- http://" + address + ":8099 2>/dev/null || echo closed"
}

func on(network v1alpha1.Network, script string) kit.Spec {
	return kit.Spec{Image: kit.Busybox, Network: network, Script: script}
}

func openNamespace() *kit.Namespace {
	return cluster.NewNamespace(v1alpha1.AllowClusterNetworkLabel + "=true")
}

// retest has the manager find out anew, and returns when it has.
func retest() {
	GinkgoHelper()
	record := &corev1.ConfigMap{Namespace: manager.Name, Name: enforcement.RecordName}
	Expect(client.IgnoreNotFound(cluster.Delete(context.Background(), record))).To(Succeed())
	Eventually(kit.Latest(manager.Namespace, record)).WithPolling(kit.Unhurried).ShouldNot(BeNil())
}

var _ = Describe("a command's network", Ordered, ContinueOnFailure, func() {
	var (
		ns     *kit.Namespace
		server string
		// attempts prints a line for each destination.
		attempts string
	)
	BeforeAll(func() {
		ns = openNamespace()
		others := cluster.NewNamespace()
		server = startServer(others, false).Status.PodIP
		service := kit.Add(others, &corev1.Service{Spec: kit.Parse[corev1.ServiceSpec](`{selector: {server: "false"}, ports: [{port: 8099}]}`)})
		onNode("ip address add "+publicAddress+"/32 dev lo", "ip address del "+publicAddress+"/32 dev lo")
		startServer(others, true)
		leader, err := manager.Leader()
		Expect(err).NotTo(HaveOccurred())
		attempts = strings.Join([]string{
			"echo pod $(" + fetch(server) + ")",
			"echo service $(" + fetch(service.Spec.ClusterIP) + ")",
			"echo public $(" + fetch(publicAddress) + ")",
			"echo dns $(timeout 2 nslookup kubernetes.default.svc.cluster.local >/dev/null 2>&1 && echo reached || echo closed)",
			fmt.Sprintf("echo manager $(timeout 2 nc %s %d </dev/null 2>/dev/null && echo reached || echo closed)", leader.Status.PodIP, podlayout.ProbePort),
		}, "\n")
		By("waiting until the control reaches every destination")
		Eventually(ns.Run).WithArguments(on(v1alpha1.NetworkCluster, attempts)).
			Should(kit.Print("pod reached\nservice reached\npublic reached\ndns reached\nmanager reached\n"))
	})

	DescribeTable("reaches",
		func(network v1alpha1.Network, want string) {
			spec := on(network, attempts)
			pool, workspace := ns.Pool(v1alpha1.CommandPoolSpec{Runner: spec.Runner}), ns.Workspace(v1alpha1.CommandWorkspaceSpec{Runner: spec.Runner})
			for _, run := range []*v1alpha1.CommandRun{ns.Start(spec), ns.Start(kit.On(pool, attempts)), ns.Start(kit.In(workspace, attempts))} {
				Expect(ns.Await(run)).To(kit.Print(want))
			}
		},
		Entry("DNS and public addresses by default", v1alpha1.Network(""), "pod closed\nservice closed\npublic reached\ndns reached\nmanager closed\n"),
		Entry("nothing with None", v1alpha1.NetworkNone, "pod closed\nservice closed\npublic closed\ndns closed\nmanager closed\n"),
	)

	It("is closed to other pods", func() {
		workspace := ns.Workspace(v1alpha1.CommandWorkspaceSpec{Runner: busybox})
		Expect(ns.Run(kit.In(workspace, serveHTTP+"; "+fetch("127.0.0.1")))).To(kit.Print("reached\n"))
		pod, err := kit.Latest(ns, ns.Pod(workspace.Status.PodName))()
		Expect(err).NotTo(HaveOccurred())
		Expect(ns.Run(on(v1alpha1.NetworkCluster, fetch(pod.Status.PodIP)+"; "+fetch(server)))).To(kit.Print("closed\nreached\n"))
	})

	It("is what the namespace's own policy allows, where it has one", func() {
		own := cluster.NewNamespace()
		kit.Add(own, &networkingv1.NetworkPolicy{Spec: kit.Parse[networkingv1.NetworkPolicySpec]("{policyTypes: [Egress], egress: [{}]}")})
		Expect(own.Run(on(v1alpha1.NetworkPublic, fetch(server)))).To(kit.Print("reached\n"))
	})

	It("is isolated before the command starts, however late the network plugin is", func() {
		node := cluster.NewNamespace().EnterNode()
		signalPlugin := func(name string) {
			Expect(node.Shell("kill -" + name + " $(pidof kube-router kindnetd)")).To(BeEmpty())
		}
		DeferCleanup(signalPlugin, "CONT")
		late := openNamespace()
		signalPlugin("STOP")
		runs := []*v1alpha1.CommandRun{late.Start(on(v1alpha1.NetworkPublic, fetch(server))), late.Start(on(v1alpha1.NetworkNone, fetch(server)))}
		impatient := on(v1alpha1.NetworkNone, fetch(server))
		impatient.StartTimeoutSeconds = 15
		Expect(late.Run(impatient)).To(kit.HaveVerdict(v1alpha1.ReasonStartFailed, "waiting for the network plugin"))
		Expect(late.Run(on(v1alpha1.NetworkCluster, fetch(server)))).To(kit.Print("reached\n"))
		for _, run := range runs {
			Expect(kit.Latest(late, run)()).To(kit.HaveVerdict(v1alpha1.ReasonPending, "waiting for the network plugin"))
		}
		signalPlugin("CONT")
		for _, run := range runs {
			Expect(late.Await(run)).To(kit.Print("closed\n"))
		}
	})

	DescribeTable("is proved against a port that is up, beside a policy in the manager's namespace that",
		func(policy, finding string) {
			added := kit.Add(manager.Namespace, &networkingv1.NetworkPolicy{Spec: kit.Parse[networkingv1.NetworkPolicySpec](policy)})
			DeferCleanup(func() {
				manager.Remove(added)
				retest()
				Expect(kit.Program("kubectl", "get", "networkpolicies", "--namespace", manager.Name)).NotTo(ContainSubstring("probe-port"))
			})
			retest()
			Expect(doctor()).To(MatchRegexp(finding))
			Eventually(ns.Run).WithArguments(on(v1alpha1.NetworkCluster, attempts)).Should(HaveField("Status.Stdout.Text", HaveSuffix("manager reached\n")))
			Expect(ns.Run(on(v1alpha1.NetworkNone, fetch(server)))).To(kit.Print("closed\n"))
		},
		Entry("admits only the API server's calls", "{policyTypes: [Ingress], ingress: [{ports: [{port: 9443}]}]}", `ok +network`),
		Entry("lets every pod connect anywhere", "{policyTypes: [Egress], egress: [{}]}", `limited +network .*exclude pods labelled`),
	)
})

var _ = It("tells the truth about whether NetworkPolicies are enforced", Label("any-node"), func() {
	By("finding that out without the product")
	ns := openNamespace()
	server := startServer(ns, false).Status.PodIP
	caller := ns.Workspace(v1alpha1.CommandWorkspaceSpec{Runner: on(v1alpha1.NetworkCluster, "").Runner})
	Eventually(ns.Run).WithArguments(kit.In(caller, fetch(server))).Should(kit.Print("reached\n"))
	kit.Add(ns, &networkingv1.NetworkPolicy{Spec: kit.Parse[networkingv1.NetworkPolicySpec]("policyTypes: [Ingress]\npodSelector: {matchLabels: {server: 'false'}}")})
	last := ns.Run(kit.In(caller, "for i in $(seq 10); do r=$("+fetch(server)+"); [ $r = closed ] && break; sleep 1; done; echo $r"))

	findings, err := doctor()
	Expect(err).NotTo(HaveOccurred())
	closed := ns.Run(on(v1alpha1.NetworkNone, "echo ran"))
	Expect(ns.Run(on(v1alpha1.NetworkPublic, "echo ran"))).To(kit.Print("ran\n"))
	if last.Status.Stdout.Text == "closed\n" {
		Expect(findings).To(MatchRegexp(`ok +network +NetworkPolicies are enforced`))
		Expect(manager.Metrics()).To(ContainSubstring("commandrun_network_policies_enforced 1\n"))
		Expect(closed).To(kit.Print("ran\n"))
	} else {
		Expect(findings).To(MatchRegexp(`limited +network +NetworkPolicies are not enforced`))
		Expect(manager.Metrics()).To(ContainSubstring("commandrun_network_policies_enforced 0\n"))
		Expect(closed).To(kit.HaveVerdict(v1alpha1.ReasonStartFailed, "does not enforce NetworkPolicies"))
	}
})

var _ = It("gives a new pod its command before the kubelet reports it, unless a policy must come first", Label("any-node"), func() {
	ns := cluster.NewNamespace(kit.Restricted)
	addressAtStart := func() string {
		run := ns.Start(on(v1alpha1.NetworkPublic, "! grep announce /proc/mounts && sleep 2"))
		Eventually(kit.Latest(ns, run)).WithPolling(5 * time.Millisecond).Should(kit.HaveVerdict(v1alpha1.ReasonRunning))
		pod, err := kit.Latest(ns, ns.Pod(run.Status.PodName))()
		Expect(err).NotTo(HaveOccurred())
		Expect(ns.Await(run)).To(kit.Print(""))
		return pod.Status.PodIP
	}
	addressAtStart()
	// Some network plugins wait for the status, and on a busy node the kubelet can come first.
	if strings.Contains(manager.Metrics(), "commandrun_network_policies_enforced 0\n") {
		Eventually(addressAtStart).Should(BeEmpty())
	}
})
