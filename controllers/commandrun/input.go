package commandrun

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/commandrun/commandrun/api/v1alpha1"
	"github.com/commandrun/commandrun/internal/manager/budget"
	"github.com/commandrun/commandrun/internal/manager/objects"
	"github.com/commandrun/commandrun/internal/manager/obstacle"
	"github.com/commandrun/commandrun/internal/wire/agentapi"
)

const (
	// maxEnvBytes is what Linux gives a program's arguments and environment with the usual 8 MiB stack.
	maxEnvBytes = 2 << 20
	// An ordinary run names few objects, and reads them once before it has a pod and once after. That
	// is not charged to its namespace.
	freeSources, freeReads = 8, 2
)

// resolvedInput is a run's input with the values of its variables.
type resolvedInput struct {
	*objects.Input
	env []*agentapi.Variable
	// secrets are the keys that were read, as NAME/KEY.
	secrets []string
	// workspaceDir is the workingDir of its workspace.
	workspaceDir string
}

// resolveInput reads what the cache does not hold.
func (r *Reconciler) resolveInput(ctx context.Context, run *objects.Run, state *runState) (_ *resolvedInput, err error) {
	var defaults v1alpha1.CommandWorkspaceSpec
	if run.Spec.WorkspaceName != "" {
		workspace, err := r.Placer.WorkspaceOf(ctx, run)
		if err != nil {
			return nil, err
		}
		defaults = workspace.Spec
	}
	sources := int(run.Sources) + objects.CountSources(defaults.Env)
	input, cost := run.Input(), sources
	if input == nil {
		cost += run.Weight()
	}
	isFree := sources <= freeSources && state.reads < freeReads
	if cost > 0 && !isFree && !r.Requests.Spend(run.Namespace, cost) {
		return nil, budget.ErrRequests
	}
	state.reads++
	defer func() { state.envChecked = err == nil }()
	if input == nil {
		stored, err := objects.GetByUID[objects.Run](ctx, r.Store.Live, client.ObjectKeyFromObject(run), run.UID)
		if stored == nil {
			return nil, cmp.Or(err, error(obstacle.Waiting("the run has been deleted")))
		}
		input = stored.Input()
	}
	return r.resolveEnv(ctx, run.Namespace, &resolvedInput{Input: input, workspaceDir: defaults.WorkingDir}, slices.Concat(defaults.Env, input.Env))
}

func (r *Reconciler) resolveEnv(ctx context.Context, namespace string, resolved *resolvedInput, env []v1alpha1.EnvVar) (*resolvedInput, error) {
	values, size := newEnvReader(r.Store.Live, namespace, env), 0
	for _, variable := range env {
		source, key := objects.SourceOf(variable)
		value := []byte(variable.Value)
		if key != nil {
			var err error
			if value, err = values.read(ctx, source, key.Key); key.Optional && obstacle.IsWaiting(err) {
				continue
			} else if err != nil {
				return nil, err
			}
		}
		if size += len(value); size > maxEnvBytes {
			return nil, obstacle.Refused(fmt.Sprintf("the variables up to %s hold more than the %d bytes that Linux passes to a program", variable.Name, maxEnvBytes))
		}
		if source.Secret {
			resolved.secrets = append(resolved.secrets, string(source.Name)+"/"+key.Key)
		}
		resolved.env = append(resolved.env, &agentapi.Variable{Name: variable.Name, Value: value, Secret: source.Secret})
	}
	return resolved, nil
}

// envReader reads each Secret and ConfigMap once, so the manager neither lists nor caches any. It keeps
// only the keys that are wanted, and no more of those than a command could get.
type envReader struct {
	live      client.Reader
	namespace string
	wanted    map[objects.Source][]string
	sources   map[objects.Source]sourceData
	kept      int
}

type sourceData struct {
	values map[string][]byte
	err    error
}

func newEnvReader(live client.Reader, namespace string, env []v1alpha1.EnvVar) *envReader {
	reader := &envReader{live: live, namespace: namespace, wanted: map[objects.Source][]string{}, sources: map[objects.Source]sourceData{}}
	for _, variable := range env {
		if source, key := objects.SourceOf(variable); key != nil {
			reader.wanted[source] = append(reader.wanted[source], key.Key)
		}
	}
	return reader
}

func (e *envReader) read(ctx context.Context, source objects.Source, key string) ([]byte, error) {
	data, known := e.sources[source]
	if !known {
		if e.kept > maxEnvBytes {
			return nil, obstacle.Refused(fmt.Sprintf("the variables hold more than the %d bytes that Linux passes to a program", maxEnvBytes))
		}
		data.values, data.err = e.fetch(ctx, source)
		maps.DeleteFunc(data.values, func(key string, _ []byte) bool { return !slices.Contains(e.wanted[source], key) })
		for _, value := range data.values {
			e.kept += len(value)
		}
		e.sources[source] = data
	}
	value, found := data.values[key]
	if data.err == nil && !found {
		return nil, obstacle.Waiting(fmt.Sprintf("waiting for the key %q, which %q does not have", key, source.Name))
	}
	return value, data.err
}

func (e *envReader) fetch(ctx context.Context, source objects.Source) (map[string][]byte, error) {
	name := types.NamespacedName{Namespace: e.namespace, Name: string(source.Name)}
	if source.Secret {
		secret, err := objects.Usable[corev1.Secret](ctx, e.live, "Secret", name)
		if err != nil {
			return nil, err
		}
		return secret.Data, nil
	}
	configMap, err := objects.Usable[corev1.ConfigMap](ctx, e.live, "ConfigMap", name)
	if err != nil {
		return nil, err
	}
	values := map[string][]byte{}
	maps.Copy(values, configMap.BinaryData)
	for key, value := range configMap.Data {
		values[key] = []byte(value)
	}
	return values, nil
}
