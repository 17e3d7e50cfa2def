// Package bucket is the archive's object store. Only the manager reaches it, and no call waits for it without end.
package bucket

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net/url"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"gocloud.dev/blob"
	"gocloud.dev/gcerrors"
	"k8s.io/utils/ptr"

	"github.com/commandrun/commandrun/internal/manager/metrics"
)

const (
	// callPatience is shorter than a log's heartbeat, so that its reader is told the cause.
	callPatience = 8 * time.Second
	// partPatience is for one part of an upload.
	partPatience = 2 * time.Minute
	// partBytes is the least that S3 takes. An upload holds a few parts in memory, and can have 10,000.
	partBytes = 5 << 20
	// MostBytes is what an object can hold.
	MostBytes = 32 << 30
)

var (
	// ErrFailed marks a failure of the store. Its text may name addresses, so it is for the manager's log alone.
	ErrFailed = errors.New("the archive's store fails")
	// ErrMissing means that the store has no such object.
	ErrMissing = errors.New("the archive has no such object")
)

// Bucket is a part of a store that belongs to one installation.
type Bucket struct {
	installation string
	open         func(context.Context) (*blob.Bucket, error)
	problem      atomic.Pointer[string]

	mutex  sync.Mutex
	opened *blob.Bucket
}

// New checks the address and makes no request: an absent store must not keep a manager from starting.
func New(address, installation string) (*Bucket, error) {
	parsed, err := url.Parse(address)
	if err != nil || parsed.Host == "" || parsed.User != nil || !blob.DefaultURLMux().ValidBucketScheme(parsed.Scheme) {
		return nil, errors.New("the archive's URL must be s3://BUCKET, gs://BUCKET or azblob://CONTAINER, with no credentials in it")
	}
	// The drivers would ignore it.
	prefix := strings.TrimPrefix(strings.Trim(parsed.Path, "/")+"/", "/")
	parsed.Path = ""
	return NewFrom(installation, func(ctx context.Context) (*blob.Bucket, error) {
		opened, err := blob.OpenBucket(ctx, parsed.String())
		if err != nil {
			return nil, err
		}
		return blob.PrefixedBucket(opened, prefix), nil
	}), nil
}

// NewFrom returns a bucket that calls open until that succeeds.
func NewFrom(installation string, open func(context.Context) (*blob.Bucket, error)) *Bucket {
	return &Bucket{installation: installation, open: open}
}

// Problem says how the last call failed, without naming the store, or returns nothing.
func (b *Bucket) Problem() string {
	return ptr.Deref(b.problem.Load(), "")
}

// call runs act with a context that ends when the store has been silent for so long, or when done is called.
func (b *Bucket) call(ctx context.Context, patience time.Duration, act func(context.Context, *blob.Bucket, watchdog) error) (done func(), _ error) {
	bounded, cancel := context.WithCancel(ctx)
	store, err := b.store(ctx)
	if err == nil {
		silence := watchdog{time.AfterFunc(patience, cancel), patience}
		err = act(bounded, store, silence)
		silence.Stop()
	}
	return cancel, b.judge(ctx, err)
}

func (b *Bucket) store(ctx context.Context) (_ *blob.Bucket, err error) {
	b.mutex.Lock()
	defer b.mutex.Unlock()
	if b.opened == nil {
		// A driver keeps it, to refresh its credentials.
		b.opened, err = b.open(context.WithoutCancel(ctx))
	}
	return b.opened, err
}

func (b *Bucket) judge(ctx context.Context, err error) error {
	switch code := gcerrors.Code(err); {
	case ctx.Err() != nil:
		return ctx.Err()
	case err == nil || errors.Is(err, ErrMissing):
		b.problem.Store(nil)
		return err
	case errors.Is(err, context.Canceled):
		b.problem.Store(new("it does not answer"))
	case code == gcerrors.NotFound:
		b.problem.Store(new("the bucket does not exist"))
	default:
		b.problem.Store(new("it cannot be reached, or refuses the manager"))
	}
	metrics.ArchiveFailures.Inc()
	return fmt.Errorf("%w: %w", ErrFailed, err)
}

