//go:build e2e

package interfaces_test

import (
	"path/filepath"
	"slices"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"

	"github.com/commandrun/commandrun/api/v1alpha1"
	"github.com/commandrun/commandrun/test/kit"
)

// window is a tmux server of its own, with a local shell whose prompt is "local>".
type window struct{ socket string }

func openWindow() window {
	GinkgoHelper()
	w := window{filepath.Join(GinkgoT().TempDir(), "tmux")}
	Expect(w.tmux("-f", "/dev/null", "new-session", "-d", "-x", "120", "-y", "30", "env PS1='local> ' bash --norc")).To(BeEmpty())
	DeferCleanup(func() { _, _ = w.tmux("kill-server") })
	return w
}

func (w window) tmux(arguments ...string) (string, error) {
	return kit.Program("tmux", slices.Concat([]string{"-u", "-S", w.socket}, arguments)...)
}

func (w window) press(keys ...string) {
	GinkgoHelper()
	Expect(w.tmux(append([]string{"send-keys"}, keys...)...)).To(BeEmpty())
}

func (w window) shows(pattern string) {
	GinkgoHelper()
	Eventually(w.tmux).WithArguments("capture-pane", "-p", "-J").Should(MatchRegexp(pattern))
}

func (w window) enter(line, answer string) {
	GinkgoHelper()
	w.press(line, "Enter")
	w.shows(answer)
}

func (w window) plugin(arguments, answer string) {
	GinkgoHelper()
	w.enter("clear; kubectl cmdrun --namespace "+ns.Name+" "+arguments+"; echo exit=$?", answer)
}

var _ = Describe("A terminal", func() {
	const prompt = `\$ *\n*$`
	var w window
	BeforeEach(func() { w = openWindow() })

	It("has a Python REPL with history and Ctrl-C, and its exit code", func() {
		w.plugin("run --image "+kit.Debian+" -t -- python3", ">>>")
		w.enter("6 * 7", `\n42`)
		w.press("Up", "BSpace", "8", "Enter")
		w.shows(`\n48`)
		w.enter("import time; print('x' * 3); time.sleep(300)", `\nxxx`)
		w.press("C-c")
		w.shows("KeyboardInterrupt")
		w.enter("exit(5)", "exit=5")
		w.enter("stty -a", " icanon")
	})

	It("has less, a resize, job control, and outlasts a detach and a closed window", func() {
		w.plugin("run --workspace "+workspace+" --name shell -t", "commandrun@.*"+prompt)
		w.enter("kept=$((40 + 2)); stty size", `\n30 120`)
		Expect(w.tmux("resize-window", "-x", "100", "-y", "20")).To(BeEmpty())
		w.enter("until [ $(stty size | cut -c1) = 2 ]; do sleep 0.1; done; stty size", `\n20 100`)

		w.enter("seq 1000 | less", `^1 *\n2 *\n(.*\n){16}19 *\n:`)
		w.press("G")
		w.shows(`1000 *\n\(END\)`)
		w.press("C-z")
		w.shows("Stopped +seq 1000")
		w.enter("fg", `1000 *\n\(END\)`)

		w.press("C-p", "C-q")
		w.shows(`(?s)detached; to come back.*exit=0`)
		w.plugin("attach shell", `999 *\n1000 *\n\(END\)`)
		w.press("Up")
		w.shows(`\n999 *\n:`)
		w.press("q")
		w.shows(prompt)
		Expect(w.tmux("kill-server")).To(BeEmpty())

		w = openWindow()
		w.plugin("attach shell", "commandrun@.*"+prompt)
		w.enter("echo kept=$kept", "kept=42")
		w.press("C-d")
		w.shows("exit=0")
		Expect(ns.Await(named("shell"))).To(And(kit.HaveVerdict(v1alpha1.ReasonCompleted), HaveField("Status.Stdout.Text", ContainSubstring("kept=42"))))
	})

	It("shows what is typed but not a Secret, and meets its deadline", func() {
		kit.Add(ns, &corev1.Secret{ObjectMeta: kit.Usable("typed"), StringData: map[string]string{"value": "echo-swordfish"}})
		w.plugin("run --image "+kit.Busybox+" --secret-env S=typed/value --timeout 10 --grace-period 0 -t", prompt)
		w.press("echo")
		w.shows(`\$ echo *\n`)
		w.enter(" $S", `\n\*\*\*`)
		w.press(`printf '\e[?1049h\e[?25l'`, "Enter")
		w.shows(`(?s)DeadlineExceeded.*exit=124`)
		Expect(w.tmux("display-message", "-p", "#{alternate_on} #{cursor_flag}")).To(Equal("0 1\n"))
	})
})
