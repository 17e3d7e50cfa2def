package controllers_test

import (
	"bytes"
	"context"
	"errors"
	"io"
	"io/fs"
	"net/http"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"sync/atomic"
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	"gocloud.dev/blob"
	"gocloud.dev/blob/memblob"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"

	"github.com/commandrun/commandrun/api/v1alpha1"
	commandrun "github.com/commandrun/commandrun/client"
	"github.com/commandrun/commandrun/controllers/archive"
	"github.com/commandrun/commandrun/internal/manager/bucket"
	"github.com/commandrun/commandrun/test/kit"
)

// numbers is what seq prints.
func numbers(count int) string {
	var text strings.Builder
	for number := range count {
		text.WriteString(strconv.Itoa(number+1) + "\n")
	}
	return text.String()
}

// logsOf reads the run again, as the plugin would.
func (f *front) logsOf(ctx context.Context, run *v1alpha1.CommandRun, offset int64) (stdout, stderr []byte, _ error) {
	var out, errs bytes.Buffer
	latest, err := f.Get(ctx, run.Name)
	if err == nil {
		err = f.Logs(ctx, latest, commandrun.LogOptions{Stdout: &out, Stderr: &errs, StdoutOffset: offset})
	}
	return out.Bytes(), errs.Bytes(), err
}

func (f *front) expectStdout(ctx context.Context, run *v1alpha1.CommandRun, want string) {
	GinkgoHelper()
	stdout, _, err := f.logsOf(ctx, run, 0)
	Expect(err).NotTo(HaveOccurred())
	Expect(string(stdout)).To(Equal(want))
}

