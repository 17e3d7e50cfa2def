package charts_test

import (
	"bytes"
	"errors"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"testing"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/yaml"
)

func TestChart(t *testing.T) {
	RegisterFailHandler(Fail)
	RunSpecs(t, "Helm chart")
}

var _ = BeforeSuite(func() {
	output, err := exec.Command("../hack/tools.sh", "helm").CombinedOutput()
	Expect(err).NotTo(HaveOccurred(), "%s", output)
})

// manifest holds the fields that these tests read, of whichever kind has them.
type manifest struct {
	metav1.PartialObjectMetadata
	Rules []rbacv1.PolicyRule `json:"rules"`
	Spec  struct {
		Template corev1.PodTemplateSpec `json:"template"`
	} `json:"spec"`
}

func helmTemplate(values ...string) ([]byte, error) {
	args := []string{"template", "commandrun", "./commandrun", "--namespace=system", "--kube-version=1.31.0"}
	for _, value := range values {
		args = append(args, "--set="+value)
	}
	return exec.Command("../bin/tools/helm", args...).CombinedOutput()
}

type release []manifest

func render(values ...string) release {
	GinkgoHelper()
	output, err := helmTemplate(values...)
	Expect(err).NotTo(HaveOccurred(), "%s", output)
	var all release
	for decoder := yaml.NewYAMLToJSONDecoder(bytes.NewReader(output)); ; {
		var next manifest
		err := decoder.Decode(&next)
		if errors.Is(err, io.EOF) {
			return all
		}
		Expect(err).NotTo(HaveOccurred())
		all = append(all, next)
	}
}

func (r release) ofKind(kind string) release {
	return slices.DeleteFunc(slices.Clone(r), func(m manifest) bool { return m.Kind != kind })
}

// granting returns the roles that name a resource, each as NAMESPACE/NAME.
func (r release) granting(resource string) (roles []string) {
	for _, m := range r {
		if slices.ContainsFunc(m.Rules, func(rule rbacv1.PolicyRule) bool { return slices.Contains(rule.Resources, resource) }) {
			roles = append(roles, m.Namespace+"/"+m.Name)
		}
	}
	return roles
}

func (r release) manager() corev1.Container {
	return r.ofKind("Deployment")[0].Spec.Template.Spec.Containers[0]
}

var _ = It("the manual's page on migrations shows the chart that is tested", func() {
	page, err := os.ReadFile("../docs/migrations.md")
	Expect(err).NotTo(HaveOccurred())
	templates, err := filepath.Glob("../examples/migrations/templates/*")
	Expect(templates, err).NotTo(BeEmpty())
	for _, path := range templates {
		template, err := os.ReadFile(path)
		Expect(string(page), err).To(ContainSubstring("```yaml\n%s```", template), path)
	}
})

