package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"strings"

	"github.com/spf13/cobra"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/commandrun/commandrun/api/v1alpha1"
	"github.com/commandrun/commandrun/client"
	"github.com/commandrun/commandrun/internal/wire/archive"
)

// location is a path in a workspace, among a run's artifacts, or else on this machine.
type location struct{ workspace, run, path string }

func parseLocation(argument string) location {
	owner, remote, found := strings.Cut(argument, ":")
	name := runName(owner)
	switch {
	case !found || filepath.VolumeName(argument) != "" || len(validation.IsDNS1123Subdomain(name)) > 0:
		return location{path: argument}
	case name != owner:
		return location{run: name, path: remote}
	default:
		return location{workspace: name, path: remote}
	}
}

func (l location) isLocal() bool { return l.workspace+l.run == "" }

// remoteFiles are a workspace's files or a run's artifacts.
type remoteFiles interface {
	Stat(ctx context.Context, path string) (*client.FileInfo, error)
	Open(ctx context.Context, path string) (io.ReadCloser, error)
	Download(ctx context.Context, remote, local string) (skipped []string, err error)
	CopyTo(ctx context.Context, path string, target client.Files, targetPath string) (skipped []string, err error)
}

// transfer is one copy.
type transfer struct {
	*environment
	files remoteFiles
	bar   *progressBar
}

func newCp(env *environment) *cobra.Command {
	var runAs string
	command := &cobra.Command{
		Use:   "cp SOURCE... TARGET",
		Short: "Copy files and directories to, from or between workspaces, or from a run's artifacts",
		Long: "Copy files and directories to, from or between workspaces, as `cp -r` would, with their times. In WORKSPACE:PATH, a relative\n" +
			"path starts in the workspace's directory and ~ is its home. One side can be local, or - for a standard stream.\n" +
			"A source can also be run/RUN:PATH, for an artifact or something in it, or run/RUN: for all of them at their paths.",
		Example: `  kubectl cmdrun cp ./project notes.txt dev:
  kubectl cmdrun cp dev:project/report.html .
  kubectl cmdrun cp dev:project review:
  kubectl cmdrun cp run/nightly:coverage .`,
		RunE: func(command *cobra.Command, arguments []string) error {
			if len(arguments) < 2 {
				return errors.New("give one or more sources and a target")
			}
			return env.copyAll(command.Context(), arguments[:len(arguments)-1], parseLocation(arguments[len(arguments)-1]), v1alpha1.RunAs(runAs))
		},
	}
	command.Flags().StringVar(&runAs, "run-as", "", "Read and write as this user, where a run could: root, a name or UID[:GID]")
	return command
}

// copyAll goes on after a source that fails, as cp does.
func (e *environment) copyAll(ctx context.Context, sources []string, target location, runAs v1alpha1.RunAs) error {
	if err := checkSources(sources, target, runAs); err != nil {
		return err
	}
	runs, err := e.cluster.client()
	if err != nil {
		return err
	}
	// Several go into a directory.
	if len(sources) > 1 && target.path != "" {
		target.path = strings.TrimSuffix(target.path, "/") + "/"
	}
	var failures []error
	for _, argument := range sources {
		if failures = append(failures, e.copy(ctx, runs, runAs, parseLocation(argument), target)); ctx.Err() != nil {
			break
		}
	}
	return errors.Join(failures...)
}

func checkSources(sources []string, target location, runAs v1alpha1.RunAs) error {
	byName := map[string]string{}
	for _, source := range sources {
		name := path.Base(filepath.ToSlash(parseLocation(source).path))
		if earlier := cmp.Or(byName[name], source); earlier != source && within("", name) != "./." {
			return fmt.Errorf("%q and %q would both become %q in the target: copy them one at a time", earlier, source, name)
		}
		byName[name] = source
		switch from := parseLocation(source); {
		case target.run != "":
			return errors.New("a run's artifacts cannot be changed: copy into a workspace, or write a local name that has a colon as ./NAME")
		case from.isLocal() && target.isLocal():
			return errors.New("the sources or the target must be WORKSPACE:PATH; write a local name that has a colon as ./NAME")
		case len(sources) > 1 && (source == "-" || target == location{path: "-"}):
			return errors.New("- goes with a single source")
		case from.run != "" && target.isLocal() && runAs != "":
			return errors.New("--run-as goes only with a workspace")
		}
	}
	return nil
}

