// Package objects is how the manager reads Kubernetes objects: so that none can break its cache, and none
// takes much room in it.
package objects

import (
	"encoding/json"
	"errors"
	"fmt"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	utiljson "k8s.io/apimachinery/pkg/util/json"
	utilruntime "k8s.io/apimachinery/pkg/util/runtime"
	clientgoscheme "k8s.io/client-go/kubernetes/scheme"
	registrationv1 "k8s.io/kube-aggregator/pkg/apis/apiregistration/v1"

	"github.com/commandrun/commandrun/api/v1alpha1"
	"github.com/commandrun/commandrun/internal/manager/obstacle"
)

// Scheme decodes our kinds into this package's types.
func Scheme() *runtime.Scheme {
	scheme := runtime.NewScheme()
	utilruntime.Must(errors.Join(clientgoscheme.AddToScheme(scheme), registrationv1.AddToScheme(scheme)))
	for kind, object := range map[string]runtime.Object{
		"CommandRun": &Run{}, "CommandRunList": &RunList{},
		"CommandPool": &Pool{}, "CommandPoolList": &PoolList{},
		"CommandWorkspace": &Workspace{}, "CommandWorkspaceList": &WorkspaceList{},
	} {
		scheme.AddKnownTypeWithName(v1alpha1.GroupVersion.WithKind(kind), object)
	}
	metav1.AddToGroupVersion(scheme, v1alpha1.GroupVersion)
	return scheme
}

// Decoding says how an object came from the API server. An earlier schema accepted values that Go cannot
// hold, and an informer stops at the first error, so decoding a spec or a status never fails.
type Decoding struct {
	// Unreadable is a refusal if part of the object could not be decoded. The rest is there.
	Unreadable error
	// StatusUnreadable is set if that part is in the status, which must then be left alone.
	StatusUnreadable bool
	// Size is that of the object's JSON.
	Size int32
}

func decode[Whole, Spec, Status any](data []byte, whole *Whole, meta *metav1.ObjectMeta, spec *Spec, status *Status) (Decoding, error) {
	decoding := Decoding{Size: int32(len(data))}
	var zero Whole
	*whole = zero
	if utiljson.Unmarshal(data, whole) == nil {
		return decoding, nil
	}
	parts := struct {
		Metadata *metav1.ObjectMeta `json:"metadata"`
		Spec     json.RawMessage    `json:"spec"`
		Status   json.RawMessage    `json:"status"`
	}{meta, []byte("{}"), []byte("{}")}
	if err := utiljson.Unmarshal(data, &parts); err != nil {
		return decoding, err
	}
	specErr, statusErr := utiljson.Unmarshal(parts.Spec, spec), utiljson.Unmarshal(parts.Status, status)
	decoding.StatusUnreadable = statusErr != nil
	decoding.Unreadable = obstacle.Refused(fmt.Sprintf("it holds a value that is out of range; correct that, or delete it: %.300v", errors.Join(specErr, statusErr)))
	return decoding, nil
}

// Run is a CommandRun.
type Run struct {
	v1alpha1.CommandRun
	Decoding `json:"-"`
	Summary  `json:"-"`
}

// Pool is a CommandPool.
type Pool struct {
	v1alpha1.CommandPool
	Decoding `json:"-"`
}

// Workspace is a CommandWorkspace. A clone's spec is the completed one.
type Workspace struct {
	v1alpha1.CommandWorkspace
	Decoding `json:"-"`
}

// UnmarshalJSON implements json.Unmarshaler.
func (r *Run) UnmarshalJSON(data []byte) (err error) {
	r.Summary = Summary{}
	r.Decoding, err = decode(data, &r.CommandRun, &r.ObjectMeta, &r.Spec, &r.Status)
	return err
}

// UnmarshalJSON implements json.Unmarshaler.
func (p *Pool) UnmarshalJSON(data []byte) (err error) {
	p.Decoding, err = decode(data, &p.CommandPool, &p.ObjectMeta, &p.Spec, &p.Status)
	return err
}

// UnmarshalJSON implements json.Unmarshaler.
func (w *Workspace) UnmarshalJSON(data []byte) (err error) {
	w.Decoding, err = decode(data, &w.CommandWorkspace, &w.ObjectMeta, &w.Spec, &w.Status)
	if clone := w.Status.Clone; clone != nil && w.Spec.CloneFrom != "" {
		own := w.Spec
		w.Spec = *clone.Spec.DeepCopy()
		w.Spec.SuspendAfterIdleSeconds, w.Spec.DeleteAfterIdleSeconds = own.SuspendAfterIdleSeconds, own.DeleteAfterIdleSeconds
	}
	return err
}

// DeepCopy returns a copy that may be changed.
func (r *Run) DeepCopy() *Run { return &Run{*r.CommandRun.DeepCopy(), r.Decoding, r.Summary} }

// DeepCopy returns a copy that may be changed.
func (p *Pool) DeepCopy() *Pool { return &Pool{*p.CommandPool.DeepCopy(), p.Decoding} }

// DeepCopy returns a copy that may be changed.
func (w *Workspace) DeepCopy() *Workspace {
	return &Workspace{*w.CommandWorkspace.DeepCopy(), w.Decoding}
}

// DeepCopyObject implements runtime.Object.
func (r *Run) DeepCopyObject() runtime.Object { return r.DeepCopy() }

// DeepCopyObject implements runtime.Object.
func (p *Pool) DeepCopyObject() runtime.Object { return p.DeepCopy() }

// DeepCopyObject implements runtime.Object.
func (w *Workspace) DeepCopyObject() runtime.Object { return w.DeepCopy() }

// RunList is a CommandRunList.
type RunList = list[Run, *Run]

// PoolList is a CommandPoolList.
type PoolList = list[Pool, *Pool]

// WorkspaceList is a CommandWorkspaceList.
type WorkspaceList = list[Workspace, *Workspace]

type list[T any, P interface {
	*T
	DeepCopy() *T
}] struct {
	metav1.TypeMeta `json:",inline"`
	metav1.ListMeta `json:"metadata"`
	Items           []T `json:"items"`
}

// DeepCopyObject implements runtime.Object.
func (l *list[T, P]) DeepCopyObject() runtime.Object {
	copied := &list[T, P]{TypeMeta: l.TypeMeta, ListMeta: *l.DeepCopy()}
	for index := range l.Items {
		copied.Items = append(copied.Items, *P(&l.Items[index]).DeepCopy())
	}
	return copied
}
