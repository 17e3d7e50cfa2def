package streams

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"time"

	"k8s.io/apimachinery/pkg/api/meta"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/commandrun/commandrun/api/v1alpha1"
	"github.com/commandrun/commandrun/internal/backoff"
	"github.com/commandrun/commandrun/internal/manager/bucket"
	"github.com/commandrun/commandrun/internal/manager/objects"
	"github.com/commandrun/commandrun/internal/wire/statuslog"
	"github.com/commandrun/commandrun/internal/wire/streamapi"
)

// agentPatience is how long an agent may be unreachable before its log counts as gone.
const agentPatience = 10 * time.Second

// retries are close at first, since most waits here are for a cache to catch up.
var retries = backoff.Policy{First: 2 * time.Millisecond, Longest: time.Second, Factor: 1.05}

var errUnbound = errors.New("the run has no pod yet")

func (b backend) serveLog(response http.ResponseWriter, request *http.Request) error {
	wanted, err := streamapi.ParseLogRequest(request.URL.Query())
	if err != nil {
		return newFailure(http.StatusBadRequest, request.PathValue("name"), err.Error())
	}
	run, err := b.startedRun(request)
	if err != nil {
		return err
	}
	frames := newFrameWriter(response)
	reader := &logReader{backend: b, run: run, giveBack: func() {}, frames: frames, cursor: streamapi.Cursor{LogRequest: wanted}}
	defer func() { reader.giveBack() }()
	last, err := reader.relay(request.Context())
	if err == nil {
		err = frames.write(streamapi.Frame{Kind: last}, nil)
	}
	if frames.close() {
		// The missing last frame tells the client to resume.
		return nil
	}
	return err
}

// logReader takes a log from the run's agent while that has it, and from the archive and the status afterwards.
type logReader struct {
	backend
	run *objects.Run
	// hasOutput is set once run is the finished run as stored, not as cached. giveBack returns its memory.
	hasOutput bool
	giveBack  func()
	frames    *frameWriter
	cursor    streamapi.Cursor
}

func (r *logReader) relay(ctx context.Context) (streamapi.FrameKind, error) {
	for since, giveUpAt := time.Now(), time.Now().Add(agentPatience); ; {
		if err := r.refresh(ctx); err != nil {
			return 0, err
		}
		before := r.cursor.LogRequest
		if r.needsNoPod() {
			return r.fromStorage(ctx)
		}
		last, err := r.attempt(ctx)
		if r.cursor.LogRequest != before {
			since, giveUpAt = time.Now(), time.Now().Add(agentPatience)
		}
		if err == nil || ctx.Err() != nil {
			return last, err
		}
		switch exhausted := time.Now().After(giveUpAt); {
		case r.run.Finished() && (isAbsent(err) || exhausted):
			return r.withoutAgent(ctx)
		case r.cursor.Follow && !r.run.Finished():
			giveUpAt = time.Now().Add(agentPatience)
		case exhausted:
			return 0, fmt.Errorf("the agent of run %s does not answer: %s", r.run.Name, err.Error())
		}
		if err := retries.Sleep(ctx, since); err != nil {
			return 0, err
		}
	}
}

func (r *logReader) refresh(ctx context.Context) error {
	if r.hasOutput {
		return nil
	}
	key := client.ObjectKeyFromObject(r.run)
	cached, err := r.findRun(ctx, key, r.run.UID)
	if err != nil {
		return err
	}
	if !cached.Finished() && !r.run.Finished() {
		// A cache that is behind must not take back a binding, which would read as an empty log.
		if cached.Status.PodName != "" {
			r.run = cached
		}
		return nil
	}
	// Its text, and the bytes that are made of that.
	giveBack, err := r.reserve(key, 2*int64(max(cached.Size, r.run.Size)))
	if err != nil {
		return err
	}
	r.giveBack = giveBack
	stored := &objects.Run{}
	if err := read(ctx, r.Live, key, r.run.UID, stored); err != nil {
		return err
	}
	r.run, r.hasOutput = stored, true
	return nil
}