var _ = Describe("the archive", func() {
	var (
		store    *blob.Bucket
		isDown   atomic.Bool
		settings archive.Settings
		runs     *front
	)
	withArchive := func(s *setup) {
		s.options.Archive = settings
		s.options.Archive.Bucket = bucket.NewFrom("ours", func(context.Context) (*blob.Bucket, error) {
			if isDown.Load() {
				return nil, errors.New("dial tcp 10.1.2.3: refused")
			}
			return store, nil
		})
	}
	keys := func(ctx context.Context) (names []string, _ error) {
		page, _, err := store.ListPage(ctx, blob.FirstPageToken, 100, nil)
		for _, object := range page {
			names = append(names, object.Key)
		}
		return names, err
	}
	beArchived := func(reason string, parts ...string) OmegaMatcher {
		return kit.HaveCondition(v1alpha1.ConditionArchived, reason, parts...)
	}
	archived := func(spec kit.Spec, reason string, parts ...string) *v1alpha1.CommandRun {
		GinkgoHelper()
		run := ns.Run(spec)
		Eventually(kit.Latest(ns, run)).Should(beArchived(reason, parts...))
		kit.ExpectWellFormed(run)
		return run
	}
	content := func(ctx context.Context, run *v1alpha1.CommandRun, path string) (string, error) {
		file, err := runs.Artifacts(run.Name).Open(ctx, path)
		if err != nil {
			return "", err
		}
		defer file.Close()
		text, err := io.ReadAll(file)
		return string(text), err
	}
	BeforeEach(func() {
		newNamespace()
		isDown.Store(false)
		store, settings = memblob.OpenBucket(nil), archive.Settings{MaxBytes: 16 << 20, NamespaceBytes: 1 << 30, MoveAfter: time.Hour}
	})
	JustBeforeEach(func() { runs = startManagerWithFront(withArchive) })

	It("serves both streams, masked and from any offset, once the pod is gone, and deletes them with the run", func(ctx SpecContext) {
		kit.Add(ns, &corev1.Secret{ObjectMeta: kit.Usable("api"), StringData: map[string]string{"token": "hunter2-token"}})
		run := archived(kit.Spec{Runner: local, Env: fromSecret("api", false), Script: "seq 200000; echo $T; seq 200000; seq 50000 >&2"}, v1alpha1.ReasonUploaded)
		Eventually(ns.Pods).Should(BeEmpty())
		whole := numbers(200000) + "***\n" + numbers(200000)
		Expect(run.Status.Archive).To(And(HaveField("StdoutBytes", int64(len(whole))), HaveField("StderrBytes", int64(len(numbers(50000))))))
		runs.expectStdout(ctx, run, whole)
		stdout, stderr, err := runs.logsOf(ctx, run, 777_777)
		Expect(string(stdout), err).To(Equal(whole[777_777:]))
		Expect(string(stderr)).To(Equal(numbers(50000)))

		location := "ours/" + ns.Name + "/" + run.Name + "/" + string(run.UID) + "/"
		Expect(keys(ctx)).To(ConsistOf(location+"stdout", location+"stderr"))
		ns.Remove(run)
		Eventually(ctx, keys).Should(BeEmpty())
	})

	It("stores nothing for a result that holds all of its output", func(ctx SpecContext) {
		Expect(ns.Run(kit.Spec{Runner: local, Script: "echo hi"})).To(And(beArchived(v1alpha1.ReasonNothingOmitted), HaveField("Status.Archive", BeNil())))
		Eventually(ns.Pods).Should(BeEmpty())
		Expect(keys(ctx)).To(BeEmpty())
	})

	It("keeps artifacts as they were at a deadline, and serves any part of them", func(ctx SpecContext) {
		workspace := ns.Workspace(workspaceSpec{Runner: local})
		spec := kit.In(workspace, `mkdir -p out/a/b; echo one >out/a/b/deep; head -c 6000000 /dev/zero >out/a/big; echo two >"out/two words"; : >empty
			ln "out/two words" out/a/twin; ln out/a/b/deep out/other; ln -s b/deep out/a/link; printf '#!/bin/sh' >~/tool; chmod 750 ~/tool; sleep 60`)
		spec.Artifacts, spec.TimeoutSeconds = []string{"./out/", "~/tool", "empty", "*.xml", "/proc/self/environ"}, 2
		run := ns.Run(spec)
		Expect(ns.Run(kit.In(workspace, "rm -r out ~/tool"))).To(kit.Print(""))
		Expect(run).To(And(kit.HaveVerdict(v1alpha1.ReasonDeadlineExceeded), HaveField("Status.Notices", ContainElement(ContainSubstring("patterns are not expanded")))))
		Eventually(kit.Latest(ns, run)).Should(beArchived(v1alpha1.ReasonIncomplete, `"*.xml" was not kept`, "1 more"))
		ns.Remove(workspace)
		Eventually(ns.Pods).Should(BeEmpty())

		Expect(content(ctx, run, "out/a/b/deep")).To(Equal("one\n"))
		Expect(content(ctx, run, "out/other")).To(Equal("one\n"))
		Expect(content(ctx, run, "empty")).To(BeEmpty())
		for path, cause := range map[string]string{
			"out/absent": `has no "absent"`, "elsewhere": "its spec names", "*.xml": "no such file", "/proc/self/environ": "not served", "out/a/link": "a link to", "out/a": "directory",
		} {
			Expect(content(ctx, run, path)).Error().To(MatchError(ContainSubstring(cause)), path)
		}
		target, artifacts := GinkgoT().TempDir(), runs.Artifacts(run.Name)
		for from, to := range map[string]string{"out": "whole", "out/a": "part", "~/tool": "tool"} {
			Expect(artifacts.Download(ctx, from, filepath.Join(target, to))).To(BeEmpty())
		}
		for path, want := range map[string]string{"whole/two words": "two\n", "whole/a/twin": "two\n", "part/twin": "two\n", "part/link": "one\n", "tool": "#!/bin/sh"} {
			Expect(os.ReadFile(filepath.Join(target, path))).To(BeEquivalentTo(want), path)
		}
		Expect(os.Stat(target + "/part/big")).To(HaveField("Size()", int64(6000000)))
		Expect(os.Stat(target + "/tool")).To(HaveField("Mode()", fs.FileMode(0o750)))
	})

	When("its store is down", func() {
		BeforeEach(func() { isDown.Store(true) })

		It("delays no result and no other run of a full pool, and loses nothing to a restart", func(ctx SpecContext) {
			pool := ns.Pool(v1alpha1.CommandPoolSpec{Runner: local, MaxPods: 1})
			spec := kit.On(pool, "seq 100000; echo kept >file")
			spec.Artifacts, spec.Output.RetainSeconds = []string{"file"}, new(int32(0))
			run := archived(spec, v1alpha1.ReasonStoreFailing)
			Expect(meta.FindStatusCondition(run.Status.Conditions, v1alpha1.ConditionArchived).Message).NotTo(ContainSubstring("10.1.2.3"))
			Expect(ns.Run(kit.On(pool, "echo next"))).To(kit.Print("next\n"))
			runs.expectStdout(ctx, run, numbers(100000))
			Expect(content(ctx, run, "file")).To(Equal("kept\n"))

			runs.stopManager()
			startManager(withArchive)
			Consistently(kit.Latest(ns, ns.Pod(run.Status.PodName)), 2*time.Second).Should(HaveField("DeletionTimestamp", BeNil()))
			isDown.Store(false)
			Eventually(kit.Latest(ns, run)).Should(beArchived(v1alpha1.ReasonUploaded))
			Eventually(ns.Pods).ShouldNot(ContainElement(HaveField("Name", run.Status.PodName)))
			runs.expectStdout(ctx, run, numbers(100000))
			Expect(content(ctx, run, "file")).To(Equal("kept\n"))
		})

		It("keeps an idle workspace until it has what that holds", func(ctx SpecContext) {
			workspace := ns.Workspace(workspaceSpec{Runner: local})
			run := archived(kit.In(workspace, "seq 100000"), v1alpha1.ReasonStoreFailing)
			Expect(ns.Change(workspace, `{"spec": {"deleteAfterIdleSeconds": 1}}`)).To(Succeed())
			Consistently(kit.Latest(ns, workspace), 3*time.Second).Should(kit.BeReady())
			isDown.Store(false)
			Eventually(ns.Pods).Should(BeEmpty())
			runs.expectStdout(ctx, run, numbers(100000))
		})

		It("says what was lost with a pod", func() {
			run := archived(kit.Spec{Runner: local, Script: "seq 100000; touch file", Artifacts: []string{"file"}}, v1alpha1.ReasonStoreFailing)
			kubelet.Kill(run.Status.PodUID, "Error")
			Eventually(kit.Latest(ns, ns.Pod(run.Status.PodName))).Should(HaveField("Status.Phase", corev1.PodFailed))
			isDown.Store(false)
			Eventually(kit.Latest(ns, run)).Should(beArchived(v1alpha1.ReasonIncomplete, "first 0 of 588895 bytes of stdout, because its pod ended", `"file" was not kept`))
		})

		It("lets the pod go when it is switched off", func() {
			run := archived(kit.Spec{Runner: local, Script: "seq 100000", Output: v1alpha1.OutputSpec{RetainSeconds: new(int32(0))}}, v1alpha1.ReasonStoreFailing)
			runs.stopManager()
			startManager()
			Eventually(kit.Latest(ns, run)).Should(beArchived(v1alpha1.ReasonIncomplete, "switched off"))
			Eventually(ns.Pods).Should(BeEmpty())
		})
	})

	It("deletes what was deleted while no manager ran, and nothing of another's", func(ctx SpecContext) {
		gone, stays := archived(kit.Spec{Runner: local, Script: "seq 100000"}, v1alpha1.ReasonUploaded), archived(kit.Spec{Runner: local, Script: "seq 100000"}, v1alpha1.ReasonUploaded)
		kept := []string{"theirs/" + ns.Name + "/run/uid/stdout", "ours/not-served/run/uid/stdout", "ours/notes.txt"}
		for _, key := range kept {
			Expect(store.WriteAll(ctx, key, nil, nil)).To(Succeed())
		}
		runs.stopManager()
		ns.Remove(gone)
		kit.Add(ns, &v1alpha1.CommandRun{ObjectMeta: kit.Usable(gone.Name), Spec: kit.Spec{Runner: local, Script: "true"}})
		startManager(withArchive)
		Eventually(ctx, keys).Should(ConsistOf(append(kept, stays.Status.Archive.Location+"stdout")))
	})

	It("does not pass off an object that is missing as output that was never kept", func(ctx SpecContext) {
		run := archived(kit.Spec{Runner: local, Script: "seq 100000"}, v1alpha1.ReasonUploaded)
		Expect(store.Delete(ctx, run.Status.Archive.Location+"stdout")).To(Succeed())
		_, _, err := runs.logsOf(ctx, run, 0)
		Expect(err).To(And(MatchError(ContainSubstring("the archive lacks the object")), HaveField("Cause.ErrStatus.Code", int32(http.StatusGone))))
	})

	When("sizes pass its bounds", func() {
		BeforeEach(func() { settings.MaxBytes, settings.NamespaceBytes = 1<<20, 2<<20 })

		It("keeps what fits, and says so", func(ctx SpecContext) {
			run := archived(kit.Spec{
				Runner: local, Artifacts: []string{"first", "second", "tree", "small"}, Output: v1alpha1.OutputSpec{RetainSeconds: new(int32(0))},
				Script: "seq 300000; mkdir tree; head -c 600000 /dev/urandom | tee first second >tree/file; echo small >small",
			}, v1alpha1.ReasonIncomplete, "the first 1048576 of 1988895 bytes of stdout", `"second" was not kept`, "archive.maxBytes", "1 more")
			Eventually(ns.Pods).Should(BeEmpty())
			Expect(content(ctx, run, "small")).To(Equal("small\n"))
			stdout, _, err := runs.logsOf(ctx, run, 0)
			whole := numbers(300000)
			Expect(err).To(HaveField("StdoutBytes", int64(len(whole)-1<<20-50000)))
			Expect(string(stdout)).To(Equal(whole[:1<<20] + whole[len(whole)-50000:]))

			refused := archived(kit.Spec{Runner: local, Script: "seq 100000"}, v1alpha1.ReasonIncomplete, "archive.namespaceLimit")
			runs.expectStdout(ctx, refused, numbers(100000))
			ns.Remove(run)
			Eventually(ctx, keys).Should(BeEmpty())
			archived(kit.Spec{Runner: local, Script: "seq 100000"}, v1alpha1.ReasonUploaded)
		})
	})

	When("results are older", func() {
		BeforeEach(func() { settings.MoveAfter = time.Second })

		It("takes their long output out of the status, byte for byte", func(ctx SpecContext) {
			short := ns.Run(kit.Spec{Runner: local, Script: "seq 100"})
			for script, want := range map[string]string{"seq 5000; printf '\\377\\0'": numbers(5000) + "\xff\x00", "seq 100000": numbers(100000)} {
				run := ns.Run(kit.Spec{Runner: local, Script: script + "; echo warning >&2; exit 3"})
				Eventually(kit.Latest(ns, run)).Should(And(kit.HaveCondition(v1alpha1.ConditionTruncated, v1alpha1.ReasonMovedToArchive), beArchived(v1alpha1.ReasonUploaded)))
				kit.ExpectWellFormed(run)
				Expect(run.Status).To(And(HaveField("ExitCode", HaveValue(BeEquivalentTo(3))), HaveField("Stderr.Text", "warning\n"), HaveField("Stdout.TotalBytes", int64(len(want)))))
				Expect(len(run.Status.Stdout.Text)).To(BeNumerically("<", 1000))
				runs.expectStdout(ctx, run, want)
				var replayed strings.Builder
				Expect(runs.Wait(ctx, run, commandrun.WithOutput(&replayed, io.Discard))).Error().NotTo(HaveOccurred())
				Expect(replayed.String()).To(Equal(want))
			}
			Expect(kit.Latest(ns, short.DeepCopy())()).To(HaveField("Status", short.Status))
		})

		It("leaves those from before it as they are", func() {
			runs.stopManager()
			stop := startManager()
			earlier := ns.Run(kit.Spec{Runner: local, Script: "seq 5000"})
			stop()
			startManager(withArchive)
			Eventually(kit.Latest(ns, ns.Run(kit.Spec{Runner: local, Script: "seq 5000"}))).Should(beArchived(v1alpha1.ReasonUploaded))
			Expect(kit.Latest(ns, earlier.DeepCopy())()).To(HaveField("Status", earlier.Status))
		})
	})
})

