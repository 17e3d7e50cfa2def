package process

import (
	"bytes"
	"debug/elf"
	"errors"
	"fmt"
	"io"
	"os"
	"runtime"
	"slices"
	"strings"
	"syscall"

	"golang.org/x/sys/unix"
)

// maxArgumentBytes is Linux's MAX_ARG_STRLEN with 4 KiB pages.
const maxArgumentBytes = 128 << 10

// explain turns the errno of a failed exec into its real cause. The errno alone misleads: a program
// that exists is "not found" when its interpreter or loader is.
func (l *launch) explain(errno syscall.Errno) error {
	return l.request.User.Do(func() error { return l.causeOf(errno) })
}

func (l *launch) causeOf(errno syscall.Errno) *StartError {
	program := l.quote(l.request.Path)
	switch errno {
	case unix.ENOENT, unix.ENOEXEC:
		if cause := l.explainFormat(program); cause != nil {
			return cause
		}
	case unix.EACCES:
		return &StartError{ExitCode: ExitNotExecutable, Cause: l.explainDenial(program)}
	case unix.E2BIG:
		return &StartError{ExitCode: ExitNotExecutable, Cause: fmt.Sprintf("an argument or variable is too long: Linux takes less than %d bytes for each; pass it as spec.stdin or in spec.script", maxArgumentBytes)}
	case unix.EINVAL:
		if place := l.findNUL(); place != "" {
			return &StartError{ExitCode: ExitNotExecutable, Cause: place + " holds a NUL byte, which Linux cannot pass to a program: encode it, for example as base64"}
		}
	case unix.EAGAIN, unix.ENOMEM:
		return explainFork(errno)
	}
	return &StartError{ExitCode: ExitNotExecutable, Cause: fmt.Sprintf("cannot execute %s: %v", program, errno)}
}

func (l *launch) explainDenial(program string) string {
	switch info, err := os.Stat(l.absolute(l.request.Path)); {
	case err == nil && info.IsDir():
		return program + " is a directory, not a program"
	case err == nil && info.Mode()&0o111 == 0:
		return program + " is not executable: run chmod +x on it, or pass it to its interpreter"
	default:
		return fmt.Sprintf("user %s may not execute %s: %s", l.request.User.Name, program, changeUser)
	}
}

func explainFork(err error) *StartError {
	switch {
	case errors.Is(err, unix.EAGAIN):
		return &StartError{Cause: "cannot start a process, because the pod is at its process limit", AtProcessLimit: true}
	case errors.Is(err, os.ErrDeadlineExceeded):
		return &StartError{Cause: "cannot start a process, because another command keeps stopping every process in the pod"}
	default:
		return &StartError{Cause: fmt.Sprintf("cannot start a process: %v", err), AtProcessLimit: errors.Is(err, errShepherdDied)}
	}
}

func (l *launch) findNUL() string {
	hasNUL := func(text string) bool { return strings.ContainsRune(text, 0) }
	if index := slices.IndexFunc(l.request.Args, hasNUL); index >= 0 {
		return fmt.Sprintf("spec.command[%d]", index)
	}
	if index := slices.IndexFunc(l.request.Env, hasNUL); index >= 0 {
		name, _, _ := strings.Cut(l.request.Env[index], "=")
		return "the variable " + name
	}
	return ""
}

func (l *launch) explainFormat(program string) *StartError {
	file, err := os.Open(l.absolute(l.request.Path))
	if err != nil {
		return nil
	}
	defer func() { _ = file.Close() }()
	if binary, err := elf.NewFile(file); err == nil {
		return l.explainBinary(program, binary)
	}
	start, _ := io.ReadAll(io.LimitReader(file, 256))
	firstLine, _, _ := strings.Cut(string(start), "\n")
	switch interpreter := parseShebang(firstLine); {
	case interpreter != nil:
		cause := l.checkInterpreter(interpreter)
		if cause != nil {
			cause.Cause = "in " + program + ", " + cause.Cause
		}
		return cause
	case strings.HasPrefix(firstLine, byteOrderMark):
		return &StartError{ExitCode: ExitNotExecutable, Cause: program + " starts with a byte order mark (BOM), which hides its #! line: save it as UTF-8 without one"}
	case bytes.IndexByte(start, 0) >= 0:
		return &StartError{ExitCode: ExitNotExecutable, Cause: program + " is not a Linux program: build it for linux/" + runtime.GOARCH}
	default:
		return &StartError{ExitCode: ExitNotExecutable, Cause: program + " has no #! line: add one, or pass the file to its interpreter"}
	}
}

var architectures = map[elf.Machine]string{
	elf.EM_X86_64: "amd64", elf.EM_AARCH64: "arm64", elf.EM_386: "386", elf.EM_ARM: "arm",
	elf.EM_RISCV: "riscv64", elf.EM_PPC64: "ppc64", elf.EM_S390: "s390x",
}

func (l *launch) explainBinary(program string, binary *elf.File) *StartError {
	architecture, known := architectures[binary.Machine]
	if !known {
		architecture = binary.Machine.String()
	}
	if architecture != runtime.GOARCH {
		return &StartError{ExitCode: ExitNotExecutable, Cause: fmt.Sprintf("%s is built for the %s architecture and this node is %s: use a matching build or image", program, architecture, runtime.GOARCH)}
	}
	for _, segment := range binary.Progs {
		if segment.Type != elf.PT_INTERP {
			continue
		}
		name, _ := io.ReadAll(io.LimitReader(segment.Open(), unix.PathMax))
		if loader := unix.ByteSliceToString(name); l.search(loader) == "" {
			return &StartError{ExitCode: ExitNotFound, Cause: fmt.Sprintf("%s needs the loader %s, which the image lacks: link it statically, or use an image with the same C library", program, l.quote(loader))}
		}
	}
	return nil
}
