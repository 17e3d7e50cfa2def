// Package standin takes the place of the scheduler and the kubelet in envtest, so that the controllers'
// tests run real commands through the real agent, without root or containers.
package standin

import (
	"context"
	"fmt"
	"math/rand/v2"
	"sync"
	"sync/atomic"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/informers"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/cache"
)

// Images with a meaning here. Any other stands for this machine's own files.
const (
	// AbsentImage cannot be pulled.
	AbsentImage = "absent:1"
	// CrashingImage has a container that ends before its agent answers.
	CrashingImage = "crashing:1"
	// SimulatedImage gets a SimulatedAgent, which costs no process.
	SimulatedImage = "simulated:1"
)

// Kubelet runs every pod of an API server.
type Kubelet struct {
	api         kubernetes.Interface
	agentBinary string
	dir         string
	// subnet keeps the loopback addresses of suites that run side by side apart.
	subnet    int
	addresses atomic.Int32
	running   sync.WaitGroup

	mutex sync.Mutex
	pods  map[types.UID]*pod
}

// Start runs pods in dir until ctx ends.
func Start(ctx context.Context, config *rest.Config, agentBinary, dir string) (*Kubelet, error) {
	api, err := kubernetes.NewForConfig(config)
	if err != nil {
		return nil, err
	}
	k := &Kubelet{api: api, agentBinary: agentBinary, dir: dir, subnet: 1 + rand.IntN(250), pods: map[types.UID]*pod{}}
	informer := informers.NewSharedInformerFactory(api, 0).Core().V1().Pods().Informer()
	_, err = informer.AddEventHandler(cache.ResourceEventHandlerFuncs{
		AddFunc:    func(added any) { k.observe(ctx, added, false) },
		UpdateFunc: func(_, changed any) { k.observe(ctx, changed, false) },
		DeleteFunc: func(deleted any) { k.observe(ctx, deleted, true) },
	})
	go informer.RunWithContext(ctx)
	return k, err
}

// Wait returns when every pod's processes have ended, after the context of Start has.
func (k *Kubelet) Wait() {
	k.running.Wait()
}

// Kill ends a pod's container with all its processes, as the kernel does for memory on cgroup v2 when
// the reason is OOMKilled.
func (k *Kubelet) Kill(uid types.UID, reason string) {
	k.mutex.Lock()
	defer k.mutex.Unlock()
	k.pods[uid].kills <- reason
}

func (k *Kubelet) observe(ctx context.Context, object any, gone bool) {
	spec, ok := object.(*corev1.Pod)
	if !ok {
		return
	}
	k.mutex.Lock()
	defer k.mutex.Unlock()
	known := k.pods[spec.UID]
	if known == nil {
		number := k.addresses.Add(1)
		known = newPod(ctx, k, spec, fmt.Sprintf("127.%d.%d.%d", k.subnet, number/250, 1+number%250))
		k.pods[spec.UID] = known
		k.running.Go(known.run)
	}
	if gone {
		known.abandon()
	} else if spec.DeletionTimestamp != nil {
		known.terminate()
	}
}