var _ = Describe("the chart", func() {
	It("lets only the manager write status, and has no wildcard", func() {
		all := render()
		for _, kind := range []string{"commandruns", "commandpools", "commandworkspaces"} {
			Expect(all.granting(kind + "/status")).To(ConsistOf("/commandrun-manager"))
		}
		Expect(all.granting("*")).To(BeEmpty())
	})

	It("keeps files from viewers", func() {
		all := render()
		Expect(all.granting("commandruns/log")).To(ContainElement("/commandrun-viewer"))
		Expect(all.granting("commandworkspaces/proxy")).To(ConsistOf("/commandrun-editor", "/commandrun-agent-platform"))
	})

	It("gives an install for named namespaces no right outside them", func() {
		all := render("watchNamespaces={a,b}")
		Expect(all.granting("pods")).To(ConsistOf("a/commandrun-manager", "b/commandrun-manager", "system/commandrun-state"))
		Expect(all.granting("secrets")).To(ConsistOf("a/commandrun-manager", "b/commandrun-manager", "system/commandrun-state"))
		Expect(all.manager().Args).To(ContainElement("--watch-namespaces=a,b"))
	})

	It("gives the archive's address and credentials to the manager alone, as text", func() {
		all := render("archive.url=s3://logs?a=$(POD_NAME)", "archive.secretName=keys")
		Expect(all.manager()).To(And(HaveField("Args", ContainElement("--archive-url=s3://logs?a=$$(POD_NAME)")), HaveField("EnvFrom", HaveLen(1))))
		Expect(all.granting("commandruns/proxy")).To(ConsistOf("/commandrun-editor", "/commandrun-agent-platform"))
		refusal, _ := helmTemplate("archive.url=s3://logs", "streams.enabled=false")
		Expect(string(refusal)).To(ContainSubstring("needs streams.enabled"))
	})

	It("enforces created-by unless told not to", func() {
		Expect(render().ofKind("ValidatingAdmissionPolicy")).To(HaveLen(1))
		Expect(render("createdBy.enforce=false").ofKind("ValidatingAdmissionPolicy")).To(BeEmpty())
	})

	It("keeps the definitions after an uninstall", func() {
		kept := HaveField("Annotations", HaveKeyWithValue("helm.sh/resource-policy", "keep"))
		Expect(render().ofKind("CustomResourceDefinition")).To(ConsistOf(kept, kept, kept))
	})

	It("puts nothing into kube-system, and leaves the APIService to the manager", func() {
		Expect(render()).NotTo(ContainElement(Or(HaveField("Namespace", "kube-system"), HaveField("Kind", "APIService"))))
	})

	It("passes the runner pods' settings on as text", func() {
		Expect(render("runner.pod.hostUsers=false", "runner.pod.annotations.note=a: $(POD_NAME) #b").manager().Args).
			To(ContainElement(`--runner-pod={"annotations":{"note":"a: $$(POD_NAME) #b"},"hostUsers":false}`))
	})

	It("leaves nothing of streams when they are off", func() {
		all := render("streams.enabled=false")
		Expect(all.granting("apiservices")).To(BeEmpty())
		Expect(all.manager().Args).To(ContainElement("--streams-bind-address="))
	})

	It("copies the agent from the manager's own image", func() {
		manager := render("image.repository=registry.example/c", "image.tag=v1").manager()
		Expect(manager.Image).To(Equal("registry.example/c:v1"))
		Expect(manager.Env).To(ContainElement(corev1.EnvVar{Name: "AGENT_IMAGE", Value: manager.Image}))
	})

	DescribeTable("renders what is optional only when asked",
		func(value, kind string) {
			Expect(render().ofKind(kind)).To(BeEmpty())
			Expect(render(value + "=true").ofKind(kind)).To(HaveLen(1))
		},
		Entry(nil, "metrics.serviceMonitor.enabled", "ServiceMonitor"),
		Entry(nil, "metrics.prometheusRule.enabled", "PrometheusRule"),
		Entry(nil, "metrics.dashboard.enabled", "ConfigMap"),
	)

	DescribeTable("refuses a mistaken value, by name",
		func(value, name string) {
			output, err := helmTemplate(value)
			Expect(err).To(HaveOccurred())
			Expect(string(output)).To(ContainSubstring(name))
		},
		Entry(nil, "replicas=3", "replicas"),
		Entry(nil, `runner.pod.annotations.karpenter\.sh/do-not-disrupt=no`, "do-not-disrupt is set by CommandRun"),
		Entry(nil, "archive.url=https://logs", "url"),
		Entry(nil, "archive.maxBytes=33Gi", "maxBytes"),
		Entry(nil, "storedOutputLimit=lots", "storedOutputLimit"),
		Entry(nil, "runner.pod.runtimeClass=gvisor", "runtimeClass"),
		Entry(nil, "image.pullPolicy=Sometimes", "pullPolicy"),
		Entry(nil, "network.clusterCIDRs={198.51.100.0}", "clusterCIDRs"),
	)
})

var _ = Describe("the MCP server", func() {
	enabled := []string{"mcp.enabled=true", "mcp.namespace=agents", "mcp.args={--pool=python}"}

	It("is off by default, and gets no rights", func() {
		with := render(append(enabled, "mcp.tlsSecretName=tls")...)
		Expect(render().ofKind("Deployment")).To(HaveLen(1))
		Expect(with.ofKind("Deployment")).To(ContainElement(HaveField("Spec.Template.Spec.Containers",
			ConsistOf(HaveField("Args", ContainElements("--namespace=agents", "--pool=python", "--tls-key-file=/etc/tls/tls.key"))))))
		for _, kind := range []string{"RoleBinding", "ClusterRoleBinding"} {
			Expect(with.ofKind(kind)).To(HaveLen(len(render().ofKind(kind))))
		}
	})

	It("takes tokens in the clear only if told to", func() {
		output, err := helmTemplate(enabled...)
		Expect(err).To(HaveOccurred())
		Expect(string(output)).To(ContainSubstring("mcp.tlsSecretName"))
	})
})
