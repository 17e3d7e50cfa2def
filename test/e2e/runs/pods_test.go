//go:build e2e

package runs_test

import (
	"os"
	"path/filepath"
	"strings"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/commandrun/commandrun/api/v1alpha1"
	"github.com/commandrun/commandrun/test/kit"
)

var _ = Describe("a run in a restricted namespace", func() {
	var ns *kit.Namespace
	BeforeEach(func() { ns = cluster.NewNamespace(kit.Restricted) })

	It("is applied, awaited and read with kubectl", func() {
		manifest := filepath.Join(GinkgoT().TempDir(), "run.yaml")
		Expect(os.WriteFile(manifest, []byte(`
apiVersion: commandrun.dev/v1alpha1
kind: CommandRun
metadata: {name: main}
spec: {image: "busybox:1.35", script: "seq 100000; echo oops >&2; exit 3"}`), 0o600)).To(Succeed())
		Expect(kit.Program("kubectl", "-n", ns.Name, "apply", "-f", manifest)).Error().NotTo(HaveOccurred())
		Expect(kit.Program("kubectl", "-n", ns.Name, "wait", "--for=condition=Finished", "--timeout=90s", "cmdrun/main")).Error().NotTo(HaveOccurred())
		Expect(kit.Program("kubectl", "-n", ns.Name, "get", "cmdrun")).To(MatchRegexp(`VERDICT +EXIT +DURATION-MS +AGE\nmain +NonZeroExit +3 +\d+ `))

		printed, err := kit.Program("kubectl", "-n", ns.Name, "get", "cmdrun/main", "-o", "yaml")
		Expect(err).NotTo(HaveOccurred())
		run := kit.Parse[v1alpha1.CommandRun](printed)
		kit.ExpectWellFormed(&run)
		Expect(run).To(kit.HaveCondition(v1alpha1.ConditionTruncated, "BytesOmitted"))
		Expect(run.Status).To(And(HaveField("Stdout.TotalBytes", int64(588895)), HaveField("Stderr.Text", "oops\n")))
		Expect(run.Status.Stdout.Text).To(And(HavePrefix("1\n2\n"), ContainSubstring("\n[... 488895 bytes omitted ...]\n"), HaveSuffix("\n100000\n")))
	})

	It("ends at its deadline with the output so far", func() {
		run := ns.Run(kit.Spec{Runner: kit.Image(kit.Busybox), Script: "echo step1; sleep 300", TimeoutSeconds: 1})
		Expect(run).To(And(kit.HaveVerdict(v1alpha1.ReasonDeadlineExceeded), HaveField("Status.ExitCode", HaveValue(BeEquivalentTo(124))), HaveField("Status.Stdout.Text", "step1\n")))
	})

	It("drains a gigabyte in a 96 MiB pod", func() {
		run := ns.Run(kit.Spec{Runner: withMemory(kit.Busybox, "96Mi"), Command: strings.Fields("dd if=/dev/zero bs=1M count=1024"), TimeoutSeconds: 80})
		Expect(run).To(And(kit.HaveVerdict(v1alpha1.ReasonCompleted), HaveField("Status.Stdout.TotalBytes", int64(1<<30))))
	})

	It("needs no shell in the image, and says so when a script does", func() {
		bare := kit.Image("localhost/commandrun:dev")
		Expect(ns.Run(kit.Spec{Runner: bare, Command: []string{"agent", "--version"}})).To(kit.Print("dev\n"))
		Expect(ns.Run(kit.Spec{Runner: bare, Script: "true"})).To(kit.HaveVerdict(v1alpha1.ReasonStartFailed, "neither bash nor sh"))
	})

	It("takes a template with a read-only root, any user, a Secret and a sidecar that never exits", func() {
		kit.Add(ns, &corev1.Secret{ObjectMeta: kit.Usable("s"), StringData: map[string]string{"ONE": "first-secret"}})
		kit.Add(ns, &corev1.Secret{ObjectMeta: kit.Usable("t"), StringData: map[string]string{"key": "second-secret"}})
		locked := "securityContext: {readOnlyRootFilesystem: true, allowPrivilegeEscalation: false, capabilities: {drop: [ALL]}}"
		runner := ns.Template(`{securityContext: {runAsUser: 123456, runAsNonRoot: true, seccompProfile: {type: RuntimeDefault}}, containers: [
  {name: work, image: "debian:12", envFrom: [{secretRef: {name: s}}], env: [{name: TWO, valueFrom: {secretKeyRef: {name: t, key: key}}}], ` + locked + `},
  {name: sidecar, image: "busybox:1.35", command: [sleep, "9999"], ` + locked + `}]}`)
		Expect(ns.Run(kit.Spec{Runner: runner, Script: "set -e; id -u; whoami; git init -q .; touch ~/a /tmp/a; echo $ONE $TWO; ! env | grep MASK"})).
			To(kit.Print("123456\ncommandrun\n*** ***\n"))
		Eventually(ns.Pods).Should(BeEmpty())
	})

	It("waits for room in a quota, with the API server's reason, under a LimitRange", func() {
		kit.Add(ns, &corev1.LimitRange{Spec: kit.Parse[corev1.LimitRangeSpec]("limits: [{type: Container, default: {memory: 200Mi}, maxLimitRequestRatio: {cpu: 20}}]")})
		quota := kit.Add(ns, &corev1.ResourceQuota{Spec: kit.Parse[corev1.ResourceQuotaSpec]("hard: {limits.memory: 100Mi, limits.cpu: 2, requests.cpu: 1}")})
		Eventually(kit.Latest(ns, quota)).Should(HaveField("Status.Hard", Not(BeEmpty())))
		run := ns.Start(kit.Spec{Runner: kit.Image(kit.Busybox), Script: "echo ok"})
		Eventually(kit.Latest(ns, run)).Should(kit.HaveVerdict(v1alpha1.ReasonPending, "exceeded quota"))
		Expect(ns.Change(quota, `{"spec": {"hard": {"limits.memory": "200Mi"}}}`)).To(Succeed())
		Expect(ns.Await(run)).To(kit.Print("ok\n"))
	})

	It("gives the scheduler's reason at its start timeout", func() {
		runner := withMemory(kit.Busybox, "100Ti")
		runner.Resources.Requests = runner.Resources.Limits
		run := ns.Run(kit.Spec{Runner: runner, Script: "true", StartTimeoutSeconds: 4})
		Expect(run).To(kit.HaveVerdict(v1alpha1.ReasonStartFailed, "Insufficient memory"))
	})

	DescribeTable("is out of memory",
		func(script string) {
			run := ns.Run(kit.Spec{Runner: withMemory(kit.Debian, "64Mi"), Script: "echo before; sleep 1; " + script})
			Expect(run).To(And(kit.HaveVerdict(v1alpha1.ReasonOOMKilled), HaveField("Status.Stdout.Text", "before\n")))
		},
		Entry("by one process", "exec tail /dev/zero"),
		Entry("by a child", "tail /dev/zero; exit"),
	)
})

var _ = It("lets root use the workspace of a template that names no user", func() {
	ns := cluster.NewNamespace()
	run := ns.Run(kit.Spec{Runner: ns.Template(`containers: [{name: a, image: "debian:12"}]`), Script: "set -e; whoami; git init -q .; git status --short"})
	Expect(run).To(kit.Print("root\n"))
})

var _ = It("runs every sample", func(ctx SpecContext) {
	ns := cluster.NewNamespace(kit.Restricted)
	Expect(kit.Program("kubectl", "-n", ns.Name, "apply", "-f", kit.InRepository("config/samples"))).Error().NotTo(HaveOccurred())
	var runs v1alpha1.CommandRunList
	Expect(ns.List(ctx, &runs, client.InNamespace(ns.Name))).To(Succeed())
	Expect(runs.Items).NotTo(BeEmpty())
	for _, run := range runs.Items {
		Expect(ns.Await(&run)).To(kit.HaveVerdict(v1alpha1.ReasonCompleted), run.Name)
	}
})
