package controllers

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/commandrun/commandrun/api/v1alpha1"
	"github.com/commandrun/commandrun/internal/manager/obstacle"
	"github.com/commandrun/commandrun/internal/wire/agentapi"
)

// maxEnvBytes is what Linux gives a program's arguments and environment with the usual 8 MiB stack.
const maxEnvBytes = 2 << 20

// usable returns an object only if its owner has opened it to runs. The manager can read objects that
// the run's creator cannot, and must not lend that right.
func usable[T any, P pointerTo[T]](ctx context.Context, reader client.Reader, kind string, name types.NamespacedName) (P, error) {
	object, err := get[T, P](ctx, reader, name)
	switch {
	case err != nil:
		return nil, err
	case object == nil:
		return nil, obstacle.Waiting(fmt.Sprintf("waiting for the %s %q, which does not exist", kind, name.Name))
	case object.GetLabels()[v1alpha1.UsableLabel] != "true":
		return nil, obstacle.Refused(fmt.Sprintf(
			"the %s %q is not open to runs; to open it to everyone who may create runs here: kubectl label -n %s %s %s %s=true",
			kind, name.Name, name.Namespace, strings.ToLower(kind), name.Name, v1alpha1.UsableLabel))
	default:
		return object, nil
	}
}

// envSource is a Secret or a ConfigMap.
type envSource struct {
	name   types.NamespacedName
	secret bool
}

type envData struct {
	values map[string][]byte
	err    error
}

// resolveEnv reads Secrets and ConfigMaps as it needs them, so the manager neither lists nor caches any.
func (c *core) resolveEnv(ctx context.Context, run *v1alpha1.CommandRun) ([]*agentapi.Variable, error) {
	var env []*agentapi.Variable
	read, size := map[envSource]envData{}, 0
	for _, variable := range run.Spec.Env {
		resolved := &agentapi.Variable{Name: variable.Name, Value: []byte(variable.Value)}
		if from := variable.ValueFrom; from != nil {
			ref := cmp.Or(from.SecretKeyRef, from.ConfigMapKeyRef)
			source := envSource{sibling(run, ref.Name), from.SecretKeyRef != nil}
			if _, known := read[source]; !known {
				read[source] = c.readEnvSource(ctx, source)
			}
			value, err := read[source].lookUp(ref)
			if ref.Optional && obstacle.IsWaiting(err) {
				continue
			}
			if err != nil {
				return nil, err
			}
			resolved.Value, resolved.Secret = value, source.secret
		}
		if size += len(resolved.GetValue()); size > maxEnvBytes {
			return nil, obstacle.Refused(fmt.Sprintf("the variables up to %s hold more than the %d bytes that Linux passes to a program", variable.Name, maxEnvBytes))
		}
		env = append(env, resolved)
	}
	return env, nil
}

func (c *core) readEnvSource(ctx context.Context, source envSource) envData {
	if source.secret {
		secret, err := usable[corev1.Secret](ctx, c.live, "Secret", source.name)
		if err != nil {
			return envData{err: err}
		}
		return envData{values: secret.Data}
	}
	configMap, err := usable[corev1.ConfigMap](ctx, c.live, "ConfigMap", source.name)
	if err != nil {
		return envData{err: err}
	}
	values := map[string][]byte{}
	maps.Copy(values, configMap.BinaryData)
	for key, value := range configMap.Data {
		values[key] = []byte(value)
	}
	return envData{values: values}
}

func (d envData) lookUp(ref *v1alpha1.KeyRef) ([]byte, error) {
	value, found := d.values[ref.Key]
	if d.err == nil && !found {
		return nil, obstacle.Waiting(fmt.Sprintf("waiting for the key %q, which %q does not have", ref.Key, ref.Name))
	}
	return value, d.err
}
