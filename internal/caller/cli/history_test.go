package cli_test

import (
	"context"
	"encoding/json"
	"net/http"
	"strings"
	"sync/atomic"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/yaml"

	"github.com/commandrun/commandrun/api/v1alpha1"
	"github.com/commandrun/commandrun/test/clustertest"
)

func store(manifest string) {
	GinkgoHelper()
	var run v1alpha1.CommandRun
	Expect(yaml.UnmarshalStrict([]byte(manifest), &run)).To(Succeed())
	status := run.Status
	run.Namespace = stage.Namespace
	Expect(stage.Objects.Create(context.Background(), &run)).To(Succeed())
	if status.Verdict != "" {
		for _, kind := range []string{v1alpha1.ConditionSucceeded, v1alpha1.ConditionFinished} {
			status.Conditions = append(status.Conditions, metav1.Condition{Type: kind, Status: metav1.ConditionTrue, Reason: status.Verdict, LastTransitionTime: metav1.Now()})
		}
		run.Status = status
		Expect(stage.Objects.Status().Update(context.Background(), &run)).To(Succeed())
	}
}

func printedRun(arguments ...string) (run v1alpha1.CommandRun) {
	GinkgoHelper()
	result := plugin().run(arguments...)
	Expect(result.Stderr).To(BeEmpty())
	Expect(yaml.Unmarshal([]byte(result.Stdout), &run)).To(Succeed())
	return run
}

var _ = Describe("list", func() {
	BeforeEach(func() {
		store(`{metadata: {name: a, annotations: {commandrun.dev/created-by: "eve\e[2J\tx"}}, spec: {workload: {kind: Deployment, name: shop}, command: [./migrate, up]},
  status: {verdict: Completed, exitCode: 0, durationMilliseconds: 61400, usage: {cpuTimeMilliseconds: 1200, peakMemoryBytes: 10485761}}}`)
		store(`{metadata: {name: b, labels: {team: x}, annotations: {commandrun.dev/created-by: bob}}, status: {verdict: Lost},
  spec: {workspaceName: dev, script: "\ufeff#!/bin/sh\r\n\r\nset -e\r\nmake ` + strings.Repeat("é", 60) + `\r\n"}}`)
		store(`{metadata: {name: c}, spec: {poolName: python, command: [x]}}`)
	})

	It("shows who ran what, where, how it ended and what it cost, with users' text as text", func() {
		rows := strings.Split(plugin().run("list").Stdout, "\n")
		Expect(rows).To(HaveExactElements(
			MatchRegexp(`^NAME +AGE +BY +WHERE +VERDICT +EXIT +TIME +CPU +MEMORY +COMMAND$`),
			MatchRegexp(`^a +\d+s +eve\\x1b\[2J\\tx +deployment/shop +Completed +0 +1m1s +1.2s +11Mi +./migrate up$`),
			MatchRegexp(`^b +\d+s +bob +workspace/dev +Lost +- +- +- +- +set -e; make é{35}\.\.\.$`),
			MatchRegexp(`^c +\d+s +- +pool/python +Pending `), BeEmpty()))
		Expect(plugin().run("list", "-A").Stdout).To(MatchRegexp(`(?m)^` + stage.Namespace + ` +b `))
	})

	DescribeTable("filters",
		func(flags string, want ...string) {
			var runs []v1alpha1.CommandRun
			Expect(json.Unmarshal([]byte(plugin().run(strings.Fields("list -o json "+flags)...).Stdout), &runs)).To(Succeed())
			names := []string{}
			for _, run := range runs {
				names = append(names, run.Name)
			}
			Expect(names).To(HaveExactElements(want))
		},
		Entry(nil, "--failed", "b"), Entry(nil, "--verdict pending", "c"), Entry(nil, "-w dev", "b"), Entry(nil, "--pool python", "c"),
		Entry(nil, "--from deployments.apps/shop", "a"), Entry(nil, "--by bob", "b"), Entry(nil, "-l team!=x", "a", "c"),
		Entry(nil, "--since 7d", "a", "b", "c"), Entry(nil, "--failed --pool python"),
	)
})

var _ = Describe("rerun", func() {
	It("copies the spec and the user's labels, and nothing that belongs to the original", func() {
		store(`{metadata: {name: a, labels: {team: x, velero.io/restore-name: r, app.kubernetes.io/managed-by: Helm},
  annotations: {commandrun.dev/created-by: bob, commandrun.dev/release: old, commandrun.dev/await-reader: "true", meta.helm.sh/release-name: shop}},
  spec: {workload: {kind: Deployment, name: shop}, command: [x], stdin: own, cancel: true, timeoutSeconds: 7}}`)
		Expect(plugin().reading(strings.NewReader("inherited")).run("rerun", "a", "-d", "--name", "copy", "--timeout", "9").Stdout).To(Equal("copy\n"))
		original, copied := stage.Runs()[0], stage.Runs()[1]
		original.Spec.Cancel, original.Spec.TimeoutSeconds = false, 9
		Expect(copied.Spec).To(Equal(original.Spec))
		Expect(copied.Labels).To(And(HaveLen(2), HaveKeyWithValue("team", "x"), HaveKey("commandrun.dev/client")))
		Expect(copied.Annotations).To(And(HaveLen(3), HaveKeyWithValue(v1alpha1.RerunOfAnnotation, "a"), HaveKeyWithValue(v1alpha1.CreatedByAnnotation, "admin")))
	})

	It("does not run without the input that the original had", func() {
		store(`{metadata: {name: a}, spec: {image: a, command: [psql], input: Stream}}`)
		Expect(plugin().run("rerun", "a")).To(failWith("pipe it again"))
		Expect(stage.Runs()).To(HaveLen(1))
		Expect(printedRun("rerun", "a", "--stdin=false", "--dry-run").Spec.Input).To(BeEmpty())
	})
})

