// Command limits32 is built for a 32-bit architecture, whose system calls have other numbers.
package main

import (
	"fmt"
	"os"

	"golang.org/x/sys/unix"
)

func main() {
	fmt.Println("limit the agent:", unix.Prlimit(1, unix.RLIMIT_CORE, &unix.Rlimit{}, nil))
	fmt.Println("limit itself:", unix.Prlimit(0, unix.RLIMIT_CORE, &unix.Rlimit{}, nil))
	// On 386, renameat has the number that prlimit64 has on amd64, and this descriptor is a thread's ID.
	dir, _ := unix.Open("/dev/shm", unix.O_DIRECTORY, 0)
	_ = os.WriteFile("/dev/shm/a", nil, 0o600)
	fmt.Println("rename:", unix.Renameat(dir, "a", dir, "b"))
}
