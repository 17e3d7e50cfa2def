package cli

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"regexp"
	"slices"

	"github.com/commandrun/commandrun/client"
)

// outsidePrefix is the start of a clean path that leads out of the working directory.
var outsidePrefix = regexp.MustCompile(`^(/|~(/|$)|(\.\.(/|$))+)`)

// copyArtifacts copies all of a run's, each to its own path below a directory.
func (e *environment) copyArtifacts(ctx context.Context, runs *client.Client, name, directory string) error {
	run, err := runs.Get(ctx, name)
	switch {
	case err != nil:
		return err
	case directory == "" || directory == "-":
		return errors.New("all of a run's artifacts need a directory as the target")
	case len(run.Spec.Artifacts) == 0:
		return fmt.Errorf("run %s has no artifacts: name them with --artifact when you start a run", run.Name)
	}
	var sources []string
	for _, artifact := range run.Spec.Artifacts {
		sources = append(sources, path.Clean(artifact))
	}
	slices.Sort(sources)
	var failures []error
	// copied has the source of each local path.
	copied := map[string]string{}
	for _, source := range slices.Compact(sources) {
		local := path.Clean(outsidePrefix.ReplaceAllString(source, ""))
		err := checkArtifactTarget(directory, local, source, copied)
		if err == nil {
			job := transfer{environment: e, bar: newProgressBar(e.ErrOut, "Waiting for run "+name)}
			job.files = runs.Artifacts(name).WithProgress(job.bar.add).WithNotices(job.notice)
			err = job.finish(job.files.Download(ctx, source, filepath.Join(directory, local)))
		}
		if failures = append(failures, err); err == nil {
			copied[local] = source
		} else if ctx.Err() != nil || !run.Finished() {
			break
		}
	}
	return errors.Join(failures...)
}

// checkArtifactTarget lets no artifact replace another, or lead one through a link that a pod has made.
func checkArtifactTarget(directory, local, source string, copied map[string]string) error {
	if earlier, taken := copied[local]; taken {
		return fmt.Errorf("%q and %q would both become %q in the target: copy them one at a time", earlier, source, local)
	}
	if !filepath.IsLocal(local) {
		return fmt.Errorf("%q is no name for a file here: copy it to one that you choose", source)
	}
	for part := filepath.FromSlash(local); part != "."; part = filepath.Dir(part) {
		if existing, err := os.Lstat(filepath.Join(directory, part)); err == nil && existing.Mode().Type() == fs.ModeSymlink {
			return fmt.Errorf("%q is a link, which may lead outside the target: remove it first", filepath.Join(directory, part))
		}
	}
	return nil
}
