package execution

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"strings"
	"time"

	"github.com/commandrun/commandrun/internal/pod/files"
	"github.com/commandrun/commandrun/internal/pod/spool"
	"github.com/commandrun/commandrun/internal/wire/agentapi"
	"github.com/commandrun/commandrun/internal/wire/archive"
	"github.com/commandrun/commandrun/internal/wire/podlayout"
)

const maxProblemBytes = 256

// copyPatience ends the copying before a manager would give the run up.
const copyPatience = 50 * time.Second

var (
	errTooLarge = errors.New("it is too large")
	errNoRoom   = errors.New("the pod keeps at most a quarter of its disk limit for the archive: raise resources.limits.ephemeral-storage")
	errTooSlow  = fmt.Errorf("copying the run's artifacts took over %v: keep fewer files", copyPatience)
)

// artifactWriter fills an artifact's spool, within the bounds that the run's artifacts share.
type artifactWriter struct {
	to       *spool.Spool
	left     int64
	deadline time.Time
	// refusal is the bound that it has met.
	refusal error
}

func (w *artifactWriter) Write(data []byte) (int, error) {
	switch {
	case w.to.Len()+int64(len(data)) > w.left:
		w.refusal = errTooLarge
	case time.Now().After(w.deadline):
		w.refusal = errTooSlow
	case w.to.Append(data) < len(data):
		w.refusal = errNoRoom
	default:
		return len(data), nil
	}
	return 0, w.refusal
}

// keepArtifacts copies them before the result is known, since the next run may change them.
func (e *Execution) keepArtifacts(ending *agentapi.Ending) {
	left, deadline := e.order.GetArchiveBytes(), time.Now().Add(copyPatience)
	for index, to := range e.artifacts {
		path := e.order.GetArtifacts()[index]
		kept, notice, err := e.copyArtifact(path, &artifactWriter{to: to, left: left, deadline: deadline})
		if err != nil {
			to.Close()
			if errors.Is(err, errTooLarge) {
				err = fmt.Errorf("%w: a run's artifacts may hold %d bytes together, by the chart's archive.maxBytes", err, e.order.GetArchiveBytes())
			}
			kept = &agentapi.Artifact{Problem: e.host.redact(describeLoss(path, err), maxProblemBytes)}
		} else if notice != "" {
			ending.Notices = append(ending.Notices, e.host.redact(fmt.Sprintf("in the artifact %q: %s", path, notice), maxProblemBytes))
		}
		left -= kept.GetBytes()
		ending.Artifacts = append(ending.Artifacts, kept)
	}
}

func (e *Execution) copyArtifact(path string, writer *artifactWriter) (kept *agentapi.Artifact, notice string, _ error) {
	if err := writer.to.CreateFile(); err != nil {
		return nil, "", err
	}
	kept = &agentapi.Artifact{}
	admit := func(info fs.FileInfo) error {
		kept.Directory, kept.Mode, kept.ModifiedUnix = info.IsDir(), uint32(info.Mode().Perm()), info.ModTime().Unix()
		if info.Mode().IsRegular() && info.Size() > writer.left {
			return errTooLarge
		}
		return nil
	}
	err := e.place.user.Do(func() error {
		return files.Snapshot(e.locateArtifact(path), writer, admit, func(next string) { notice = cmp.Or(notice, next) })
	})
	// One unreadable file does not cost a directory the others. A download fails after them.
	if errors.Is(err, archive.ErrNotWhole) {
		notice, err = err.Error(), nil
	}
	kept.Bytes = writer.to.Len()
	return kept, notice, cmp.Or(writer.refusal, err)
}

func describeLoss(path string, err error) string {
	if errors.Is(err, fs.ErrNotExist) && strings.ContainsAny(path, "*?") {
		return err.Error() + "; patterns are not expanded, so name the directory"
	}
	return err.Error()
}

func (e *Execution) locateArtifact(path string) string {
	switch {
	case podlayout.StartsAtHome(path):
		return e.place.user.Home + path[1:]
	case strings.HasPrefix(path, "/"):
		return path
	default:
		return e.place.dir + "/" + path
	}
}
