//go:build e2e

package lifecycle_test

import (
	"context"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	authenticationv1 "k8s.io/api/authentication/v1"
	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/commandrun/commandrun/api/v1alpha1"
	"github.com/commandrun/commandrun/test/kit"
)

const private = "private"

var beForbidden = MatchError(apierrors.IsForbidden, "IsForbidden")

var _ = Describe("Rights", Ordered, ContinueOnFailure, func() {
	var (
		ns, agent *kit.Namespace
		workspace *v1alpha1.CommandWorkspace
	)
	fromSecret := func(name v1alpha1.ObjectName) kit.Spec {
		return withVariable(workspace, v1alpha1.EnvVarSource{SecretKeyRef: &v1alpha1.KeyRef{Name: name, Key: "key"}})
	}
	BeforeAll(func() {
		ns = cluster.NewNamespace()
		agent = callerWith(ns, "commandrun-agent-platform")
		workspace = agent.Workspace(busybox)
		unlabelled, data := metav1.ObjectMeta{Name: private}, map[string]string{"key": "a private value"}
		kit.Add(ns, &corev1.Secret{ObjectMeta: unlabelled, StringData: data})
		kit.Add(ns, &corev1.Secret{ObjectMeta: kit.Usable("open"), StringData: data})
		kit.Add(ns, &corev1.ConfigMap{ObjectMeta: unlabelled, Data: data})
		kit.Add(ns, &corev1.PodTemplate{ObjectMeta: unlabelled, Template: corev1.PodTemplateSpec{Spec: ns.ShareNodeDir()}})
	})

	Context("of the agent platform's role", func() {
		It("reach a labelled Secret, masked", func() {
			Expect(agent.Run(fromSecret("open"))).To(kit.Print("***\n"))
		})

		It("do not reach what is unlabelled through a run or a workspace", func() {
			template := v1alpha1.Runner{PodTemplateName: private}
			for kind, spec := range map[string]kit.Spec{
				"secret":      fromSecret(private),
				"configmap":   withVariable(workspace, v1alpha1.EnvVarSource{ConfigMapKeyRef: &v1alpha1.KeyRef{Name: private, Key: "key", Optional: true}}),
				"podtemplate": {Runner: template, Script: "true"},
			} {
				Expect(agent.Run(spec)).To(kit.HaveVerdict(v1alpha1.ReasonStartFailed, "kubectl label", kind+" "+private))
			}
			refused := kit.Add(agent, &v1alpha1.CommandWorkspace{Spec: v1alpha1.CommandWorkspaceSpec{Runner: template}})
			Eventually(kit.Latest(agent, refused)).Should(kit.HaveCondition(v1alpha1.ConditionReady, v1alpha1.ReasonRefused, "kubectl label"))
			Expect(ns.Pods()).To(ConsistOf(HaveField("Name", workspace.Status.PodName)))
		})

		It("can neither read nor label those objects, nor pods and the namespace", func(ctx context.Context) {
			named := metav1.ObjectMeta{Namespace: ns.Name, Name: private}
			for _, object := range []client.Object{
				&corev1.Secret{ObjectMeta: named}, &corev1.ConfigMap{ObjectMeta: named}, &corev1.PodTemplate{ObjectMeta: named},
				ns.Pod(workspace.Status.PodName), &corev1.Namespace{Name: ns.Name},
			} {
				Expect(agent.Get(ctx, client.ObjectKeyFromObject(object), object)).To(beForbidden)
				Expect(agent.Change(object, `{"metadata": {"labels": {"commandrun.dev/usable": "true"}}}`)).To(beForbidden)
			}
		})

		It("give no token and no cluster network", func(ctx context.Context) {
			account := &corev1.ServiceAccount{Namespace: ns.Name, Name: "default"}
			Expect(agent.SubResource("token").Create(ctx, account, &authenticationv1.TokenRequest{})).To(beForbidden)
			Expect(agent.Run(kit.In(workspace, "grep -c serviceaccount /proc/mounts; id -u"))).To(kit.Print("0\n65532\n"))
			Expect(kit.Latest(ns, ns.Pod(workspace.Status.PodName))()).To(HaveField("Spec.Volumes", HaveEach(HaveField("Projected", BeNil()))))
			onClusterNetwork := kit.Spec{Image: kit.Busybox, Network: v1alpha1.NetworkCluster, Script: "true"}
			Expect(agent.Run(onClusterNetwork)).To(kit.HaveVerdict(v1alpha1.ReasonStartFailed, v1alpha1.AllowClusterNetworkLabel))
		})

		It("end at the namespace", func(ctx context.Context) {
			other := cluster.NewNamespace()
			kit.Add(other, &corev1.Secret{ObjectMeta: kit.Usable("theirs"), StringData: map[string]string{"key": "their value"}})
			theirs := other.Run(kit.Spec{WorkspaceName: "any", Script: "true", Cancel: true})

			borrowing := fromSecret("theirs")
			borrowing.StartTimeoutSeconds = 2
			Expect(agent.Run(borrowing)).To(kit.HaveVerdict(v1alpha1.ReasonStartFailed, "does not exist"))
			Expect(agent.Create(ctx, &v1alpha1.CommandRun{Namespace: other.Name, Name: "mine", Spec: borrowing})).To(beForbidden)
			Expect(agent.List(ctx, &v1alpha1.CommandRunList{})).To(beForbidden)
			Expect(agent.Get(ctx, client.ObjectKeyFromObject(theirs), theirs)).To(beForbidden)
			_, err := logOf(ctx, agent, theirs)
			Expect(err).To(beForbidden)
			Expect(logOf(ctx, agent, agent.Run(kit.In(workspace, "echo mine")))).To(ContainSubstring("mine"))
		})
	})

	DescribeTable("to write status are in no role", func(ctx context.Context, role string) {
		caller, run := callerWith(ns, role), ns.Run(kit.In(workspace, "exit 1"))
		pool := kit.Add(ns, &v1alpha1.CommandPool{Spec: v1alpha1.CommandPoolSpec{Runner: kit.Image(kit.Busybox), Replicas: new(int32(0))}})
		const forged = `{"status": {"exitCode": 0}}`
		for _, object := range []client.Object{run, workspace, pool} {
			Expect(caller.Status().Patch(ctx, object, client.RawPatch(types.MergePatchType, []byte(forged)))).To(beForbidden)
			Expect(caller.Status().Update(ctx, object)).To(beForbidden)
		}
		Expect(caller.Change(run, forged)).To(Or(Succeed(), beForbidden))
		Expect(kit.Latest(caller, run)()).To(HaveField("Status.ExitCode", HaveValue(BeEquivalentTo(1))))
	},
		Entry(nil, "commandrun-viewer"), Entry(nil, "commandrun-editor"), Entry(nil, "commandrun-agent-platform"), Entry(nil, "admin"),
	)
})

