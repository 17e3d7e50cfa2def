package cli

import (
	"errors"
	"fmt"
	"os"

	"github.com/spf13/pflag"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"

	"github.com/commandrun/commandrun/client"
	"github.com/commandrun/commandrun/internal/version"
)

// cluster is where kubectl's standard flags point. They are bound from clientcmd, since
// genericclioptions would load every built-in API group and Kustomize at each start.
type cluster struct {
	kubeconfig string
	overrides  clientcmd.ConfigOverrides
}

func (c *cluster) addFlags(flags *pflag.FlagSet) {
	names := clientcmd.RecommendedConfigOverrideFlags("")
	names.ClusterOverrideFlags.APIServer.ShortName = "s"
	names.AuthOverrideFlags.Username.LongName, names.AuthOverrideFlags.Password.LongName = "", ""
	clientcmd.BindOverrideFlags(&c.overrides, flags, names)
	flags.StringVar(&c.kubeconfig, clientcmd.RecommendedConfigPathFlag, "", "Path to the kubeconfig file")
}

func (c *cluster) load() (config *rest.Config, namespace string, err error) {
	rules := clientcmd.NewDefaultClientConfigLoadingRules()
	rules.ExplicitPath = c.kubeconfig
	loader := clientcmd.NewNonInteractiveDeferredLoadingClientConfig(rules, &c.overrides)
	if config, err = loader.ClientConfig(); clientcmd.IsEmptyConfig(err) {
		return nil, "", errors.New("no cluster is configured: set KUBECONFIG, or pass --kubeconfig")
	} else if err != nil {
		return nil, "", err
	}
	config.UserAgent = "kubectl-cmdrun/" + version.String()
	namespace, _, err = loader.Namespace()
	return config, namespace, err
}

// requireChoice is for a program that is started without the user's variables. Without KUBECONFIG it would follow
// the current context of another file than the user's shell does, or one that was chosen for other work.
func (c *cluster) requireChoice() error {
	if c.kubeconfig+c.overrides.CurrentContext+c.overrides.ClusterInfo.Server+os.Getenv(clientcmd.RecommendedConfigPathEnvVar) != "" {
		return nil
	}
	if file, err := clientcmd.LoadFromFile(clientcmd.RecommendedHomeFile); err == nil && len(file.Contexts) > 1 {
		return fmt.Errorf("%s has %d contexts, and KUBECONFIG is not set here: say which cluster the model gets, with --context (now %q) or --kubeconfig",
			clientcmd.RecommendedHomeFile, len(file.Contexts), file.CurrentContext)
	}
	return nil
}

func (c *cluster) client() (*client.Client, error) {
	config, namespace, err := c.load()
	if err != nil {
		return nil, err
	}
	return client.New(config, namespace)
}

// rawClient reaches any path of the API server.
func rawClient(config *rest.Config) (*rest.RESTClient, error) {
	config = dynamic.ConfigFor(config)
	config.QPS = -1
	return rest.UnversionedRESTClientFor(config)
}
