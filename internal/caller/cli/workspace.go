package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/spf13/cobra"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/api/resource"
	"k8s.io/apimachinery/pkg/fields"

	"github.com/commandrun/commandrun/api/v1alpha1"
	"github.com/commandrun/commandrun/client"
	"github.com/commandrun/commandrun/internal/backoff"
)

func newWorkspace(env *environment) *cobra.Command {
	command := &cobra.Command{
		Use: "workspace", Short: "Create and delete workspaces", Args: exactly(0, "create or delete; kubectl get cmdws lists them"),
		RunE: func(command *cobra.Command, _ []string) error { return command.Help() },
	}
	command.AddCommand(newWorkspaceCreate(env), newWorkspaceDelete(env))
	return command
}

type workspaceCreateVerb struct {
	*environment
	place
	envFlags
	// direct has the fields that a flag sets as they are.
	direct                            v1alpha1.CommandWorkspaceSpec
	storage, storageClass             string
	suspendAfterIdle, deleteAfterIdle deadline
	wait, dryRun                      bool
}

func newWorkspaceCreate(env *environment) *cobra.Command {
	verb := &workspaceCreateVerb{environment: env}
	command := &cobra.Command{
		Use:   "create NAME (--image IMAGE | --template NAME | --from KIND/NAME | --pool NAME | --clone-from NAME)",
		Short: "Create a workspace, and wait until it is ready",
		Example: `  kubectl cmdrun workspace create dev --image debian:12 --delete-after-idle 8h
  kubectl cmdrun workspace create notes --image python:3.15 --storage 10Gi --suspend-after-idle 15m
  kubectl cmdrun workspace create attempt --clone-from dev`,
		Args:              exactly(1, "the new workspace's name"),
		ValidArgsFunction: cobra.NoFileCompletions,
		RunE:              verb.run,
	}
	verb.addPodFlags(command, &env.cluster)
	verb.envFlags.addFlags(command)
	flags := command.Flags()
	flags.StringVar((*string)(&verb.direct.CloneFrom), "clone-from", "", "Start with a copy of this workspace's kept directories, and with its settings")
	completeFlag(command, "clone-from", env.cluster.completeNames(ownAPI, "commandworkspaces"))
	flags.StringVar(&verb.direct.WorkingDir, "workdir", "", "Directory in which its runs start")
	flags.StringArrayVar(&verb.direct.KeepPaths, "keep", nil, "Make this `DIRECTORY` last as /workspace does; may be repeated")
	flags.StringVar(&verb.storage, "storage", "", "Keep its files on a volume of this `SIZE`, such as 10Gi")
	flags.StringVar(&verb.storageClass, "storage-class", "", "That volume's class (default: the cluster's)")
	flags.Var(&verb.suspendAfterIdle, "suspend-after-idle", "Stop its pod after this long without use; needs --storage")
	flags.Var(&verb.deleteAfterIdle, "delete-after-idle", "Delete it, with its files, after this long without use")
	flags.BoolVar(&verb.wait, "wait", true, "Wait until it is ready")
	flags.BoolVar(&verb.dryRun, "dry-run", false, "Print the manifest instead of creating it")
	return command
}

func (v *workspaceCreateVerb) spec() (v1alpha1.CommandWorkspaceSpec, error) {
	spec := v.direct
	spec.Workload, spec.PoolName = v.workload(), v1alpha1.ObjectName(v.pool)
	spec.SuspendAfterIdleSeconds, spec.DeleteAfterIdleSeconds = v.suspendAfterIdle.value, v.deleteAfterIdle.value
	if v.storage != "" {
		size, err := resource.ParseQuantity(v.storage)
		if err != nil || size.Value() < 1<<20 {
			return spec, fmt.Errorf("--storage %q is not a usable size: write it as 512Mi or 10Gi", v.storage)
		}
		if spec.Storage = (&v1alpha1.Storage{Size: size}); v.storageClass != "" {
			spec.Storage.StorageClassName = &v.storageClass
		}
	} else if v.storageClass != "" || v.suspendAfterIdle.given {
		return spec, errors.New("--storage-class and --suspend-after-idle go only with --storage")
	}
	var placeErr, envErr error
	switch {
	case v.isNewPod() || v.pool != "":
		spec.Runner, placeErr = v.runner()
	case spec.CloneFrom != "" && v.container == "":
		spec.Runner, placeErr = v.uncheckedRunner()
	default:
		return spec, errors.New("say what its pod is made from: --image, --template, --from, --pool or --clone-from")
	}
	spec.Env, envErr = v.variables()
	return spec, errors.Join(placeErr, envErr)
}

