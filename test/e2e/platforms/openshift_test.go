//go:build e2e

package platforms_test

import (
	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	admissionv1 "k8s.io/api/admissionregistration/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"

	"github.com/commandrun/commandrun/api/v1alpha1"
	"github.com/commandrun/commandrun/test/kit"
)

// inRange is the part of OpenShift's restricted-v2 that the restricted Pod Security level lacks.
const inRange = `
matchConstraints:
  namespaceSelector: {matchLabels: {platform: openshift}}
  resourceRules: [{apiGroups: [""], apiVersions: [v1], operations: [CREATE], resources: [pods]}]
validations:
  - message: a user outside the namespace's range
    expression: >-
      (object.spec.containers + object.spec.?initContainers.orValue([]) + [object.spec]).all(part,
      part.?securityContext.?runAsUser.orValue(1000620000) / 10000 == 100062)
  - message: another fsGroup than the namespace's first
    expression: object.spec.?securityContext.?fsGroup.orValue(1000630000) == 1000630000`

var _ = It("keeps to the users and groups that OpenShift assigns to a namespace", func() {
	ns := cluster.NewNamespace(kit.Restricted, "platform=openshift")
	policy := kit.Add(ns, &admissionv1.ValidatingAdmissionPolicy{Spec: kit.Parse[admissionv1.ValidatingAdmissionPolicySpec](inRange)})
	binding := kit.Add(ns, &admissionv1.ValidatingAdmissionPolicyBinding{
		Spec: admissionv1.ValidatingAdmissionPolicyBindingSpec{PolicyName: policy.Name, ValidationActions: []admissionv1.ValidationAction{admissionv1.Deny}},
	})
	DeferCleanup(func() { ns.Remove(binding); ns.Remove(policy) })
	By("seeing the rule reject the usual user")
	Eventually(ns.Run).WithArguments(kit.Spec{Runner: busybox, Script: "true"}).Should(kit.HaveVerdict(v1alpha1.ReasonStartFailed, "outside the namespace's range"))

	Expect(ns.Change(&corev1.Namespace{Name: ns.Name}, `{"metadata": {"annotations": {
		"openshift.io/sa.scc.uid-range": "1000620000/10000", "openshift.io/sa.scc.supplemental-groups": "1000630000/10000"}}}`)).To(Succeed())

	const script = "set -e; touch file ~/file /tmp/file; git init -q .; git status --short; id -u; whoami"
	debian := kit.Image(kit.Debian)
	pool := ns.Pool(v1alpha1.CommandPoolSpec{Runner: debian})
	workspace := ns.Workspace(v1alpha1.CommandWorkspaceSpec{Runner: debian, Storage: &v1alpha1.Storage{Size: resource.MustParse("10Mi")}})
	for _, spec := range []kit.Spec{{Runner: debian, Script: script}, kit.On(pool, script), kit.In(workspace, script)} {
		Expect(ns.Run(spec)).To(kit.Print("?? file\n1000620000\ncommandrun\n"))
	}
})
