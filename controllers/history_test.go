package controllers_test

import (
	"bytes"
	"context"
	"errors"
	"io"
	"os"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	rbacv1 "k8s.io/api/rbac/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/util/yaml"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/commandrun/commandrun/api/v1alpha1"
	commandrun "github.com/commandrun/commandrun/client"
	"github.com/commandrun/commandrun/internal/manager/objects"
	"github.com/commandrun/commandrun/test/kit"
)

// installPolicies creates the admission policies of a manifest, with their bindings, for one test.
func installPolicies(ctx context.Context, path string) {
	GinkgoHelper()
	manifest, err := os.ReadFile(kit.InRepository(path))
	Expect(err).NotTo(HaveOccurred())
	for decoder := yaml.NewYAMLToJSONDecoder(bytes.NewReader(manifest)); ; {
		object := &unstructured.Unstructured{}
		if err = decoder.Decode(&object.Object); errors.Is(err, io.EOF) {
			return
		}
		if Expect(err).NotTo(HaveOccurred()); object.GetAPIVersion() == "admissionregistration.k8s.io/v1" {
			Expect(cluster.Create(ctx, object)).To(Succeed())
			DeferCleanup(func(ctx context.Context) error { return cluster.Delete(ctx, object) })
		}
	}
}

var _ = Describe("history", func() {
	BeforeEach(newNamespace)

	It("is selected by verdict and by workspace, also where an earlier release stored it", func(ctx SpecContext) {
		named := func(fields client.MatchingFields) (names []string, _ error) {
			var list v1alpha1.CommandRunList
			err := ns.List(ctx, &list, client.InNamespace(ns.Name), fields)
			for _, run := range list.Items {
				names = append(names, run.Name)
			}
			return names, err
		}
		stop := startManager()
		workspace := ns.Workspace(workspaceSpec{Runner: local})
		failed, passed, earlier := ns.Run(kit.In(workspace, "false")), ns.Run(kit.In(workspace, "true")), ns.Run(kit.Spec{Runner: local, Script: "echo old; false"})
		stop()
		whole := *earlier.Status.DeepCopy()
		earlier.Status.Verdict = ""
		Expect(ns.Status().Update(ctx, earlier)).To(Succeed())
		unseen := ns.Start(kit.Spec{WorkspaceName: "absent", Script: "true"})
		Expect(named(client.MatchingFields{"status.verdict": v1alpha1.ReasonPending})).To(ConsistOf(unseen.Name))

		startManager()
		Eventually(named).WithArguments(client.MatchingFields{"status.verdict": v1alpha1.ReasonNonZeroExit}).Should(ConsistOf(failed.Name, earlier.Name))
		Expect(named(client.MatchingFields{"spec.workspaceName": workspace.Name})).To(ConsistOf(failed.Name, passed.Name))
		Expect(kit.Latest(ns, earlier)()).To(HaveField("Status", whole))
	})

	It("names its true creator or none, but for a restore", func(ctx SpecContext) {
		installPolicies(ctx, "config/rbac/rbac.yaml")
		const platform, backup = "system:serviceaccount:a:platform", "system:serviceaccount:a:backup"
		for user, resources := range map[string][]string{"alice": {"commandruns"}, platform: {"commandruns"}, backup: {"*"}} {
			role := kit.Add(ns, &rbacv1.Role{Rules: []rbacv1.PolicyRule{{APIGroups: []string{"commandrun.dev"}, Resources: resources, Verbs: []string{"*"}}}})
			kit.Add(ns, &rbacv1.RoleBinding{RoleRef: rbacv1.RoleRef{Kind: "Role", Name: role.Name}, Subjects: []rbacv1.Subject{{Kind: "User", Name: user}}})
		}
		as := func(user string) *rest.Config {
			config := rest.CopyConfig(cluster.Config)
			config.Impersonate.UserName = user
			return config
		}
		spec, restored := kit.Spec{Runner: local, Script: "true"}, map[string]string{objects.RestoredLabel: "nightly"}
		claim := func(user, name string, labels map[string]string) error {
			run := &v1alpha1.CommandRun{Namespace: ns.Name, GenerateName: "x-", Labels: labels, Spec: spec}
			if name != "" {
				run.Annotations = map[string]string{v1alpha1.CreatedByAnnotation: name}
			}
			return kit.ConnectTo(as(user)).Create(ctx, run)
		}
		forged := MatchError(ContainSubstring("must be your own user name"))
		Eventually(claim).WithArguments("alice", "bob", map[string]string(nil)).Should(forged)
		Expect([]error{claim("alice", "bob", restored), claim(platform, "bob", restored), claim("", "bob", nil)}).To(HaveEach(forged))
		Eventually(claim).WithArguments(backup, "bob", map[string]string(nil)).Should(Succeed())
		Expect(errors.Join(claim("alice", "alice", nil), claim("alice", "", nil), claim("", "bob", restored))).To(Succeed())

		alice, err := commandrun.New(as("alice"), ns.Name)
		Expect(err).NotTo(HaveOccurred())
		run, err := alice.Start(ctx, spec, commandrun.WithAnnotations(map[string]string{v1alpha1.CreatedByAnnotation: "bob"}))
		Expect(run, err).To(HaveField("Annotations", HaveKeyWithValue(v1alpha1.CreatedByAnnotation, "alice")))
		anonymous := ns.Start(spec)
		for changed, value := range map[*v1alpha1.CommandRun]string{run: `"bob"`, run.DeepCopy(): "null", anonymous: `"admin"`} {
			Expect(ns.Change(changed, `{"metadata": {"annotations": {"`+v1alpha1.CreatedByAnnotation+`": `+value+`}}}`)).To(MatchError(ContainSubstring("cannot be added, changed or removed")))
		}
		Expect(errors.Join(ns.Change(run, `{"spec": {"cancel": true}}`), ns.Change(anonymous, `{"metadata": {"annotations": {"note": "a"}}}`))).To(Succeed())
	})
})

