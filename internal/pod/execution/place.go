package execution

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/commandrun/commandrun/internal/pod/users"
	"github.com/commandrun/commandrun/internal/wire/agentapi"
	"github.com/commandrun/commandrun/internal/wire/podlayout"
)

// Pod is how the container came to be.
type Pod struct {
	podlayout.Plan
	// Replaced is set if an earlier container had its kept directories.
	Replaced bool
	// Notices are for its first run.
	Notices []string
}

// followsImage reports whether commands start, and have their home, where the image says.
func (p Pod) followsImage() bool {
	return p.RunAs != "" || p.AsApp
}

const keepIt = "give its absolute path as the workspace's workingDir, or in its keepPaths"

// User returns the account that a run's runAs names, or the pod's own for none, with its HOME.
func (h *Host) User(runAs string) (user users.Account, err error) {
	isDefault := runAs == "" || runAs == h.Pod.RunAs
	switch who := cmp.Or(runAs, h.Pod.RunAs); {
	case who == "" || (who == podlayout.RunAsImage && isDefault):
		user = users.Own()
	case who == podlayout.RunAsImage:
		return user, errors.New("runAs image needs a pod that was started as the image's user: set it on the pool or workspace, or name the user")
	default:
		if user, err = users.Find(who); err != nil {
			return user, err
		}
	}
	if !users.CanSwitch() && user.UID == users.Own().UID && !strings.Contains(runAs, ":") {
		user = users.Own()
	} else if !users.CanSwitch() && !user.IsOwn() {
		return user, fmt.Errorf("runAs %s needs a pod whose agent is root, and this one runs as user %s: set the pool's or workspace's runAs to root or to a name",
			cmp.Or(runAs, h.Pod.RunAs), users.Own().Name)
	}
	user.Home = h.homeOf(user, isDefault)
	return user, nil
}

func (h *Host) homeOf(user users.Account, isDefault bool) string {
	// The container's HOME is the image's or the template's, or else the runtime's choice for the agent's user.
	home, given := user.Home, h.variables["HOME"]
	if (user.IsOwn() && (isDefault || h.Pod.RunAs == "")) || (isDefault && given != cmp.Or(users.Own().Home, "/")) {
		home = given
	}
	// A forced user may get another user's home from the image.
	if home == "" || home == "/" || (user.IsOwn() && !h.Pod.followsImage() && unix.Access(home, unix.W_OK) != nil) {
		if isDefault || user.IsOwn() || user.UID == 0 {
			return h.dirs.Home
		}
		return h.guestHome(user)
	}
	return home
}

// guestHome is for one run's user who has none, and cannot write in that of the pod's user.
func (h *Host) guestHome(user users.Account) string {
	if user.Do(func() error { return unix.Access(h.dirs.Home, unix.W_OK) }) == nil {
		return h.dirs.Home
	}
	home := fmt.Sprintf("%s-%d", h.dirs.Home, user.UID)
	if os.Mkdir(home, 0o700) == nil {
		_ = os.Lchown(home, int(user.UID), int(user.GID))
	}
	return home
}

// Locate makes a path absolute. It refuses one that starts in a default directory whose edits have been lost.
func (h *Host) Locate(assign *agentapi.Assign, user users.Account, path string) (string, error) {
	dir := h.defaultDir(assign)
	switch {
	case filepath.IsAbs(path):
		return path, nil
	case podlayout.StartsAtHome(path):
		return user.Home + path[1:], nil
	case h.Pod.Replaced && assign.GetOwner().GetWorkspace() && !h.isKept(dir):
		return "", fmt.Errorf("the workspace's container was replaced, so its default directory %s is as in the image again, and edits there are lost: "+
			"give an absolute workingDir or path to go on; to keep such a directory, %s", dir, keepIt)
	case path == "":
		return dir, nil
	default:
		// Not Join, which would resolve ".." before the links in front of it.
		return strings.TrimSuffix(dir, "/") + "/" + path, nil
	}
}

func (h *Host) defaultDir(assign *agentapi.Assign) string {
	dir, chosen := h.dirs.Container, assign.GetWorkingDir()
	if isWorkspace := assign.GetOwner().GetWorkspace(); (dir == "/" && (isWorkspace || !h.Pod.AsApp)) || (isWorkspace && !h.Pod.followsImage()) {
		dir = h.dirs.Workspace
	}
	if chosen == "" {
		return dir
	}
	user, err := h.User("")
	switch {
	case filepath.IsAbs(chosen):
		dir = filepath.Clean(chosen)
	case podlayout.StartsAtHome(chosen):
		dir = filepath.Join(user.Home, chosen[1:])
	default:
		dir = filepath.Join(dir, chosen)
	}
	if err == nil {
		// If this fails, so does the run, which then says why.
		h.madeDir.Do(func() { _ = user.Do(func() error { return os.MkdirAll(dir, 0o755) }) }) //nolint:gosec // As mkdir would.
	}
	return dir
}

func (h *Host) isKept(dir string) bool {
	resolved := func(path string) string {
		target, _ := filepath.EvalSymlinks(path)
		return cmp.Or(target, path)
	}
	dir = resolved(dir)
	return slices.ContainsFunc(h.Pod.Kept, func(kept string) bool { return podlayout.IsWithin(dir, resolved(kept)) })
}

// Unkept says which directories a workspace's users may wrongly expect to last, or returns nothing.
func (h *Host) Unkept(assign *agentapi.Assign) string {
	if !assign.GetOwner().GetWorkspace() {
		return ""
	}
	var notices []string
	if dir := h.defaultDir(assign); !h.isKept(dir) {
		notices = append(notices, fmt.Sprintf("edits in the default directory %s are lost when the container is replaced: %s", dir, keepIt))
	}
	if user, err := h.User(""); err == nil && h.Pod.Storage && !h.isKept(user.Home) {
		notices = append(notices, fmt.Sprintf("the home directory %s is not on the workspace's storage: add it to keepPaths", user.Home))
	}
	return strings.Join(notices, "; ")
}

// greet returns what only the container's first run is told.
func (h *Host) greet(assign *agentapi.Assign) (notices []string) {
	if assign.GetOwner().GetUid() == "" || h.greeted.Swap(true) {
		return nil
	}
	if h.Pod.Replaced {
		notices = append(notices, "the workspace's container was replaced: background processes have ended, and all outside "+
			strings.Join(h.Pod.Kept, ", ")+" is as in the image again")
	}
	if unkept := h.Unkept(assign); unkept != "" {
		notices = append(notices, unkept)
	}
	return append(notices, h.Pod.Notices...)
}

// place is where and as whom a command starts.
type place struct {
	user    users.Account
	dir     string
	env     []string
	notices []string
}

func (h *Host) placeOf(order *agentapi.Start) (found place, err error) {
	if found.user, err = h.User(order.GetRunAs()); err != nil {
		return found, err
	}
	if found.dir, err = h.Locate(order.GetAssign(), found.user, order.GetWorkingDir()); err != nil {
		return found, err
	}
	found.notices = h.greet(order.GetAssign())
	err = found.user.Do(func() error {
		found.env = h.environment(order, found.user, filepath.Clean(found.dir))
		// An application's directory is often read-only on purpose.
		if !h.Pod.AsApp && unix.Access(found.dir, unix.X_OK) == nil && errors.Is(unix.Access(found.dir, unix.W_OK), fs.ErrPermission) {
			found.notices = append(found.notices, fmt.Sprintf("user %s cannot write in the working directory %q: if the command needs to, set runAs to a user who can",
				found.user.Name, h.redact(found.dir, maxQuotedBytes)))
		}
		return nil
	})
	return found, err
}
