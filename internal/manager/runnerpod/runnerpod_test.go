package runnerpod_test

import (
	"strings"
	"testing"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/validation"
	"sigs.k8s.io/yaml"

	"github.com/commandrun/commandrun/api/v1alpha1"
	"github.com/commandrun/commandrun/internal/manager/obstacle"
	"github.com/commandrun/commandrun/internal/manager/runnerpod"
	"github.com/commandrun/commandrun/internal/wire/podlayout"
)

func TestRunnerPod(t *testing.T) {
	RegisterFailHandler(Fail)
	RunSpecs(t, "runnerpod")
}

func parse[T any](text string) (value T) {
	GinkgoHelper()
	Expect(yaml.UnmarshalStrict([]byte(text), &value)).To(Succeed())
	return value
}

func fromTemplate(spec string) (*corev1.Pod, error) {
	return runnerpod.Builder{}.Build(runnerpod.Request{Source: &runnerpod.Source{Template: &corev1.PodTemplateSpec{Spec: parse[corev1.PodSpec](spec)}}})
}

var _ = DescribeTable("resources",
	func(asked, limitRange, want string) {
		builder := runnerpod.Builder{Defaults: parse[v1alpha1.Resources]("{requests: {cpu: 10m, memory: 128Mi}, limits: {cpu: 2, memory: 1Gi}}")}
		rules := parse[corev1.LimitRangeItem](limitRange)
		rules.Type = corev1.LimitTypeContainer
		pod, err := builder.Build(runnerpod.Request{
			Runner:      v1alpha1.Runner{Image: "a", Resources: new(parse[v1alpha1.Resources](asked))},
			LimitRanges: []corev1.LimitRange{{Spec: corev1.LimitRangeSpec{Limits: []corev1.LimitRangeItem{rules}}}},
		})
		Expect(err).NotTo(HaveOccurred())
		for _, container := range []corev1.Container{pod.Spec.Containers[0], pod.Spec.InitContainers[0]} {
			Expect(yaml.Marshal(container.Resources)).To(MatchYAML(want))
		}
	},
	Entry("by default", "{}", "{}", `{requests: {cpu: 10m, memory: 128Mi}, limits: {cpu: "2", memory: 1Gi}}`),
	Entry("with a limit below the default request", "{limits: {memory: 96Mi}}", "{}", `{requests: {cpu: 10m, memory: 96Mi}, limits: {cpu: "2", memory: 96Mi}}`),
	Entry("with limits alone", "{limits: {cpu: 2, memory: 3Gi}}", "{}", `{requests: {cpu: 10m, memory: 128Mi}, limits: {cpu: "2", memory: 3Gi}}`),
	Entry("with limits alone, under a LimitRange", "{limits: {cpu: 2, memory: 3Gi}}", "{defaultRequest: {memory: 1Gi}, maxLimitRequestRatio: {cpu: 4}}",
		`{requests: {cpu: 500m, memory: 1Gi}, limits: {cpu: "2", memory: 3Gi}}`),
	Entry("with a request above the default limit", "{requests: {memory: 4Gi}}", "{}", `{requests: {cpu: 10m, memory: 4Gi}, limits: {cpu: "2", memory: 4Gi}}`),
	Entry("left to a LimitRange", "{}", "{default: {memory: 64Mi}}", `{requests: {cpu: 10m}, limits: {cpu: "2"}}`),
	Entry("within a LimitRange's ratio", "{requests: {memory: 100Mi}}", "{maxLimitRequestRatio: {cpu: 4, memory: 2}}",
		`{requests: {cpu: 500m, memory: 100Mi}, limits: {cpu: "2", memory: 200Mi}}`),
)

