//go:build e2e

package interfaces_test

import (
	"strings"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	rbacv1 "k8s.io/api/rbac/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/discovery"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"

	commandrun "github.com/commandrun/commandrun/client"
	"github.com/commandrun/commandrun/internal/wire/streamapi"
	"github.com/commandrun/commandrun/test/kit"
)

// userWith returns a client whose only right is some verbs, with commas between them, on one resource of the streams API.
func userWith(verbs, resource string) *rest.Config {
	role := kit.Add(ns, &rbacv1.Role{Rules: []rbacv1.PolicyRule{
		{APIGroups: []string{streamapi.Group}, Resources: []string{resource}, Verbs: strings.Split(verbs, ",")},
	}})
	kit.Add(ns, &rbacv1.RoleBinding{
		RoleRef: rbacv1.RoleRef{Kind: "Role", Name: role.Name}, Subjects: []rbacv1.Subject{{Kind: "User", Name: role.Name}},
	})
	config := rest.CopyConfig(cluster.Config)
	config.Impersonate.UserName = role.Name
	return config
}

var _ = Describe("The streams API", func() {
	DescribeTable("gives each right alone",
		func(ctx SpecContext, verbs, resource, allowed string) {
			run := strings.TrimSpace(finish(script("sleep 300", "--detach"), 0))
			DeferCleanup(plugin("cancel", run).Run)
			finish(script("echo text >guarded"), 0)
			config := userWith(verbs, resource)
			runs, err := commandrun.New(config, ns.Name)
			Expect(err).NotTo(HaveOccurred())
			ports := runs.Ports(workspace)
			defer ports.Close()
			user, files := kubernetes.NewForConfigOrDie(config).CoreV1().RESTClient(), "commandworkspaces/"+workspace+"/proxy/files"
			ask := func(request *rest.Request, path string) func() error {
				request = request.AbsPath(streamapi.BasePath, "namespaces", ns.Name, path).Param("path", "guarded")
				return func() error {
					_, err := request.DoRaw(ctx)
					return err
				}
			}
			requests := map[string]func() error{
				"log":       ask(user.Get(), "commandruns/"+run+"/log"),
				"processes": ask(user.Get(), "commandruns/"+run+"/processes"),
				"read":      ask(user.Get(), files),
				"write":     ask(user.Put(), files),
				"attach":    func() error { return runs.CanAttach(ctx, kit.Spec{}) },
				"signal":    func() error { return runs.Signal(ctx, run, "CONT") },
				"ports":     func() error { return ports.Prepare(ctx) },
			}
			for name := range strings.SplitSeq(allowed, ",") {
				Eventually(requests[name]).Should(Succeed())
				delete(requests, name)
			}
			for name, request := range requests {
				Expect(request()).To(MatchError(apierrors.IsForbidden, "IsForbidden"), name)
			}
		},
		Entry(nil, "get", "commandruns/log", "log"),
		Entry(nil, "get", "commandruns/processes", "processes"),
		Entry(nil, "get", "commandworkspaces/proxy", "read"),
		Entry(nil, "update", "commandworkspaces/proxy", "write"),
		Entry(nil, "get,create", "commandruns/attach", "attach"),
		Entry(nil, "create", "commandruns/signal", "signal"),
		Entry(nil, "get,create", "commandworkspaces/portforward", "ports"),
		Entry("so that getting everything changes nothing", "get", "*", "log,processes,read"),
	)

	It("admits nobody but the API server's front proxy", func(ctx SpecContext) {
		manager := cluster.Manager()
		// The pod proxy connects without the front proxy's certificate, and passes headers on.
		_, err := kubernetes.NewForConfigOrDie(cluster.Config).CoreV1().RESTClient().Get().
			Namespace(manager.Name).Resource("pods").Name("https:"+manager.AwaitReady()[0].Name+":9443").SubResource("proxy").
			Suffix(streamapi.BasePath).SetHeader("X-Remote-User", "admin").SetHeader("X-Remote-Group", "system:masters").DoRaw(ctx)
		Expect(err).To(MatchError(apierrors.IsUnauthorized, "IsUnauthorized"))
	})

	It("is current in discovery, and adds no kind there", func() {
		// A stale group is an error here, as it is for the garbage collector and a namespace's deletion.
		Eventually(func() ([]*metav1.APIResourceList, error) {
			_, resources, err := discovery.NewDiscoveryClientForConfigOrDie(cluster.Config).ServerGroupsAndResources()
			return resources, err
		}).WithPolling(kit.Unhurried).Should(ContainElement(And(
			HaveField("GroupVersion", streamapi.GroupVersion), HaveField("APIResources", HaveEach(HaveField("Name", ContainSubstring("/")))))))
	})
})
