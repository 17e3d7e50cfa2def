package netpolicy_test

import (
	"maps"
	"net/netip"
	"slices"
	"strings"
	"testing"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"
	networkingv1 "k8s.io/api/networking/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"sigs.k8s.io/yaml"

	"github.com/commandrun/commandrun/api/v1alpha1"
	"github.com/commandrun/commandrun/internal/manager/netpolicy"
	"github.com/commandrun/commandrun/internal/manager/obstacle"
	"github.com/commandrun/commandrun/internal/manager/runnerpod"
	"github.com/commandrun/commandrun/internal/wire/podlayout"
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
	"cached-dns":     {address: "10.1.0.4", namespace: "kube-system", labels: labels.Set{"k8s-app": "node-local-dns"}, port: 53},
	"openshift-dns":  {address: "10.1.0.5", namespace: "openshift-dns", port: 5353},
	"own-dns":        {address: "10.96.0.10", port: 53},
	"own-dns6":       {address: "fd00::a", port: 53},
	"own-dns-web":    {address: "10.96.0.10", port: 80},
	"other-dns":      {address: "10.1.0.3", namespace: "team", port: 53},
	"nat64-web":      {address: "64:ff9b::203.0.113.7", port: 443},
	"nat64-private":  {address: "64:ff9b::172.31.0.1", port: 443},
	"nat64-cluster":  {address: "64:ff9b::198.51.100.9", port: 443},
	"manager":        {address: "2001:db8::9", namespace: "system", port: podlayout.ProbePort},
	"public-cluster": {address: "198.51.100.9", port: 443},
}

var config = netpolicy.Config{
	ManagerNamespace: "system",
	ManagerAddresses: []netip.Addr{netip.MustParseAddr("10.1.0.9"), netip.MustParseAddr("2001:db8::9")},
	Resolvers: netpolicy.Nameservers(
		"# nameserver 10.1.0.3\r\nsearch cluster.local\r\nnameserver 169.254.20.10\r\n\r\nnameserver\t10.96.0.10\nnameserver 127.0.0.53\nnameserver fd00::a"),
	ClusterRanges: []netip.Prefix{netip.MustParsePrefix("198.51.100.0/24")},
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
		return selects(rule.NamespaceSelector, labels.Set{"kubernetes.io/metadata.name": p.namespace}) &&
			(rule.PodSelector == nil || selects(rule.PodSelector, p.labels))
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
	policies = append(config.Policies("team"), networkingv1.NetworkPolicy{Name: "own"})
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

var (
	publicIPv4 = []string{"web", "dns", "node-dns", "cached-dns", "openshift-dns", "own-dns"}
	public     = append([]string{"web6", "own-dns6", "nat64-web"}, publicIPv4...)
)

func reachable(policies []networkingv1.NetworkPolicy, pod labels.Set) (reached []string) {
	for name, destination := range destinations {
		if allows(policies, pod, networkingv1.PolicyTypeEgress, destination) {
			reached = append(reached, name)
		}
	}
	return reached
}

var _ = DescribeTable("a runner pod may reach",
	func(network v1alpha1.Network, ownPolicy string, want []string) {
		pod, policies, err := place(network, ownPolicy)
		Expect(err).NotTo(HaveOccurred())
		Expect(reachable(policies, pod)).To(ConsistOf(want))
	},
	Entry("Public", v1alpha1.NetworkPublic, "{}", public),
	Entry("Public beside a policy for other pods", v1alpha1.NetworkPublic, forOthers, public),
	Entry("Public beside an ingress policy", v1alpha1.NetworkPublic, "{policyTypes: [Ingress]}", public),
	Entry("Public where the namespace denies all", v1alpha1.NetworkPublic, denyAll, nil),
	Entry("Public where the namespace allows little", v1alpha1.NetworkPublic, onlyDatabase, []string{"database"}),
	Entry("None", v1alpha1.NetworkNone, "{}", nil),
	Entry("None where the namespace denies all", v1alpha1.NetworkNone, denyAll, nil),
	Entry("None beside a policy for other pods", v1alpha1.NetworkNone, forOthers, nil),
	Entry("Cluster", v1alpha1.NetworkCluster, "{}", slices.Collect(maps.Keys(destinations))),
	Entry("Cluster under the namespace's rules", v1alpha1.NetworkCluster, onlyDatabase, []string{"database"}),
)

var _ = DescribeTable("Public fails closed where a plugin drops every policy that",
	func(text string, want []string) {
		pod, policies, _ := place(v1alpha1.NetworkPublic, "{}")
		policies = slices.DeleteFunc(policies, func(policy networkingv1.NetworkPolicy) bool { return strings.Contains(policy.Spec.String(), text) })
		Expect(reachable(policies, pod)).To(ConsistOf(want))
	},
	Entry("has an IPv6 block", "::", publicIPv4),
	Entry("has any block", "CIDR", nil),
)

var _ = It("never opens a port of every address", func() {
	for _, policy := range (netpolicy.Config{}).Policies("team") {
		for _, rule := range policy.Spec.Egress {
			Expect(rule.To).NotTo(BeEmpty())
		}
	}
})

var _ = DescribeTable("a namespace's own rule may open the probe port",
	func(rule, want string) {
		podLabels, policies, _ := place(v1alpha1.NetworkPublic, "{policyTypes: [Egress], egress: ["+rule+"]}")
		pod := &corev1.Pod{Namespace: "team", Labels: podLabels}
		Expect(config.OpeningProbePort(pod, policies)).To(Equal(want))
	},
	Entry(nil, "{}", "own"),
	Entry(nil, "{to: [{namespaceSelector: {}}]}", "own"),
	Entry(nil, "{to: [{ipBlock: {cidr: 10.0.0.0/8}}], ports: [{port: 1024, endPort: 65535}]}", "own"),
	Entry(nil, "{to: [{ipBlock: {cidr: 0.0.0.0/0, except: [10.0.0.0/8]}}]}", ""),
	Entry(nil, "{to: [{podSelector: {}}]}", ""),
	Entry(nil, "{to: [{namespaceSelector: {matchLabels: {kubernetes.io/metadata.name: kube-system}}}]}", ""),
	Entry(nil, "{ports: [{port: 443}, {protocol: UDP}]}", ""),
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