var _ = Describe("without an archive", func() {
	var runs *front
	BeforeEach(func() {
		newNamespace()
		runs = startManagerWithFront()
	})

	It("artifacts are refused with the cause, and the command does not run", func() {
		log := newJournal()
		Expect(ns.Run(kit.Spec{Runner: local, Script: log.append("ran"), Artifacts: []string{"a"}})).To(kit.HaveVerdict(v1alpha1.ReasonStartFailed, "archive.url"))
		Expect(log.entries()).To(BeEmpty())
	})

	It("a workspace keeps full output through a new container and a suspension, until the run is deleted", func(ctx SpecContext) {
		workspace := ns.Workspace(kit.Parse[workspaceSpec](`{image: "local:1", storage: {size: 1Gi}}`))
		shelved := func() string { return ns.Run(kit.In(workspace, "ls $(pwd -P)/../logs")).Status.Stdout.Text }
		run := ns.Run(kit.In(workspace, "seq 100000"))
		Eventually(shelved).Should(ContainSubstring(string(run.UID) + ".stdout"))
		runs.expectStdout(ctx, run, numbers(100000))

		kubelet.Kill(workspace.Status.PodUID, "Error")
		Eventually(func() string { return ns.Run(kit.In(workspace, "true")).Status.AgentID }).ShouldNot(Equal(run.Status.AgentID))
		runs.expectStdout(ctx, run, numbers(100000))

		Expect(ns.Change(workspace, `{"spec": {"suspendAfterIdleSeconds": 1}}`)).To(Succeed())
		Eventually(ns.Pods).Should(BeEmpty())
		Expect(ns.Change(workspace, `{"spec": {"suspendAfterIdleSeconds": null}}`)).To(Succeed())
		runs.expectStdout(ctx, run, numbers(100000))

		ns.Remove(run)
		Eventually(shelved).ShouldNot(ContainSubstring(string(run.UID)))
	})
})
