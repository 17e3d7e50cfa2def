// Package s3 runs a real S3 server, SeaweedFS, in a test cluster.
package s3

import (
	"fmt"
	"os"
	"regexp"

	v1 "github.com/google/go-containerregistry/pkg/v1"
	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/commandrun/commandrun/test/images"
	"github.com/commandrun/commandrun/test/kit"
)

const (
	image = "localhost/seaweedfs:1"
)

// Server has the bucket "runs", whose objects outlast Stop.
type Server struct {
	ns          *kit.Namespace
	service     *corev1.Service
	credentials *corev1.Secret
	pod         *corev1.Pod
}

// Start returns a server in a namespace of its own, whose credentials are in the manager's too.
func Start(cluster *kit.Cluster) *Server {
	GinkgoHelper()
	weed, err := os.ReadFile(kit.InRepository("bin/tools/weed"))
	Expect(err).NotTo(HaveOccurred(), "hack/tools.sh weed installs it")
	Expect(images.Derive(image, kit.Debian, v1.Config{Env: []string{"PATH=/usr/bin"}}, images.Entry{Path: "/usr/bin/weed", Content: string(weed), Mode: 0o755})).To(Succeed())
	s := &Server{ns: cluster.NewNamespace()}
	keys := map[string]string{"AWS_ACCESS_KEY_ID": "manager", "AWS_SECRET_ACCESS_KEY": "manager-only"}
	s.credentials = kit.Add(cluster.Manager().Namespace, &corev1.Secret{StringData: keys})
	DeferCleanup(func() { cluster.Manager().Remove(s.credentials) })
	kit.Add(s.ns, &corev1.Secret{Name: "keys", StringData: keys})
	s.service = kit.Add(s.ns, &corev1.Service{Spec: kit.Parse[corev1.ServiceSpec]("{selector: {app: s3}, ports: [{port: 8333}]}")})
	s.Resume()
	DeferCleanup(func() { _, _ = s.exec("rm -rf " + kit.SharedDir + "/*") })
	Eventually(s.shell).WithArguments("s3.bucket.create -name runs").WithPolling(kit.Unhurried).Should(ContainSubstring("created"))
	return s
}

// HelmFlags make the server the chart's archive.
func (s *Server) HelmFlags() []string {
	return []string{
		"--set-literal", fmt.Sprintf("archive.url=s3://runs/history?region=us-east-1&use_path_style=true&endpoint=http://%s:8333", s.service.Spec.ClusterIP),
		"--set", "archive.secretName=" + s.credentials.Name,
	}
}

// Resume starts the server, and returns when it listens.
func (s *Server) Resume() {
	GinkgoHelper()
	spec := s.ns.ShareNodeDir()
	main := &spec.Containers[0]
	main.Image, main.Command = image, []string{"weed", "mini", "-dir=" + kit.SharedDir, "-ip=127.0.0.1", "-ip.bind=0.0.0.0", "-webdav=false", "-admin.ui=false"}
	main.EnvFrom = kit.Parse[[]corev1.EnvFromSource]("[{secretRef: {name: keys}}]")
	main.ReadinessProbe = new(kit.Parse[corev1.Probe]("{tcpSocket: {port: 8333}, periodSeconds: 1}"))
	s.pod = s.ns.StartPod(&corev1.Pod{Labels: s.service.Spec.Selector, Spec: spec})
	Eventually(kit.Latest(s.ns, s.pod)).WithPolling(kit.Unhurried).Should(HaveField("Status.ContainerStatuses", HaveEach(HaveField("Ready", true))))
}

// Stop returns when the server is gone.
func (s *Server) Stop() {
	GinkgoHelper()
	s.ns.Remove(s.pod, client.GracePeriodSeconds(20))
	Eventually(func() error { _, err := kit.Latest(s.ns, s.pod)(); return err }).WithPolling(kit.Unhurried).Should(MatchError(ContainSubstring("not found")))
}

// Objects lists the last parts of the bucket's keys.
func (s *Server) Objects() ([]string, error) {
	tree, err := s.shell("fs.tree /buckets/runs")
	return regexp.MustCompile(`stdout|stderr|artifact-\d+`).FindAllString(tree, -1), err
}

func (s *Server) shell(command string) (string, error) {
	return s.exec("echo " + command + " | weed shell -master=127.0.0.1:9333")
}

func (s *Server) exec(script string) (string, error) {
	return kit.Program("kubectl", "exec", "--namespace", s.ns.Name, s.pod.Name, "--", "sh", "-c", script)
}
