package controllers_test

import (
	"bytes"
	"context"
	"crypto/sha256"
	"errors"
	"io"
	"math/rand/v2"
	"strings"
	"testing/iotest"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	"github.com/onsi/gomega/gbytes"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/commandrun/commandrun/api/v1alpha1"
	commandrun "github.com/commandrun/commandrun/client"
	"github.com/commandrun/commandrun/test/kit"
)

type writerFunc func([]byte) (int, error)

func (f writerFunc) Write(data []byte) (int, error) { return f(data) }

type waited struct {
	Run *v1alpha1.CommandRun
	Err error
}

func beResult(matcher OmegaMatcher) OmegaMatcher {
	return Receive(And(HaveField("Err", Succeed()), HaveField("Run", matcher)))
}

var _ = Describe("an attached caller", func() {
	var runs *front
	var shown *gbytes.Buffer
	script := func(text string) kit.Spec { return kit.Spec{Runner: local, Script: text, TimeoutSeconds: 300} }
	begin := func(ctx context.Context, spec kit.Spec, options ...commandrun.Option) (*v1alpha1.CommandRun, <-chan waited) {
		GinkgoHelper()
		run, err := runs.Start(ctx, spec, options...)
		Expect(err).NotTo(HaveOccurred())
		done, created := make(chan waited, 1), run.DeepCopy()
		go func() {
			finished, err := runs.Wait(ctx, created, options...)
			done <- waited{finished, err}
		}()
		return run, done
	}
	keyboard := func() (io.Reader, func(string)) {
		keys, typing := io.Pipe()
		DeferCleanup(typing.Close)
		return keys, func(text string) { _, _ = io.WriteString(typing, text) }
	}

	BeforeEach(func() {
		newNamespace()
		runs, shown = startManagerWithFront(), gbytes.NewBuffer()
	})

	// Unmasked output has no log before it, so it is held back from the first megabytes on.
	DescribeTable("gets back what it has sent, through any number of restarts",
		func(ctx SpecContext, size int, masked bool) {
			sent, received, sinceRestart := sha256.New(), sha256.New(), 0
			spec := script("cat")
			spec.Output.Mask = &masked
			run, err := runs.Run(ctx, spec,
				commandrun.WithInput(io.TeeReader(io.LimitReader(rand.NewChaCha8([32]byte{}), int64(size)), sent)),
				commandrun.WithOutput(writerFunc(func(data []byte) (int, error) {
					if sinceRestart += len(data); sinceRestart > size/20 {
						sinceRestart = 0
						runs.restartStreams()
					}
					return received.Write(data)
				}), nil))
			Expect(run, err).To(kit.HaveVerdict(v1alpha1.ReasonCompleted))
			Expect(received.Sum(nil)).To(Equal(sent.Sum(nil)))
			Expect(run).To(And(HaveField("Spec.Stdin", ""), HaveField("Status.InputBytes", HaveValue(BeEquivalentTo(size)))))
		},
		Entry("past what the log keeps", 90<<20, true), Entry("unmasked", 30<<20, false), Entry("when that is nothing", 0, true),
	)

	It("takes none of its namespace's room while its run waits", func(ctx SpecContext) {
		waiting := kit.Spec{WorkspaceName: "absent", Script: "cat", Input: v1alpha1.InputStream}
		for range 3 {
			run, _ := begin(ctx, waiting, commandrun.WithInput(strings.NewReader("later")))
			Eventually(kit.Latest(ns, run)).Should(kit.HaveVerdict(v1alpha1.ReasonPending, "does not exist"))
		}
		Expect(runs.options.Budget.HasRoom(ns.Name, 64<<20)).To(BeTrue())
	})

	It("keeps the pod of a finished run until it has read all, and no longer", func(ctx SpecContext) {
		const size = 20 << 20
		output, paused := io.Pipe()
		spec := script("head -c 20M /dev/zero")
		spec.Output.RetainSeconds = new(int32(0))
		run, done := begin(ctx, spec, commandrun.WithOutput(paused, nil))
		ns.Await(run)
		Consistently(ns.Pods, "2s").Should(ConsistOf(HaveField("DeletionTimestamp", BeNil())))
		runs.restartStreams()
		Expect(io.CopyN(io.Discard, output, size)).To(BeEquivalentTo(size))
		Eventually(done).Should(beResult(kit.HaveVerdict(v1alpha1.ReasonCompleted)))
		Eventually(ns.Pods).Should(BeEmpty())
	})

	It("holds a command back until its deadline, which is not the idle one, and still gets what it wrote", func(ctx SpecContext) {
		output, paused := io.Pipe()
		spec := script("cat /dev/zero")
		spec.TimeoutSeconds, spec.IdleTimeoutSeconds, spec.Output.Mask = 5, 2, new(false)
		run, done := begin(ctx, spec, commandrun.WithOutput(paused, nil))
		Expect(ns.Await(run)).To(kit.HaveVerdict(v1alpha1.ReasonDeadlineExceeded, "waiting for an attached reader"))
		Expect(io.CopyN(io.Discard, output, run.Status.Stdout.TotalBytes)).Error().NotTo(HaveOccurred())
		Eventually(done).Should(beResult(Not(BeNil())))
	})

	Describe("whose input breaks off", func() {
		var log journal
		var spec kit.Spec
		BeforeEach(func() {
			log = newJournal()
			spec = script("cat && " + log.append("whole"))
		})

		It("leaves it open until the deadline", func(ctx SpecContext) {
			keys, press := keyboard()
			brief, leave := context.WithCancel(ctx)
			defer leave()
			spec.TimeoutSeconds = 10
			run, _ := begin(brief, spec, commandrun.WithInput(keys), commandrun.WithOutput(shown, nil))
			press("half")
			Eventually(shown).Should(gbytes.Say("half"))
			leave()
			Expect(runs.Wait(ctx, run, commandrun.WithInput(strings.NewReader("rest")))).Error().To(MatchError(ContainSubstring("another caller")))
			Expect(ns.Await(run)).To(kit.HaveVerdict(v1alpha1.ReasonDeadlineExceeded, "cut off after 4 bytes"))
			Expect(log.entries()).To(BeEmpty())
		})

		It("cancels the command if its reader fails", func(ctx SpecContext) {
			broken := errors.New("a bad disk")
			run, done := begin(ctx, spec, commandrun.WithInput(io.MultiReader(strings.NewReader("half"), iotest.ErrReader(broken))))
			Eventually(done).Should(Receive(HaveField("Err", MatchError(broken))))
			Expect(ns.Await(run)).To(kit.HaveVerdict(v1alpha1.ReasonCanceled))
			Expect(log.entries()).To(BeEmpty())
		})

		It("gives no end to a process that outlives the command", func(ctx SpecContext) {
			keys, _ := keyboard()
			spec = kit.In(ns.Workspace(v1alpha1.CommandWorkspaceSpec{Runner: local}), "exec 3<&0; (cat <&3 && "+log.append("whole")+") &")
			Expect(runs.Run(ctx, spec, commandrun.WithInput(keys))).To(HaveField("Status.BackgroundProcessCount", BeNumerically(">", 0)))
			Consistently(log.entries, "1s").Should(BeEmpty())
		})
	})

	It("gives a named run its input once, and compares only stored input", func(ctx SpecContext) {
		existed := 0
		with := func(name, input string) (*v1alpha1.CommandRun, error) {
			return runs.Run(ctx, script("cat"), commandrun.WithName(name), commandrun.WithInput(strings.NewReader(input)),
				commandrun.OnExisting(func(*v1alpha1.CommandRun) { existed++ }))
		}
		Expect(with("streamed", "one")).To(kit.Print("one"))
		Expect(with("streamed", "two")).To(kit.Print("one"))
		Expect(existed).To(Equal(1))
		stored := script("cat")
		stored.Stdin = "one"
		Expect(runs.Run(ctx, stored, commandrun.WithName("streamed"))).To(kit.Print("one"))
		Expect(runs.Run(ctx, stored, commandrun.WithName("stored"))).To(kit.Print("one"))
		Expect(with("stored", "one")).To(kit.Print("one"))
		Expect(with("stored", "two")).Error().To(MatchError(commandrun.ErrNameTaken))
	})

	Describe("of a command that prints a Secret", func() {
		var spec kit.Spec
		BeforeEach(func() {
			kit.Add(ns, &corev1.Secret{ObjectMeta: kit.Usable("db"), StringData: map[string]string{"token": "postgres"}})
			spec = script(`echo OWNER TO $T $T; echo $T >&2`)
			spec.Env = fromSecret("db", false)
		})

		It("is told, as are the status and a reader of the running command's log", func(ctx SpecContext) {
			log, counts := newJournal(), map[string]int64{}
			spec.Script += "; sleep 0.1\n" + log.await()
			run, done := begin(ctx, spec, commandrun.WithOutput(shown, nil))
			Eventually(shown).Should(gbytes.Say(`OWNER TO \*\*\* \*\*\*`))
			options := commandrun.LogOptions{Stdout: io.Discard, OnMasked: func(stream string, count int64) { counts[stream] = count }}
			Expect(runs.Logs(ctx, run, options)).To(Succeed())
			Expect(counts).To(Equal(map[string]int64{"stdout": 2}))
			log.open()
			Eventually(done).Should(beResult(HaveField("Status", And(HaveField("Stdout.MaskedCount", int64(2)), HaveField("Stderr.MaskedCount", int64(1)),
				HaveField("Notices", ConsistOf(And(ContainSubstring("2 in stdout, 1 in stderr"), ContainSubstring("--no-mask"))))))))
		})

		It("alone gets the exact bytes, and is never given masked ones in their place", func(ctx SpecContext) {
			spec.Output.Mask = new(false)
			var exact, logged, late bytes.Buffer
			run, err := runs.Run(ctx, spec, commandrun.WithOutput(&exact, io.Discard))
			Expect(run, err).To(kit.Print("OWNER TO *** ***\n"))
			Expect(exact.String()).To(Equal("OWNER TO postgres postgres\n"))
			Expect(runs.Logs(ctx, run, commandrun.LogOptions{Stdout: &logged})).To(Succeed())
			Expect(logged.String()).To(Equal("OWNER TO *** ***\n"))
			Eventually(ns.Pods).Should(BeEmpty())
			_, err = runs.Wait(ctx, run, commandrun.WithOutput(&late, nil))
			Expect(err).To(MatchError(ContainSubstring("only for a reader that is attached")))
			Expect(late.Len()).To(BeZero())
		})
	})

	It("has a terminal with its size and Ctrl-C, which another caller can take over", func(ctx SpecContext) {
		keys, press := keyboard()
		resized := make(chan commandrun.TerminalSize, 1)
		terminal := commandrun.Terminal{Keys: keys, Size: commandrun.TerminalSize{Columns: 100, Rows: 30}, Resized: resized}
		run, first := begin(ctx, script(`trap 'echo interrupted' INT; trap 'stty size' WINCH; stty size; until read -t 0; do sleep 0.05; done; read line; echo "got $line"; cat`),
			commandrun.WithTerminal(terminal), commandrun.WithOutput(shown, nil))
		Eventually(shown).Should(gbytes.Say("^30 100"))
		resized <- commandrun.TerminalSize{Columns: 120, Rows: 40}
		Eventually(shown).Should(gbytes.Say("40 120"))
		runs.restartStreams()
		press("\x03")
		Eventually(shown).Should(gbytes.Say("interrupted"))

		var rest strings.Builder
		Expect(runs.Wait(ctx, run, commandrun.WithTerminal(commandrun.Terminal{Keys: strings.NewReader("bye\n")}), commandrun.WithOutput(&rest, nil))).
			To(kit.HaveVerdict(v1alpha1.ReasonCompleted))
		Expect(rest.String()).To(HaveSuffix("got bye\r\n"))
		Eventually(first).Should(Receive(HaveField("Err", MatchError(ContainSubstring("another caller has attached")))))
	})

	It("signals a command while it runs", func(ctx SpecContext) {
		run, done := begin(ctx, script("sleep 300"))
		Expect(runs.Signal(ctx, run.Name, "nothing")).To(MatchError(apierrors.IsBadRequest, "IsBadRequest"))
		Expect(runs.Signal(ctx, run.Name, "usr2")).To(Succeed())
		Eventually(done).Should(beResult(kit.HaveVerdict(v1alpha1.ReasonSignaled, "SIGUSR2")))
		Expect(runs.Signal(ctx, run.Name, "usr2")).To(MatchError(ContainSubstring("not running")))
	})
})

var _ = It("refuses a run whose input nobody could feed", func() {
	newNamespace()
	startManager(func(s *setup) { s.options.Streams = false })
	Expect(ns.Run(kit.Spec{Runner: local, Script: "cat", Input: v1alpha1.InputStream})).To(kit.HaveVerdict(v1alpha1.ReasonStartFailed, "streams.enabled"))
})