func (e *environment) copy(ctx context.Context, runs *client.Client, runAs v1alpha1.RunAs, source, target location) error {
	if source.run != "" && source.path == "" {
		if !target.isLocal() {
			return fmt.Errorf("name the artifact to copy into a workspace, as run/%s:PATH", source.run)
		}
		return e.copyArtifacts(ctx, runs, source.run, target.path)
	}
	workspace, waiting := cmp.Or(source.workspace, target.workspace), "Waiting for run "+source.run
	if workspace != "" {
		waiting = "Waiting for workspace " + workspace
	}
	job := transfer{environment: e, bar: newProgressBar(e.ErrOut, waiting)}
	files := runs.Files(workspace).As(runAs).WithProgress(job.bar.add).WithNotices(job.notice)
	if job.files = files; source.run != "" {
		job.files = runs.Artifacts(source.run).WithProgress(job.bar.add).WithNotices(job.notice)
	}
	if source.isLocal() {
		return job.finish(job.upload(ctx, files, source.path, target.path))
	}
	if !target.isLocal() {
		return job.finish(job.relay(ctx, source.path, runs.Files(target.workspace).As(runAs), target.path))
	}
	return job.finish(job.download(ctx, source.path, target.path))
}

func (t transfer) notice(text string) { notifyTo(t.bar.above(t.ErrOut), text) }

func (t transfer) finish(skipped []string, err error) error {
	t.bar.close()
	for _, name := range skipped {
		t.notify("left out %q, which is a FIFO, a socket or a device", name)
	}
	return err
}

func (t transfer) upload(ctx context.Context, to client.Files, local, remote string) ([]string, error) {
	if local == "-" {
		return nil, to.Write(ctx, remote, t.In, 0)
	}
	source, err := os.Stat(local)
	if err != nil {
		return nil, err
	}
	if source.Mode().IsRegular() {
		t.bar.total.Store(source.Size())
	}
	if remote, err = placeIn(ctx, to, remote, filepath.Base(local)); err != nil {
		return nil, err
	}
	return to.Upload(ctx, local, remote)
}

func (t transfer) relay(ctx context.Context, source string, to client.Files, target string) ([]string, error) {
	name, err := t.nameOf(ctx, source)
	if err == nil {
		target, err = placeIn(ctx, to, target, name)
	}
	if err != nil {
		return nil, err
	}
	return t.files.CopyTo(ctx, source, to, target)
}

// placeIn returns the path that something of that name gets when it is copied to target.
func placeIn(ctx context.Context, files client.Files, target, name string) (string, error) {
	existing, err := files.Stat(ctx, target)
	if err != nil && !apierrors.IsNotFound(err) {
		return "", err
	}
	if strings.HasSuffix(target, "/") || err == nil && existing.Type == client.TypeDirectory {
		return within(target, name), nil
	}
	return target, nil
}

// nameOf knows that the home directory is not called ~.
func (t transfer) nameOf(ctx context.Context, remote string) (string, error) {
	if name := path.Base(remote); path.Clean(remote) != "~" || name != "~" || strings.HasPrefix(remote, ".") {
		return name, nil
	}
	home, err := t.files.Stat(ctx, remote)
	if err != nil {
		return "", err
	}
	return path.Base(filepath.ToSlash(home.Name)), nil
}

func (t transfer) download(ctx context.Context, remote, local string) ([]string, error) {
	if local == "-" {
		return nil, t.print(ctx, remote)
	}
	if local == "" {
		return nil, errors.New("the target is empty: use . for the current directory")
	}
	if existing, err := os.Stat(local); os.IsPathSeparator(local[len(local)-1]) || err == nil && existing.IsDir() {
		name, err := t.nameOf(ctx, remote)
		if err != nil {
			return nil, err
		}
		local = within(local, name)
		// An earlier download may have put it there, and the user did not name it.
		if existing, err := os.Lstat(local); err == nil && existing.Mode().Type() == fs.ModeSymlink {
			return nil, fmt.Errorf("%q is a link, which may lead outside the target: remove it first", local)
		}
	}
	if t.bar.terminal != nil {
		if source, err := t.files.Stat(ctx, remote); err == nil {
			t.bar.total.Store(source.Size)
		}
	}
	return t.files.Download(ctx, remote, local)
}

func (t transfer) print(ctx context.Context, remote string) error {
	content, err := t.files.Open(ctx, remote)
	if err != nil {
		return err
	}
	defer content.Close()
	_, err = archive.Copy(t.bar.above(t.Out), content)
	return err
}

// within names an entry of directory. A source such as dir/. has no name, and fills directory itself.
func within(directory, name string) string {
	if name == ".." || name == "/" || name == string(filepath.Separator) {
		name = "."
	}
	return strings.TrimSuffix(cmp.Or(directory, "."), "/") + "/" + name
}
