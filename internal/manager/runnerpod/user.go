package runnerpod

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/utils/ptr"

	"github.com/commandrun/commandrun/api/v1alpha1"
	"github.com/commandrun/commandrun/internal/manager/obstacle"
)

// Values of rootAnnotation, which is on the pods that the namespace's label has a say in.
const (
	rootAllowed = "allowed"
	// rootBarred leaves it to the kubelet to refuse an image whose user may be root.
	rootBarred = "barred"
)

// RootRefusal is for something that needs the namespace's label.
func RootRefusal(namespace, what string) error {
	return obstacle.Refused(fmt.Sprintf("%s, and root is not allowed in this namespace; an administrator can allow it with: kubectl label namespace %s %s=true",
		what, namespace, v1alpha1.AllowRootLabel))
}

// MayBeRoot reports whether a pod has what only the namespace's label allows.
func MayBeRoot(pod *corev1.Pod) bool {
	return pod.Annotations[rootAnnotation] == rootAllowed
}

// ImageRefusal returns why the kubelet will not start an image as its own user, or nil.
func ImageRefusal(pod *corev1.Pod) error {
	// The reason is also that of a missing Secret, which may yet come.
	if waiting := statusOf(pod, SeederName).State.Waiting; pod.Annotations[rootAnnotation] == rootBarred &&
		waiting != nil && waiting.Reason == "CreateContainerConfigError" && strings.Contains(waiting.Message, "runAsNonRoot") {
		return RootRefusal(pod.Namespace, fmt.Sprintf("the user of the image %s is root or not a number (runAs can give a UID instead)", commandContainer(pod).Image))
	}
	return nil
}

// account is a runAs. One without a number is the image's own user, or else needs an agent that is root.
type account struct {
	uid, gid *int64
	// name is that of podlayout.Plan.
	name string
}

func parseRunAs(runAs v1alpha1.RunAs) (account, error) {
	root := new(int64)
	switch {
	case runAs == "" || runAs == v1alpha1.RunAsImage:
		return account{name: string(runAs)}, nil
	case runAs[0] > '9':
		return account{root, root, string(runAs)}, nil
	}
	user, group, _ := strings.Cut(string(runAs), ":")
	uid, uidErr := strconv.ParseInt(user, 10, 32)
	gid, gidErr := strconv.ParseInt(cmp.Or(group, user), 10, 32)
	if uidErr != nil || gidErr != nil {
		return account{}, obstacle.Refused(fmt.Sprintf("runAs %s is out of range: an ID is at most 2147483647", runAs))
	}
	if uid == 0 {
		return account{&uid, &gid, string(v1alpha1.RunAsRoot)}, nil
	}
	return account{&uid, &gid, ""}, nil
}

// chooseUser gives the pod its user and privileges, and returns the podlayout.Plan's RunAs.
func chooseUser(pod *corev1.Pod, request Request) (string, error) {
	runner, namespace, spec := request.Runner, request.Namespace, &pod.Spec
	wanted, err := parseRunAs(runner.RunAs)
	if err != nil {
		return "", err
	}
	if err := checkTemplateUser(spec, request, wanted); err != nil {
		return "", err
	}
	// What a template gives to its own image needs no label, and neither does a plain number.
	own, alone := forcedUser(spec), request.Source == nil
	hasSay := (!alone && runner.Image != "") || (wanted.name != "" && own == nil)
	if hasSay {
		pod.Annotations[rootAnnotation] = rootBarred
		if namespace.allowsRoot {
			pod.Annotations[rootAnnotation] = rootAllowed
		}
	}
	confined := (alone || hasSay) && !MayBeRoot(pod)
	if own == nil && confined && runner.RunAs == "" {
		uid, gid := namespace.user()
		wanted.uid, wanted.gid = &uid, &gid
	}
	if user := cmp.Or(own, wanted.uid); confined && user != nil && *user == 0 {
		what := fmt.Sprintf("runAs %s needs a pod that runs as root", runner.RunAs)
		if own != nil {
			what = fmt.Sprintf("%s would run another image than its own as root", request.Source)
		}
		return "", RootRefusal(namespace.Name, what)
	}
	if own == nil && wanted.uid != nil {
		forceUser(spec, wanted, alone)
	}
	if container := &spec.Containers[0]; confined {
		container.SecurityContext = confine(container.SecurityContext, spec.SecurityContext)
	} else if alone {
		container.SecurityContext = baseline()
	}
	return wanted.name, nil
}

