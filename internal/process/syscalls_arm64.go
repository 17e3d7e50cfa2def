package process

// modernSyscall has nothing to map: arm64 never had the old calls.
func modernSyscall(number int) int {
	return number
}
