package kit

import (
	"context"
	"path/filepath"
	"strings"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	"k8s.io/client-go/tools/clientcmd"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/commandrun/commandrun/api/v1alpha1"
)

// AgentPlatform applies the documented Role, and returns a kubeconfig of its service account once all of that works.
func (n *Namespace) AgentPlatform() (kubeconfig string) {
	GinkgoHelper()
	Expect(Program("kubectl", "apply", "--namespace", n.Name, "--filename", InRepository("examples/role.yaml"))).Error().NotTo(HaveOccurred())
	token, err := Program("kubectl", "create", "token", "--namespace", n.Name, "agent-platform")
	Expect(err).NotTo(HaveOccurred())
	kubeconfig = filepath.Join(GinkgoT().TempDir(), "kubeconfig")
	Expect(clientcmd.WriteToFile(clientcmdapi.Config{
		Clusters: map[string]*clientcmdapi.Cluster{
			"it": {Server: n.Config.Host, CertificateAuthority: n.Config.CAFile, CertificateAuthorityData: n.Config.CAData},
		},
		AuthInfos:      map[string]*clientcmdapi.AuthInfo{"it": {Token: strings.TrimSpace(token)}},
		Contexts:       map[string]*clientcmdapi.Context{"it": {Cluster: "it", AuthInfo: "it", Namespace: n.Name}},
		CurrentContext: "it",
	}, kubeconfig)).To(Succeed())
	Eventually(Program).WithArguments("kubectl-cmdrun", "--kubeconfig", kubeconfig, "doctor").WithPolling(Unhurried).Should(MatchRegexp(`^(ok .*\n){7}$`))
	return kubeconfig
}

// Workspaces lists the namespace's workspaces.
func (n *Namespace) Workspaces() ([]v1alpha1.CommandWorkspace, error) {
	var list v1alpha1.CommandWorkspaceList
	err := n.List(context.Background(), &list, client.InNamespace(n.Name))
	return list.Items, err
}
