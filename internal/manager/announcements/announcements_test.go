package announcements_test

import (
	"context"
	"errors"
	"net"
	"os"
	"path/filepath"
	"strings"
	"testing"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	authenticationv1 "k8s.io/api/authentication/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/client/fake"

	"github.com/commandrun/commandrun/internal/manager/announcements"
	"github.com/commandrun/commandrun/internal/manager/keyring"
	"github.com/commandrun/commandrun/internal/manager/runnerpod"
	"github.com/commandrun/commandrun/internal/pod/install"
	"github.com/commandrun/commandrun/internal/wire/podlayout"
)

func TestAnnouncements(t *testing.T) {
	RegisterFailHandler(Fail)
	RunSpecs(t, "announcements")
}

// reviewer takes tokens of the form NAMESPACE POD AUDIENCE.
type reviewer struct{ client.Writer }

func (reviewer) Create(_ context.Context, object client.Object, _ ...client.CreateOption) error {
	review, _ := object.(*authenticationv1.TokenReview)
	if claims := strings.Fields(review.Spec.Token); len(claims) == 3 {
		review.Status = authenticationv1.TokenReviewStatus{Authenticated: true, Audiences: claims[2:], User: authenticationv1.UserInfo{
			Username: "system:serviceaccount:" + claims[0] + ":default",
			Extra:    map[string]authenticationv1.ExtraValue{"authentication.kubernetes.io/pod-name": {claims[1]}, "authentication.kubernetes.io/pod-uid": {"uid"}},
		}}
	}
	return nil
}

var _ = Describe("an announcement", func() {
	const right = "team pod " + podlayout.TokenAudience
	var (
		root     install.Root
		keys     *keyring.Keyring
		expected runnerpod.Announcing
		heard    chan runnerpod.Endpoint
	)
	announce := func(ticket, token string) error {
		Expect(os.WriteFile(root.Path(podlayout.TokenFile), []byte(token), 0o600)).To(Succeed())
		return root.Announce(expected.Address, ticket, keys.Current())
	}
	BeforeEach(func() {
		ctx, cancel := context.WithCancel(context.Background())
		DeferCleanup(cancel)
		GinkgoT().Setenv(podlayout.PodIPVariable, "127.0.0.9")
		api := fake.NewFakeClient()
		root, keys, heard = install.Root(GinkgoT().TempDir()), keyring.New(api, api, "system"), make(chan runnerpod.Endpoint, 2)
		for _, directory := range []string{podlayout.AgentDir, podlayout.StateDir, "/dev", filepath.Dir(podlayout.TokenFile)} {
			Expect(os.MkdirAll(root.Path(directory), 0o700)).To(Succeed())
		}
		listener, err := new(net.ListenConfig).Listen(ctx, "tcp", "127.0.0.1:0")
		Expect(errors.Join(err, keys.Load(ctx), root.Install())).To(Succeed())
		server := &announcements.Server{
			Address: listener.Addr().String(), Keys: keys, Reviewer: reviewer{},
			Announced: func(_ types.NamespacedName, _ types.UID, endpoint runnerpod.Endpoint) { heard <- endpoint },
		}
		server.Start(ctx, listener)
		pod, err := runnerpod.Builder{}.Build(runnerpod.Request{ManagerKey: keys.Current(), Source: &runnerpod.Source{Template: &corev1.PodTemplateSpec{Spec: corev1.PodSpec{Containers: make([]corev1.Container, 1)}}}})
		Expect(err).NotTo(HaveOccurred())
		pod.Namespace, pod.Name = "team", "pod"
		expected = server.Expect(pod)
	})

	It("gives the agent's key and address, once", func() {
		_ = announce(expected.Ticket, right)
		key, err := root.Key()
		Expect(err).NotTo(HaveOccurred())
		Eventually(heard, "10s").Should(Receive(Equal(runnerpod.NewEndpoint("127.0.0.9", key.Public, keys.Current()))))
		Expect(announce(expected.Ticket, right)).NotTo(Succeed())
		Consistently(heard).ShouldNot(Receive())
	})

	DescribeTable("is not believed",
		func(token string) {
			_ = announce(expected.Ticket, token)
			Consistently(heard).ShouldNot(Receive())
		},
		Entry("with the ticket alone", "guess"),
		Entry("from another pod", "team other "+podlayout.TokenAudience),
		Entry("from a namesake in another namespace", "teams pod "+podlayout.TokenAudience),
		Entry("with a token for the API server", "team pod https://kubernetes.default.svc"),
	)
})
