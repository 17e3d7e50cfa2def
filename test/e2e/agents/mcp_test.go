//go:build e2e

package agents_test

import (
	"encoding/json"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strings"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"

	"github.com/commandrun/commandrun/test/kit"
)

const server = "commandrun-mcp"

type arguments = map[string]any

type answer struct {
	Protocol, Workspace, Run, Verdict, Stdout, Stderr, Content, Failure string
	Notes                                                               []string
}

// host is an official client, which opens a new session for each call.
type host func(tool string, with arguments) answer

func startHost(token string, command ...string) host {
	program := exec.Command(command[0], command[1:]...)
	program.Env, program.Stderr = append(program.Environ(), "TOKEN="+token), GinkgoWriter
	in, err := program.StdinPipe()
	Expect(err).NotTo(HaveOccurred())
	out, err := program.StdoutPipe()
	Expect(err).NotTo(HaveOccurred())
	Expect(program.Start()).To(Succeed())
	DeferCleanup(func() { _, _ = in.Close(), program.Wait() })
	answers := json.NewDecoder(out)
	return func(tool string, with arguments) (result answer) {
		GinkgoHelper()
		Expect(json.NewEncoder(in).Encode([]any{tool, with})).To(Succeed())
		Expect(answers.Decode(&result)).To(Succeed())
		return result
	}
}

// tunnel returns a local URL that leads through the Service, so that each connection may reach another replica.
func tunnel(service *corev1.Service) string {
	listener, err := net.ListenTCP("tcp", &net.TCPAddr{IP: net.IPv4(127, 0, 0, 1)})
	Expect(err).NotTo(HaveOccurred())
	DeferCleanup(listener.Close)
	go func() {
		for conn, err := listener.AcceptTCP(); err == nil; conn, err = listener.AcceptTCP() {
			socket, _ := conn.File()
			relay := exec.Command(kit.InRepository("hack/cluster.sh"), "exec", "bash", "-c",
				`exec 3<>/dev/tcp/$0/8080 || exit; cat <&0 >&3 & cat <&3 & wait -n; kill $(jobs -p) 2>/dev/null`, service.Spec.ClusterIP)
			relay.Stdin, relay.Stdout = socket, socket
			go func() { _, _, _ = relay.Run(), socket.Close(), conn.Close() }()
		}
	}()
	return "http://" + listener.Addr().String() + "/mcp"
}

// besideModules returns a copy of a program for Node.js, from where it finds the client's package.
func besideModules(path string) string {
	directory := GinkgoT().TempDir()
	Expect(os.Symlink(kit.InRepository("bin/tools/node_modules"), filepath.Join(directory, "node_modules"))).To(Succeed())
	Expect(kit.Program("cp", kit.InRepository(path), directory)).To(BeEmpty())
	return filepath.Join(directory, filepath.Base(path))
}

