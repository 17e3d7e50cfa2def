// Package seed is the seeder's work. A mount hides what the image has below it, so a container of that image
// without the mounts first copies it onto the volumes.
package seed

import (
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"syscall"

	"golang.org/x/sys/unix"

	"github.com/commandrun/commandrun/internal/pod/install"
	"github.com/commandrun/commandrun/internal/pod/users"
	"github.com/commandrun/commandrun/internal/wire/podlayout"
)

const (
	resultFile = podlayout.AgentDir + "/seeded"
	// marksDir is in a volume's root, out of the commands' sight. For each directory it has the file
	// NAME.copying until the copy is whole, and NAME.done from then on.
	marksDir = ".commandrun"
	// usedMark says that a pod has been started on the volume.
	usedMark = "used"
)

// Result is what the agent must know of the seeding.
type Result struct {
	Notices []string `json:"notices,omitempty"`
	// HasFiles is set if anything was copied.
	HasFiles bool `json:"hasFiles,omitempty"`
	// Resumed is set if an earlier pod had these volumes.
	Resumed bool `json:"resumed,omitempty"`
}

// ReadResult fails unless the pod has been seeded.
func ReadResult(root install.Root) (result Result, _ error) {
	content, err := os.ReadFile(root.Path(resultFile))
	if err != nil {
		return result, fmt.Errorf("the image's files have not been copied yet: %w", err)
	}
	return result, json.Unmarshal(content, &result)
}

// Run seeds a pod, unless that has been done.
func Run(root install.Root, plan podlayout.Plan) error {
	if _, err := ReadResult(root); err == nil {
		return nil
	}
	syscall.Umask(0)
	if plan.UserDatabase {
		if err := writeUserDatabase(root); err != nil {
			return err
		}
	}
	user := users.Own()
	// A name that the image lacks is for each run to report.
	if named, err := users.Find(plan.RunAs); err == nil && plan.RunAs != podlayout.RunAsImage {
		user = named
	}
	used := filepath.Join(root.Path(podlayout.FilesVolume), marksDir, usedMark)
	result := Result{Resumed: exists(used)}
	for _, seed := range plan.Seeds {
		job := directory{Seed: seed, root: root, copier: newCopier(user), durable: plan.Storage && seed.Volume == podlayout.FilesVolume}
		if err := job.fill(&result); err != nil {
			return fmt.Errorf("copying the image's %s as user %d: %w", seed.Path, os.Getuid(), err)
		}
	}
	if plan.Storage && exists(filepath.Dir(used)) {
		if err := touch(used); err != nil {
			return err
		}
	}
	encoded, err := json.Marshal(result)
	return errors.Join(err, replace(root.Path(resultFile), encoded))
}

// directory is the seeding of one.
type directory struct {
	podlayout.Seed
	root    install.Root
	copier  *copier
	durable bool
}

// fill never touches a directory that a command can have used. No agent starts before every copy is whole, so
// one that was interrupted is simply made again.
func (d directory) fill(result *Result) error {
	volume := d.root.Path(d.Volume)
	target, marks := filepath.Join(volume, d.SubPath), filepath.Join(volume, marksDir)
	copying, done := filepath.Join(marks, d.SubPath+".copying"), filepath.Join(marks, d.SubPath+".done")
	if exists(done) {
		return nil
	}
	if err := os.MkdirAll(marks, 0o777); err != nil { //nolint:gosec // A later pod may have another user.
		return fmt.Errorf("the pod's volumes must be writable: %w", err)
	}
	// An empty one may be the kubelet's own, made for a container that could not start.
	if err := unix.Rmdir(target); err != nil && !errors.Is(err, fs.ErrNotExist) && !exists(copying) {
		result.Resumed = true
		return adopt(target, done)
	}
	if err := errors.Join(touch(copying), d.sync(marks), removeAll(target)); err != nil {
		return err
	}
	if err := d.copier.copyTop(d.root.Path(d.Path), target, d.Path == podlayout.TmpDir); err != nil {
		return err
	}
	result.HasFiles = result.HasFiles || d.copier.copied > 0
	if left := d.copier.leftOut; left > 0 {
		names := strings.Join(d.copier.firstLeftOut, ", ")
		if more := left - len(d.copier.firstLeftOut); more > 0 {
			names += fmt.Sprintf(" and %d more", more)
		}
		result.Notices = append(result.Notices, fmt.Sprintf("%s lacks what user %d cannot read in the image, which is %s: set runAs to a user who can", d.Path, os.Getuid(), names))
	}
	// The mark must not reach the disk before the files, nor after a command's edits.
	if d.durable && d.copier.copied > 0 {
		if err := withFile(target, func(file *os.File) error { return unix.Syncfs(int(file.Fd())) }); err != nil {
			return err
		}
	}
	return errors.Join(os.Rename(copying, done), d.sync(marks))
}

// adopt keeps what a volume from before the marks holds. Its directories were writable by all.
func adopt(target, done string) error {
	if info, err := os.Stat(target); err == nil {
		_ = os.Chmod(target, info.Mode()&^0o002)
	}
	return touch(done)
}

func (d directory) sync(path string) error {
	if !d.durable {
		return nil
	}
	return withFile(path, (*os.File).Sync)
}

func withFile(path string, use func(*os.File) error) error {
	file, err := os.Open(path)
	if err != nil {
		return err
	}
	return errors.Join(use(file), file.Close())
}

// removeAll also removes directories that their owner may not write.
func removeAll(path string) error {
	_ = filepath.WalkDir(path, func(path string, entry fs.DirEntry, err error) error {
		if err == nil && entry.IsDir() {
			_ = os.Chmod(path, 0o700) //nolint:gosec // No command has had this directory.
		}
		return nil
	})
	return os.RemoveAll(path)
}

func exists(path string) bool {
	_, err := os.Lstat(path)
	return err == nil
}

func touch(path string) error {
	return os.WriteFile(path, nil, 0o666) //nolint:gosec // A later pod may have another user.
}

// replace also replaces the directory that the kubelet makes of a missing subPath.
func replace(path string, content []byte) error {
	_ = unix.Rmdir(path)
	return errors.Join(os.WriteFile(path+".new", content, 0o644), os.Rename(path+".new", path)) //nolint:gosec // Every user reads these.
}
