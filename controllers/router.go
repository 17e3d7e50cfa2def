package controllers

import (
	"context"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/commandrun/commandrun/internal/manager/objects"
	"github.com/commandrun/commandrun/internal/manager/placement"
	"github.com/commandrun/commandrun/internal/manager/reconciling"
	"github.com/commandrun/commandrun/internal/manager/runnerpod"
	"github.com/commandrun/commandrun/internal/manager/sessions"
)

// router passes a change of a pod or its agent on to the controllers that it concerns. No controller has
// another's queue.
type router struct {
	lifetime context.Context
	store    objects.Store
	sessions *sessions.Registry
	placer   *placement.Placer

	runs, pools, workspaces, pods reconciling.Trigger
}

func (r *router) enqueue(ref objects.Ref) {
	switch ref.Role {
	case runnerpod.RoleRun:
		r.runs.Enqueue(ref.NamespacedName)
	case runnerpod.RolePool:
		r.pools.Enqueue(ref.NamespacedName)
	case runnerpod.RoleWorkspace:
		r.workspaces.Enqueue(ref.NamespacedName)
	}
}

func (r *router) podChanged(ctx context.Context, pod *corev1.Pod) error {
	owner := objects.OwnerOf(pod)
	r.enqueue(owner)
	r.placer.Advance(owner)
	if occupant, occupied := r.sessions.View(pod).Occupant(pod); occupied {
		r.enqueue(objects.NewRef(occupant.Role, pod.Namespace, occupant.Name))
	}
	runs, err := r.store.RunsOn(ctx, pod)
	for index := range runs {
		r.runs.Enqueue(client.ObjectKeyFromObject(&runs[index]))
	}
	return err
}

// AgentChanged implements sessions.Listener.
func (r *router) AgentChanged(name types.NamespacedName) {
	r.pods.Enqueue(name)
	// A pod that is no longer in the cache has had its own event.
	pod, err := objects.Get[corev1.Pod](r.lifetime, r.store, name)
	if pod != nil {
		err = r.podChanged(r.lifetime, pod)
	}
	reconciling.LogMissed(r.lifetime, name, err)
}

// RunReported implements sessions.Listener.
func (r *router) RunReported(pod types.NamespacedName, run string) {
	r.runs.Enqueue(types.NamespacedName{Namespace: pod.Namespace, Name: run})
	r.pods.Enqueue(pod)
}