func (r *logReader) needsNoPod() bool {
	return r.hasOutput && (r.run.Status.PodName == "" || statuslog.Covers(&r.run.CommandRun, r.cursor.LogRequest) ||
		meta.IsStatusConditionTrue(r.run.Status.Conditions, v1alpha1.ConditionArchived))
}

func (r *logReader) attempt(ctx context.Context) (streamapi.FrameKind, error) {
	unbound := r.run.Status.PodName == ""
	switch {
	case unbound && r.cursor.Follow:
		return 0, errUnbound
	case unbound:
		return streamapi.FrameCaughtUp, nil
	}
	what := question{method: http.MethodGet, path: "log", query: r.cursor.Query()}
	answer, err := r.askAboutRun(ctx, r.run, what) //nolint:bodyclose // Consume closes it.
	if errors.Is(err, errNotAsked) && isAbsent(err) && r.hasOutput && isShelved(r.run) {
		answer, err = r.askLaterPod(ctx, r.run, what) //nolint:bodyclose // As above.
	}
	if err != nil {
		return 0, err
	}
	r.cursor.Sink = r.frames
	if r.hasOutput {
		r.cursor.Sink = gapFiller{frameWriter: r.frames, run: &r.run.CommandRun}
	}
	last, err := r.cursor.Consume(answer.Body)
	if err == nil && last == streamapi.FrameEnd && r.hasOutput {
		// A shelved stream may stop short of its end.
		return r.fromStatus()
	}
	return last, err
}

// withoutAgent reads the run again if the archive may have taken it from its pod meanwhile.
func (r *logReader) withoutAgent(ctx context.Context) (streamapi.FrameKind, error) {
	if r.run.AwaitsArchive() {
		r.awaitArchive(ctx, r.run)
		r.giveBack()
		r.hasOutput, r.giveBack = false, func() {}
		if err := r.refresh(ctx); err != nil {
			return 0, err
		}
	}
	return r.fromStorage(ctx)
}

func (r *logReader) fromStorage(ctx context.Context) (streamapi.FrameKind, error) {
	r.cursor.Sink = r.frames
	for _, stream := range r.cursor.Streams() {
		only := r.cursor.LogRequest
		only.Only = stream
		if r.cursor.Offset(stream) < statuslog.ArchivedBytes(&r.run.CommandRun, stream) && !statuslog.Covers(&r.run.CommandRun, only) {
			if err := r.fromArchive(ctx, stream); err != nil {
				return 0, err
			}
		}
	}
	return r.fromStatus()
}

func (r *logReader) fromArchive(ctx context.Context, stream streamapi.Stream) error {
	left := statuslog.ArchivedBytes(&r.run.CommandRun, stream) - r.cursor.Offset(stream)
	content, err := r.openArchived(ctx, r.run, bucket.StreamKey(r.run.Status.Archive.Location, stream), r.cursor.Offset(stream))
	if err != nil {
		return err
	}
	defer func() { _ = content.Close() }()
	return r.cursor.CopyData(stream, left, content)
}

func (r *logReader) fromStatus() (streamapi.FrameKind, error) {
	r.cursor.Sink = r.frames
	return streamapi.FrameEnd, statuslog.Replay(&r.run.CommandRun, &r.cursor)
}

// gapFiller narrows an agent's gaps by what the status has: the tail of a very long output.
type gapFiller struct {
	*frameWriter
	run *v1alpha1.CommandRun
}

func (f gapFiller) Gap(stream streamapi.Stream, offset, length int64) error {
	from := streamapi.LogRequest{StdoutOffset: offset, StderrOffset: offset}
	return statuslog.ReplayUpTo(f.run, &streamapi.Cursor{LogRequest: from, Sink: f.frameWriter}, stream, offset+length)
}
