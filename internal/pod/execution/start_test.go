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
	Entry("saved with CRLF", script("\uFEFF#!/bin/sh\r\nname=Zoe\r\n\r\nif true; then\r\n  echo $name\r\nfi\r\n"), "Zoe\n"),
	Entry("saved with CRLF, less its last line feed", script("a=1\r\necho $a\r"), "1\n"),
	Entry("saved with CRLF, and a line feed added", script("a=1\r\necho $a\r\n\n"), "1\n"),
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

	It("has the programs that pip and npm install on its PATH, and ~ for its home", func() {
		Expect(run(&order{Script: "mkdir -p .local/bin; printf '#!/bin/sh\\necho hi' >.local/bin/hello; chmod +x .local/bin/hello", WorkingDir: "~"})).To(succeedWith(""))
		Expect(run(command("hello"))).To(succeedWith("hi\n"))
	})

	It("has thread pools as large as the CPU limit, unless it says otherwise", func() {
		host = execution.NewHost(supervisor, dirs, bounds, []string{"COMMANDRUN_CPU_LIMIT=1"})
		const counts = "echo $(nproc) $PYTHON_CPU_COUNT $MKL_NUM_THREADS $COMMANDRUN_CPU_LIMIT"
		Expect(run(script(counts))).To(succeedWith("1 1 1\n"))
		Expect(run(&order{Script: counts, Env: variable("OMP_NUM_THREADS", "7")})).To(succeedWith("7 1 7\n"))
	})

	When("it is in a workspace whose default directory is not kept", func() {
		inWorkspace := func(dir string) *order {
			return &order{Command: []string{"pwd"}, WorkingDir: dir, Assign: &agentapi.Assign{Owner: &agentapi.Owner{Uid: "a", Workspace: true}}}
		}
		BeforeEach(func() {
			dirs.Container = GinkgoT().TempDir()
			host = execution.NewHost(supervisor, dirs, bounds, nil)
			host.Pod.RunAs, host.Pod.Kept = "image", []string{dirs.Workspace}
		})

		It("is told so in the first run", func() {
			Expect(run(inWorkspace(""))).To(And(succeedWith(dirs.Container+"\n"), HaveField("Ending.Notices", ConsistOf(And(ContainSubstring("workingDir"), ContainSubstring("keepPaths"))))))
			Expect(run(inWorkspace(""))).To(HaveField("Ending.Notices", BeEmpty()))
		})

		It("is refused once the container has been replaced, and the first other run gets a notice", func() {
			host.Pod.Replaced = true
			expectStartFailure(inWorkspace(""), 0, "was replaced", dirs.Container)
			expectStartFailure(inWorkspace("src"), 0, "was replaced")
			Expect(run(inWorkspace("/"))).To(And(succeedWith("/\n"), HaveField("Ending.Notices", ContainElement(ContainSubstring("was replaced")))))
			Expect(run(inWorkspace(dirs.Workspace))).To(HaveField("Ending.Notices", BeEmpty()))
		})
	})

	It("has its own PATH, on which a file that is not executable is passed over", func() {
		Expect(os.Mkdir(filepath.Join(dirs.Workspace, "bin"), 0o700)).To(Succeed())
		writeFile("tool", "", 0o600)
		writeFile("bin/tool", "#!/bin/sh\necho found", 0o700)
		Expect(run(&order{Command: []string{"tool"}, Env: variable("PATH", ".:bin")})).To(succeedWith("found\n"))
	})
})

var _ = Describe("a Python script", func() {
	const python = "#!/usr/bin/env python3\n"

	It("finds the working directory's modules, and passes that on to no other program", func() {
		writeFile("mine.py", "X = 5", 0o600)
		Expect(run(script(python + `"""Doc."""
from __future__ import annotations
import mine, multiprocessing, os, sys
def double(x): return 2 * x
if __name__ == "__main__":
    with multiprocessing.get_context("spawn").Pool(1) as pool:
        print(pool.map(double, [mine.X]), __doc__, sys.argv == [__file__], os.environ.get("PYTHONPATH"))`))).To(succeedWith("[10] Doc. True None\n"))
	})

	DescribeTable("has errors that name the script alone",
		func(text, want string) {
			result := run(script(python + text))
			Expect(result).To(endWith(agentapi.Ending_EXITED, 1))
			Expect(string(result.GetStderr().GetHead())).To(And(ContainSubstring(`/script", line 2`), ContainSubstring(want), Not(ContainSubstring("start"+".py"))))
		},
		Entry(nil, "1 / 0", "ZeroDivisionError"), Entry(nil, "def", "SyntaxError"),
	)
})

var _ = DescribeTable("a Node script finds the working directory's modules",
	func(text string) {
		Expect(os.MkdirAll(filepath.Join(dirs.Workspace, "node_modules"), 0o700)).To(Succeed())
		writeFile("mine.cjs", "module.exports = 5", 0o600)
		writeFile("node_modules/theirs.js", "module.exports = 2", 0o600)
		Expect(run(script("#!/usr/bin/env node\n" + text))).To(succeedWith("10\n"))
	},
	Entry("by require, and is the main one", `if (require.main === module) console.log(require("./mine.cjs") * require("theirs"))`),
	Entry("by import", `import("./mine.cjs").then((mine) => console.log(mine.default * 2))`),
)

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
	Entry("a #! line with CRLF", script("#!/usr/bin/env bash\r\necho\necho\r\n"), 127, "carriage return", "CRLF"),
	Entry("a shell script with both line ends", script("# comment\r\n\necho a\r\necho b\r\n"), 126, "carriage return", "CRLF"),
	Entry("a shell script with CR alone", script("# comment\recho a\r"), 126, "CR line ends"),
	Entry("CRLF below a clean #! line", script("#!/bin/sh\necho a\r\n"), 126, "CRLF"),
	Entry("a missing directory", &order{Command: []string{"true"}, WorkingDir: "/absent"}, 0, `"/absent" does not exist`, "spec.workingDir"),
	Entry("a user that the image lacks", &order{Command: []string{"true"}, RunAs: "absent"}, 0, `no user "absent"`, "runAs"),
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
