package bulk

import (
	"errors"
	"io"
	"net"
	"os"
	"syscall"
	"unsafe"

	"golang.org/x/sys/unix"
)

// rawConn makes its system calls without telling the scheduler. They cannot block, but a large one lasts long
// enough for the scheduler to start another thread, only to stop it again.
type rawConn struct {
	*net.TCPConn
	raw syscall.RawConn
}

func direct(conn *net.TCPConn) net.Conn {
	raw, err := conn.SyscallConn()
	if err != nil {
		return conn
	}
	return rawConn{conn, raw}
}

func (c rawConn) Read(buffer []byte) (int, error) {
	count, err := c.call("read", c.raw.Read, unix.SYS_READ, buffer)
	if count == 0 && err == nil && len(buffer) > 0 {
		return 0, io.EOF
	}
	return count, err
}

func (c rawConn) Write(data []byte) (written int, _ error) {
	for written < len(data) {
		count, err := c.call("write", c.raw.Write, unix.SYS_WRITE, data[written:])
		if err != nil {
			return written, err
		}
		written += count
	}
	return written, nil
}

// call fails as the net package would, since callers tell a lost connection by that.
func (c rawConn) call(name string, whenReady func(func(uintptr) bool) error, number uintptr, data []byte) (int, error) {
	var count uintptr
	var errno syscall.Errno
	err := whenReady(func(socket uintptr) bool {
		for errno = unix.EINTR; errno == unix.EINTR; {
			count, _, errno = unix.RawSyscall(number, socket, uintptr(unsafe.Pointer(unsafe.SliceData(data))), uintptr(len(data))) //nolint:gosec // The call takes a buffer.
		}
		return errno != unix.EAGAIN
	})
	if failure, ok := errors.AsType[*net.OpError](err); ok {
		err = failure.Err
	} else if err == nil && errno != 0 {
		err = os.NewSyscallError(name, errno)
	}
	if err != nil {
		return 0, &net.OpError{Op: name, Net: "tcp", Source: c.LocalAddr(), Addr: c.RemoteAddr(), Err: err}
	}
	return int(count), nil
}