var _ = Describe("a template's pod", func() {
	It("has no token, keeps the template's mounts, and gives a forced user an entry", func() {
		pod, err := fromTemplate("{securityContext: {runAsUser: 1234}, containers: [{name: a, volumeMounts: [{name: own, mountPath: /tmp/}]}]}")
		Expect(err).NotTo(HaveOccurred())
		Expect(pod.Spec.AutomountServiceAccountToken).To(HaveValue(BeFalse()))
		Expect(pod.Spec.InitContainers[0].SecurityContext.RunAsUser).To(HaveValue(BeEquivalentTo(1234)))
		Expect(pod.Spec.Containers[0].VolumeMounts).To(And(ContainElement(HaveField("MountPath", "/etc/passwd")), Not(ContainElement(HaveField("MountPath", "/tmp")))))
	})

	It("keeps the image's users and the named account's token otherwise", func() {
		pod, err := fromTemplate("{serviceAccountName: own, containers: [{name: a}]}")
		Expect(err).NotTo(HaveOccurred())
		Expect(pod.Spec.AutomountServiceAccountToken).To(BeNil())
		Expect(pod.Spec.Containers[0].VolumeMounts).NotTo(ContainElement(HaveField("MountPath", "/etc/passwd")))
	})

	It("gets the default requests that it lacks, and no limits", func() {
		builder := runnerpod.Builder{Defaults: parse[v1alpha1.Resources]("{requests: {cpu: 10m, memory: 128Mi}, limits: {cpu: 2}}")}
		pod, err := builder.Build(runnerpod.Request{Source: &runnerpod.Source{Template: new(parse[corev1.PodTemplateSpec]("spec: {containers: [{resources: {limits: {memory: 64Mi}}}]}"))}})
		Expect(err).NotTo(HaveOccurred())
		Expect(yaml.Marshal(pod.Spec.Containers[0].Resources)).To(MatchYAML("{requests: {cpu: 10m}, limits: {memory: 64Mi}}"))
	})

	It("has its home on the claim, and outlasts its run's grace period", func() {
		pod, err := runnerpod.Builder{}.Build(runnerpod.Request{Source: &runnerpod.Source{Template: new(parse[corev1.PodTemplateSpec]("spec: {containers: [{}]}"))}, ClaimName: "c", RunGraceSeconds: 60})
		Expect(err).NotTo(HaveOccurred())
		Expect(pod.Spec.Containers[0].Env).To(ContainElement(corev1.EnvVar{Name: "HOME", Value: podlayout.HomeDir}))
		Expect(pod.Spec.TerminationGracePeriodSeconds).To(HaveValue(BeNumerically(">", 60)))
	})

	It("has no endpoint when the kubelet has lost the agent's key", func() {
		pod := parse[corev1.Pod](`status: {podIP: 127.0.0.1, initContainerStatuses: [{name: commandrun-install, state: {terminated: {message: Unable to get it}}}]}`)
		_, reachable := runnerpod.EndpointOf(&pod)
		Expect(reachable).To(BeFalse())
	})

	It("repeats its Secret variables for the agent to mask", func() {
		pod, err := fromTemplate(`{containers: [{name: a, env: [{name: A, value: a}, {name: B, valueFrom: {secretKeyRef: {name: s, key: k}}}],
			envFrom: [{configMapRef: {name: c}}, {secretRef: {name: s}}]}]}`)
		Expect(err).NotTo(HaveOccurred())
		Expect(pod.Spec.Containers[0].Env[2:]).To(ContainElement(And(HaveField("Name", HavePrefix(podlayout.SecretCopyPrefix)), HaveField("ValueFrom.SecretKeyRef.Key", "k"))))
		Expect(pod.Spec.Containers[0].EnvFrom[2:]).To(ConsistOf(And(HaveField("Prefix", HavePrefix(podlayout.SecretCopyPrefix)), HaveField("SecretRef.Name", "s"))))
	})

	DescribeTable("is refused",
		func(field string) {
			_, err := fromTemplate("{containers: [{name: a}], " + field + ": true}")
			Expect(err).To(And(MatchError(obstacle.IsRefused, "IsRefused"), MatchError(ContainSubstring(field))))
		},
		Entry(nil, "hostPID"), Entry(nil, "shareProcessNamespace"), Entry(nil, "hostNetwork"),
	)

	It("is found dead by its container's name, whose own last words are not repeated", func() {
		pod, err := fromTemplate("{containers: [{name: a}]}")
		Expect(err).NotTo(HaveOccurred())
		pod.Status = parse[corev1.PodStatus](`containerStatuses: [{name: injected}, {name: a, state: {terminated: {reason: OOMKilled, exitCode: 1, message: secret}}}]`)
		Expect(runnerpod.LastDeath(pod)).To(And(HaveField("OutOfMemory", false), HaveField("Detail", "container a ended with OOMKilled and exit code 1")))
	})
})

