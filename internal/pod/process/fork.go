package process

import (
	"errors"
	"runtime"
	"sync"
	"syscall"
	"unsafe"

	"golang.org/x/sys/unix"
)

// forkSelf starts this executable in a session of its own, with only socket open, as shepherdSocket.
//
// syscall.ForkExec waits for the child's exec in a way that also holds up the garbage collector, and so the
// whole agent. A command's `kill -STOP -1` can stop the child before that. This waits for nothing.
func forkSelf(args, env []string, socket int) (pid int, err error) {
	path, pathErr := syscall.BytePtrFromString("/proc/self/exe")
	argv, argsErr := syscall.SlicePtrFromStrings(args)
	envp, envErr := syscall.SlicePtrFromStrings(env)
	if err := errors.Join(pathErr, argsErr, envErr); err != nil {
		return 0, err
	}
	files := originalFileLimit()
	// The child has one thread, and none of Go's handlers may run on it. The shepherd unblocks them again.
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	var all, before unix.Sigset_t
	all.Val[0] = ^uint64(0)
	if err := unix.PthreadSigmask(unix.SIG_SETMASK, &all, &before); err != nil {
		return 0, err
	}
	defer func() { _ = unix.PthreadSigmask(unix.SIG_SETMASK, &before, nil) }()
	child, errno := forkAndExec(path, &argv[0], &envp[0], uintptr(socket), &files)
	if errno != 0 {
		return 0, errno
	}
	return int(child), nil
}

// forkAndExec makes only raw system calls, since the child has no runtime. A child that fails exits, which
// its parent sees as a shepherd that never became ready.
//
//go:nosplit
//go:norace
//go:nocheckptr
func forkAndExec(path *byte, argv, envp **byte, socket uintptr, files *unix.Rlimit) (uintptr, syscall.Errno) {
	pid, _, errno := syscall.RawSyscall6(unix.SYS_CLONE, uintptr(unix.SIGCHLD), 0, 0, 0, 0, 0)
	if pid != 0 || errno != 0 {
		return pid, errno
	}
	_, _, _ = syscall.RawSyscall6(unix.SYS_SETSID, 0, 0, 0, 0, 0, 0)
	_, _, _ = syscall.RawSyscall6(unix.SYS_PRLIMIT64, 0, unix.RLIMIT_NOFILE, uintptr(unsafe.Pointer(files)), 0, 0, 0)
	// dup3 refuses a descriptor that is already the right one, which then only has to survive the exec.
	_, _, _ = syscall.RawSyscall6(unix.SYS_DUP3, socket, shepherdSocket, 0, 0, 0, 0)
	_, _, _ = syscall.RawSyscall6(unix.SYS_FCNTL, shepherdSocket, unix.F_SETFD, 0, 0, 0, 0)
	// The Go runtime opens /dev/null in place of the three standard files.
	for standard := range uintptr(3) {
		_, _, _ = syscall.RawSyscall6(unix.SYS_CLOSE, standard, 0, 0, 0, 0, 0)
	}
	_, _, _ = syscall.RawSyscall6(unix.SYS_EXECVE, uintptr(unsafe.Pointer(path)), uintptr(unsafe.Pointer(argv)), uintptr(unsafe.Pointer(envp)), 0, 0, 0)
	for {
		_, _, _ = syscall.RawSyscall6(unix.SYS_EXIT_GROUP, 1, 0, 0, 0, 0, 0)
	}
}

// originalFileLimit is what commands must inherit. Go raises it at start, and shows the old one only by
// restoring it for an exec.
var originalFileLimit = sync.OnceValue(func() (original unix.Rlimit) {
	var raised unix.Rlimit
	_ = unix.Getrlimit(unix.RLIMIT_NOFILE, &raised)
	_ = syscall.Exec("", nil, nil)
	_ = unix.Getrlimit(unix.RLIMIT_NOFILE, &original)
	_ = unix.Setrlimit(unix.RLIMIT_NOFILE, &raised)
	return original
})
