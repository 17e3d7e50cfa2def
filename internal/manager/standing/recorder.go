package standing

import (
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/client-go/util/retry"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/log"

	"github.com/commandrun/commandrun/api/v1alpha1"
	"github.com/commandrun/commandrun/internal/backoff"
	"github.com/commandrun/commandrun/internal/manager/objects"
)

// +kubebuilder:rbac:namespace=system,groups="",resources=configmaps,verbs=get;create;update

// RecordName is that of the ConfigMap.
const RecordName = "commandrun-bindings"

const (
	recordKey = "bindings.json"
	// Further workspaces do without, so that the record stays cheap to read.
	maxBindings, maxOfNamespace = 256, 64
	// settled is longer than the API server lets a create take after it has set the creation time.
	settled = 2 * time.Minute
	// writePause lets one write serve many workspaces.
	writePause = 250 * time.Millisecond
	patience   = 5 * time.Second
)

// Start implements manager.Runnable. It records the bindings that runs ask for, and withdraws them when ctx
// ends, so that the next manager has no run to doubt.
func (b *Bindings) Start(ctx context.Context) error {
	for ctx.Err() == nil {
		select {
		case <-ctx.Done():
		case <-b.wake:
			b.try(ctx, b.renew)
			_ = backoff.Sleep(ctx, writePause)
		}
	}
	b.try(ctx, func(ctx context.Context) error {
		return retry.RetryOnConflict(retry.DefaultRetry, func() error {
			return b.change(ctx, func(all record) { b.withdraw(all, func(string, binding) bool { return true }) })
		})
	})
	return nil
}

// try leaves a failure to the next run, which asks again.
func (b *Bindings) try(ctx context.Context, step func(context.Context) error) {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), patience)
	defer cancel()
	if err := objects.IgnoreStale(step(ctx)); err != nil {
		log.FromContext(ctx).Error(err, "Cannot update the standing bindings")
	}
}

func (b *Bindings) renew(ctx context.Context) error {
	b.mutex.Lock()
	wanted := b.wanted
	b.wanted = record{}
	b.mutex.Unlock()
	var now time.Time
	var namespace string
	for key, want := range wanted {
		if created := want.CreatedBefore.Add(-term); created.After(now) {
			now, namespace = created, namespaceOf(key)
		}
	}
	if len(wanted) == 0 {
		return nil
	}
	var own record
	err := b.change(ctx, func(all record) {
		b.dropAbandoned(ctx, all, now)
		b.withdraw(all, func(key string, held binding) bool {
			want, isWanted := wanted[key]
			return held.CreatedBefore.Before(now) || (isWanted && want.Agent != held.Agent)
		})
		all.add(wanted)
		own = maps.Clone(all)
		maps.DeleteFunc(own, func(_ string, held binding) bool { return held.Holder != b.holder })
	})
	if err != nil || b.holds(own) {
		return err
	}
	// No run has this name, so the answer is only the current version.
	var none objects.RunList
	if err := b.store.Live.List(ctx, &none, client.InNamespace(namespace), client.MatchingFields{"metadata.name": "-"}); err != nil {
		return err
	}
	b.mutex.Lock()
	defer b.mutex.Unlock()
	b.own, b.barrier = own, none.ResourceVersion
	return nil
}

func (b *Bindings) holds(own record) bool {
	b.mutex.Lock()
	defer b.mutex.Unlock()
	return maps.EqualFunc(b.own, own, binding.equals)
}

func (b binding) equals(other binding) bool {
	return b.Agent == other.Agent && b.Holder == other.Holder && b.CreatedBefore.Equal(other.CreatedBefore)
}

// add extends bindings and makes new ones as far as there is room. It replaces none.
func (r record) add(wanted record) {
	counts := map[string]int{}
	for key := range r {
		counts[namespaceOf(key)]++
	}
	for key, want := range wanted {
		held, exists := r[key]
		switch namespace := namespaceOf(key); {
		case !exists && len(r) < maxBindings && counts[namespace] < maxOfNamespace:
			counts[namespace]++
			r[key] = want
		case held.Holder == want.Holder && held.Agent == want.Agent && want.CreatedBefore.After(held.CreatedBefore):
			r[key] = want
		}
	}
}

// withdraw stops using this manager's bindings that are unwanted. It takes them out, or cuts them back to the
// started runs that rest on them.
func (b *Bindings) withdraw(all record, isUnwanted func(string, binding) bool) {
	b.mutex.Lock()
	defer b.mutex.Unlock()
	needed := map[string]time.Time{}
	for _, started := range b.started {
		if key, until := keyOf(started.Run), started.Run.CreationTimestamp.Add(time.Second); until.After(needed[key]) {
			needed[key] = until
		}
	}
	maps.DeleteFunc(b.own, isUnwanted)
	for key, held := range all {
		if held.Holder != b.holder || !isUnwanted(key, held) {
			continue
		}
		delete(b.own, key)
		if held.CreatedBefore = needed[key]; held.CreatedBefore.IsZero() {
			delete(all, key)
		} else {
			all[key] = held
		}
	}
}

// dropAbandoned takes out a few bindings of other managers that cover no run, and never will.
func (b *Bindings) dropAbandoned(ctx context.Context, all record, now time.Time) {
	// A slow namespace must leave time for the write.
	ctx, cancel := context.WithTimeout(ctx, patience/2)
	defer cancel()
	left := 4
	for key, held := range all {
		if held.Holder == b.holder || now.Sub(held.CreatedBefore) < settled || left == 0 {
			continue
		}
		left--
		const most = 25
		namespace, workspace, _ := strings.Cut(key, "/")
		var pending objects.RunList
		err := b.store.Live.List(ctx, &pending, client.InNamespace(namespace), client.Limit(most),
			client.MatchingFields{"spec.workspaceName": workspace, "status.verdict": v1alpha1.ReasonPending})
		if err == nil && pending.Continue == "" && !slices.ContainsFunc(pending.Items, func(run objects.Run) bool { return MayCover(&run) && held.covers(&run) }) {
			delete(all, key)
		}
	}
}

func namespaceOf(key string) string {
	namespace, _, _ := strings.Cut(key, "/")
	return namespace
}

// change stores what edit makes of the record, unless another manager has changed it meanwhile.
func (b *Bindings) change(ctx context.Context, edit func(record)) error {
	stored, all, err := b.load(ctx)
	if err != nil {
		return err
	}
	before := maps.Clone(all)
	if edit(all); maps.EqualFunc(all, before, binding.equals) {
		return nil
	}
	encoded, err := json.Marshal(all)
	if err != nil {
		return err
	}
	if stored.Data = map[string]string{recordKey: string(encoded)}; stored.ResourceVersion == "" {
		return b.store.Create(ctx, stored)
	}
	return b.store.Update(ctx, stored)
}

func (b *Bindings) load(ctx context.Context) (*corev1.ConfigMap, record, error) {
	stored, all := &corev1.ConfigMap{}, record{}
	stored.Namespace, stored.Name = b.namespace, RecordName
	err := client.IgnoreNotFound(b.store.Live.Get(ctx, client.ObjectKeyFromObject(stored), stored))
	if encoded := stored.Data[recordKey]; err == nil && encoded != "" {
		err = json.Unmarshal([]byte(encoded), &all)
	}
	if err != nil {
		return nil, nil, fmt.Errorf("reading the manager's ConfigMap %s: %w", RecordName, err)
	}
	return stored, all, nil
}