var _ = Describe("run's history", func() {
	It("says that a named run is not run again", func() {
		stage.Serve(func(command *clustertest.Command) { command.Print("once").Exit(0) })
		Expect(plugin().run("run", "-w", "dev", "--name", "once", "x")).To(And(HaveField("Stdout", "once"), HaveField("Stderr", Not(ContainSubstring("exists")))))
		Expect(plugin().run("run", "-w", "dev", "--name", "once", "x")).To(And(
			HaveField("Stdout", "once"), HaveField("Stderr", MatchRegexp("exists already and ended as Completed.*not run again.*rerun"))))
	})

	It("gives a run from a workload no TTL", func() {
		Expect(printedRun("run", "--from", "sts/db", "--container", "main", "--artifact", "a,b", "--dry-run", "x").Spec).To(Equal(v1alpha1.CommandRunSpec{
			Command: []string{"x"}, Artifacts: []string{"a,b"}, Workload: &v1alpha1.Workload{Kind: v1alpha1.KindStatefulSet, Name: "db", Container: "main"},
		}))
	})

	It("asks for its user's name again when that is refused", func() {
		var refused atomic.Bool
		stage.Inject(func(response http.ResponseWriter, request *http.Request, next http.Handler) {
			if strings.HasSuffix(request.URL.Path, "/commandruns") && !refused.Swap(true) {
				http.Error(response, "the annotation "+v1alpha1.CreatedByAnnotation+" must be your own", http.StatusUnprocessableEntity)
			} else {
				next.ServeHTTP(response, request)
			}
		})
		Expect(plugin().run("run", "-w", "dev", "-d", "x").Code).To(BeZero())
		Expect(stage.Count("selfsubjectreviews")).To(Equal(2))
	})
})

var _ = Describe("workspace", func() {
	It("is created from flags, and awaited", func() {
		stage.Serve(func(*clustertest.Command) {})
		Expect(plugin().run(strings.Fields("workspace create dev --from deploy/shop --storage 1Gi --keep /opt -e A=b --suspend-after-idle 1m")...)).To(HaveField("Stdout", "dev\n"))
		Expect(stage.Workspaces()).To(ConsistOf(And(HaveField("Readiness().Reason", v1alpha1.ReasonReady), HaveField("Spec", And(
			HaveField("Workload.Name", BeEquivalentTo("shop")), HaveField("Storage", Not(BeNil())), HaveField("KeepPaths", ConsistOf("/opt")),
			HaveField("Env", HaveLen(1)), HaveField("SuspendAfterIdleSeconds", int32(60)))))))
		Expect(plugin().run("workspace", "create", "dev", "--image", "a")).To(failWith("already exists"))
	})

	It("is deleted only by force while the archive lacks a run's output", func() {
		stage.NewWorkspace("dev")
		store(`{metadata: {name: a}, spec: {workspaceName: dev, command: [x]}, status: {verdict: Completed,
  conditions: [{type: Archived, status: Unknown, reason: StoreFailing, message: "", lastTransitionTime: "2027-01-01T00:00:00Z"}]}}`)
		Expect(plugin().run("workspace", "delete", "dev")).To(failWith("run a has output or artifacts that the archive does not have yet"))
		Expect(plugin().run("workspace", "delete", "--force", "absent", "cmdws/dev")).To(And(failWith(`"absent" not found`), HaveField("Stdout", "dev deleted\n")))
		Expect(stage.Workspaces()).To(BeEmpty())
	})
})

var _ = DescribeTable("bad arguments are named",
	func(arguments, cause string) { Expect(plugin().run(strings.Fields(arguments)...)).To(failWith(cause)) },
	Entry(nil, "run --from shop x", "deployment/NAME"), Entry(nil, "run --from pod/shop x", "deployment/NAME"),
	Entry(nil, "run --from job/a --template b x", "say where to run"), Entry(nil, "run --image a --container b x", "only with --from"),
	Entry(nil, "list --verdict Failed", "use one of"), Entry(nil, "workspace create dev", "say what its pod"), Entry(nil, "workspace remove dev", "create or delete"),
	Entry(nil, "workspace create dev --image a --storage 10", "usable size"), Entry(nil, "cp a run/x:a", "cannot be changed"), Entry(nil, "cp run/x: dev:", "name the artifact"),
)
