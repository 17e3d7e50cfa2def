// Package netpolicy holds the NetworkPolicies that runner pods get, and decides which of them apply.
package netpolicy

import (
	"fmt"
	"maps"
	"net/netip"
	"slices"

	corev1 "k8s.io/api/core/v1"
	networkingv1 "k8s.io/api/networking/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/util/intstr"

	"github.com/commandrun/commandrun/api/v1alpha1"
	"github.com/commandrun/commandrun/internal/obstacle"
	"github.com/commandrun/commandrun/internal/podlayout"
	"github.com/commandrun/commandrun/internal/runnerpod"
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
	publicPolicy  = "commandrun-egress-public"
	closedPolicy  = "commandrun-egress-closed"
)

// notPublic is the private, shared, link-local, loopback, multicast and reserved ranges, those that
// embed an IPv4 address, and the public address of Azure's node services.
var notPublic = []string{
	"0.0.0.0/8", "10.0.0.0/8", "100.64.0.0/10", "127.0.0.0/8", "168.63.129.16/32", "169.254.0.0/16", "172.16.0.0/12",
	"192.0.0.0/24", "192.168.0.0/16", "198.18.0.0/15", "224.0.0.0/4", "240.0.0.0/4",
	"::1/128", "64:ff9b::/96", "64:ff9b:1::/48", "2002::/16", "fc00::/7", "fe80::/10", "ff00::/8",
}

// Config is what differs between clusters.
type Config struct {
	ManagerNamespace string
	// Resolvers are DNS servers that no pod selector matches, such as a node-local cache.
	Resolvers []netip.Prefix
	// ClusterRanges are public addresses that the cluster itself uses.
	ClusterRanges []netip.Prefix
}

// Policies returns the policies that a namespace needs before it gets a runner pod.
func (c Config) Policies(namespace string) []networkingv1.NetworkPolicy {
	policy := func(name string, spec networkingv1.NetworkPolicySpec) networkingv1.NetworkPolicy {
		return networkingv1.NetworkPolicy{
			ObjectMeta: metav1.ObjectMeta{Namespace: namespace, Name: name, Labels: map[string]string{"app.kubernetes.io/managed-by": "commandrun"}},
			Spec:       spec,
		}
	}
	egress := []networkingv1.PolicyType{networkingv1.PolicyTypeEgress}
	return []networkingv1.NetworkPolicy{
		policy(ingressPolicy, networkingv1.NetworkPolicySpec{
			PodSelector: metav1.LabelSelector{MatchExpressions: []metav1.LabelSelectorRequirement{{Key: runnerpod.RoleLabel, Operator: metav1.LabelSelectorOpExists}}},
			PolicyTypes: []networkingv1.PolicyType{networkingv1.PolicyTypeIngress},
			Ingress: []networkingv1.NetworkPolicyIngressRule{{
				From:  []networkingv1.NetworkPolicyPeer{podsIn(c.ManagerNamespace, "app.kubernetes.io/name", "commandrun")},
				Ports: []networkingv1.NetworkPolicyPort{port(corev1.ProtocolTCP, podlayout.Port)},
			}},
		}),
		policy(closedPolicy, networkingv1.NetworkPolicySpec{PodSelector: *selecting(EgressLabel, egressClosed), PolicyTypes: egress}),
		policy(publicPolicy, networkingv1.NetworkPolicySpec{PodSelector: *selecting(EgressLabel, egressPublic), PolicyTypes: egress, Egress: c.publicRules()}),
	}
}

func (c Config) publicRules() []networkingv1.NetworkPolicyEgressRule {
	resolvers := []networkingv1.NetworkPolicyPeer{podsIn(metav1.NamespaceSystem, "k8s-app", "kube-dns")}
	for _, resolver := range c.Resolvers {
		resolvers = append(resolvers, networkingv1.NetworkPolicyPeer{IPBlock: &networkingv1.IPBlock{CIDR: resolver.String()}})
	}
	denied := slices.Clone(c.ClusterRanges)
	for _, cidr := range notPublic {
		denied = append(denied, netip.MustParsePrefix(cidr))
	}
	v4, v6 := &networkingv1.IPBlock{CIDR: "0.0.0.0/0"}, &networkingv1.IPBlock{CIDR: "::/0"}
	for _, prefix := range denied {
		if prefix.Addr().Is4() {
			v4.Except = append(v4.Except, prefix.String())
		} else {
			v6.Except = append(v6.Except, prefix.String())
		}
	}
	const dns = 53
	return []networkingv1.NetworkPolicyEgressRule{
		{To: resolvers, Ports: []networkingv1.NetworkPolicyPort{port(corev1.ProtocolUDP, dns), port(corev1.ProtocolTCP, dns)}},
		{To: []networkingv1.NetworkPolicyPeer{{IPBlock: v4}, {IPBlock: v6}}},
	}
}

// Egress returns the value of EgressLabel for a pod, among the namespace's policies. Policies add up,
// so where one of the namespace's own selects the pod, ours must allow nothing; and if it allows
// anything, `network: None` cannot be kept, which is a refusal beside the value.
func Egress(podLabels map[string]string, policies []networkingv1.NetworkPolicy) (string, error) {
	network := v1alpha1.Network(podLabels[runnerpod.NetworkLabel])
	if network == v1alpha1.NetworkCluster {
		return egressOwn, nil
	}
	if network != v1alpha1.NetworkNone && len(governing(podLabels, egressPublic, policies)) == 0 {
		return egressPublic, nil
	}
	for _, policy := range governing(podLabels, egressClosed, policies) {
		if network == v1alpha1.NetworkNone && len(policy.Spec.Egress) > 0 {
			return egressClosed, obstacle.Refused(fmt.Sprintf(
				"network None cannot be kept, because the NetworkPolicy %q allows this pod some egress: exclude pods labelled %s=None from it",
				policy.Name, runnerpod.NetworkLabel))
		}
	}
	return egressClosed, nil
}

// governing returns the namespace's own egress policies that would select the pod with that label.
func governing(podLabels map[string]string, egress string, policies []networkingv1.NetworkPolicy) []*networkingv1.NetworkPolicy {
	var found []*networkingv1.NetworkPolicy
	for index := range policies {
		policy := &policies[index]
		if policy.Name == publicPolicy || policy.Name == closedPolicy || !slices.Contains(policy.Spec.PolicyTypes, networkingv1.PolicyTypeEgress) {
			continue
		}
		labelled := maps.Clone(podLabels)
		labelled[EgressLabel] = egress
		if selector, err := metav1.LabelSelectorAsSelector(&policy.Spec.PodSelector); err != nil || selector.Matches(labels.Set(labelled)) {
			found = append(found, policy)
		}
	}
	return found
}

func podsIn(namespace, key, value string) networkingv1.NetworkPolicyPeer {
	return networkingv1.NetworkPolicyPeer{NamespaceSelector: selecting(corev1.LabelMetadataName, namespace), PodSelector: selecting(key, value)}
}

func selecting(key, value string) *metav1.LabelSelector {
	return &metav1.LabelSelector{MatchLabels: map[string]string{key: value}}
}

func port(protocol corev1.Protocol, number int32) networkingv1.NetworkPolicyPort {
	return networkingv1.NetworkPolicyPort{Protocol: &protocol, Port: new(intstr.FromInt32(number))}
}
