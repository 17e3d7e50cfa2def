package execution_test

import (
	"bytes"
	"debug/elf"
	"encoding/binary"
	"os"
	"path/filepath"
	"strings"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"

	"github.com/commandrun/commandrun/internal/pod/execution"
	"github.com/commandrun/commandrun/internal/wire/agentapi"
)

func variable(name, value string) []*agentapi.Variable {
	return []*agentapi.Variable{{Name: name, Value: []byte(value)}}
}

var _ = DescribeTable("a command starts as it was written",
	func(given *order, want string) { Expect(run(given)).To(succeedWith(want)) },
	Entry("with literal arguments", command("printf", "%s|", "$$", "$(A)", "", "a b"), "$$|$(A)||a b|"),
	Entry("with a variable that is not text", &order{Command: []string{"printenv", "A"}, Env: variable("A", "\xff$(B)")}, "\xff$(B)\n"),
	Entry("with no signal ignored or blocked", command("grep", "-cE", `^Sig(Ign|Blk):\s+0+$`, "/proc/self/status"), "2\n"),
	Entry("with only its three files", script(`ls /proc/self/fd`), "0\n1\n2\n3\n"),
	Entry("without a terminal", script(`(: </dev/tty) 2>/dev/null || echo none`), "none\n"),
	Entry("with presets", script(`echo $PAGER $GIT_TERMINAL_PROMPT $LANG $PYTHONUNBUFFERED`), "cat 0 C.UTF-8 1\n"),
	Entry("by bash", script(`[[ $BASH ]] && echo bash`), "bash\n"),
	Entry("by a shell that is not on its PATH", &order{Script: `echo ok`, Env: variable("PATH", "/absent")}, "ok\n"),
	Entry("by its #! line, with one argument", script("#! /bin/sh  -e \nfalse || echo $-"), "e\n"),
	Entry("longer than an argument may be", script("#"+strings.Repeat("x", 140000)+"\necho ok"), "ok\n"),
	Entry("after a byte order mark", script("\uFEFF#!/bin/sh\necho ok"), "ok\n"),
	Entry("with CRLF in a here-document", script("cat <<E\nGET /\r\nE"), "GET /\r\n"),
)

var _ = Describe("a command's place", func() {
	It("is the workspace, or the container's own directory outside a workspace", func() {
		Expect(run(command("pwd"))).To(succeedWith(dirs.Workspace + "\n"))
		dirs.Container = "/usr"
		host = execution.NewHost(supervisor, dirs, bounds, nil)
		Expect(run(&order{Command: []string{"pwd"}, WorkingDir: "share"})).To(succeedWith("/usr/share\n"))
		Expect(run(&order{Command: []string{"pwd"}, Assign: &agentapi.Assign{Owner: &agentapi.Owner{Workspace: true}}})).To(succeedWith(dirs.Workspace + "\n"))
	})

	It("has a home in place of the runtime's /", func() {
		host = execution.NewHost(supervisor, dirs, bounds, []string{"HOME=/", "PAGER=less"})
		Expect(run(script(`echo $HOME $PAGER`))).To(succeedWith(dirs.Home + " less\n"))
	})

	It("has its own PATH, on which a file that is not executable is passed over", func() {
		Expect(os.Mkdir(filepath.Join(dirs.Workspace, "bin"), 0o700)).To(Succeed())
		writeFile("tool", "", 0o600)
		writeFile("bin/tool", "#!/bin/sh\necho found", 0o700)
		Expect(run(&order{Command: []string{"tool"}, Env: variable("PATH", ".:bin")})).To(succeedWith("found\n"))
	})
})

func expectStartFailure(given *order, exitCode int, parts ...string) {
	GinkgoHelper()
	ending := run(given).GetEnding()
	Expect(ending.GetCause()).To(Equal(agentapi.Ending_START_FAILED))
	Expect(ending.GetExitCode()).To(BeEquivalentTo(exitCode))
	for _, part := range parts {
		Expect(ending.GetDetail()).To(ContainSubstring(part))
	}
}

var _ = DescribeTable("a command that cannot start names the cause", expectStartFailure,
	Entry("a missing program", &order{Command: []string{"absent"}, Env: variable("PATH", "/a:/b")}, 127, `"absent"`, `PATH "/a:/b"`),
	Entry("a missing path", command("/absent/tool"), 127, `"/absent/tool" does not exist`),
	Entry("an empty name", command(""), 127, `"" was not found`),
	Entry("a shell line", command("ls -l /tmp | wc"), 127, "spec.script"),
	Entry("a shell built-in", command("cd", "/"), 127, "spec.script"),
	Entry("a name from a CRLF file", command("ls\r"), 127, "carriage return"),
	Entry("a file that is not executable", command("/etc/passwd"), 126, "chmod +x"),
	Entry("a directory", command("/usr"), 126, "is a directory"),
	Entry("a NUL in an argument", command("echo", "a\x00"), 126, "spec.command[1]", "NUL"),
	Entry("a NUL in a variable", &order{Command: []string{"env"}, Env: variable("A", "\x00")}, 126, "variable A", "NUL"),
	Entry("a huge argument", command("echo", strings.Repeat("x", 3<<20)), 126, "too long"),
	Entry("a missing interpreter", script("#!/absent/python\n"), 127, "interpreter", "/absent/python"),
	Entry("one that env would not find", script("#!/usr/bin/env absent\n"), 127, "interpreter", `"absent"`, "PATH"),
	Entry("a #! line with CRLF", script("#!/usr/bin/env bash\r\necho\r\n"), 127, "carriage return", "CRLF"),
	Entry("a shell script with CRLF", script("# comment\r\n\necho a\r\necho b\r\n"), 126, "carriage return", "CRLF"),
	Entry("a shell script with CR alone", script("# comment\recho a\r"), 126, "CR line ends"),
	Entry("CRLF below a clean #! line", script("#!/bin/sh\necho a\r\n"), 126, "CRLF"),
	Entry("a missing directory", &order{Command: []string{"true"}, WorkingDir: "/absent"}, 0, `"/absent" does not exist`, "spec.workingDir"),
	Entry("a file for a directory", &order{Command: []string{"true"}, WorkingDir: "/etc/passwd"}, 0, "/etc/passwd", "not a directory"),
)

var _ = DescribeTable("a file that cannot be executed names the cause",
	func(content func() string, exitCode int, part string) {
		expectStartFailure(command(writeFile("program", content(), 0o700)), exitCode, "program", part)
	},
	Entry("CRLF", func() string { return "#!/bin/sh\r\n" }, 127, "carriage return"),
	Entry("a missing interpreter", func() string { return "#!/absent\n" }, 127, `"/absent"`),
	Entry("a byte order mark", func() string { return "\uFEFF#!/bin/sh\n" }, 126, "BOM"),
	Entry("no #! line", func() string { return "echo\n" }, 126, "no #! line"),
	Entry("another system's program", func() string { return "\xcf\xfa\xed\xfe\x00\x00" }, 126, "not a Linux program"),
	Entry("another architecture", func() string {
		program := systemProgram()
		binary.LittleEndian.PutUint16(program[18:], uint16(elf.EM_S390))
		return string(program)
	}, 126, "s390x architecture"),
	Entry("a missing loader", func() string { return string(bytes.Replace(systemProgram(), []byte("/ld-"), []byte("/no-"), 1)) }, 127, "needs the loader"),
)

func systemProgram() []byte {
	program, err := os.ReadFile("/bin/sh")
	Expect(err).NotTo(HaveOccurred())
	return program
}
