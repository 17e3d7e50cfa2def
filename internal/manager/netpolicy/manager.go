package netpolicy

import (
	corev1 "k8s.io/api/core/v1"
	networkingv1 "k8s.io/api/networking/v1"

	"github.com/commandrun/commandrun/internal/wire/podlayout"
)

// The policies in the manager's own namespace.
const (
	probePortPolicy   = "commandrun-probe-port"
	controlPolicy     = "commandrun-probe-control"
	probeClosedPolicy = "commandrun-probe-closed"
)

// ProbeLabel is on the manager's two test pods, and holds the outcome that each should have.
const ProbeLabel = "commandrun.dev/probe"

// ProbePolicies open the probe port to one test pod, and close everything to the other.
func (c Config) ProbePolicies() []networkingv1.NetworkPolicy {
	egress := []networkingv1.PolicyType{networkingv1.PolicyTypeEgress}
	return []networkingv1.NetworkPolicy{
		policy(c.ManagerNamespace, controlPolicy, networkingv1.NetworkPolicySpec{
			PodSelector: *selecting(ProbeLabel, string(podlayout.Reached)), PolicyTypes: egress,
			Egress: []networkingv1.NetworkPolicyEgressRule{{To: []networkingv1.NetworkPolicyPeer{{PodSelector: managers()}}, Ports: probePort()}},
		}),
		policy(c.ManagerNamespace, probeClosedPolicy, networkingv1.NetworkPolicySpec{PodSelector: *selecting(ProbeLabel, string(podlayout.Blocked)), PolicyTypes: egress}),
	}
}

// ProbePortPolicy keeps the probe port open to all, since a pod that the manager's own ingress rules turn
// away would seem isolated, and the port for announcements too.
// It is needed only beside such rules, and alone it would close the other ports.
func (c Config) ProbePortPolicy(manager *corev1.Pod, policies []networkingv1.NetworkPolicy) (_ networkingv1.NetworkPolicy, needed bool) {
	return policy(c.ManagerNamespace, probePortPolicy, networkingv1.NetworkPolicySpec{
		PodSelector: *managers(), PolicyTypes: []networkingv1.PolicyType{networkingv1.PolicyTypeIngress},
		Ingress: []networkingv1.NetworkPolicyIngressRule{{Ports: append(probePort(), port(corev1.ProtocolTCP, podlayout.AnnouncePort))}},
	}), len(othersSelecting(manager.Labels, networkingv1.PolicyTypeIngress, policies)) > 0
}

func probePort() []networkingv1.NetworkPolicyPort {
	return []networkingv1.NetworkPolicyPort{port(corev1.ProtocolTCP, podlayout.ProbePort)}
}
