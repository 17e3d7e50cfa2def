package process

import "golang.org/x/sys/unix"

var prlimitCalls = []callNumber{{unix.AUDIT_ARCH_AARCH64, unix.SYS_PRLIMIT64}, {unix.AUDIT_ARCH_ARM, 369}}

// modernSyscall has nothing to map: arm64 never had the old calls.
func modernSyscall(number int) int {
	return number
}
