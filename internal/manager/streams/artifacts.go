package streams

import (
	"archive/tar"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net/http"
	"path"
	"strconv"
	"strings"

	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/commandrun/commandrun/api/v1alpha1"
	"github.com/commandrun/commandrun/internal/manager/bucket"
	"github.com/commandrun/commandrun/internal/manager/objects"
	"github.com/commandrun/commandrun/internal/wire/archive"
	"github.com/commandrun/commandrun/internal/wire/streamapi"
)

// artifactReader reads one artifact: from the pod while the run waits for the archive, and from there afterwards.
type artifactReader struct {
	backend
	ctx   context.Context
	run   *objects.Run
	index int
}

// serveArtifacts answers as a workspace's files do.
func (b backend) serveArtifacts(response http.ResponseWriter, request *http.Request) error {
	ctx, key, query, endpoint := request.Context(), keyOf(request), request.URL.Query(), "/"+request.PathValue("endpoint")
	if endpoint != streamapi.AgentFilesPath && endpoint != streamapi.FilesStatPath && endpoint != streamapi.FilesTarPath {
		return newFailure(http.StatusNotFound, key.Name, "a run's proxy serves files, and below that stat and tar")
	}
	run, err := b.readWithoutOutput(ctx, key, types.UID(query.Get(streamapi.ParamUID)))
	if err != nil {
		return err
	}
	asked := query.Get(streamapi.ParamPath)
	index, inner, err := locateArtifact(run, asked)
	if err != nil {
		return err
	}
	reader := &artifactReader{backend: b, ctx: ctx, run: run, index: index}
	err = reader.serve(response, endpoint, inner)
	switch {
	case errors.Is(err, fs.ErrNotExist):
		return newFailure(http.StatusNotFound, key.Name, fmt.Sprintf("the artifact %q has no %q", run.Status.Artifacts[index].Path, inner))
	case errors.Is(err, archive.ErrNotWhole) || errors.Is(err, archive.ErrBadArchive) || errors.Is(err, errWrongType):
		return newFailure(http.StatusConflict, key.Name, fmt.Sprintf("%q: %.500s", asked, err.Error()))
	}
	return err
}

func (b backend) readWithoutOutput(ctx context.Context, key client.ObjectKey, uid types.UID) (*objects.Run, error) {
	run := &objects.Run{}
	err := read(ctx, b.Live, key, uid, run)
	run.Spec, run.Status.Stdout, run.Status.Stderr, run.Annotations, run.ManagedFields = v1alpha1.CommandRunSpec{Artifacts: run.Spec.Artifacts}, nil, nil, nil, nil
	return run, err
}

// locateArtifact returns the artifact that a path is or lies in, and the path within it, which is "." for itself.
func locateArtifact(run *objects.Run, asked string) (index int, inner string, _ error) {
	if !run.Finished() {
		return 0, "", newFailure(http.StatusConflict, run.Name, fmt.Sprintf("run %s is %s, and its artifacts are kept when it ends", run.Name, run.Reason()))
	}
	asked, index = path.Clean(asked), -1
	problem := fmt.Sprintf("run %s has no artifact %q: its spec names %q", run.Name, asked, run.Spec.Artifacts)
	if len(run.Status.Artifacts) == 0 && len(run.Spec.Artifacts) > 0 {
		problem = fmt.Sprintf("run %s has no artifacts, because its command did not start", run.Name)
	}
	for candidate, artifact := range run.Status.Artifacts {
		rest, within := relativeTo(path.Clean(artifact.Path), asked)
		switch {
		case within && artifact.Problem != "":
			problem = fmt.Sprintf("the artifact %q was not kept: %s", artifact.Path, artifact.Problem)
		case within && (rest == "." || artifact.Directory) && (index < 0 || rest == "." || (inner != "." && len(rest) < len(inner))):
			index, inner = candidate, rest
		}
	}
	if index < 0 {
		return 0, "", newFailure(http.StatusNotFound, run.Name, problem)
	}
	return index, inner, nil
}

func relativeTo(directory, name string) (rest string, within bool) {
	switch {
	case name == directory:
		return ".", true
	case directory == ".":
		return name, fs.ValidPath(name)
	default:
		return strings.CutPrefix(name, directory+"/")
	}
}

var errWrongType = errors.New("it has the wrong type")

