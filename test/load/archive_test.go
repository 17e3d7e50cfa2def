//go:build load

package load_test

import (
	"context"
	"fmt"
	"io"
	"strings"
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"

	"github.com/commandrun/commandrun/api/v1alpha1"
	commandrun "github.com/commandrun/commandrun/client"
	"github.com/commandrun/commandrun/test/kit"
	"github.com/commandrun/commandrun/test/s3"
)

// medianOf times three calls.
func medianOf(do func()) time.Duration {
	samples := make([]time.Duration, 3)
	for index := range samples {
		began := time.Now()
		do()
		samples[index] = time.Since(began)
	}
	return median(samples)
}

var _ = It("The archive takes and serves large and small outputs", Label("transfers"), func(ctx context.Context) {
	const gibibyte, files = 1 << 30, 3000
	results, user := newFigures(), newTenant(1)
	pod, target := user.workspaces[0].Status.PodName, GinkgoT().TempDir()
	run := func(script string, artifacts ...string) *v1alpha1.CommandRun {
		spec := user.spec(0, script)
		spec.TimeoutSeconds, spec.Artifacts = 600, artifacts
		finished, err := user.client.Run(ctx, spec)
		Expect(finished, err).To(kit.HaveVerdict(v1alpha1.ReasonCompleted))
		return finished
	}
	archived := func(run *v1alpha1.CommandRun) *v1alpha1.CommandRun {
		Eventually(kit.Latest(user.Namespace, run)).WithTimeout(patience).Should(kit.HaveCondition(v1alpha1.ConditionArchived, v1alpha1.ReasonUploaded))
		return run
	}
	counted := func(bytes int, command string) func() {
		return func() {
			Expect(kit.Program("sh", "-c", "cd "+target+"; "+command+" --namespace "+user.Name+" | wc -c")).To(Equal(fmt.Sprintln(bytes)))
		}
	}
	viaExec := func(bytes int, command string) time.Duration {
		return medianOf(counted(bytes, "sh -c 'kubectl exec \"$@\" "+pod+" -- "+command+"' -"))
	}
	run(fmt.Sprintf("head -c %d /dev/urandom >large; head -c 300000 large >small; mkdir tree; for n in $(seq %d); do echo $n >tree/$n; done", gibibyte, files))
	plainDrain, plainEcho := medianOf(func() { user.Remove(run("cat large")) }), user.latency(ctx)
	manager.BorrowRelease().Install(s3.Start(cluster).HelmFlags()...)
	memory := managerPeakMiB()
	results.report("echo, against no archive", ratio{user.latency(ctx), plainEcho})

	var drains, uploads []time.Duration
	var large *v1alpha1.CommandRun
	for range 3 {
		began := time.Now()
		large = run("cat large")
		ended := time.Now()
		archived(large)
		drains, uploads = append(drains, ended.Sub(began)), append(uploads, time.Since(ended))
	}
	execLarge := viaExec(gibibyte, "cat /workspace/large")
	results.report("1 GiB to its result, against no archive", ratio{median(drains), plainDrain})
	results.report("1 GiB from its result to the archive, against kubectl exec", ratio{median(uploads), execLarge})
	results.report("logs of 1 GiB, against kubectl exec", ratio{medianOf(counted(gibibyte, "kubectl-cmdrun logs "+large.Name)), execLarge})
	results.report("the same from Go", ratio{medianOf(func() {
		Expect(user.client.Logs(ctx, large, commandrun.LogOptions{Stdout: io.Discard})).To(Succeed())
	}), execLarge})

	small := archived(run("cat small", "tree", "large"))
	execSmall := viaExec(300000, "cat /workspace/small")
	results.report("logs of 300 KB, against kubectl exec", ratio{medianOf(counted(300000, "kubectl-cmdrun logs "+small.Name)), execSmall})
	from := "kubectl-cmdrun cp run/" + small.Name
	results.report("an artifact of 1 GiB, against kubectl exec", ratio{medianOf(counted(gibibyte, from+":large -")), execLarge})
	results.report("one file of 3,000, against kubectl exec", ratio{medianOf(counted(5, from+":tree/2999 -")), viaExec(5, "cat /workspace/tree/2999")})
	results.report("all 3,000, against kubectl cp", ratio{medianOf(counted(0, from+":tree ours")), medianOf(counted(0, "kubectl cp "+pod+":tree theirs >/dev/null"))})
	Expect(kit.Program("ls", target+"/ours")).To(WithTransform(strings.Fields, ContainElement(fmt.Sprint(files))))
	results.boundMemory("after those", memory, maxManagerMiB)
})
