package cli_test

import (
	"context"
	"io"
	"os"
	"path/filepath"
	"slices"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	"github.com/onsi/gomega/gbytes"
	"k8s.io/cli-runtime/pkg/genericiooptions"
	"k8s.io/client-go/tools/clientcmd"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"

	"github.com/commandrun/commandrun/internal/caller/cli"
)

// invocation is one start of the plugin.
type invocation struct {
	program        string
	stdin          io.Reader
	stdout, stderr *gbytes.Buffer
	exited         chan int
}

type outcome struct {
	Code           int
	Stdout, Stderr string
}

var _ = BeforeEach(func() {
	GinkgoT().Chdir(GinkgoT().TempDir())
})

var _ = JustBeforeEach(func() {
	config := clientcmdapi.Config{
		Clusters:       map[string]*clientcmdapi.Cluster{"stage": {Server: stage.Front.Host}},
		Contexts:       map[string]*clientcmdapi.Context{"stage": {Cluster: "stage", Namespace: stage.Namespace}},
		CurrentContext: "stage",
	}
	path := filepath.Join(GinkgoT().TempDir(), "kubeconfig")
	Expect(clientcmd.WriteToFile(config, path)).To(Succeed())
	GinkgoT().Setenv("KUBECONFIG", path)
})

func plugin() *invocation {
	return &invocation{program: "kubectl-cmdrun", stdout: gbytes.NewBuffer(), stderr: gbytes.NewBuffer(), exited: make(chan int, 1)}
}

func (i *invocation) reading(stdin io.Reader) *invocation {
	i.stdin = stdin
	return i
}

func (i *invocation) start(ctx context.Context, arguments ...string) *invocation {
	streams := genericiooptions.IOStreams{In: i.stdin, Out: i.stdout, ErrOut: i.stderr}
	go func() { i.exited <- cli.Main(ctx, slices.Concat([]string{i.program}, arguments), streams) }()
	return i
}

func (i *invocation) wait() (result outcome) {
	GinkgoHelper()
	Eventually(i.exited).Should(Receive(&result.Code))
	result.Stdout, result.Stderr = string(i.stdout.Contents()), string(i.stderr.Contents())
	return result
}

func (i *invocation) run(arguments ...string) outcome {
	GinkgoHelper()
	return i.start(context.Background(), arguments...).wait()
}

func failWith(cause string) OmegaMatcher {
	return And(HaveField("Code", 125), HaveField("Stderr", ContainSubstring(cause)))
}

func writeFile(path, content string) {
	GinkgoHelper()
	Expect(os.MkdirAll(filepath.Dir(path), 0o755)).To(Succeed())
	Expect(os.WriteFile(path, []byte(content), 0o644)).To(Succeed())
}
