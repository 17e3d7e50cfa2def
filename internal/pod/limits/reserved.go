package limits

import (
	"errors"
	"strconv"

	"golang.org/x/sys/unix"
)

// freeReserved gives back the blocks of a file that fallocate has reserved and nothing has written. The
// file reads the same afterwards. One that any process has open is left alone.
func freeReserved(parent int, name string, file *unix.Statx_t) {
	if file.Mode&unix.S_IFMT != unix.S_IFREG || file.Blocks*blockBytes < notable {
		return
	}
	descriptor, err := unix.Openat(parent, name, unix.O_WRONLY|unix.O_NOFOLLOW|unix.O_NONBLOCK|unix.O_CLOEXEC, 0)
	if err != nil {
		return
	}
	defer func() { _ = unix.Close(descriptor) }()
	// The lease also makes others wait to open it, so no write can land in a hole that is about to be punched.
	var before unix.Stat_t
	if _, err := unix.FcntlInt(uintptr(descriptor), unix.F_SETLEASE, unix.F_WRLCK); err != nil || unix.Fstat(descriptor, &before) != nil {
		return
	}
	defer func() {
		_ = unix.UtimesNano("/proc/self/fd/"+strconv.Itoa(descriptor), []unix.Timespec{before.Atim, before.Mtim})
	}()
	for data := int64(0); data < before.Size; {
		hole, err := unix.Seek(descriptor, data, unix.SEEK_HOLE)
		if err != nil {
			return
		}
		switch data, err = unix.Seek(descriptor, hole, unix.SEEK_DATA); {
		case errors.Is(err, unix.ENXIO):
			data = before.Size
		case err != nil:
			return
		}
		if data > hole {
			_ = unix.Fallocate(descriptor, unix.FALLOC_FL_PUNCH_HOLE|unix.FALLOC_FL_KEEP_SIZE, hole, data-hole)
		}
	}
	// This frees what was reserved past the end.
	_ = unix.Ftruncate(descriptor, before.Size)
}
