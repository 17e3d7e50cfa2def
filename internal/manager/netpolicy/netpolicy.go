// Package netpolicy holds the NetworkPolicies that runner pods get, and decides which of them apply.
package netpolicy

import (
	"net/netip"
	"slices"

	corev1 "k8s.io/api/core/v1"
	networkingv1 "k8s.io/api/networking/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"

	"github.com/commandrun/commandrun/internal/manager/runnerpod"
	"github.com/commandrun/commandrun/internal/wire/podlayout"
)

// EgressLabel selects which of our egress policies applies to a pod.
const EgressLabel = "commandrun.dev/egress"

// Values of EgressLabel.
const (
	egressPublic = "public"
	egressClosed = "closed"
	// egressOwn matches no policy of ours.
	egressOwn = "own"
)

const (
	ingressPolicy = "commandrun-ingress"
	closedPolicy  = "commandrun-egress-closed"
	publicPolicy  = "commandrun-egress-public"
	// Azure's policy manager drops the whole of a policy that has an IPv6 block.
	publicIPv6Policy = "commandrun-egress-public-ipv6"
)

// notPublic is the private, shared, link-local, loopback, multicast and reserved ranges, those that
// may embed any IPv4 address, and the public address of Azure's node services.
var notPublic = []string{
	"0.0.0.0/8", "10.0.0.0/8", "100.64.0.0/10", "127.0.0.0/8", "168.63.129.16/32", "169.254.0.0/16", "172.16.0.0/12",
	"192.0.0.0/24", "192.168.0.0/16", "198.18.0.0/15", "224.0.0.0/4", "240.0.0.0/4",
	"::1/128", "64:ff9b:1::/48", "2002::/16", "fc00::/7", "fe80::/10", "ff00::/8",
}

// Config is what differs between clusters.
type Config struct {
	ManagerNamespace string
	// ManagerAddresses are those of this manager's pod.
	ManagerAddresses []netip.Addr
	// Resolvers are DNS servers that are not pods, or that only a Service's address names.
	Resolvers []netip.Prefix
	// ClusterRanges are public addresses that the cluster itself uses.
	ClusterRanges []netip.Prefix
}

// ProbeAddresses are where pods try to reach this manager.
func (c Config) ProbeAddresses() (addresses []string) {
	for _, address := range c.ManagerAddresses {
		addresses = append(addresses, netip.AddrPortFrom(address, podlayout.ProbePort).String())
	}
	return addresses
}

// Policies returns the policies that a namespace needs before it gets a runner pod.
func (c Config) Policies(namespace string) []networkingv1.NetworkPolicy {
	egress := []networkingv1.PolicyType{networkingv1.PolicyTypeEgress}
	public := *selecting(EgressLabel, egressPublic)
	manager := []networkingv1.NetworkPolicyPeer{{NamespaceSelector: selecting(corev1.LabelMetadataName, c.ManagerNamespace), PodSelector: managers()}}
	return []networkingv1.NetworkPolicy{
		policy(namespace, ingressPolicy, networkingv1.NetworkPolicySpec{
			PodSelector: requiring(runnerpod.RoleLabel, metav1.LabelSelectorOpExists),
			PolicyTypes: []networkingv1.PolicyType{networkingv1.PolicyTypeIngress},
			Ingress: []networkingv1.NetworkPolicyIngressRule{{
				From:  manager,
				Ports: []networkingv1.NetworkPolicyPort{port(corev1.ProtocolTCP, podlayout.Port)},
			}},
		}),
		// It selects public pods too, so that they are closed if a plugin drops the policies that open them.
		policy(namespace, closedPolicy, networkingv1.NetworkPolicySpec{
			PodSelector: requiring(EgressLabel, metav1.LabelSelectorOpIn, egressClosed, egressPublic), PolicyTypes: egress,
		}),
		policy(namespace, publicPolicy, networkingv1.NetworkPolicySpec{
			PodSelector: public, PolicyTypes: egress,
			Egress: slices.Concat(resolverPodRules(), c.addressRules(netip.MustParsePrefix("0.0.0.0/0")), []networkingv1.NetworkPolicyEgressRule{{
				To: manager, Ports: []networkingv1.NetworkPolicyPort{port(corev1.ProtocolTCP, podlayout.AnnouncePort)},
			}}),
		}),
		policy(namespace, publicIPv6Policy, networkingv1.NetworkPolicySpec{
			PodSelector: public, PolicyTypes: egress, Egress: c.addressRules(netip.MustParsePrefix("::/0")),
		}),
	}
}