var _ = Describe("The chart's MCP server", Ordered, Label("mcp"), func() {
	var ns *kit.Namespace
	var url string
	newCaller := func() (token string) {
		account := kit.Add(ns, &corev1.ServiceAccount{})
		kit.Add(ns, &rbacv1.RoleBinding{
			RoleRef:  rbacv1.RoleRef{Kind: "ClusterRole", Name: "commandrun-agent-platform"},
			Subjects: []rbacv1.Subject{{Kind: rbacv1.ServiceAccountKind, Name: account.Name}},
		})
		return strings.TrimPrefix(ns.Bearer(account), "Authorization: Bearer ")
	}
	python := func(mode string) host {
		return startHost(newCaller(), kit.InRepository("bin/tools/venv-suites/bin/python"), kit.InRepository("test/e2e/agents/testdata/call.py"), url, mode)
	}
	typeScript := func(mode string) host {
		return startHost(newCaller(), "node", besideModules("test/e2e/agents/testdata/call.mjs"), url, mode)
	}
	rollout := func(verb string) (string, error) {
		return kit.Program("kubectl", "rollout", verb, "--namespace", cluster.Manager().Name, "deployment/"+server)
	}
	replicas := func() (string, error) {
		return kit.Program("kubectl", "get", "pods", "--namespace", cluster.Manager().Name, "--selector", "app.kubernetes.io/name="+server, "--output", "name")
	}

	BeforeAll(func() {
		ns = cluster.NewNamespace(kit.Restricted)
		cluster.Manager().BorrowRelease().Install("--set", "mcp.enabled=true,mcp.allowPlaintext=true,mcp.args={--image="+kit.Debian+"},mcp.namespace="+ns.Name)
		Expect(rollout("status")).Error().NotTo(HaveOccurred())
		service, err := kit.Latest(ns, &corev1.Service{Namespace: cluster.Manager().Name, Name: server})()
		Expect(err).NotTo(HaveOccurred())
		url = tunnel(service)
		Eventually(kit.Program).WithArguments("curl", "--fail", "--silent", strings.TrimSuffix(url, "mcp")+"healthz").WithPolling(kit.Unhurried).Should(BeEmpty())
	})

	It("keeps each caller's files, and theirs alone, with a new session for each call and across a rollout", func() {
		hosts := []host{python("auto"), typeScript("auto"), python("legacy"), typeScript("legacy")}
		handles, expected := make([]string, len(hosts)), make([]string, len(hosts))
		for index, call := range hosts {
			first := call("write_file", arguments{"path": "notes", "content": ""})
			Expect(first).To(And(HaveField("Notes", ConsistOf(ContainSubstring("made a new"))), HaveField("Protocol", []string{"2026-07-28", "2025-11-25"}[index/2])))
			handles[index] = first.Workspace
		}
		converse := func() {
			for index, call := range hosts {
				line := fmt.Sprintln("caller", index, "at", len(expected[index]))
				expected[index] += line
				Expect(call("run_command", arguments{"workspace": handles[index], "script": "cat >>notes; cat notes", "stdin": line})).To(
					And(HaveField("Stdout", expected[index]), HaveField("Notes", BeEmpty())))
				Expect(call("read_file", arguments{"workspace": handles[(index+1)%len(hosts)], "path": "notes"}).Failure).To(ContainSubstring("no workspace of yours"))
			}
		}
		before, err := replicas()
		Expect(strings.Fields(before), err).To(HaveLen(2))
		kit.RepeatDuring(func() {
			Expect(rollout("restart")).Error().NotTo(HaveOccurred())
			Expect(rollout("status")).Error().NotTo(HaveOccurred())
			Eventually(replicas).WithPolling(kit.Unhurried).Should(WithTransform(strings.Fields, And(HaveLen(2), Not(ContainElement(BeElementOf(strings.Fields(before)))))))
		}, 0, converse)
		converse()
		Expect(ns.Workspaces()).To(HaveLen(len(hosts)))
		AddReportEntry("calls of each caller", 2*strings.Count(expected[0], "\n"))
	})

	It("carries a shell's state, feeds a running command, and branches", func() {
		call := typeScript("auto")
		handle := call("run_command", arguments{"shell": "main", "script": "mkdir 'a b'; cd 'a b'; export A='x\ny'; echo base >file; exit 3"}).Workspace
		in := func(tool string, with arguments) answer {
			with["workspace"] = handle
			return call(tool, with)
		}
		Expect(in("run_command", arguments{"shell": "main", "script": `echo "$PWD $A $B"`, "env": arguments{"B": "it's"}})).To(HaveField("Stdout", "/workspace/a b x\ny it's\n"))
		Expect(in("run_command", arguments{"script": `echo "$PWD $A $B"`, "env": arguments{"B": "b"}})).To(HaveField("Stdout", "/workspace  b\n"))

		run := in("run_command", arguments{"script": "tr a-z A-Z", "keepStdinOpen": true}).Run
		in("send_input", arguments{"run": run, "input": "one "})
		Expect(in("send_input", arguments{"run": run, "input": "two", "closeStdin": true, "waitSeconds": 30})).To(
			And(HaveField("Content", "ONE TWO"), HaveField("Verdict", "Completed")))

		branch := in("run_command", arguments{"cloneWorkspace": true, "shell": "main", "script": "echo fix >>file; cat file"})
		Expect(branch).To(And(HaveField("Stdout", "base\nfix\n"), HaveField("Workspace", Not(Equal(handle)))))
		Expect(in("read_file", arguments{"path": "a b/file"})).To(HaveField("Content", "base\n"))
	})

	It("serves the example", func() {
		GinkgoT().Setenv("TOKEN", newCaller())
		Expect(kit.Program("node", besideModules("examples/mcp/client.mjs"), url)).To(HaveSuffix("apple\npear\n"))
	})
})