var _ = Describe("the administrator's settings", func() {
	It("win over a template's, and add to its lists", func() {
		var builder runnerpod.Builder
		Expect(builder.Settings.Parse(`{runtimeClassName: gvisor, hostUsers: false, priorityClassName: low, nodeSelector: {pool: sandbox},
			tolerations: [{key: sandbox}], labels: {team: ours}, annotations: {note: ours}}`)).To(Succeed())
		pod, err := builder.Build(runnerpod.Request{Source: &runnerpod.Source{Template: new(parse[corev1.PodTemplateSpec](`{metadata: {labels: {team: own, app: own}}, spec: {
			runtimeClassName: runc, hostUsers: true, priorityClassName: high, priority: 9, nodeSelector: {pool: own, disk: ssd}, tolerations: [{key: own}], containers: [{}]}}`))}})
		Expect(err).NotTo(HaveOccurred())
		Expect(pod.Labels).To(And(HaveKeyWithValue("team", "ours"), HaveKeyWithValue("app", "own")))
		Expect(pod.Annotations).To(HaveKeyWithValue("note", "ours"))
		Expect(pod.Spec).To(And(
			HaveField("RuntimeClassName", HaveValue(Equal("gvisor"))), HaveField("HostUsers", HaveValue(BeFalse())),
			HaveField("PriorityClassName", "low"), HaveField("Priority", BeNil()),
			HaveField("NodeSelector", map[string]string{"pool": "sandbox", "disk": "ssd", corev1.LabelOSStable: "linux"}),
			HaveField("Tolerations", []corev1.Toleration{{Key: "own"}, {Key: "sandbox"}})))
	})

	DescribeTable("are refused, by name",
		func(text, name string) {
			Expect(new(runnerpod.Settings).Parse(text)).To(MatchError(ContainSubstring(name)))
		},
		Entry(nil, "{runtimeClass: gvisor}", "runtimeClass"),
		Entry(nil, "{labels: {a: two words}}", "two words"),
		Entry(nil, "{labels: {commandrun.dev/egress: own}}", "commandrun.dev/egress"),
	)
})

var _ = DescribeTable("the user, the group and fsGroup",
	func(annotations string, want ...int64) {
		namespace := runnerpod.NamespaceOf(new(parse[corev1.Namespace]("metadata: {annotations: " + annotations + "}")))
		pod, err := runnerpod.Builder{}.Build(runnerpod.Request{Namespace: namespace, Runner: v1alpha1.Runner{Image: "a"}, ClaimName: "c"})
		Expect(err).NotTo(HaveOccurred())
		security := pod.Spec.SecurityContext
		Expect([]int64{*security.RunAsUser, *security.RunAsGroup, *security.FSGroup}).To(Equal(want))
		Expect(pod.Spec.InitContainers[0].SecurityContext.RunAsUser).To(Equal(security.RunAsUser))
	},
	Entry("by default", "{}", int64(65532), int64(65532), int64(65532)),
	Entry("on OpenShift", "{openshift.io/sa.scc.uid-range: 1000620000/10000}", int64(1000620000), int64(0), int64(1000620000)),
	Entry("with groups of their own", `{openshift.io/sa.scc.uid-range: 5000-5999, openshift.io/sa.scc.supplemental-groups: "7000/10,9000/10"}`, int64(5000), int64(0), int64(7000)),
	Entry("not out of range", "{openshift.io/sa.scc.uid-range: 99999999999/10}", int64(65532), int64(65532), int64(65532)),
	Entry("never root", "{openshift.io/sa.scc.uid-range: 0/10}", int64(65532), int64(65532), int64(65532)),
)

var _ = DescribeTable("any owner's name gives valid names",
	func(name string) {
		Expect(validation.IsDNS1123Label(runnerpod.Owner{Name: name, UID: "uid"}.ChildName())).To(BeEmpty())
		Expect(validation.IsValidLabelValue(runnerpod.PoolLabelValue(name))).To(BeEmpty())
	},
	Entry(nil, "a.b"), Entry("the longest", strings.Repeat("a.", 126)+"a"),
)
