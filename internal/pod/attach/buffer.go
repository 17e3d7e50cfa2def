package attach

import (
	"golang.org/x/sys/unix"

	"github.com/commandrun/commandrun/internal/wire/window"
)

// The agent's memory comes out of the commands' limit. So a stream may hold narrowBytes, and those that need more
// share sharedBytes. Each gets at most half of what is left, so that the next gets some too.
const narrowBytes, sharedBytes = 128 << 10, 24 << 20

// buffer is the part of a stream that is on its way.
type buffer struct {
	window window.Window
	// share is what it has taken of sharedBytes. It is mapped, because on the heap it would let half as much
	// garbage gather, and would stay for minutes after the run.
	share []byte
}

func (b *buffer) allowance() int { return max(len(b.share), narrowBytes) }

func (b *buffer) tryWidening(pod *Pod, wanted int) {
	if b.share != nil {
		return
	}
	pod.mutex.Lock()
	defer pod.mutex.Unlock()
	share := min(wanted, (sharedBytes-pod.shared)/2)
	if share <= b.window.Len() || share <= narrowBytes {
		return
	}
	if ring, err := unix.Mmap(-1, 0, share, unix.PROT_READ|unix.PROT_WRITE, unix.MAP_PRIVATE|unix.MAP_ANONYMOUS); err == nil {
		// A fork would have to copy its page tables.
		_ = unix.Madvise(ring, unix.MADV_DONTFORK)
		b.window.MoveTo(ring)
		b.share, pod.shared = ring, pod.shared+share
	}
}

// free must not be called while anything looks at the window's bytes.
func (b *buffer) free(pod *Pod) {
	if b.window.Free(); b.share == nil {
		return
	}
	_ = unix.Munmap(b.share) // It fails only for what is not mapped.
	pod.mutex.Lock()
	defer pod.mutex.Unlock()
	b.share, pod.shared = nil, pod.shared-len(b.share)
}
