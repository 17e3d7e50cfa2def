package mcp

import (
	"crypto/sha256"
	"fmt"

	"github.com/commandrun/commandrun/client"
)

// A handle is its workspace's name: a part that nobody can guess, and then a digest of that part and of the user
// whom it was made for. So any server can tell whose it is, without a request.
const (
	handlePrefix             = "mcp-"
	secretChars, digestChars = 20, 8
)

// caller is a user, with a client that has their rights.
type caller struct {
	client *client.Client
	user   string
}

func digest(chars int, parts ...string) string {
	return fmt.Sprintf("%x", sha256.Sum256(fmt.Appendf(nil, "%q", parts)))[:chars]
}

// handleFor returns the same handle for the same seed.
func (c caller) handleFor(seed ...string) string {
	return c.sign(handlePrefix + digest(secretChars, append(seed, c.user)...))
}

func (c caller) sign(stem string) string { return stem + digest(digestChars, stem, c.user) }

func (c caller) owns(handle string) bool {
	const stemChars = len(handlePrefix) + secretChars
	return len(handle) > stemChars && handle == c.sign(handle[:stemChars])
}
