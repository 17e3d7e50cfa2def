package archive

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"strconv"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/commandrun/commandrun/internal/manager/objects"
	"github.com/commandrun/commandrun/internal/manager/obstacle"
	"github.com/commandrun/commandrun/internal/manager/runnerpod"
	"github.com/commandrun/commandrun/internal/wire/archive"
	"github.com/commandrun/commandrun/internal/wire/streamapi"
)

const (
	// agentPatience is how long a pod whose agent is silent is kept for the archive.
	agentPatience = 15 * time.Minute
	// An agent gets transferPatience, and a second for each slowestBytes, so that none can keep a worker by trickling.
	transferPatience = 15 * time.Second
	slowestBytes     = 2 << 20

	errPodGone     = obstacle.Refused("its pod ended before the archive had it")
	errNotKept     = obstacle.Refused("its pod no longer had it: the container was replaced, or later runs needed the room")
	errAgentSilent = obstacle.Refused("its pod's agent stopped answering before the archive had it")
)

// podReader reads a finished run from its agent. A refusal means that it never will.
type podReader struct {
	*Archiver
	run *objects.Run
}

// open returns an answer that may take as long to read as size bytes should.
func (r podReader) open(ctx context.Context, path string, query url.Values, size int64) (io.ReadCloser, error) {
	pod, err := objects.Existing[corev1.Pod](ctx, r.Store, objects.Sibling(r.run, r.run.Status.PodName), r.run.Status.PodUID)
	switch {
	case err != nil:
		return nil, err
	case pod == nil || runnerpod.Failure(pod) != "":
		return nil, errPodGone
	case r.Sessions.View(pod).Silence >= agentPatience:
		return nil, errAgentSilent
	}
	agent, err := r.Agents.Transport(pod)
	if err != nil {
		return nil, err
	}
	ctx, cancel := context.WithCancel(ctx)
	paced := &pacedReader{left: transferPatience + time.Duration(size/slowestBytes)*time.Second, cancel: cancel}
	paced.timer = time.AfterFunc(transferPatience, cancel)
	defer paced.timer.Stop()
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, streamapi.AgentURL(streamapi.AgentRunPath(r.run.UID, path), query).String(), nil)
	var answer *http.Response
	if err == nil {
		answer, err = agent.RoundTrip(request) //nolint:bodyclose // paced closes it.
	}
	if err != nil {
		cancel()
		return nil, err
	}
	if paced.body = answer.Body; answer.StatusCode != http.StatusOK {
		return nil, errors.Join(errNotKept, paced.Close())
	}
	return paced, nil
}

// pacedReader counts only the time that is spent waiting for the agent, and not that which the store takes.
type pacedReader struct {
	body   io.ReadCloser
	left   time.Duration
	timer  *time.Timer
	cancel func()
}

func (r *pacedReader) Read(buffer []byte) (int, error) {
	began := time.Now()
	r.timer.Reset(r.left)
	defer func() {
		r.timer.Stop()
		r.left -= time.Since(began)
	}()
	return r.body.Read(buffer)
}

func (r *pacedReader) Close() error {
	defer r.cancel()
	return r.body.Close()
}

func (r podReader) copyArtifact(ctx context.Context, to io.Writer, index int, size int64) error {
	body, err := r.open(ctx, "artifacts/"+strconv.Itoa(index), nil, size)
	if err != nil {
		return err
	}
	defer func() { _ = body.Close() }()
	copied, err := archive.Copy(to, io.LimitReader(body, size))
	if err == nil && copied < size {
		return fmt.Errorf("the agent sent %d of %d bytes: %w", copied, size, errNotKept)
	}
	return err
}

// copyStream stops after size bytes, or at the first that was not kept.
func (r podReader) copyStream(ctx context.Context, to io.Writer, stream streamapi.Stream, size int64) error {
	cursor := streamapi.Cursor{Only: stream, Sink: headSink{to, size}}
	body, err := r.open(ctx, "log", cursor.Query(), size)
	if err != nil {
		return err
	}
	if _, err = cursor.Consume(body); errors.Is(err, errHeadEnds) {
		return nil
	}
	return err
}

var errHeadEnds = errors.New("the head of the stream ends here")

type headSink struct {
	to   io.Writer
	size int64
}

func (s headSink) Data(_ streamapi.Stream, offset int64, data []byte) error {
	_, err := s.to.Write(data[:min(int64(len(data)), s.size-offset)])
	if err == nil && offset+int64(len(data)) >= s.size {
		return errHeadEnds
	}
	return err
}

func (headSink) Gap(streamapi.Stream, int64, int64) error { return errHeadEnds }
func (headSink) Masked(streamapi.Stream, int64) error     { return nil }