// callerWith returns the namespace as a user sees it who has one ClusterRole there, and nothing else.
func callerWith(ns *kit.Namespace, role string) *kit.Namespace {
	GinkgoHelper()
	config := rest.CopyConfig(ns.Config)
	config.Impersonate.UserName = ns.Name + "-" + role
	kit.Add(ns, &rbacv1.RoleBinding{
		RoleRef:  rbacv1.RoleRef{Kind: "ClusterRole", Name: role},
		Subjects: []rbacv1.Subject{{Kind: rbacv1.UserKind, Name: config.Impersonate.UserName}},
	})
	caller := &kit.Namespace{Cluster: kit.ConnectTo(config), Name: ns.Name}
	Eventually(caller.List).WithArguments(context.Background(), &v1alpha1.CommandRunList{}, client.InNamespace(ns.Name)).Should(Succeed())
	return caller
}

func withVariable(workspace *v1alpha1.CommandWorkspace, source v1alpha1.EnvVarSource) kit.Spec {
	spec := kit.In(workspace, `echo "$VALUE"`)
	spec.Env = []v1alpha1.EnvVar{{Name: "VALUE", ValueFrom: &source}}
	return spec
}

func logOf(ctx context.Context, caller *kit.Namespace, run *v1alpha1.CommandRun) ([]byte, error) {
	return kubernetes.NewForConfigOrDie(caller.Config).RESTClient().Get().
		AbsPath("/apis/streams.commandrun.dev/v1alpha1/namespaces", run.Namespace, "commandruns", run.Name, "log").DoRaw(ctx)
}
