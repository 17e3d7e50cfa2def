package process

import (
	"encoding/hex"
	"net/netip"
	"os"
	"slices"
	"strconv"
	"strings"
)

// maxDescriptors bounds the search for a process's sockets.
const maxDescriptors = 256

// socketTable is the pod's IP sockets, by the names that /proc/PID/fd gives them. It is read only
// when a process has a socket, because the kernel takes milliseconds to list them.
type socketTable struct {
	byName map[string]socket
}

type socket struct {
	wait Wait
	// rank is higher for a socket that is likelier to be the reason for a hang.
	rank int
}

func (t *socketTable) mostTelling(pid int) Wait {
	var best socket
	descriptors := numberedEntries(procPath(pid, "fd"))
	for _, descriptor := range descriptors[:min(len(descriptors), maxDescriptors)] {
		if target := descriptorTarget(pid, descriptor); strings.HasPrefix(target, "socket:") && t.find(target).rank > best.rank {
			best = t.find(target)
		}
	}
	return best.wait
}

func (t *socketTable) find(name string) socket {
	if t.byName == nil {
		t.byName = map[string]socket{}
		for _, protocol := range []string{"tcp", "tcp6", "udp", "udp6"} {
			table, _ := os.ReadFile("/proc/net/" + protocol)
			for line := range strings.Lines(string(table)) {
				const local, remote, state, inode = 1, 2, 3, 9
				if fields := strings.Fields(line); len(fields) > inode {
					t.byName["socket:["+fields[inode]+"]"] = describeSocket(fields[state], parseAddress(fields[local]), parseAddress(fields[remote]))
				}
			}
		}
	}
	return t.byName[name]
}

func describeSocket(state string, local, remote netip.AddrPort) socket {
	const established, connecting, listening, dnsPort = "01", "02", "0A", 53
	elsewhere := !remote.Addr().IsLoopback()
	switch {
	case remote.Port() == dnsPort:
		return socket{Wait{"resolving a name at " + remote.Addr().String(), true}, 4}
	case state == connecting:
		return socket{Wait{"connecting to " + remote.String(), elsewhere}, 3}
	case state == listening:
		return socket{Wait{On: "listening on port " + strconv.Itoa(int(local.Port()))}, 2}
	case state == established:
		return socket{Wait{"waiting for " + remote.String(), elsewhere}, 1}
	default:
		return socket{}
	}
}

// parseAddress reads the kernel's form: hexadecimal, in little-endian words of four bytes.
func parseAddress(text string) netip.AddrPort {
	hexAddress, hexPort, _ := strings.Cut(text, ":")
	raw, _ := hex.DecodeString(hexAddress)
	for word := range slices.Chunk(raw, 4) {
		slices.Reverse(word)
	}
	address, _ := netip.AddrFromSlice(raw)
	port, _ := strconv.ParseUint(hexPort, 16, 16)
	return netip.AddrPortFrom(address.Unmap(), uint16(port))
}