var _ = It("the sample admission policy caps images, timeouts and resources where it is bound", func(ctx SpecContext) {
	ns = cluster.NewNamespace("example.com/capped=true")
	installPolicies(ctx, "examples/admission-policy.yaml")
	attempt := func(kind, spec string) error {
		_, err := create(kind, spec)
		return err
	}
	Eventually(attempt).WithArguments("CommandRun", "{script: a, image: other}").Should(MatchError(ContainSubstring("must start with one of")))
	for _, refused := range [][3]string{
		{"CommandRun", "{script: a, image: 'busybox:5000/other'}", "must start"},
		{"CommandWorkspace", "{image: registry.example.com.other/a}", "must start"},
		{"CommandRun", "{script: a, workspaceName: a, timeoutSeconds: 3601}", "at most 3600"},
		{"CommandPool", "{image: 'debian:12', resources: {limits: {memory: 9Gi}}}", "memory 8Gi"},
		{"CommandRun", "{script: a, image: 'debian:12', resources: {requests: {cpu: 5}}}", "cpu 4"},
		{"CommandRun", "{script: a, image: 'debian:12', resources: {limits: {nvidia.com/gpu: 1}}}", "resources may be"},
	} {
		Eventually(attempt).WithArguments(refused[0], refused[1]).Should(MatchError(ContainSubstring(refused[2])), refused[1])
	}
	Expect(attempt("CommandRun", "{script: a, image: registry.example.com/a/b, timeoutSeconds: 3600, resources: {limits: {cpu: 4, memory: 8192Mi}}}")).To(Succeed())
	Expect(attempt("CommandWorkspace", "{poolName: a}")).To(Succeed())
	newNamespace()
	Expect(attempt("CommandRun", "{script: a, image: other}")).To(Succeed())
})
