package netpolicy

import (
	"net/netip"
	"strings"

	corev1 "k8s.io/api/core/v1"
	networkingv1 "k8s.io/api/networking/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

const dnsPort = 53

// Nameservers returns the resolvers that a resolv.conf names. The manager's are those of every pod.
func Nameservers(resolvConf string) (resolvers []netip.Prefix) {
	for line := range strings.Lines(resolvConf) {
		words := strings.Fields(line)
		if len(words) < 2 || words[0] != "nameserver" {
			continue
		}
		if address, err := netip.ParseAddr(words[1]); err == nil && !address.IsLoopback() {
			resolvers = append(resolvers, netip.PrefixFrom(address.Unmap(), address.Unmap().BitLen()))
		}
	}
	return resolvers
}

// resolverPodRules are for plugins that judge a connection after a Service has turned it into one to a
// pod. Resolvers have many labels, but they are in these namespaces.
func resolverPodRules() []networkingv1.NetworkPolicyEgressRule {
	podsIn := func(namespace string) networkingv1.NetworkPolicyPeer {
		return networkingv1.NetworkPolicyPeer{NamespaceSelector: selecting(corev1.LabelMetadataName, namespace)}
	}
	const openShiftPort = 5353
	return []networkingv1.NetworkPolicyEgressRule{dnsRule(dnsPort, podsIn(metav1.NamespaceSystem)), dnsRule(openShiftPort, podsIn("openshift-dns"))}
}

func dnsRule(number int32, to ...networkingv1.NetworkPolicyPeer) networkingv1.NetworkPolicyEgressRule {
	return networkingv1.NetworkPolicyEgressRule{To: to, Ports: []networkingv1.NetworkPolicyPort{port(corev1.ProtocolUDP, number), port(corev1.ProtocolTCP, number)}}
}
