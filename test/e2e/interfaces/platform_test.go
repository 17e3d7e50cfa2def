//go:build e2e

package interfaces_test

import (
	"os/exec"
	"path/filepath"

	"github.com/modelcontextprotocol/go-sdk/mcp"
	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"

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
		own = cluster.NewNamespace()
		kubeconfig = own.AgentPlatform()
	})

	It("runs the Go example", func() {
		// Not `go run` under finish, whose patience a first build may outlast.
		example := filepath.Join(GinkgoT().TempDir(), "example")
		Expect(kit.Program("go", "build", "-o", example, kit.InRepository("examples/go"))).Error().NotTo(HaveOccurred())
		Expect(finish(asAccount(example), 0)).To(Equal("hello\napple\npear\nCompleted\n"))
	})

	It("has an MCP session with a workspace, which outlasts the session", func(ctx SpecContext) {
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

		call("write_file", map[string]any{"path": "count", "content": "#!/bin/sh\nseq 100000\n", "executable": true})
		result := call("run_command", map[string]any{"command": []string{"./count"}})
		Expect(result).To(HaveKeyWithValue("notes", ConsistOf(ContainSubstring("of 588895 bytes of stdout were omitted"))))
		Expect(call("read_output", map[string]any{"run": result["run"], "offset": 300000, "maxBytes": 100})).To(
			HaveKeyWithValue("content", lines(1, 100000)[300000:300100]))
		Expect(session.Close()).To(Succeed())
		Expect(own.Workspaces()).To(ConsistOf(HaveField("Name", result["workspace"])))
	})
})
