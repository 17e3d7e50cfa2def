// Package runnerpod builds the pods that agents run in, and reads what Kubernetes says about them.
package runnerpod

import (
	"crypto/sha256"
	"encoding/hex"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/commandrun/commandrun/api/v1alpha1"
)

// Labels and annotations of a runner pod.
const (
	// RoleLabel is on every runner pod, and holds its owner's Role.
	RoleLabel = "commandrun.dev/role"
	// PoolLabel selects a pool's pods.
	PoolLabel = "commandrun.dev/pool"
	// NetworkLabel holds the network mode that was asked for.
	NetworkLabel = "commandrun.dev/network"

	ownerNameAnnotation  = "commandrun.dev/owner-name"
	ownerUIDAnnotation   = "commandrun.dev/owner-uid"
	containerAnnotation  = "commandrun.dev/container"
	managerKeyAnnotation = "commandrun.dev/manager-key"
	rootAnnotation       = "commandrun.dev/root"
	revisionAnnotation   = "commandrun.dev/revision"
	sourceAnnotation     = "commandrun.dev/source"
	borrowedAnnotation   = "commandrun.dev/borrowed-labels"

	managedByLabel             = "app.kubernetes.io/managed-by"
	defaultContainerAnnotation = "kubectl.kubernetes.io/default-container"
	// neverReadyGate is a condition that nothing sets.
	neverReadyGate = "commandrun.dev/never-ready"
)

// Role is the kind of a pod's owner.
type Role string

// The three kinds of owner.
const (
	RoleRun       Role = "run"
	RolePool      Role = "pool"
	RoleWorkspace Role = "workspace"
)

// Owner is the object that a pod exists for, in the pod's namespace.
type Owner struct {
	Role Role
	Name string
	UID  types.UID
}

// AsOwner returns an object as an owner.
func AsOwner(role Role, object metav1.Object) Owner {
	return Owner{Role: role, Name: object.GetName(), UID: object.GetUID()}
}

// OwnerOf returns a pod's owner.
func OwnerOf(pod metav1.Object) Owner {
	annotations := pod.GetAnnotations()
	return Owner{Role(pod.GetLabels()[RoleLabel]), annotations[ownerNameAnnotation], types.UID(annotations[ownerUIDAnnotation])}
}

// Mark marks the pod as the owner's.
func (o Owner) Mark(pod *corev1.Pod) {
	pod.Labels[RoleLabel] = string(o.Role)
	pod.Annotations[ownerNameAnnotation], pod.Annotations[ownerUIDAnnotation] = o.Name, string(o.UID)
	pod.OwnerReferences = []metav1.OwnerReference{o.Reference()}
	if o.Role == RolePool {
		pod.Labels[PoolLabel] = PoolLabelValue(o.Name)
		allowEviction(pod)
	} else {
		delete(pod.Labels, PoolLabel)
		Protect(pod)
	}
}

var kinds = map[Role]string{RoleRun: "CommandRun", RolePool: "CommandPool", RoleWorkspace: "CommandWorkspace"}

// Reference makes the owner the controller of another object.
func (o Owner) Reference() metav1.OwnerReference {
	return metav1.OwnerReference{APIVersion: v1alpha1.GroupVersion.String(), Kind: kinds[o.Role], Name: o.Name, UID: o.UID, Controller: new(true)}
}

// ChildName is the name of the owner's pod or claim. Being fixed, it cannot be created twice; holding
// the UID, it is not mistaken for that of an earlier owner with the same name.
func (o Owner) ChildName() string {
	return suffixed(o.Name, string(o.UID))
}

// PoolLabelValue fits a pool's name into a label.
func PoolLabelValue(pool string) string {
	if len(pool) <= validation.LabelValueMaxLength {
		return pool
	}
	return suffixed(pool, pool)
}

// PoolPrefix is the generateName of a pool's pods, which the API server shortens as needed.
func PoolPrefix(pool string) string {
	return strings.ReplaceAll(PoolLabelValue(pool), ".", "-") + "-"
}

// Revision tells pods that were built from different inputs apart.
func Revision(pod *corev1.Pod) string {
	return pod.Annotations[revisionAnnotation]
}

// suffixed returns a DNS label that starts like name and is unique to seed.
func suffixed(name, seed string) string {
	suffix := "-" + digest([]byte(seed))
	prefix := name[:min(len(name), validation.DNS1123LabelMaxLength-len(suffix))]
	return strings.ReplaceAll(prefix, ".", "-") + suffix
}

func digest(data []byte) string {
	sum := sha256.Sum256(data)
	return hex.EncodeToString(sum[:5])
}