func (v *workspaceCreateVerb) run(command *cobra.Command, arguments []string) error {
	ctx, name := command.Context(), arguments[0]
	spec, err := v.spec()
	if err != nil {
		return err
	}
	if v.dryRun {
		return formatYAML.print(v.Out, &v1alpha1.CommandWorkspace{
			APIVersion: v1alpha1.GroupVersion.String(), Kind: "CommandWorkspace",
			Name: name, Namespace: v.cluster.overrides.Context.Namespace, Spec: spec,
		})
	}
	runs, err := v.cluster.client()
	if err != nil {
		return err
	}
	// The clone itself would wait for a source that does not exist.
	if spec.CloneFrom != "" {
		if _, err := runs.GetWorkspace(ctx, string(spec.CloneFrom)); err != nil {
			return err
		}
	}
	workspace, err := runs.CreateWorkspace(ctx, name, spec)
	if err == nil && v.wait {
		err = v.await(ctx, runs, workspace.Name)
	}
	if err == nil {
		_, err = fmt.Fprintln(v.Out, workspace.Name)
	}
	return err
}

// await gives up when a run would, and shows what the workspace waits for meanwhile.
func (v *workspaceCreateVerb) await(ctx context.Context, runs *client.Client, name string) error {
	const glance, patience = 5 * time.Second, 5 * time.Minute
	for began, told := time.Now(), ""; ; {
		bounded, cancel := context.WithTimeout(ctx, glance)
		workspace, err := runs.WaitWorkspace(bounded, name)
		cancel()
		if ctx.Err() == nil && errors.Is(err, context.DeadlineExceeded) {
			workspace, err = runs.GetWorkspace(ctx, name)
		}
		if err != nil {
			return fmt.Errorf("%w\nThe workspace was created; to remove it: kubectl cmdrun workspace delete -n %s %s", err, runs.Namespace(), name)
		}
		ready := workspace.Readiness()
		cause := cmp.Or(ready.Message, "no manager has seen it yet")
		switch {
		case ready.Reason == v1alpha1.ReasonReady || ready.Reason == v1alpha1.ReasonSuspended:
			if ready.Message != "" {
				v.notify("%s: notice: %s", name, ready.Message)
			}
			return nil
		case time.Since(began) > patience:
			return fmt.Errorf("workspace %s was created, but is not ready after %v: %s", name, patience, cause)
		case cause != told:
			told = cause
			v.notify("%s: %s", name, cause)
		}
	}
}

// awaitUploads waits for what the workspace's pod alone has. Whoever may not list runs is not held up.
func awaitUploads(ctx context.Context, runs *client.Client, workspace string) error {
	const pause = 200 * time.Millisecond
	for run, err := range runs.List(ctx, client.ListOptions{FieldSelector: fields.OneTermEqualSelector("spec.workspaceName", workspace).String()}) {
		for ; err == nil && run.AwaitsArchive(); run, err = runs.Get(ctx, run.Name) {
			if meta.FindStatusCondition(run.Status.Conditions, v1alpha1.ConditionArchived).Reason == v1alpha1.ReasonStoreFailing {
				return fmt.Errorf("run %s has output or artifacts that the archive does not have yet, because its store fails: "+
					"wait for that, or delete workspace %s with --force and lose them", run.Name, workspace)
			}
			if err := backoff.Sleep(ctx, pause); err != nil {
				return err
			}
		}
	}
	return nil
}

func newWorkspaceDelete(env *environment) *cobra.Command {
	var force bool
	command := &cobra.Command{
		Use:               "delete NAME...",
		Short:             "Delete workspaces with their files, and end their runs",
		Args:              cobra.MinimumNArgs(1),
		ValidArgsFunction: env.cluster.completeNames(ownAPI, "commandworkspaces"),
		RunE: func(command *cobra.Command, arguments []string) error {
			runs, err := env.cluster.client()
			if err != nil {
				return err
			}
			var failures []error
			for _, argument := range arguments {
				name := withoutKind(argument, "commandworkspace", "cmdws")
				if err = deleteWorkspace(command.Context(), runs, name, force); err == nil {
					_, err = fmt.Fprintln(env.Out, name, "deleted")
				}
				failures = append(failures, err)
			}
			return errors.Join(failures...)
		},
	}
	command.Flags().BoolVar(&force, "force", false, "Do not wait for the archive to take its runs' output and artifacts")
	return command
}

func deleteWorkspace(ctx context.Context, runs *client.Client, name string, force bool) error {
	if !force {
		if err := awaitUploads(ctx, runs, name); err != nil {
			return err
		}
	}
	return runs.DeleteWorkspace(ctx, name)
}
