package netpolicy_test

import (
	"net/netip"
	"slices"
	"testing"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	networkingv1 "k8s.io/api/networking/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"sigs.k8s.io/yaml"

	"github.com/commandrun/commandrun/api/v1alpha1"
	"github.com/commandrun/commandrun/internal/netpolicy"
	"github.com/commandrun/commandrun/internal/obstacle"
	"github.com/commandrun/commandrun/internal/podlayout"
	"github.com/commandrun/commandrun/internal/runnerpod"
)

// These tests judge the objects by the rules of the NetworkPolicy API. Nothing is dialled.

func TestNetPolicy(t *testing.T) {
	RegisterFailHandler(Fail)
	RunSpecs(t, "netpolicy")
}

type peer struct {
	address, namespace string
	labels             labels.Set
	port               int
}

var destinations = map[string]peer{
	"web":            {address: "203.0.113.7", port: 443},
	"web6":           {address: "2001:db8::7", port: 443},
	"dns":            {address: "10.1.0.2", namespace: "kube-system", labels: labels.Set{"k8s-app": "kube-dns"}, port: 53},
	"dns-metrics":    {address: "10.1.0.2", namespace: "kube-system", labels: labels.Set{"k8s-app": "kube-dns"}, port: 9153},
	"node-dns":       {address: "169.254.20.10", port: 53},
	"link-local":     {address: "169.254.1.1", port: 80},
	"database":       {address: "10.1.0.3", namespace: "team", labels: labels.Set{"app": "db"}, port: 5432},
	"private":        {address: "172.31.0.1", port: 443},
	"private6":       {address: "fd00::1", port: 443},
	"public-cluster": {address: "198.51.100.9", port: 443},
}

var config = netpolicy.Config{
	ManagerNamespace: "system",
	Resolvers:        []netip.Prefix{netip.MustParsePrefix("169.254.20.10/32")},
	ClusterRanges:    []netip.Prefix{netip.MustParsePrefix("198.51.100.0/24")},
}

func selects(selector *metav1.LabelSelector, set labels.Set) bool {
	converted, err := metav1.LabelSelectorAsSelector(selector)
	Expect(err).NotTo(HaveOccurred())
	return converted.Matches(set)
}

func (p peer) matches(rule networkingv1.NetworkPolicyPeer) bool {
	contains := func(cidr string) bool { return netip.MustParsePrefix(cidr).Contains(netip.MustParseAddr(p.address)) }
	switch {
	case rule.IPBlock != nil:
		return contains(rule.IPBlock.CIDR) && !slices.ContainsFunc(rule.IPBlock.Except, contains)
	case rule.NamespaceSelector == nil:
		return p.namespace == "team" && selects(rule.PodSelector, p.labels)
	default:
		return selects(rule.NamespaceSelector, labels.Set{"kubernetes.io/metadata.name": p.namespace}) && selects(rule.PodSelector, p.labels)
	}
}

func (p peer) isAllowedBy(peers []networkingv1.NetworkPolicyPeer, ports []networkingv1.NetworkPolicyPort) bool {
	return (len(peers) == 0 || slices.ContainsFunc(peers, p.matches)) &&
		(len(ports) == 0 || slices.ContainsFunc(ports, func(port networkingv1.NetworkPolicyPort) bool { return port.Port.IntValue() == p.port }))
}

func allows(policies []networkingv1.NetworkPolicy, pod labels.Set, direction networkingv1.PolicyType, other peer) bool {
	isolated, allowed := false, false
	for _, policy := range policies {
		if !slices.Contains(policy.Spec.PolicyTypes, direction) || !selects(&policy.Spec.PodSelector, pod) {
			continue
		}
		isolated = true
		for _, rule := range policy.Spec.Egress {
			allowed = allowed || (direction == networkingv1.PolicyTypeEgress && other.isAllowedBy(rule.To, rule.Ports))
		}
		for _, rule := range policy.Spec.Ingress {
			allowed = allowed || (direction == networkingv1.PolicyTypeIngress && other.isAllowedBy(rule.From, rule.Ports))
		}
	}
	return allowed || !isolated
}