func checkTemplateUser(spec *corev1.PodSpec, request Request, wanted account) error {
	runner := request.Runner
	container, pod := cmp.Or(spec.Containers[0].SecurityContext, &corev1.SecurityContext{}), cmp.Or(spec.SecurityContext, &corev1.PodSecurityContext{})
	own, barsRoot := forcedUser(spec), ptr.Deref(cmp.Or(container.RunAsNonRoot, pod.RunAsNonRoot), false)
	isName := wanted.name != "" && wanted.name != string(v1alpha1.RunAsRoot)
	if (own != nil && runner.RunAs != "" && (isName || *own != *wanted.uid)) || (barsRoot && ptr.Deref(wanted.uid, 1) == 0) {
		return obstacle.Refused(fmt.Sprintf("%s sets runAsUser or runAsNonRoot, which runAs %s cannot override: leave runAs out", request.Source, runner.RunAs))
	}
	return nil
}

// forceUser leaves a template's sidecars, and a group that it sets, as they are.
func forceUser(spec *corev1.PodSpec, user account, alone bool) {
	if alone {
		spec.SecurityContext = &corev1.PodSecurityContext{RunAsUser: user.uid, RunAsGroup: user.gid}
		return
	}
	security := cmp.Or(spec.Containers[0].SecurityContext, &corev1.SecurityContext{})
	security.RunAsUser, security.RunAsGroup = user.uid, cmp.Or(security.RunAsGroup, cmp.Or(spec.SecurityContext, &corev1.PodSecurityContext{}).RunAsGroup, user.gid)
	spec.Containers[0].SecurityContext = security
}

func restricted() *corev1.SecurityContext {
	return confine(nil, nil)
}

// confine makes a container's context pass the restricted level.
func confine(own *corev1.SecurityContext, pod *corev1.PodSecurityContext) *corev1.SecurityContext {
	own = cmp.Or(own, &corev1.SecurityContext{})
	own.RunAsNonRoot, own.AllowPrivilegeEscalation, own.Privileged, own.ProcMount = new(true), new(false), nil, nil
	own.Capabilities = &corev1.Capabilities{Drop: []corev1.Capability{"ALL"}}
	if profile := cmp.Or(own.SeccompProfile, cmp.Or(pod, &corev1.PodSecurityContext{}).SeccompProfile); profile == nil || !slices.Contains(confiningProfiles, profile.Type) {
		own.SeccompProfile = &corev1.SeccompProfile{Type: corev1.SeccompProfileTypeRuntimeDefault}
	}
	return own
}

var confiningProfiles = []corev1.SeccompProfileType{corev1.SeccompProfileTypeRuntimeDefault, corev1.SeccompProfileTypeLocalhost}

// baseline has the runtime's usual capabilities, less the one that can forge other pods' packets.
func baseline() *corev1.SecurityContext {
	return &corev1.SecurityContext{
		Capabilities:   &corev1.Capabilities{Drop: []corev1.Capability{"NET_RAW"}},
		SeccompProfile: &corev1.SeccompProfile{Type: corev1.SeccompProfileTypeRuntimeDefault},
	}
}

func forcedUser(spec *corev1.PodSpec) *int64 {
	if own := spec.Containers[0].SecurityContext; own != nil && own.RunAsUser != nil {
		return own.RunAsUser
	}
	if spec.SecurityContext != nil {
		return spec.SecurityContext.RunAsUser
	}
	return nil
}
