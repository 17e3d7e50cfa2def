// Package kit is what the suites that have an API server share, be it envtest's or a real node's.
package kit

import (
	"context"
	"strings"
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	clientgoscheme "k8s.io/client-go/kubernetes/scheme"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/client/config"
	"sigs.k8s.io/controller-runtime/pkg/log"

	"github.com/commandrun/commandrun/api/v1alpha1"
	"github.com/commandrun/commandrun/internal/manager/runnerpod"
)

// The images that every test cluster has.
const (
	Busybox = "busybox:1.35"
	Debian  = "debian:12"
)

// Cluster is an API server, as its administrator sees it.
type Cluster struct {
	client.WithWatch
	Config *rest.Config
}

// Scheme knows the built-in kinds and ours.
func Scheme() *runtime.Scheme {
	scheme := runtime.NewScheme()
	Expect(clientgoscheme.AddToScheme(scheme)).To(Succeed())
	Expect(apiextensionsv1.AddToScheme(scheme)).To(Succeed())
	Expect(v1alpha1.AddToScheme(scheme)).To(Succeed())
	return scheme
}

// Connect returns the cluster that KUBECONFIG names.
func Connect() *Cluster {
	log.SetLogger(GinkgoLogr.V(1))
	loaded, err := config.GetConfig()
	Expect(err).NotTo(HaveOccurred())
	return ConnectTo(loaded)
}

// ConnectTo returns a cluster, and makes Eventually patient enough for a busy one.
func ConnectTo(given *rest.Config) *Cluster {
	SetDefaultEventuallyTimeout(90 * time.Second)
	SetDefaultEventuallyPollingInterval(50 * time.Millisecond)
	unlimited := rest.CopyConfig(given)
	unlimited.QPS = -1
	connected, err := client.NewWithWatch(unlimited, client.Options{Scheme: Scheme()})
	Expect(err).NotTo(HaveOccurred())
	return &Cluster{WithWatch: connected, Config: unlimited}
}

// Namespace is one test's own.
type Namespace struct {
	*Cluster
	Name string
}

// Restricted is the label that enforces the restricted Pod Security level.
const Restricted = "pod-security.kubernetes.io/enforce=restricted"

// NewNamespace creates a namespace with labels given as KEY=VALUE, and deletes it after the test.
func (c *Cluster) NewNamespace(labels ...string) *Namespace {
	GinkgoHelper()
	namespace := &corev1.Namespace{GenerateName: "test-"}
	for _, label := range labels {
		key, value, _ := strings.Cut(label, "=")
		metav1.SetMetaDataLabel(&namespace.ObjectMeta, key, value)
	}
	Expect(c.Create(context.Background(), namespace)).To(Succeed())
	DeferCleanup(func(ctx context.Context) error { return client.IgnoreNotFound(c.Delete(ctx, namespace)) })
	return &Namespace{Cluster: c, Name: namespace.Name}
}

// Add creates an object in the namespace, with a generated name unless it has one.
func Add[T client.Object](n *Namespace, object T) T {
	GinkgoHelper()
	object.SetNamespace(n.Name)
	if object.GetName() == "" {
		object.SetGenerateName("test-")
	}
	Expect(n.Create(context.Background(), object)).To(Succeed())
	return object
}

// Latest returns a function for Eventually that reads the object again, into itself.
func Latest[T any, P interface {
	*T
	client.Object
}](n *Namespace, object P) func() (P, error) {
	return func() (P, error) {
		fresh := P(new(T))
		err := n.Get(context.Background(), client.ObjectKeyFromObject(object), fresh)
		if err == nil {
			*object = *fresh
		}
		return object, err
	}
}

// Usable is the metadata of an object that runs may use.
func Usable(name string) metav1.ObjectMeta {
	return metav1.ObjectMeta{Name: name, Labels: map[string]string{v1alpha1.UsableLabel: "true"}}
}

// Change applies a JSON merge patch.
func (n *Namespace) Change(object client.Object, patch string) error {
	return n.Patch(context.Background(), object, client.RawPatch(types.MergePatchType, []byte(patch)))
}

// Remove deletes an object.
func (n *Namespace) Remove(object client.Object, options ...client.DeleteOption) {
	GinkgoHelper()
	Expect(n.Delete(context.Background(), object, options...)).To(Succeed())
}

// Pod returns a handle to a pod, without reading it.
func (n *Namespace) Pod(name string) *corev1.Pod {
	return &corev1.Pod{Namespace: n.Name, Name: name}
}

// Pods lists the namespace's runner pods.
func (n *Namespace) Pods() ([]corev1.Pod, error) {
	var pods corev1.PodList
	err := n.List(context.Background(), &pods, client.InNamespace(n.Name), client.HasLabels{runnerpod.RoleLabel})
	return pods.Items, err
}
