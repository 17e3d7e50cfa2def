package mcp_test

import (
	"context"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"

	sdk "github.com/modelcontextprotocol/go-sdk/mcp"
	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	authenticationv1 "k8s.io/api/authentication/v1"
	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	"k8s.io/client-go/transport"

	"github.com/commandrun/commandrun/api/v1alpha1"
	"github.com/commandrun/commandrun/internal/caller/mcp"
)

const withSessions, withoutSessions = "2025-11-25", "2026-07-28"

var _ = Describe("Two servers over HTTP, which take turns", func() {
	var address, ann, bob string
	var stopWaiting func()
	echo := arguments{"script": "hello"}
	tokenOf := func(ctx context.Context, name string) string {
		account := &corev1.ServiceAccount{Namespace: stage.Namespace, Name: name}
		request := &authenticationv1.TokenRequest{}
		Expect(stage.Objects.Create(ctx, account)).To(Succeed())
		Expect(stage.Objects.SubResource("token").Create(ctx, account, request)).To(Succeed())
		return request.Status.Token
	}
	clientWith := func(token string) *http.Client {
		return &http.Client{Transport: transport.NewBearerAuthRoundTripper(token, http.DefaultTransport)}
	}
	as := func(token, protocol string) model {
		connected, err := connect(&sdk.StreamableClientTransport{Endpoint: address, HTTPClient: clientWith(token)}, protocol)
		Expect(err).NotTo(HaveOccurred())
		Expect(connected.InitializeResult().ProtocolVersion).To(Equal(protocol))
		DeferCleanup(connected.Close)
		return connected
	}

	JustBeforeEach(func(ctx SpecContext) {
		waiting, stop := context.WithCancel(context.Background())
		replicas := []http.Handler{mcp.NewHTTPHandler(waiting, options()), mcp.NewHTTPHandler(waiting, options())}
		var turn atomic.Int32
		server := httptest.NewServer(http.HandlerFunc(func(response http.ResponseWriter, request *http.Request) {
			replicas[turn.Add(1)%2].ServeHTTP(response, request)
		}))
		DeferCleanup(func() { stop(); server.Close() })
		address, stopWaiting, ann, bob = server.URL, stop, tokenOf(ctx, "ann"), tokenOf(ctx, "bob")
		Expect(stage.Objects.Create(ctx, &rbacv1.RoleBinding{
			Namespace: stage.Namespace, Name: "allowed",
			RoleRef:  rbacv1.RoleRef{Kind: "ClusterRole", Name: "cluster-admin"},
			Subjects: []rbacv1.Subject{{Kind: "ServiceAccount", Name: "ann"}, {Kind: "ServiceAccount", Name: "bob"}},
		})).To(Succeed())
		Eventually(as(ann, withSessions).call).WithArguments("cancel_command", arguments{"run": "none"}).Should(failWith("has no run"))
	})

	It("give a session one workspace, and act with each caller's own rights", func(ctx SpecContext) {
		session := as(ann, withSessions)
		handle := session.call("run_command", echo).Workspace
		Expect(session.call("run_command", echo)).To(And(HaveField("Stdout", "hello"), HaveField("Workspace", handle), HaveField("Notes", BeEmpty())))
		Expect(as(ann, withSessions).call("run_command", echo).Workspace).NotTo(BeElementOf(handle, ""))
		Expect(as(tokenOf(ctx, "visitor"), withSessions).call("run_command", echo)).To(failWith(`:visitor" cannot`))
	})

	DescribeTable("open a handle for its own caller alone",
		func(protocol string) {
			first := as(ann, protocol).call("run_command", echo)
			again := arguments{"workspace": first.Workspace, "run": first.Run}
			Expect(as(ann, protocol).call("read_output", again)).To(HaveField("Content", "hello"))
			Expect(as(bob, protocol).call("read_output", again)).To(failWith("no workspace of yours"))
			Expect(as(bob, protocol).call("read_output", arguments{"run": first.Run})).To(failWith("has no run"))
		},
		Entry(nil, withSessions), Entry(nil, withoutSessions),
	)

	DescribeTable("cancel a command with its call",
		func(ctx SpecContext, protocol string) {
			calling, abandon := context.WithCancel(ctx)
			defer abandon()
			caller := as(ann, protocol)
			go func() {
				_, _ = caller.CallTool(calling, &sdk.CallToolParams{Name: "run_command", Arguments: arguments{"script": "hang"}})
			}()
			Eventually(stage.Runs).Should(HaveLen(1))
			abandon()
			Eventually(stage.Runs).Should(ConsistOf(HaveField("Verdict().Reason", v1alpha1.ReasonCanceled)))
		},
		Entry(nil, withSessions), Entry(nil, withoutSessions),
	)

	It("return a run as it is when they are stopping", func() {
		stopWaiting()
		Expect(as(ann, withoutSessions).call("run_command", arguments{"script": "hang"}).Notes).To(ContainElement(HavePrefix("The run goes on")))
		Expect(stage.Runs()).To(ConsistOf(HaveField("Spec.Cancel", false)))
	})

	It("take the largest file, and refuse a larger request and a bad token", func(ctx SpecContext) {
		Expect(as(ann, withoutSessions).call("write_file", arguments{"path": "large", "content": strings.Repeat("x", 8<<20)})).To(HaveField("Bytes", 8<<20))
		for token, code := range map[string]int{"": 401, "made-up": 401, ann: 413} {
			body := "{}"
			if token == ann {
				body = strings.Repeat(" ", 16<<20+1)
			}
			request := httptest.NewRequestWithContext(ctx, http.MethodPost, address, strings.NewReader(body))
			request.Header.Set("Authorization", "Bearer "+token)
			response := httptest.NewRecorder()
			mcp.NewHTTPHandler(ctx, options()).ServeHTTP(response, request)
			Expect(response).To(HaveHTTPStatus(code))
		}
	})
})
