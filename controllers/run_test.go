package controllers_test

import (
	"strings"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"
	eventsv1 "k8s.io/api/events/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/commandrun/commandrun/api/v1alpha1"
	"github.com/commandrun/commandrun/test/kit"
	"github.com/commandrun/commandrun/test/standin"
)

func fromSecret(name string, optional bool) []v1alpha1.EnvVar {
	return []v1alpha1.EnvVar{{Name: "T", ValueFrom: &v1alpha1.EnvVarSource{SecretKeyRef: &v1alpha1.KeyRef{Name: v1alpha1.ObjectName(name), Key: "token", Optional: optional}}}}
}

func truncation(run *v1alpha1.CommandRun) metav1.ConditionStatus {
	return meta.FindStatusCondition(run.Status.Conditions, v1alpha1.ConditionTruncated).Status
}

func eventuallyGone[T any, P interface {
	*T
	client.Object
}](object P) {
	GinkgoHelper()
	Eventually(func() error { _, err := kit.Latest(ns, object)(); return err }).Should(MatchError(apierrors.IsNotFound, "IsNotFound"))
}

var _ = Describe("a run in a new pod", func() {
	BeforeEach(func() {
		newNamespace()
		startManager()
	})

	It("records the result, tells of a failure, and cleans up", func(ctx SpecContext) {
		run := ns.Run(kit.Spec{Runner: local, Script: "cat; echo oops >&2; exit 3", Stdin: "in"})
		Expect(run).To(kit.HaveVerdict(v1alpha1.ReasonNonZeroExit, "code 3"))
		Expect(run.Status).To(And(HaveField("ExitCode", HaveValue(BeEquivalentTo(3))), HaveField("Stdout.Text", "in"), HaveField("Stderr.Text", "oops\n")))
		Expect(truncation(run)).To(Equal(metav1.ConditionFalse))
		Eventually(ns.Pods).Should(BeEmpty())
		Eventually(func() ([]eventsv1.Event, error) {
			var events eventsv1.EventList
			err := ns.List(ctx, &events, client.InNamespace(ns.Name))
			return events.Items, err
		}).Should(ConsistOf(HaveField("Reason", v1alpha1.ReasonNonZeroExit)))
	})

	It("says what was stuck at a deadline, and which field raises it", func() {
		run := ns.Run(kit.Spec{Runner: local, Script: "echo step1; sleep 300 | cat", TimeoutSeconds: 2})
		Expect(run).To(kit.HaveVerdict(v1alpha1.ReasonDeadlineExceeded, "`sleep` was sleeping", "spec.timeoutSeconds"))
		Expect(run.Status).To(And(HaveField("ExitCode", HaveValue(BeEquivalentTo(124))), HaveField("Stdout.Text", "step1\n"), HaveField("Processes", HaveLen(3))))
	})

	It("keeps the pod of a truncated run for its output, until the run is deleted", func() {
		kept := ns.Run(kit.Spec{Runner: local, Script: "seq 100000"})
		ns.Run(kit.Spec{Runner: local, Script: "seq 100000", Output: v1alpha1.OutputSpec{RetainSeconds: new(int32(1))}})
		Expect(truncation(kept)).To(Equal(metav1.ConditionTrue))
		Eventually(ns.Pods).Should(ConsistOf(HaveField("Name", kept.Status.PodName)))
		ns.Remove(kept)
		Eventually(ns.Pods).Should(BeEmpty())
	})

	DescribeTable("fits etcd beside the largest spec",
		func(octal string) {
			flood := `f() { head -c 300000 /dev/zero | tr '\0' '\` + octal + `'; }; f; f >&2; #`
			run := ns.Run(kit.Spec{
				Runner: local, Script: flood + strings.Repeat("<", v1alpha1.MaxInputBytes-len(flood)),
				Env:    []v1alpha1.EnvVar{{Name: "A", Value: strings.Repeat("<", 32767)}},
				Output: v1alpha1.OutputSpec{MaxBytes: new(int32(v1alpha1.MaxOutputBytes))},
			})
			Expect(run).To(kit.HaveVerdict(v1alpha1.ReasonCompleted))
			Expect(run.Status.Stdout.TotalBytes).To(BeEquivalentTo(300000))
			Expect(run.Status.Stdout.OmittedBytes).To(BeNumerically("<", 299000))
			Expect(ns.Change(run, `{"spec": {"ttlSecondsAfterFinished": 1000}}`)).To(Succeed())
		},
		Entry("with bytes that JSON escapes", "001"),
		Entry("with bytes that are no text", "377"),
	)

	It("keeps a result whole and current through a TTL edit, and deletes it at the TTL", func() {
		run := ns.Run(kit.Spec{Runner: local, Command: []string{"echo", "kept"}})
		Expect(ns.Change(run, `{"spec": {"ttlSecondsAfterFinished": 1000}}`)).To(Succeed())
		Eventually(kit.Latest(ns, run)).Should(HaveField("Status.ObservedGeneration", int64(2)))
		kit.ExpectWellFormed(run)
		Expect(run).To(kit.Print("kept\n"))
		Expect(ns.Change(run, `{"spec": {"ttlSecondsAfterFinished": 1}}`)).To(Succeed())
		eventuallyGone(run)
	})

	It("leaves the spec to the manager that wrote it", func() {
		run := ns.Run(kit.Spec{Runner: local, Command: []string{"true"}})
		Expect(run.ManagedFields).To(ContainElement(And(HaveField("Subresource", ""), HaveField("FieldsV1.String()", ContainSubstring(`f:command`)))))
	})

	Describe("that is stopped", func() {
		It("keeps its output when canceled", func() {
			run, _ := startBusy(kit.Spec{Runner: local})
			Expect(ns.Change(run, `{"spec": {"cancel": true}}`)).To(Succeed())
			Expect(ns.Await(run)).To(And(kit.HaveVerdict(v1alpha1.ReasonCanceled), HaveField("Status.Stdout.Text", "begun\n"), HaveField("Status.Signal", "SIGTERM")))
		})

		It("never starts when canceled first", func() {
			Expect(ns.Run(kit.Spec{Runner: local, Script: "true", Cancel: true})).To(kit.HaveVerdict(v1alpha1.ReasonCanceled, "before"))
			Expect(ns.Pods()).To(BeEmpty())
		})

		It("loses its processes and its pod when deleted", func() {
			run, log := startBusy(kit.Spec{Runner: local})
			ns.Remove(run)
			Eventually("/proc/" + log.entries()[0]).ShouldNot(BeAnExistingFile())
			Eventually(ns.Pods).Should(BeEmpty())
		})

		DescribeTable("with its pod has its last output and a true reason",
			func(stop func(*v1alpha1.CommandRun), reason, message string) {
				run, _ := startBusy(kit.Spec{Runner: local})
				stop(run)
				Expect(ns.Await(run)).To(And(kit.HaveVerdict(reason, message), HaveField("Status.Stdout.Text", "begun\n")))
				Expect(truncation(run)).To(Equal(metav1.ConditionUnknown))
				Eventually(ns.Pods).Should(BeEmpty())
			},
			Entry("deleted", func(run *v1alpha1.CommandRun) { ns.Remove(ns.Pod(run.Status.PodName)) }, v1alpha1.ReasonLost, "was deleted"),
			Entry("deleted by force", func(run *v1alpha1.CommandRun) { ns.Remove(ns.Pod(run.Status.PodName), client.GracePeriodSeconds(0)) }, v1alpha1.ReasonLost, "was deleted"),
			Entry("crashed", func(run *v1alpha1.CommandRun) { kubelet.Kill(run.Status.PodUID, "Error") }, v1alpha1.ReasonLost, "exit code 137"),
			Entry("out of memory on cgroup v2", func(run *v1alpha1.CommandRun) { kubelet.Kill(run.Status.PodUID, "OOMKilled") }, v1alpha1.ReasonOOMKilled, "limits.memory"),
		)
	})

	DescribeTable("that cannot start says why",
		func(spec kit.Spec, parts ...string) {
			kit.Add(ns, &corev1.Secret{Name: "private"})
			kit.Add(ns, &corev1.Secret{ObjectMeta: kit.Usable("empty")})
			pod := corev1.PodTemplateSpec{Spec: corev1.PodSpec{HostPID: true, Containers: []corev1.Container{{Name: "a", Image: "a"}}}}
			kit.Add(ns, &corev1.PodTemplate{Name: "private", Template: pod})
			kit.Add(ns, &corev1.PodTemplate{ObjectMeta: kit.Usable("host"), Template: pod})
			spec.Script, spec.StartTimeoutSeconds = "true", 3
			Expect(ns.Run(spec)).To(And(kit.HaveVerdict(v1alpha1.ReasonStartFailed, parts...), HaveField("Status.ExitCode", BeNil())))
			Eventually(ns.Pods).Should(BeEmpty())
		},
		Entry("an image that cannot be pulled", kit.Spec{Runner: kit.Image(standin.AbsentImage)}, "startTimeoutSeconds", standin.AbsentImage, "ErrImagePull"),
		Entry("a container that crashes", kit.Spec{Runner: kit.Image(standin.CrashingImage)}, "exec format error"),
		Entry("an unlabelled Secret, even if optional", kit.Spec{Runner: local, Env: fromSecret("private", true)}, "kubectl label", v1alpha1.UsableLabel),
		Entry("a missing key", kit.Spec{Runner: local, Env: fromSecret("empty", false)}, `key "token"`),
		Entry("an unlabelled template", kit.Spec{PodTemplateName: "private"}, "kubectl label", "podtemplate private"),
		Entry("a template that takes PID 1", kit.Spec{PodTemplateName: "host"}, "hostPID"),
		Entry("the cluster's network", kit.Spec{Image: "a", Network: v1alpha1.NetworkCluster}, v1alpha1.AllowClusterNetworkLabel),
		Entry("a missing pool", kit.Spec{PoolName: "absent"}, `pool "absent", which does not exist`),
	)

	It("waits for a Secret, masks it and not a ConfigMap, and skips what is optional", func() {
		kit.Add(ns, &corev1.ConfigMap{ObjectMeta: kit.Usable("settings"), Data: map[string]string{"mode": "verbose"}})
		run := ns.Start(kit.Spec{Runner: local, Script: `echo "$T" ${#T} $M`, Env: append(append(fromSecret("late", false), fromSecret("never", true)...),
			v1alpha1.EnvVar{Name: "M", ValueFrom: &v1alpha1.EnvVarSource{ConfigMapKeyRef: &v1alpha1.KeyRef{Name: "settings", Key: "mode"}}})})
		Eventually(kit.Latest(ns, run)).Should(kit.HaveVerdict(v1alpha1.ReasonPending, `Secret "late"`))
		kit.Add(ns, &corev1.Secret{ObjectMeta: kit.Usable("late"), StringData: map[string]string{"token": "two\nlines"}})
		Expect(ns.Await(run)).To(kit.Print("*** 9 verbose\n"))
	})

	It("does not run again after a restore from a backup", func() {
		restored := &v1alpha1.CommandRun{Labels: map[string]string{"velero.io/restore-name": "r"}, Spec: kit.Spec{Runner: local, Script: "true"}}
		Expect(ns.Await(kit.Add(ns, restored))).To(kit.HaveVerdict(v1alpha1.ReasonLost, "restored"))
	})
})