// serve returns an error only before it has begun its answer.
func (r *artifactReader) serve(response http.ResponseWriter, endpoint, inner string) error {
	content := archive.NewSeeker(r.open)
	defer func() { _ = content.Close() }()
	info, file, err := r.find(content, inner)
	switch {
	case err != nil:
		return err
	case endpoint == streamapi.FilesStatPath:
		writeObject(response, http.StatusOK, info)
		return nil
	case info.Type == streamapi.TypeSymlink:
		return fmt.Errorf("%w: a link to %q; copy that, or the directory above it", errWrongType, info.Target)
	case info.Type == streamapi.TypeSpecial || (info.Type == streamapi.TypeDirectory) != (endpoint == streamapi.FilesTarPath):
		return fmt.Errorf("%w: %s", errWrongType, info.Type)
	}
	if err := content.Connect(); err != nil {
		return err
	}
	response.Header().Set("Content-Type", streamapi.BinaryContentType)
	if info.Type == streamapi.TypeDirectory && inner != "." {
		err = archive.Subtree(response, r.open, inner)
	} else {
		if inner == "." {
			info.Size = r.run.Status.Artifacts[r.index].Bytes
		}
		response.Header().Set("Content-Length", strconv.FormatInt(info.Size, 10))
		_, err = archive.Copy(response, io.LimitReader(file, info.Size))
	}
	if err != nil {
		panic(http.ErrAbortHandler)
	}
	return nil
}

func (r *artifactReader) find(content *archive.Seeker, inner string) (streamapi.FileInfo, io.Reader, error) {
	if inner == "." {
		artifact := r.run.Status.Artifacts[r.index]
		info := streamapi.FileInfo{Name: path.Base(artifact.Path), Type: streamapi.TypeFile, Size: artifact.Bytes, Mode: fs.FileMode(artifact.Mode).Perm()}
		if artifact.Modified != nil {
			info.Modified = artifact.Modified.UTC()
		}
		if artifact.Directory {
			info.Type, info.Size = streamapi.TypeDirectory, 0
		}
		return info, content, nil
	}
	header, file, err := archive.Find(content, inner)
	if err != nil {
		return streamapi.FileInfo{}, nil, err
	}
	kinds := map[byte]streamapi.FileType{tar.TypeReg: streamapi.TypeFile, tar.TypeDir: streamapi.TypeDirectory, tar.TypeSymlink: streamapi.TypeSymlink}
	info := streamapi.FileInfo{
		Name: path.Base(inner), Type: kinds[header.Typeflag], Size: header.Size, Mode: header.FileInfo().Mode().Perm(), Modified: header.ModTime.UTC(),
		Sparse: archive.IsSparseEntry(header), Target: header.Linkname,
	}
	if info.Type == "" {
		info.Type = streamapi.TypeSpecial
	}
	return info, file, nil
}

// open is an archive.Opener.
func (r *artifactReader) open(offset int64) (io.ReadCloser, error) {
	if offset >= r.run.Status.Artifacts[r.index].Bytes {
		return http.NoBody, nil
	}
	if r.run.AwaitsArchive() {
		from := http.Header{"Range": {fmt.Sprintf("bytes=%d-", offset)}}
		answer, err := r.askAboutRun(r.ctx, r.run, question{method: http.MethodGet, path: "artifacts/" + strconv.Itoa(r.index), header: from})
		if err == nil {
			return answer.Body, nil
		}
		r.awaitArchive(r.ctx, r.run)
		latest, readErr := r.readWithoutOutput(r.ctx, client.ObjectKeyFromObject(r.run), r.run.UID)
		switch {
		case readErr != nil:
			return nil, readErr
		case latest.AwaitsArchive() && isAbsent(err):
			return nil, newFailure(http.StatusFailedDependency, r.run.Name, "the artifact's pod no longer has it, and the archive's store fails: it is lost unless it had arrived there")
		case latest.AwaitsArchive():
			return nil, fmt.Errorf("the artifact is not in the archive yet, and its pod does not answer: %s", err.Error())
		}
		r.run = latest
	}
	if artifact := r.run.Status.Artifacts[r.index]; artifact.Problem != "" || r.run.Status.Archive == nil {
		return nil, newFailure(http.StatusGone, r.run.Name, fmt.Sprintf("the artifact %q was not kept: %s", artifact.Path, artifact.Problem))
	}
	return r.openArchived(r.ctx, r.run, bucket.ArtifactKey(r.run.Status.Archive.Location, r.index), offset)
}