func place(network v1alpha1.Network, ownPolicy string) (pod labels.Set, policies []networkingv1.NetworkPolicy, err error) {
	policies = append(config.Policies("team"), networkingv1.NetworkPolicy{})
	Expect(yaml.UnmarshalStrict([]byte(ownPolicy), &policies[len(policies)-1].Spec)).To(Succeed())
	pod = labels.Set{runnerpod.RoleLabel: "run", runnerpod.NetworkLabel: string(network)}
	egress, err := netpolicy.Egress(pod, policies)
	pod[netpolicy.EgressLabel] = egress
	return pod, policies, err
}

const (
	denyAll      = "{policyTypes: [Egress]}"
	onlyDatabase = "{policyTypes: [Egress], egress: [{to: [{podSelector: {matchLabels: {app: db}}}]}]}"
	forOthers    = "{policyTypes: [Egress], podSelector: {matchLabels: {app: other}}, egress: [{}]}"
)

var _ = DescribeTable("a runner pod may reach",
	func(network v1alpha1.Network, ownPolicy string, want ...string) {
		pod, policies, err := place(network, ownPolicy)
		Expect(err).NotTo(HaveOccurred())
		var reached []string
		for name, destination := range destinations {
			if allows(policies, pod, networkingv1.PolicyTypeEgress, destination) {
				reached = append(reached, name)
			}
		}
		Expect(reached).To(ConsistOf(want))
	},
	Entry("Public", v1alpha1.NetworkPublic, "{}", "web", "web6", "dns", "node-dns"),
	Entry("Public beside a policy for other pods", v1alpha1.NetworkPublic, forOthers, "web", "web6", "dns", "node-dns"),
	Entry("Public beside an ingress policy", v1alpha1.NetworkPublic, "{policyTypes: [Ingress]}", "web", "web6", "dns", "node-dns"),
	Entry("Public where the namespace denies all", v1alpha1.NetworkPublic, denyAll),
	Entry("Public where the namespace allows little", v1alpha1.NetworkPublic, onlyDatabase, "database"),
	Entry("None", v1alpha1.NetworkNone, "{}"),
	Entry("None where the namespace denies all", v1alpha1.NetworkNone, denyAll),
	Entry("None beside a policy for other pods", v1alpha1.NetworkNone, forOthers),
	Entry("Cluster", v1alpha1.NetworkCluster, "{}", "web", "web6", "dns", "dns-metrics", "node-dns", "link-local", "database", "private", "private6", "public-cluster"),
	Entry("Cluster under the namespace's rules", v1alpha1.NetworkCluster, onlyDatabase, "database"),
)

var _ = It("refuses a None that the namespace's policy would defeat", func() {
	_, _, err := place(v1alpha1.NetworkNone, onlyDatabase)
	Expect(err).To(MatchError(obstacle.IsRefused, "IsRefused"))
})

var _ = DescribeTable("a runner pod admits only the manager, to its agent",
	func(network v1alpha1.Network) {
		pod, policies, _ := place(network, "{}")
		manager := labels.Set{"app.kubernetes.io/name": "commandrun"}
		admits := func(from peer) bool { return allows(policies, pod, networkingv1.PolicyTypeIngress, from) }
		Expect(admits(peer{namespace: "system", labels: manager, port: podlayout.Port})).To(BeTrue())
		Expect(admits(peer{namespace: "system", labels: manager, port: 80})).To(BeFalse())
		Expect(admits(peer{namespace: "team", labels: manager, port: podlayout.Port})).To(BeFalse())
		Expect(admits(peer{namespace: "system", labels: pod, port: podlayout.Port})).To(BeFalse())
	},
	Entry(nil, v1alpha1.NetworkPublic), Entry(nil, v1alpha1.NetworkNone), Entry(nil, v1alpha1.NetworkCluster),
)