func orMissing(err error) error {
	if gcerrors.Code(err) == gcerrors.NotFound {
		return ErrMissing
	}
	return err
}

// watchdog counts only the time that is spent waiting for the store.
type watchdog struct {
	*time.Timer
	patience time.Duration
}

func (w watchdog) during(transfer func([]byte) (int, error)) transferFunc {
	return func(data []byte) (int, error) {
		w.Reset(w.patience)
		defer w.Stop()
		return transfer(data)
	}
}

type transferFunc func([]byte) (int, error)

func (f transferFunc) Read(data []byte) (int, error)  { return f(data) }
func (f transferFunc) Write(data []byte) (int, error) { return f(data) }

// Size returns that of an object.
func (b *Bucket) Size(ctx context.Context, key string) (size int64, _ error) {
	done, err := b.call(ctx, callPatience, func(ctx context.Context, store *blob.Bucket, _ watchdog) error {
		attributes, err := store.Attributes(ctx, key)
		if err == nil {
			size = attributes.Size
		}
		return orMissing(err)
	})
	done()
	return size, err
}

// Put stores what fill writes, and nothing if that fails.
func (b *Bucket) Put(ctx context.Context, key string, fill func(io.Writer) error) (size int64, _ error) {
	var fillErr error
	done, err := b.call(ctx, partPatience, func(ctx context.Context, store *blob.Bucket, silence watchdog) error {
		ctx, abort := context.WithCancel(ctx)
		defer abort()
		object, writeErr := store.NewWriter(ctx, key, &blob.WriterOptions{ContentType: "application/octet-stream", BufferSize: partBytes, MaxConcurrency: 2})
		if writeErr != nil {
			return writeErr
		}
		fillErr = fill(silence.during(func(data []byte) (count int, _ error) {
			count, writeErr = object.Write(data)
			size += int64(count)
			return count, writeErr
		}))
		silence.Reset(partPatience)
		if fillErr == nil {
			return object.Close()
		}
		abort()
		_ = object.Close()
		return writeErr
	})
	done()
	if err = cmp.Or(err, fillErr); err != nil {
		return 0, err
	}
	return size, nil
}

// Open reads an object from an offset within it.
func (b *Bucket) Open(ctx context.Context, key string, offset int64) (io.ReadCloser, error) {
	opened := &object{}
	done, err := b.call(ctx, callPatience, func(ctx context.Context, store *blob.Bucket, silence watchdog) (err error) {
		if opened.reader, err = store.NewRangeReader(ctx, key, offset, -1, nil); err == nil {
			opened.transferFunc = silence.during(opened.reader.Read)
		}
		return orMissing(err)
	})
	if opened.done = done; err != nil {
		done()
		return nil, err
	}
	return opened, nil
}

type object struct {
	transferFunc
	reader *blob.Reader
	done   func()
}

func (o *object) Close() error {
	defer o.done()
	return o.reader.Close()
}

// Remove deletes every object at a location.
func (b *Bucket) Remove(ctx context.Context, location string) error {
	return b.each(ctx, location, func(ctx context.Context, store *blob.Bucket, key string) error {
		if err := orMissing(store.Delete(ctx, key)); !errors.Is(err, ErrMissing) {
			return err
		}
		return nil
	})
}

func (b *Bucket) each(ctx context.Context, prefix string, visit func(context.Context, *blob.Bucket, string) error) error {
	const listPatience = 30 * time.Second
	done, err := b.call(ctx, listPatience, func(ctx context.Context, store *blob.Bucket, silence watchdog) error {
		for listed := store.List(&blob.ListOptions{Prefix: prefix}); ; silence.Reset(listPatience) {
			next, err := listed.Next(ctx)
			if errors.Is(err, io.EOF) {
				return nil
			} else if err != nil {
				return err
			}
			if err := visit(ctx, store, next.Key); err != nil {
				return err
			}
		}
	})
	done()
	return err
}
