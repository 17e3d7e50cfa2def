package runnerpod

import (
	"cmp"
	"strconv"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/commandrun/commandrun/api/v1alpha1"
)

// OpenShift gives each namespace ranges of IDs, as START/LENGTH or START-END, and rejects any other.
const (
	userRangeAnnotation  = "openshift.io/sa.scc.uid-range"
	groupRangeAnnotation = "openshift.io/sa.scc.supplemental-groups"
)

const defaultUser = 65532

// Namespace is what a pod takes from its namespace.
type Namespace struct {
	Name       string
	UID        types.UID
	allowsRoot bool
	// firstUser and firstGroup start the ranges that the platform has assigned, or are 0.
	firstUser, firstGroup int64
}

// NamespaceOf reads a namespace.
func NamespaceOf(namespace *corev1.Namespace) Namespace {
	return Namespace{
		Name: namespace.Name, UID: namespace.UID, allowsRoot: namespace.Labels[v1alpha1.AllowRootLabel] == "true",
		firstUser: rangeStart(namespace.Annotations[userRangeAnnotation]), firstGroup: rangeStart(namespace.Annotations[groupRangeAnnotation]),
	}
}

// AllowsRoot reports whether it has the label for that.
func (n Namespace) AllowsRoot() bool { return n.allowsRoot }

func rangeStart(ranges string) int64 {
	start, err := strconv.ParseUint(ranges[:max(0, strings.IndexAny(ranges, "/-"))], 10, 31)
	if err != nil {
		return 0
	}
	return int64(start)
}

// user is for a pod from an image alone. Images for OpenShift open their files to group 0.
func (n Namespace) user() (uid, gid int64) {
	if n.firstUser != 0 {
		return n.firstUser, 0
	}
	return defaultUser, defaultUser
}

func (n Namespace) fsGroup() int64 {
	return cmp.Or(n.firstGroup, n.firstUser, defaultUser)
}

func (n Namespace) reference() metav1.OwnerReference {
	return metav1.OwnerReference{APIVersion: "v1", Kind: "Namespace", Name: n.Name, UID: n.UID}
}
