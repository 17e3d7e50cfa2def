package agent_test

import (
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"runtime"
	"strconv"
	"strings"
	"sync"
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	"github.com/onsi/gomega/types"

	"github.com/commandrun/commandrun/internal/wire/agentapi"
)

func endAs(cause agentapi.Ending_Cause) types.GomegaMatcher {
	return HaveField("Ending.Cause", cause)
}

var _ = Describe("an agent", func() {
	var f *fixture
	var m *manager
	BeforeEach(func() {
		f = newAgent(true, http.NotFoundHandler())
		m = f.connect()
	})

	It("starts a run once, keeps its result for any manager, and remembers it afterwards", func() {
		m.start("a", "echo x >>count")
		m.start("a", "echo x >>count")
		Expect(m.result("a")).To(endAs(agentapi.Ending_EXITED))
		next := f.connect()
		Expect(next.report("a")).To(endAs(agentapi.Ending_EXITED))
		next.release("a", 0)
		next.start("a", "echo x >>count")
		Expect(next.result("a")).To(endAs(agentapi.Ending_UNKNOWN))
		Expect(os.ReadFile(filepath.Join(f.dirs.Workspace, "count"))).To(BeEquivalentTo("x\n"))
	})

	It("refuses a late hand-over after an abort", func() {
		m.abort("a")
		m.start("a", "touch ran")
		m.start("b", "true")
		m.result("b")
		Expect(m.result("a")).To(endAs(agentapi.Ending_NEVER_STARTED))
		Expect(os.ReadDir(f.dirs.Workspace)).To(BeEmpty())
	})

	It("serves one owner, and no pool after a restart", func() {
		assign := func(start *agentapi.Start) {
			start.Assign = &agentapi.Assign{Owner: &agentapi.Owner{Uid: "run"}, OnlyIfFresh: true}
		}
		m.start("first", "true", assign)
		m.start("second", "true")
		Expect(m.result("first")).To(endAs(agentapi.Ending_EXITED))
		Expect(m.result("second")).To(endAs(agentapi.Ending_REFUSED))
		Expect(m.retire(agentapi.Retire_IF_UNASSIGNED, 0)).To(BeFalse())

		restarted := newAgent(false, http.NotFoundHandler()).connect()
		restarted.start("first", "true", assign)
		Expect(restarted.result("first")).To(endAs(agentapi.Ending_REFUSED))
	})

	It("retires for idleness only between runs, and then refuses work", func() {
		m.start("busy", "sleep 300")
		Eventually(m.report).WithArguments("busy").ShouldNot(BeNil())
		Expect(m.retire(agentapi.Retire_IF_IDLE, time.Millisecond)).To(BeFalse())
		m.abort("busy")
		m.result("busy")
		Expect(m.retire(agentapi.Retire_IF_IDLE, time.Hour)).To(BeFalse())
		Eventually(m.retire).WithArguments(agentapi.Retire_IF_IDLE, time.Millisecond).Should(BeTrue())
		m.start("late", "true")
		Expect(m.result("late")).To(endAs(agentapi.Ending_REFUSED))
	})

	It("obeys SIGTERM at once only if it has run nothing", func() {
		m.start("busy", "echo hi; sleep 300")
		Eventually(func() []byte { return m.report("busy").GetStdout().GetHead() }).Should(BeEquivalentTo("hi\n"))
		f.Terminate()
		m.retire(agentapi.Retire_ALWAYS, 0)
		Expect(m.result("busy")).To(endAs(agentapi.Ending_RETIRED))
		Expect(f.Done()).NotTo(BeClosed())
		m.release("busy", 0)
		Expect(f.Done()).To(BeClosed())

		unused := newAgent(true, http.NotFoundHandler())
		unused.Terminate()
		Expect(unused.Done()).To(BeClosed())
	})

	It("gives every byte of 2,000 mixed commands, and is left with no descriptor, goroutine or zombie", func() {
		m.start("warm-up", "true")
		m.result("warm-up")
		Eventually(children).Should(HaveLen(1))
		// These count what earlier tests' agents hold, until they are collected.
		descriptors, goroutines := len(openFiles()), runtime.NumGoroutine()

		var clients sync.WaitGroup
		for client := range 8 {
			clients.Go(func() {
				defer GinkgoRecover()
				for number := client; number < 2000; number += 8 {
					runMixed(m, number)
				}
			})
		}
		clients.Wait()

		Eventually(children).Should(HaveLen(1), "all but one spare shepherd should be gone")
		Eventually(openFiles).Should(Satisfy(func(open []string) bool { return len(open) <= descriptors }), "there were %d", descriptors)
		Eventually(runtime.NumGoroutine).Should(BeNumerically("<=", goroutines))
		Expect(os.ReadDir(f.dirs.State)).To(BeEmpty())
	})
})

func runMixed(m *manager, number int) {
	uid, text := strconv.Itoa(number), strings.Repeat("x", number*50)
	kinds := []struct {
		script, stdout, stderr string
		cause                  agentapi.Ending_Cause
	}{
		{"echo " + uid, uid + "\n", "", agentapi.Ending_EXITED},
		{"cat", text, "", agentapi.Ending_EXITED},
		{"tee /dev/stderr; exit 1", text, text, agentapi.Ending_EXITED},
		{"sleep 300 & printf %s " + text, text, "", agentapi.Ending_EXITED},
		{"(true &); echo dying >&2; kill -9 $$", "", "dying\n", agentapi.Ending_EXITED},
		{"#!/absent", "", "", agentapi.Ending_START_FAILED},
		{"sleep 300 | cat", "", "", agentapi.Ending_DEADLINE},
	}
	kind := kinds[number%len(kinds)]
	m.start(uid, kind.script, func(start *agentapi.Start) {
		if start.Stdin = text; kind.cause == agentapi.Ending_DEADLINE {
			start.TimeoutMillis = int64(1 + number%10)
		}
	})
	result := m.result(uid)
	Expect(result).To(endAs(kind.cause), uid)
	Expect(string(result.GetStdout().GetHead())).To(Equal(kind.stdout), uid)
	if kind.cause != agentapi.Ending_DEADLINE {
		Expect(string(result.GetStderr().GetHead())).To(Equal(kind.stderr), uid)
	}
	m.release(uid, 0)
}

func glob(pattern string) []string {
	paths, _ := filepath.Glob(pattern)
	return paths
}

func openFiles() (targets []string) {
	for _, descriptor := range glob("/proc/self/fd/*") {
		if target, err := os.Readlink(descriptor); err == nil {
			targets = append(targets, target)
		}
	}
	return targets
}

// children includes zombies.
func children() (pids []string) {
	for _, list := range glob(fmt.Sprintf("/proc/%d/task/*/children", os.Getpid())) {
		content, _ := os.ReadFile(list)
		pids = append(pids, strings.Fields(string(content))...)
	}
	return pids
}
