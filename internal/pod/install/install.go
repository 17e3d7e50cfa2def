// Package install is the installer's work, which readies a pod for any image, and the agent's
// reading of what it left.
package install

import (
	"bytes"
	"crypto/sha256"
	"errors"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"syscall"

	"github.com/commandrun/commandrun/internal/wire/identity"
	"github.com/commandrun/commandrun/internal/wire/podlayout"
)

const (
	seedFile = podlayout.AgentDir + "/key"
	// The first agent consumes the token. Its digest is read-only, so no command can make a used pod
	// look new again.
	tokenFile       = podlayout.StateDir + "/fresh"
	tokenDigestFile = podlayout.AgentDir + "/fresh.sha256"
)

// Root is the directory that stands for "/".
type Root string

// Path returns where a path of the pod's layout is.
func (r Root) Path(path string) string {
	return filepath.Join(string(r), path)
}

// Install copies this executable into the pod, makes its key, and reports the public
// key as the container's termination message. It runs again when the pod's sandbox is rebuilt.
func (r Root) Install() error {
	// The container that runs commands may have a user that only its image names.
	syscall.Umask(0)
	if _, err := os.Stat(r.Path(seedFile)); errors.Is(err, fs.ErrNotExist) {
		if err := r.writeFiles(); err != nil {
			return err
		}
	}
	key, err := r.Key()
	if err != nil {
		return err
	}
	return r.write(podlayout.TerminationMessage, []byte(key.Public))
}

// Key returns the agent's key.
func (r Root) Key() (identity.Key, error) {
	seed, err := os.ReadFile(r.Path(seedFile))
	if err != nil {
		return identity.Key{}, err
	}
	return identity.Derive(seed)
}

// ConsumeFreshness reports true once in the life of a pod.
func (r Root) ConsumeFreshness() bool {
	// A command may have left anything in the token's place, such as a named pipe.
	if info, err := os.Lstat(r.Path(tokenFile)); err != nil || !info.Mode().IsRegular() || info.Size() > 1024 {
		return false
	}
	token, _ := os.ReadFile(r.Path(tokenFile))
	want, _ := os.ReadFile(r.Path(tokenDigestFile))
	got := sha256.Sum256(token)
	return os.Remove(r.Path(tokenFile)) == nil && bytes.Equal(got[:], want)
}

func (r Root) writeFiles() error {
	token := identity.NewSeed()
	digest := sha256.Sum256(token)
	if err := errors.Join(
		r.copySelf(),
		r.write(tokenFile, token),
		r.write(tokenDigestFile, digest[:]),
	); err != nil {
		return err
	}
	// Last, because it marks the installation as complete.
	return r.write(seedFile, identity.NewSeed())
}

func (r Root) write(path string, data []byte) error {
	return os.WriteFile(r.Path(path), data, 0o644) //nolint:gosec // The agent may be another user.
}

func (r Root) copySelf() error {
	source, err := os.Open("/proc/self/exe")
	if err != nil {
		return err
	}
	defer func() { _ = source.Close() }()
	target, err := os.OpenFile(r.Path(podlayout.AgentBinary), os.O_WRONLY|os.O_CREATE|os.O_TRUNC, 0o755) //nolint:gosec // It is a program.
	if err != nil {
		return err
	}
	_, err = io.Copy(target, source)
	return errors.Join(err, target.Close())
}
