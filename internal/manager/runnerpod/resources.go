package runnerpod

import (
	"cmp"
	"maps"
	"math"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"

	"github.com/commandrun/commandrun/api/v1alpha1"
)

// leastMemory catches a limit without its unit, or with m for M. The runtime would fail on it again and again.
var leastMemory = resource.MustParse("4Mi")

var basicResourceNames = []corev1.ResourceName{corev1.ResourceCPU, corev1.ResourceMemory, corev1.ResourceEphemeralStorage}

// addAsked fills in what a container leaves open. A limit alone gets the default request, where Kubernetes
// would reserve the whole limit.
func addAsked(own *corev1.ResourceRequirements, asked *v1alpha1.Resources, rules corev1.LimitRangeItem, defaults v1alpha1.Resources) {
	asked = cmp.Or(asked, &v1alpha1.Resources{})
	own.Requests, own.Limits = merged(asked.Requests, own.Requests), merged(nil, own.Limits)
	for name, limit := range asked.Limits {
		if has(own.Limits, name) {
			continue
		}
		own.Limits[name] = limit
		request, known := merged(defaults.Requests, rules.DefaultRequest)[name]
		if ratio, bounded := rules.MaxLimitRequestRatio[name]; bounded {
			request = larger(request, leastRequest(limit, ratio))
		}
		if known && !has(own.Requests, name) && slices.Contains(basicResourceNames, name) {
			own.Requests[name] = smaller(request, limit)
		}
	}
}

// fillResources completes a container's resources with the installation's defaults, wherever the
// namespace's LimitRanges will not do so at admission.
func fillResources(filled *corev1.ResourceRequirements, rules corev1.LimitRangeItem, defaults v1alpha1.Resources) {
	for _, name := range basicResourceNames {
		// Given a limit, Kubernetes makes it the request too.
		if has(filled.Limits, name) || has(rules.Default, name) {
			continue
		}
		request, requested := filled.Requests[name]
		if !requested {
			request = larger(defaults.Requests[name], rules.DefaultRequest[name])
		}
		limit := larger(defaults.Limits[name], request)
		if ratio, bounded := rules.MaxLimitRequestRatio[name]; bounded && requested {
			limit = smaller(limit, scaled(request, ratio.AsApproximateFloat64(), math.Floor))
		} else if bounded {
			request = larger(request, leastRequest(limit, ratio))
		}
		if has(defaults.Limits, name) {
			filled.Limits[name] = limit
		}
		if !request.IsZero() || has(defaults.Requests, name) {
			filled.Requests[name] = request
		}
	}
}

func containerRules(ranges []corev1.LimitRange) corev1.LimitRangeItem {
	rules := corev1.LimitRangeItem{Default: corev1.ResourceList{}, DefaultRequest: corev1.ResourceList{}, MaxLimitRequestRatio: corev1.ResourceList{}}
	for _, limitRange := range ranges {
		for _, item := range limitRange.Spec.Limits {
			if item.Type == corev1.LimitTypeContainer {
				maps.Copy(rules.Default, item.Default)
				maps.Copy(rules.DefaultRequest, item.DefaultRequest)
				maps.Copy(rules.MaxLimitRequestRatio, item.MaxLimitRequestRatio)
			}
		}
	}
	return rules
}

// basicResources leaves out devices, which a helper has no use for.
func basicResources(all corev1.ResourceList) corev1.ResourceList {
	basic := corev1.ResourceList{}
	for _, name := range basicResourceNames {
		if has(all, name) {
			basic[name] = all[name]
		}
	}
	return basic
}

func has(list corev1.ResourceList, name corev1.ResourceName) bool {
	_, found := list[name]
	return found
}

func larger(a, b resource.Quantity) resource.Quantity {
	if a.Cmp(b) < 0 {
		return b
	}
	return a
}

func smaller(a, b resource.Quantity) resource.Quantity {
	if a.Cmp(b) > 0 {
		return b
	}
	return a
}

// leastRequest is the smallest that a LimitRange's ratio allows beside a limit.
func leastRequest(limit, ratio resource.Quantity) resource.Quantity {
	return scaled(limit, 1/ratio.AsApproximateFloat64(), math.Ceil)
}

func scaled(amount resource.Quantity, factor float64, round func(float64) float64) resource.Quantity {
	return *resource.NewMilliQuantity(int64(round(float64(amount.MilliValue())*factor)), amount.Format)
}

// LoweredLimits compares a pod with what admission made of it, and returns the resources whose limit
// was lowered to the request, as GKE Autopilot does. CPU is left out: a lower limit ends no command, and
// a higher request is paid for.
func LoweredLimits(asked, admitted *corev1.Pod) (lowered []corev1.ResourceName) {
	before, after := commandContainer(asked).Resources, commandContainer(admitted).Resources
	for _, name := range []corev1.ResourceName{corev1.ResourceMemory, corev1.ResourceEphemeralStorage} {
		if limit, limited := after.Limits[name]; limited && limit.Cmp(before.Limits[name]) < 0 && limit.Equal(after.Requests[name]) {
			lowered = append(lowered, name)
		}
	}
	return lowered
}

// RequestLimits makes the agent's container request all that it may use of some resources.
func RequestLimits(pod *corev1.Pod, names []corev1.ResourceName) {
	resources := commandContainer(pod).Resources
	for _, name := range names {
		if has(resources.Limits, name) && has(resources.Requests, name) {
			resources.Requests[name] = resources.Limits[name]
		}
	}
}

// HasHeadroom reports whether the agent's container may use more disk than it requests.
func HasHeadroom(pod *corev1.Pod) bool {
	resources := commandContainer(pod).Resources
	return has(resources.Requests, corev1.ResourceEphemeralStorage) && resources.Requests.StorageEphemeral().Cmp(*resources.Limits.StorageEphemeral()) < 0
}
