//go:build e2e

package lifecycle_test

import (
	"crypto/x509"
	"encoding/pem"
	"fmt"
	"net"
	"strconv"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"
	networkingv1 "k8s.io/api/networking/v1"

	"github.com/commandrun/commandrun/api/v1alpha1"
	"github.com/commandrun/commandrun/internal/wire/identity"
	"github.com/commandrun/commandrun/internal/wire/podlayout"
	"github.com/commandrun/commandrun/test/kit"
)

// noAnswer is curl's status for a request that got no HTTP reply.
const noAnswer = "000"

var _ = Describe("A command that calls", Ordered, ContinueOnFailure, func() {
	var (
		ns             *kit.Namespace
		own, neighbour *v1alpha1.CommandWorkspace
	)
	// curl returns the body of the reply, and then its status. The flags can read input from a file of that name.
	curl := func(url, flags, input string) string {
		GinkgoHelper()
		spec := kit.In(own, fmt.Sprintf("cat >input; curl --silent --insecure --write-out '%%{http_code}' %s %s", flags, url))
		spec.Stdin, spec.Output.MaxBytes = input, new(int32(v1alpha1.MaxOutputBytes))
		run := ns.Run(spec)
		Expect(run.Status.Stdout).NotTo(BeNil(), run.Verdict().Message)
		return run.Status.Stdout.Text
	}
	BeforeAll(func() {
		ns = cluster.NewNamespace(v1alpha1.AllowClusterNetworkLabel + "=true")
		// With the network open, it is authentication alone that turns a caller away.
		kit.Add(ns, &networkingv1.NetworkPolicy{Spec: networkingv1.NetworkPolicySpec{Ingress: []networkingv1.NetworkPolicyIngressRule{{}}}})
		neighbour = kit.Add(ns, &v1alpha1.CommandWorkspace{Spec: busybox})
		own = ns.Workspace(v1alpha1.CommandWorkspaceSpec{Image: kit.Debian, Network: v1alpha1.NetworkCluster})
		Eventually(kit.Latest(ns, neighbour)).Should(kit.BeReady())
	})

	It("its own agent or a neighbour's is answered only if it has the manager's key", func() {
		stranger, err := identity.Derive(identity.NewSeed())
		Expect(err).NotTo(HaveOccurred())
		for _, workspace := range []*v1alpha1.CommandWorkspace{own, neighbour} {
			pod, err := kit.Latest(ns, ns.Pod(workspace.Status.PodName))()
			Expect(err).NotTo(HaveOccurred())
			address := net.JoinHostPort(pod.Status.PodIP, strconv.Itoa(podlayout.Port))
			session := address + "/commandrun.agent.v1.Agent/Session"

			Expect(curl("https://"+session, "--cert input", asPEM(currentKey(keySecret())))).To(HaveSuffix("405"))
			Expect(curl("https://"+session, "--cert input", asPEM(stranger))).To(Equal(noAnswer))
			Expect(curl("https://"+session, "", "")).To(Equal(noAnswer))
			Expect(curl("http://"+session, "", "")).To(Or(Equal(noAnswer), ContainSubstring("HTTP request to an HTTPS server")))
			Expect(ns.Run(kit.In(workspace, "echo unharmed"))).To(kit.Print("unharmed\n"))
		}
	})

	It("the manager gets metrics only with the reader's role", func() {
		Expect(ns.Run(kit.In(own, "true"))).To(kit.Print(""))
		leader, err := manager.Leader()
		Expect(err).NotTo(HaveOccurred())
		url := "https://" + net.JoinHostPort(leader.Status.PodIP, "8443") + "/metrics"
		stranger, reader := kit.Add(ns, &corev1.ServiceAccount{}), ns.MetricsReader()

		Expect(curl(url, "", "")).To(HaveSuffix("401"))
		Expect(curl(url, "--header @input", ns.Bearer(stranger))).To(HaveSuffix("403"))
		Expect(curl(url, "--header @input", ns.Bearer(reader))).To(And(
			HaveSuffix("200"), ContainSubstring(`commandrun_runs_finished_total{placement="workspace",verdict="Completed"}`),
		))
	})
})

func asPEM(key identity.Key) string {
	GinkgoHelper()
	certificate := key.TLSConfig("").Certificates[0]
	der, err := x509.MarshalPKCS8PrivateKey(certificate.PrivateKey)
	Expect(err).NotTo(HaveOccurred())
	return string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: certificate.Certificate[0]})) +
		string(pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: der}))
}
