package execution_test

import (
	"strings"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"

	"github.com/commandrun/commandrun/internal/pod/execution"
	"github.com/commandrun/commandrun/internal/wire/agentapi"
	"github.com/commandrun/commandrun/internal/wire/podlayout"
)

var _ = Describe("output", func() {
	DescribeTable("is whole",
		func(given *order, want string) { Expect(run(given)).To(succeedWith(want)) },
		Entry("past a pipe's size", script(`yes | head -c 300000`), strings.Repeat("y\n", 150000)),
		Entry("when stderr floods first", script(`seq 100000 >&2; echo done`), "done\n"),
		Entry("through a reopened /dev/stdout", script(`echo a; echo b >/dev/stdout`), "a\nb\n"),
		Entry("in order when merged", &order{Script: `echo 1; echo 2 >&2; echo 3`, MergeStderr: true}, "1\n2\n3\n"),
		Entry("when stdin is echoed back", &order{Command: []string{"cat"}, Stdin: strings.Repeat("x", 190000)}, strings.Repeat("x", 190000)),
		Entry("when stdin is not read", &order{Command: []string{"echo"}, Stdin: strings.Repeat("x", 190000)}, "\n"),
		Entry("when there is no stdin", script(`cat; echo $?`), "0\n"),
		Entry("when a background child holds the pipe", script(`sleep 300 & echo ok`), "ok\n"),
	)

	It("keeps the head and the tail of a flood, and counts it", func() {
		result := run(&order{Script: `echo first; head -c 50000000 /dev/zero; echo last`, HeadBytes: 6, TailBytes: 5})
		Expect(result).To(succeedWith("first\nlast\n"))
		Expect(result.GetStdout().GetTotalBytes()).To(BeEquivalentTo(50000011))
	})

	It("ends although a background child floods the pipe", func() {
		result := run(&order{Script: `yes >&2 & echo ok`, TailBytes: 10})
		Expect(result).To(succeedWith("ok\n"))
		Expect(result.GetEnding().GetBackgroundProcesses()).To(BeEquivalentTo(1))
	})
})

var _ = Describe("a secret", func() {
	token := []*agentapi.Variable{{Name: "T", Value: []byte("hunter2-token"), Secret: true}}

	It("is masked across writes and before the cap", func() {
		result := run(&order{Script: `printf %s "${T:0:5}"; sleep 0.1; echo "${T:5}" "$T"`, Env: token, HeadBytes: 2, TailBytes: 3})
		Expect(result).To(succeedWith("****\n"))
		Expect(result.GetStdout().GetTotalBytes()).To(BeEquivalentTo(len("*** ***\n")))
	})

	It("stays masked in later runs", func() {
		Expect(run(&order{Script: `echo "$T" >saved`, Env: token})).To(succeedWith(""))
		Expect(run(command("cat", "saved"))).To(succeedWith("***\n"))
	})

	It("is masked when the container got it, whose copy commands do not see", func() {
		host = execution.NewHost(supervisor, dirs, bounds, []string{"T=hunter2-token", podlayout.SecretCopyPrefix + "0=hunter2-token"})
		Expect(run(script(`env | grep hunter`))).To(succeedWith("T=***\n"))
	})

	It("is masked in a process list, also where the line is cut", func() {
		started := start(&order{Script: `exec -a "` + strings.Repeat("x", 245) + `$T" sleep 300`, Env: token})
		Eventually(func() []*agentapi.Process { return started.Processes(8) }).Should(ContainElement(HaveField("Command", HaveSuffix("x*** 300"))))
		started.Stop(agentapi.Ending_ABORTED)
		started.await()
	})

	It("is masked in the reason why a command cannot start", func() {
		result := run(&order{Command: []string{"hunter2-token"}, Env: token})
		Expect(result.GetEnding().GetDetail()).To(HavePrefix(`"***" was not found`))
	})
})
