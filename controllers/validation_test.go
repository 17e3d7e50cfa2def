package controllers_test

import (
	"context"
	"fmt"
	"reflect"
	"strings"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/yaml"

	"github.com/commandrun/commandrun/api/v1alpha1"
	"github.com/commandrun/commandrun/test/kit"
)

func create(kind, spec string) (*unstructured.Unstructured, error) {
	GinkgoHelper()
	object := &unstructured.Unstructured{}
	manifest := fmt.Sprintf("{apiVersion: commandrun.dev/v1alpha1, kind: %s, metadata: {generateName: x-, namespace: %s}, spec: %s}", kind, ns.Name, spec)
	Expect(yaml.Unmarshal([]byte(manifest), object)).To(Succeed())
	return object, ns.Create(context.Background(), object)
}

var _ = Describe("the schema", func() {
	BeforeEach(newNamespace)
	long := strings.Repeat("x", 120_000)

	DescribeTable("refuses, and says what to change",
		func(kind, spec, message string) {
			_, err := create(kind, spec)
			Expect(err).To(MatchError(ContainSubstring(message)))
		},
		Entry("no spec", "CommandRun", "null", "spec: Required"),
		Entry("no command", "CommandRun", "{image: a}", "exactly one of command"),
		Entry("command and script", "CommandRun", "{image: a, command: [a], script: a}", "exactly one of command"),
		Entry("an empty command", "CommandRun", "{image: a, command: []}", "spec.command"),
		Entry("no place", "CommandRun", "{script: a}", "exactly one of image"),
		Entry("two places", "CommandRun", "{script: a, image: a, poolName: a}", "exactly one of image"),
		Entry("an empty name", "CommandRun", "{script: a, workspaceName: ''}", "spec.workspaceName"),
		Entry("another namespace's name", "CommandRun", "{script: a, podTemplateName: other/a}", "spec.podTemplateName"),
		Entry("resources on a pool", "CommandRun", "{script: a, poolName: a, resources: {}}", "resources goes only with image"),
		Entry("network in a workspace", "CommandRun", "{script: a, workspaceName: a, network: None}", "network goes only"),
		Entry("a quantity that Go cannot decode", "CommandRun", "{script: a, image: a, resources: {limits: {cpu: '1e1.5'}}}", "spec.resources.limits.cpu"),
		Entry("no deadline", "CommandRun", "{script: a, image: a, timeoutSeconds: 0}", "timeoutSeconds"),
		Entry("a TTL that Go cannot hold", "CommandRun", "{script: a, image: a, ttlSecondsAfterFinished: 9999999999}", "ttlSecondsAfterFinished"),
		Entry("an idle time that Go cannot hold", "CommandWorkspace", "{image: a, deleteAfterIdleSeconds: 9999999999}", "deleteAfterIdleSeconds"),
		Entry("too large a cap", "CommandRun", "{script: a, image: a, output: {maxBytes: 262145}}", "maxBytes"),
		Entry("too much input, in bytes", "CommandRun", "{image: a, script: a, stdin: "+strings.Repeat("€", 70_000)+"}", "192 KiB"),
		Entry("two inputs", "CommandRun", "{image: a, script: a, stdin: a, input: Stream}", "not both"),
		Entry("too much in all", "CommandRun", "{image: a, command: ["+long+"], env: [{name: A, value: "+long+"}]}", "command, script, stdin and env"),
		Entry("= in a variable's name", "CommandRun", "{script: a, image: a, env: [{name: 'A=B'}]}", "spec.env[0].name"),
		Entry("a value and a source", "CommandRun", "{script: a, image: a, env: [{name: A, value: a, valueFrom: {secretKeyRef: {name: a, key: a}}}]}", "not both"),
		Entry("more replicas than pods", "CommandPool", "{image: a, replicas: 101}", "raise maxPods"),
		Entry("storage on a warm pod", "CommandWorkspace", "{poolName: a, storage: {size: 1Gi}}", "not poolName"),
		Entry("a user that is no name or number", "CommandRun", "{script: a, image: a, runAs: 'a b'}", "spec.runAs"),
		Entry("a template beside a workspace", "CommandRun", "{script: a, podTemplateName: a, workspaceName: a}", "exactly one of image"),
		Entry("a template beside a workload", "CommandRun", "{script: a, podTemplateName: a, workload: {kind: Job, name: a}}", "exactly one of image"),
		Entry("the same in a workspace", "CommandWorkspace", "{podTemplateName: a, workload: {kind: Job, name: a}}", "exactly one of image"),
		Entry("a workload beside a pool", "CommandRun", "{script: a, poolName: a, workload: {kind: Job, name: a}}", "exactly one of image"),
		Entry("a pod as a workload", "CommandRun", "{script: a, workload: {kind: Pod, name: a}}", "spec.workload.kind"),
		Entry("an empty artifact", "CommandRun", "{script: a, image: a, artifacts: ['']}", "spec.artifacts[0]"),
		Entry("too many artifacts", "CommandRun", "{script: a, image: a, artifacts: ["+strings.Repeat("a,", v1alpha1.MaxArtifacts)+"a]}", "at most 16"),
		Entry("a pool without a pod", "CommandPool", "{replicas: 1}", "set image"),
		Entry("a user for a warm pod", "CommandWorkspace", "{poolName: a, runAs: root}", "set them on the pool"),
		Entry("a kept path on a warm pod", "CommandWorkspace", "{poolName: a, workingDir: /workspaces}", "cannot keep further"),
		Entry("a relative kept path", "CommandWorkspace", "{image: a, keepPaths: [app]}", "spec.keepPaths[0]"),
		Entry("large defaults", "CommandWorkspace", "{image: a, env: [{name: A, value: "+long+"}]}", "16384 characters"),
		Entry("a workspace with no pod", "CommandWorkspace", "{workingDir: a}", "or leave that to cloneFrom"),
		Entry("a clone with two", "CommandWorkspace", "{cloneFrom: a, image: a, poolName: a}", "exactly one of image"),
		Entry("suspending without storage", "CommandWorkspace", "{image: a, suspendAfterIdleSeconds: 1}", "needs storage"),
	)

	It("fills in the defaults, and a status that Helm waits on", func() {
		run := ns.Start(kit.Spec{Runner: local, Script: "true"})
		Expect(run.Spec).To(Equal(kit.Spec{
			Runner: local, Script: "true", TimeoutSeconds: 30, StartTimeoutSeconds: 300, TerminationGracePeriodSeconds: new(int32(2)),
			BackgroundProcessPolicy: v1alpha1.BackgroundKeep, Diagnostics: v1alpha1.DiagnosticsOnTimeout,
			Output: v1alpha1.OutputSpec{MaxBytes: new(int32(100000)), Keep: v1alpha1.KeepHeadAndTail, Stderr: v1alpha1.StderrSeparate},
		}))
		Expect(kit.Latest(ns, run)()).To(HaveField("Status", v1alpha1.CommandRunStatus{ObservedGeneration: -1, Verdict: v1alpha1.ReasonPending}))
	})

	It("lets no field of a run change or appear, but cancel and the TTL", func() {
		changes := map[string]string{
			"command": `["b"]`, "script": `"b"`, "image": `"b"`, "podTemplateName": `"b"`, "poolName": `"b"`, "workspaceName": `"b"`,
			"resources": `{"limits": {"cpu": 1}}`, "network": `"None"`, "runAs": `"root"`, "env": `[{"name": "B"}]`, "workingDir": `"b"`, "stdin": `"b"`, "input": `"Stream"`,
			"timeoutSeconds": "9", "idleTimeoutSeconds": "9", "startTimeoutSeconds": "9", "terminationGracePeriodSeconds": "9",
			"backgroundProcessPolicy": `"Kill"`, "output": `{"maxBytes": 9}`, "diagnostics": `"Sample"`, "cancel": "false",
			"workload": `{"kind": "Job", "name": "b"}`, "artifacts": `["b"]`,
		}
		run := ns.Start(kit.Spec{Runner: local, Script: "a"})
		Expect(ns.Change(run, `{"spec": {"cancel": true, "ttlSecondsAfterFinished": 9}}`)).To(Succeed())
		for _, field := range reflect.VisibleFields(reflect.TypeFor[kit.Spec]()) {
			if name, _, _ := strings.Cut(field.Tag.Get("json"), ","); name != "" && name != "ttlSecondsAfterFinished" {
				Expect(ns.Change(run, fmt.Sprintf(`{"spec": {%q: %s}}`, name, changes[name]))).To(MatchError(ContainSubstring("immutable")), name)
			}
		}
		Expect(ns.Change(ns.Start(kit.Spec{Runner: local, Script: "a", Stdin: "a"}), `{"spec": {"stdin": null}}`)).To(MatchError(ContainSubstring("immutable")))
	})

	It("lets only a workspace's idle times change", func() {
		workspace, err := create("CommandWorkspace", "{image: a, storage: {size: 1Gi}}")
		Expect(err).NotTo(HaveOccurred())
		Expect(ns.Change(workspace, `{"spec": {"suspendAfterIdleSeconds": 9, "deleteAfterIdleSeconds": 99}}`)).To(Succeed())
		for _, change := range []string{`"image": "b"`, `"cloneFrom": "b"`, `"runAs": "1"`, `"env": [{"name": "A"}]`, `"workingDir": "a"`, `"keepPaths": ["/a"]`, `"workload": {"kind": "Job", "name": "a"}`} {
			Expect(ns.Change(workspace, `{"spec": {`+change+`}}`)).To(MatchError(ContainSubstring("immutable")), change)
		}
		Expect(ns.Change(workspace, `{"spec": {"storage": {"size": "2Gi"}}}`)).To(MatchError(ContainSubstring("immutable")))
	})
})
