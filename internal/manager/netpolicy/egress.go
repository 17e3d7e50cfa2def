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
	"k8s.io/utils/ptr"

	"github.com/commandrun/commandrun/api/v1alpha1"
	"github.com/commandrun/commandrun/internal/manager/obstacle"
	"github.com/commandrun/commandrun/internal/manager/runnerpod"
	"github.com/commandrun/commandrun/internal/wire/podlayout"
)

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

// IsClosed reports whether our policies let a pod reach nothing, not even the manager.
func IsClosed(pod *corev1.Pod) bool {
	return pod.Labels[EgressLabel] == egressClosed
}

// governing returns the namespace's own egress policies that would select the pod with that label.
func governing(podLabels map[string]string, egress string, policies []networkingv1.NetworkPolicy) []*networkingv1.NetworkPolicy {
	labelled := maps.Clone(podLabels)
	labelled[EgressLabel] = egress
	return othersSelecting(labelled, networkingv1.PolicyTypeEgress, policies)
}

var ourPolicies = []string{ingressPolicy, closedPolicy, publicPolicy, publicIPv6Policy, probePortPolicy, controlPolicy, probeClosedPolicy}

func othersSelecting(podLabels labels.Set, direction networkingv1.PolicyType, policies []networkingv1.NetworkPolicy) (found []*networkingv1.NetworkPolicy) {
	for index := range policies {
		policy := &policies[index]
		if !slices.Contains(ourPolicies, policy.Name) && slices.Contains(policy.Spec.PolicyTypes, direction) && maySelect(&policy.Spec.PodSelector, podLabels) {
			found = append(found, policy)
		}
	}
	return found
}

func maySelect(selector *metav1.LabelSelector, set labels.Set) bool {
	converted, err := metav1.LabelSelectorAsSelector(selector)
	return err != nil || converted.Matches(set)
}

// OpeningProbePort names a policy of the namespace's own that may let the pod reach the manager's probe
// port, or returns nothing. Such a pod cannot prove that it is isolated.
func (c Config) OpeningProbePort(pod *corev1.Pod, policies []networkingv1.NetworkPolicy) string {
	for _, policy := range othersSelecting(pod.Labels, networkingv1.PolicyTypeEgress, policies) {
		for _, rule := range policy.Spec.Egress {
			isManager := func(peer networkingv1.NetworkPolicyPeer) bool { return c.mayBeManager(peer, pod.Namespace) }
			if (len(rule.Ports) == 0 || slices.ContainsFunc(rule.Ports, includesProbePort)) && (len(rule.To) == 0 || slices.ContainsFunc(rule.To, isManager)) {
				return policy.Name
			}
		}
	}
	return ""
}

func includesProbePort(port networkingv1.NetworkPolicyPort) bool {
	switch {
	case ptr.Deref(port.Protocol, corev1.ProtocolTCP) != corev1.ProtocolTCP:
		return false
	case port.Port == nil:
		return true
	case port.Port.Type == intstr.String:
		return port.Port.StrVal == "probe"
	default:
		return port.Port.IntVal <= podlayout.ProbePort && podlayout.ProbePort <= ptr.Deref(port.EndPort, port.Port.IntVal)
	}
}

// mayBeManager knows the name of the manager's namespace, and none of its other labels.
func (c Config) mayBeManager(peer networkingv1.NetworkPolicyPeer, namespace string) bool {
	switch {
	case peer.IPBlock != nil:
		return slices.ContainsFunc(c.ManagerAddresses, func(address netip.Addr) bool {
			contains := func(cidr string) bool {
				prefix, err := netip.ParsePrefix(cidr)
				return err == nil && prefix.Contains(address)
			}
			return contains(peer.IPBlock.CIDR) && !slices.ContainsFunc(peer.IPBlock.Except, contains)
		})
	case peer.NamespaceSelector == nil:
		return namespace == c.ManagerNamespace
	default:
		name, byName := peer.NamespaceSelector.MatchLabels[corev1.LabelMetadataName]
		return !byName || name == c.ManagerNamespace
	}
}
