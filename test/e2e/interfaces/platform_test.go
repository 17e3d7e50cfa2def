//go:build e2e

package interfaces_test

import (
	"os/exec"
	"path/filepath"
	"strings"

	"github.com/modelcontextprotocol/go-sdk/mcp"
	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	"k8s.io/client-go/tools/clientcmd"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/commandrun/commandrun/api/v1alpha1"
	"github.com/commandrun/commandrun/test/kit"
)

var _ = Describe("A service account with only the documented Role", func() {
	var own *kit.Namespace
	var kubeconfig string
	asAccount := func(program string, arguments ...string) *exec.Cmd {
		command := exec.Command(program, arguments...)
		command.Env = append(command.Environ(), "KUBECONFIG="+kubeconfig)
		return command
	}

	BeforeEach(func() {
		own, kubeconfig = cluster.NewNamespace(), filepath.Join(GinkgoT().TempDir(), "kubeconfig")
		finish(exec.Command("kubectl", "apply", "--namespace", own.Name, "--filename", kit.InRepository("examples/role.yaml")), 0)
		token := finish(exec.Command("kubectl", "create", "token", "--namespace", own.Name, "agent-platform"), 0)
		server := &clientcmdapi.Cluster{
			Server: cluster.Config.Host, CertificateAuthority: cluster.Config.CAFile, CertificateAuthorityData: cluster.Config.CAData,
		}
		Expect(clientcmd.WriteToFile(clientcmdapi.Config{
			Clusters:       map[string]*clientcmdapi.Cluster{"it": server},
			AuthInfos:      map[string]*clientcmdapi.AuthInfo{"it": {Token: strings.TrimSpace(token)}},
			Contexts:       map[string]*clientcmdapi.Context{"it": {Cluster: "it", AuthInfo: "it", Namespace: own.Name}},
			CurrentContext: "it",
		}, kubeconfig)).To(Succeed())
		Eventually(func() ([]byte, error) { return asAccount("kubectl", "cmdrun", "doctor").Output() }).
			WithPolling(kit.Unhurried).Should(MatchRegexp(`^(ok .*\n){7}$`))
	})

	It("runs the Go example", func() {
		// Not `go run` under finish, whose patience a first build may outlast.
		example := filepath.Join(GinkgoT().TempDir(), "example")
		Expect(kit.Program("go", "build", "-o", example, kit.InRepository("examples/go"))).Error().NotTo(HaveOccurred())
		Expect(finish(asAccount(example), 0)).To(Equal("hello\napple\npear\nCompleted\n"))
	})

	It("has an MCP session with a workspace, which goes with the session", func(ctx SpecContext) {
		transport := &mcp.CommandTransport{Command: asAccount("kubectl", "cmdrun", "mcp", "--image", kit.Busybox)}
		session, err := mcp.NewClient(&mcp.Implementation{Name: "e2e"}, nil).Connect(ctx, transport, nil)
		Expect(err).NotTo(HaveOccurred())
		defer session.Close()
		call := func(tool string, arguments map[string]any) map[string]any {
			reply, err := session.CallTool(ctx, &mcp.CallToolParams{Name: tool, Arguments: arguments})
			Expect(err).NotTo(HaveOccurred())
			Expect(reply).To(HaveField("IsError", false))
			return reply.StructuredContent.(map[string]any)
		}
		workspaces := func() ([]v1alpha1.CommandWorkspace, error) {
			var list v1alpha1.CommandWorkspaceList
			err := own.List(ctx, &list, client.InNamespace(own.Name))
			return list.Items, err
		}

		call("write_file", map[string]any{"path": "count", "content": "#!/bin/sh\nseq 100000\n", "executable": true})
		result := call("run_command", map[string]any{"command": []string{"./count"}})
		Expect(result).To(HaveKeyWithValue("notes", ConsistOf(ContainSubstring("of 588895 bytes of stdout were omitted"))))
		Expect(call("read_output", map[string]any{"run": result["run"], "offset": 300000, "maxBytes": 100})).To(
			HaveKeyWithValue("content", lines(1, 100000)[300000:300100]))
		Expect(workspaces()).To(HaveLen(1))
		Expect(session.Close()).To(Succeed())
		Eventually(workspaces).Should(BeEmpty())
	})
})
