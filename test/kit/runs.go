package kit

import (
	"fmt"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	gomegatypes "github.com/onsi/gomega/types"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/commandrun/commandrun/api/v1alpha1"
)

// Spec is short for the spec of a run.
type Spec = v1alpha1.CommandRunSpec

// Image is a runner with an image.
func Image(name string) v1alpha1.Runner {
	return v1alpha1.Runner{Image: name}
}

// In returns the spec of a script in a workspace.
func In(workspace *v1alpha1.CommandWorkspace, script string) Spec {
	return Spec{WorkspaceName: v1alpha1.ObjectName(workspace.Name), Script: script}
}

// On returns the spec of a script on a pool.
func On(pool *v1alpha1.CommandPool, script string) Spec {
	return Spec{PoolName: v1alpha1.ObjectName(pool.Name), Script: script}
}

// Start creates a run.
func (n *Namespace) Start(spec Spec) *v1alpha1.CommandRun {
	GinkgoHelper()
	return Add(n, &v1alpha1.CommandRun{Spec: spec})
}

// Run creates a run and returns it when it has finished.
func (n *Namespace) Run(spec Spec) *v1alpha1.CommandRun {
	GinkgoHelper()
	return n.Await(n.Start(spec))
}

// Await returns the run when it has finished, and checks what holds for every result.
func (n *Namespace) Await(run *v1alpha1.CommandRun) *v1alpha1.CommandRun {
	GinkgoHelper()
	Eventually(Latest(n, run)).Should(HaveField("Verdict().Status", Not(Equal(metav1.ConditionUnknown))), func() string { return run.Verdict().Message })
	ExpectWellFormed(run)
	return run
}

// ExpectWellFormed checks what holds for the status of every finished run.
func ExpectWellFormed(run *v1alpha1.CommandRun) {
	GinkgoHelper()
	reason := run.Verdict().Reason
	holds := func(kind string) bool { return meta.IsStatusConditionTrue(run.Status.Conditions, kind) }
	Expect(run.Finished()).To(BeTrue())
	Expect(run.Status.Verdict).To(BeElementOf(reason, ""), "only an earlier release leaves it out")
	Expect(holds(v1alpha1.ConditionSucceeded)).To(Equal(reason == v1alpha1.ReasonCompleted))
	Expect(holds(v1alpha1.ConditionStalled)).To(Equal(reason != v1alpha1.ReasonCompleted))
	Expect(holds(v1alpha1.ConditionTimedOut)).To(Equal(reason == v1alpha1.ReasonDeadlineExceeded || reason == v1alpha1.ReasonIdleTimeout))
	Expect(run.Status.Conditions).To(ContainElements(HaveField("Type", v1alpha1.ConditionTimedOut), HaveField("Type", v1alpha1.ConditionTruncated)))
	Expect(run.Status.Conditions).NotTo(ContainElement(HaveField("Type", v1alpha1.ConditionReconciling)))
	Expect(run.Status.Conditions).To(HaveEach(HaveField("ObservedGeneration", run.Status.ObservedGeneration)))
	Expect(run.Status.CompletionTime).NotTo(BeNil())
}

// HaveVerdict matches a run by the reason of its verdict and by parts of its message.
func HaveVerdict(reason string, parts ...string) gomegatypes.GomegaMatcher {
	return HaveCondition(v1alpha1.ConditionSucceeded, reason, parts...)
}

// HaveCondition matches any of our kinds by a condition's reason and by parts of its message.
func HaveCondition(kind, reason string, parts ...string) gomegatypes.GomegaMatcher {
	wanted := []gomegatypes.GomegaMatcher{HaveField("Type", kind), HaveField("Reason", reason)}
	for _, part := range parts {
		wanted = append(wanted, HaveField("Message", ContainSubstring(part)))
	}
	return HaveField("Status.Conditions", ContainElement(And(wanted...)))
}

// Print matches a run that completed with this output.
func Print(stdout string) gomegatypes.GomegaMatcher {
	return And(HaveVerdict(v1alpha1.ReasonCompleted), HaveField("Status.Stdout.Text", stdout))
}

// BeReady matches a pool or a workspace that is ready.
func BeReady() gomegatypes.GomegaMatcher {
	return HaveCondition(v1alpha1.ConditionReady, v1alpha1.ReasonReady)
}

// Workspace creates a workspace and returns it when it is ready.
func (n *Namespace) Workspace(spec v1alpha1.CommandWorkspaceSpec) *v1alpha1.CommandWorkspace {
	GinkgoHelper()
	workspace := Add(n, &v1alpha1.CommandWorkspace{Spec: spec})
	Eventually(Latest(n, workspace)).Should(BeReady())
	return workspace
}

// Pool creates a pool and returns it when it is ready.
func (n *Namespace) Pool(spec v1alpha1.CommandPoolSpec) *v1alpha1.CommandPool {
	GinkgoHelper()
	pool := Add(n, &v1alpha1.CommandPool{Spec: spec})
	Eventually(Latest(n, pool)).Should(BeReady())
	return pool
}

// MissingSecrets returns variables from that many optional Secrets that do not exist.
func MissingSecrets(count int) (env []v1alpha1.EnvVar) {
	for number := range count {
		key := &v1alpha1.KeyRef{Name: v1alpha1.ObjectName(fmt.Sprintf("missing-%d", number)), Key: "key", Optional: true}
		env = append(env, v1alpha1.EnvVar{Name: fmt.Sprintf("V%d", number), ValueFrom: &v1alpha1.EnvVarSource{SecretKeyRef: key}})
	}
	return env
}
