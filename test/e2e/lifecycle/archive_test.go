//go:build e2e

package lifecycle_test

import (
	"crypto/sha256"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"

	"github.com/commandrun/commandrun/api/v1alpha1"
	"github.com/commandrun/commandrun/test/kit"
	"github.com/commandrun/commandrun/test/s3"
)

var _ = Describe("An archive on S3", Ordered, Label("archive"), func() {
	// It prints the hashes of its output and its artifact on stderr.
	const gibibyte = `mkdir out; head -c 100M /dev/urandom >out/model.bin; head -c 1G /dev/urandom | tee >(sha256sum >sum)
		until [ -s sum ]; do sleep 0.1; done; cat sum >&2; sha256sum <out/model.bin >&2`
	var (
		store *s3.Server
		ns    *kit.Namespace
		first *v1alpha1.CommandRun
	)
	hashOf := func(arguments ...string) (string, error) {
		hash, command := sha256.New(), exec.Command("kubectl-cmdrun", append([]string{"--namespace", ns.Name}, arguments...)...)
		command.Stdout, command.Stderr = hash, GinkgoWriter
		err := command.Run()
		return fmt.Sprintf("%x  -\n", hash.Sum(nil)), err
	}
	start := func() *v1alpha1.CommandRun {
		GinkgoHelper()
		run := ns.Run(kit.Spec{Runner: kit.Image(kit.Debian), Script: gibibyte, TimeoutSeconds: 300, Artifacts: []string{"out"}})
		Expect(run).To(And(kit.HaveVerdict(v1alpha1.ReasonCompleted), HaveField("Status.Stdout.TotalBytes", int64(1<<30))))
		return run
	}
	awaitUpload := func(run *v1alpha1.CommandRun) {
		GinkgoHelper()
		Eventually(kit.Latest(ns, run)).WithTimeout(5 * time.Minute).WithPolling(kit.Unhurried).Should(kit.HaveCondition(v1alpha1.ConditionArchived, v1alpha1.ReasonUploaded))
		Eventually(ns.Pods).WithPolling(kit.Unhurried).Should(BeEmpty())
	}
	restartManagers := func(meanwhile func()) {
		manager.WhileStopped(meanwhile)
		manager.AwaitReady()
	}
	expectHashes := func(run *v1alpha1.CommandRun) {
		GinkgoHelper()
		log, err := hashOf("logs", run.Name, "--stream", "stdout")
		Expect(err).NotTo(HaveOccurred())
		artifact, err := hashOf("cp", "run/"+run.Name+":out/model.bin", "-")
		Expect(log+artifact, err).To(Equal(run.Status.Stderr.Text))
	}
	BeforeAll(func() {
		store, ns = s3.Start(cluster), cluster.NewNamespace(kit.Restricted)
		manager.BorrowRelease().Install(store.HelmFlags()...)
	})

	It("gives back a 1 GiB log and an artifact after the pod is gone and the managers have restarted", func() {
		first = start()
		awaitUpload(first)
		restartManagers(func() {})
		expectHashes(first)
		Expect(kit.Program("kubectl-cmdrun", "doctor", "--namespace", ns.Name)).To(MatchRegexp(`ok +archive`))
	})

	It("does so too when the store was down at the run's end, and deletes a run that was deleted while no manager ran", func() {
		store.Stop()
		run := start()
		Eventually(kit.Latest(ns, run)).Should(kit.HaveCondition(v1alpha1.ConditionArchived, v1alpha1.ReasonStoreFailing))
		Expect(kit.Program("kubectl", "get", "--namespace", ns.Name, "pod", run.Status.PodName, "--output", "yaml")).NotTo(MatchRegexp("AWS_|s3:"))
		Expect(kit.Program("kubectl-cmdrun", "doctor", "--namespace", ns.Name)).To(MatchRegexp(`limited +archive`))
		Expect(kit.Program("kubectl-cmdrun", "logs", "--namespace", ns.Name, first.Name, "--stream", "stderr")).To(Equal(first.Status.Stderr.Text))
		_, err := kit.Program("kubectl-cmdrun", "logs", "--namespace", ns.Name, first.Name)
		Expect(err).To(MatchError(ContainSubstring("the archive's store fails")))
		restartManagers(func() { ns.Remove(first) })
		store.Resume()
		awaitUpload(run)
		restartManagers(func() {})
		expectHashes(run)
		Eventually(store.Objects).WithPolling(time.Second).Should(ConsistOf("stdout", "artifact-0"))
		ns.Remove(run)
		Eventually(store.Objects).WithPolling(time.Second).Should(BeEmpty())
	})

	It("keeps another user's artifacts, and those of a pod that is being deleted", func() {
		rooted, target := cluster.NewNamespace(v1alpha1.AllowRootLabel+"=true"), GinkgoT().TempDir()
		workspace := rooted.Workspace(v1alpha1.CommandWorkspaceSpec{Image: kit.Debian, RunAs: v1alpha1.RunAsRoot})
		Expect(rooted.Run(kit.In(workspace, "umask 077; echo private >/tmp/roots"))).To(kit.Print(""))
		spec := kit.In(workspace, "seq 100000 >/tmp/own")
		spec.RunAs, spec.Artifacts = "nobody", []string{"/tmp/own", "/tmp/roots"}
		Expect(rooted.Run(spec).Status.Artifacts).To(HaveExactElements(HaveField("Bytes", int64(588895)), HaveField("Problem", "permission denied")))

		spec = kit.In(workspace, "mkdir a b; echo a >a/report; echo b >b/report; echo so far >report; sleep 300")
		spec.Artifacts, spec.TimeoutSeconds = []string{"report", "./report", "a/report", "/workspace/b"}, 300
		cut := rooted.Start(spec)
		Expect(rooted.Run(kit.In(workspace, "until [ -s report ]; do sleep 0.1; done"))).To(kit.Print(""))
		rooted.Remove(workspace)
		Eventually(kit.Latest(rooted, cut)).Should(kit.HaveCondition(v1alpha1.ConditionArchived, v1alpha1.ReasonUploaded))
		Expect(kit.Program("kubectl-cmdrun", "--namespace", rooted.Name, "cp", "run/"+cut.Name+":", target)).To(BeEmpty())
		for path, want := range map[string]string{"report": "so far\n", "a/report": "a\n", "workspace/b/report": "b\n"} {
			Expect(os.ReadFile(target + "/" + path)).To(BeEquivalentTo(want))
		}
		Expect(errors.Join(os.RemoveAll(target+"/a"), os.Symlink(target+"/workspace/b", target+"/a"))).To(Succeed())
		Expect(kit.Program("kubectl-cmdrun", "--namespace", rooted.Name, "cp", "run/"+cut.Name+":", target)).Error().To(MatchError(ContainSubstring("is a link")))
	})
})