// addressRules opens the resolvers and the public addresses of one address family.
func (c Config) addressRules(family netip.Prefix) (rules []networkingv1.NetworkPolicyEgressRule) {
	var resolvers []networkingv1.NetworkPolicyPeer
	for _, resolver := range c.Resolvers {
		if family.Overlaps(resolver) {
			resolvers = append(resolvers, networkingv1.NetworkPolicyPeer{IPBlock: &networkingv1.IPBlock{CIDR: resolver.String()}})
		}
	}
	// A rule without peers would open the port of every address.
	if len(resolvers) > 0 {
		rules = append(rules, dnsRule(dnsPort, resolvers...))
	}
	public := &networkingv1.IPBlock{CIDR: family.String()}
	for _, prefix := range c.denied() {
		if family.Overlaps(prefix) {
			public.Except = append(public.Except, prefix.String())
		}
	}
	return append(rules, networkingv1.NetworkPolicyEgressRule{To: []networkingv1.NetworkPolicyPeer{{IPBlock: public}}})
}

func (c Config) denied() []netip.Prefix {
	denied := slices.Clone(c.ClusterRanges)
	for _, cidr := range notPublic {
		denied = append(denied, netip.MustParsePrefix(cidr))
	}
	// Where pods have public addresses, the manager's must still be closed, or no pod could prove anything.
	for _, address := range c.ManagerAddresses {
		if !slices.ContainsFunc(denied, func(prefix netip.Prefix) bool { return prefix.Contains(address) }) {
			denied = append(denied, netip.PrefixFrom(address, address.BitLen()))
		}
	}
	for _, prefix := range slices.Clone(denied) {
		if prefix.Addr().Is4() {
			denied = append(denied, throughNAT64(prefix))
		}
	}
	return denied
}

// throughNAT64 is how an IPv6-only cluster addresses an IPv4 range (RFC 6052).
func throughNAT64(prefix netip.Prefix) netip.Prefix {
	const prefixBytes = 12
	embedded := netip.MustParseAddr("64:ff9b::").As16()
	copy(embedded[prefixBytes:], prefix.Addr().AsSlice())
	return netip.PrefixFrom(netip.AddrFrom16(embedded), 8*prefixBytes+prefix.Bits())
}

func policy(namespace, name string, spec networkingv1.NetworkPolicySpec) networkingv1.NetworkPolicy {
	return networkingv1.NetworkPolicy{
		Namespace: namespace, Name: name, Labels: map[string]string{"app.kubernetes.io/managed-by": "commandrun"},
		Spec: spec,
	}
}

func managers() *metav1.LabelSelector {
	return selecting("app.kubernetes.io/name", "commandrun")
}

func requiring(key string, operator metav1.LabelSelectorOperator, values ...string) metav1.LabelSelector {
	return metav1.LabelSelector{MatchExpressions: []metav1.LabelSelectorRequirement{{Key: key, Operator: operator, Values: values}}}
}

func selecting(key, value string) *metav1.LabelSelector {
	return &metav1.LabelSelector{MatchLabels: map[string]string{key: value}}
}

func port(protocol corev1.Protocol, number int32) networkingv1.NetworkPolicyPort {
	return networkingv1.NetworkPolicyPort{Protocol: &protocol, Port: new(intstr.FromInt32(number))}
}
