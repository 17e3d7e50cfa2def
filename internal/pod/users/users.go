// Package users finds the accounts that commands run as, and lets an agent that is root act as one.
package users

import (
	"errors"
	"fmt"
	"os"
	"os/user"
	"runtime"
	"slices"
	"strconv"
	"strings"
	"sync"
	"unsafe"

	"golang.org/x/sys/unix"
)

// Account is a user of the container.
type Account struct {
	// Name is the UID for a user that the passwd file lacks, who also has no Home.
	Name, Home string
	UID, GID   uint32
	Groups     []uint32
}

// These are read once, since a thread has others while it acts as another user.
var ownUID, ownGID = uint32(os.Getuid()), uint32(os.Getgid())

// Own is the account of this process.
var Own = sync.OnceValue(func() Account {
	own, _ := Find(fmt.Sprintf("%d:%d", ownUID, ownGID))
	return own
})

// Find takes a name or UID[:GID]. It reads the passwd file each time, since a command may have added to it.
func Find(who string) (Account, error) {
	number, group, hasGroup := strings.Cut(who, ":")
	uid, notNumber := parseID(number)
	look := user.LookupId
	if notNumber != nil {
		look = user.Lookup
	}
	found, err := look(number)
	account := Account{Name: number, UID: uid, GID: uid}
	switch {
	case err == nil:
		account = fromPasswd(found)
	case who == "root":
		// Even an image without a passwd file has it.
	case notNumber != nil:
		return Account{}, fmt.Errorf("the image's passwd file has no user %q: change runAs, or give it as UID[:GID]", who)
	}
	if hasGroup {
		if account.GID, err = parseID(group); err != nil {
			return Account{}, fmt.Errorf("the group of runAs %q is out of range", who)
		}
	}
	account.Groups = append(account.Groups, podGroups()...)
	return account, nil
}

func parseID(text string) (uint32, error) {
	id, err := strconv.ParseUint(text, 10, 31)
	return uint32(id), err
}

func fromPasswd(found *user.User) Account {
	account := Account{Name: found.Username, Home: found.HomeDir}
	account.UID, _ = parseID(found.Uid)
	account.GID, _ = parseID(found.Gid)
	groups, _ := found.GroupIds()
	for _, group := range groups {
		if gid, err := parseID(group); err == nil {
			account.Groups = append(account.Groups, gid)
		}
	}
	return account
}

// podGroups are those that the pod's spec gives everyone, such as the group of its volumes.
var podGroups = sync.OnceValue(func() (groups []uint32) {
	ofRoot := []uint32{0}
	if root, err := user.LookupId("0"); err == nil {
		ofRoot = append(ofRoot, fromPasswd(root).Groups...)
	}
	own, _ := os.Getgroups()
	for _, group := range own {
		if !slices.Contains(ofRoot, uint32(group)) {
			groups = append(groups, uint32(group))
		}
	}
	return groups
})

// IsOwn reports whether this process is that user already.
func (a Account) IsOwn() bool {
	return a.UID == ownUID && a.GID == ownGID
}

// CanSwitch reports whether this process can start commands as other users, and end them.
var CanSwitch = sync.OnceValue(func() bool {
	const needed = 1<<unix.CAP_SETUID | 1<<unix.CAP_SETGID | 1<<unix.CAP_KILL
	var held [2]unix.CapUserData
	err := unix.Capget(&unix.CapUserHeader{Version: unix.LINUX_CAPABILITY_VERSION_3}, &held[0])
	return err == nil && ownUID == 0 && held[0].Effective&needed == needed
})

// Do calls act with the account's rights. They are those of one thread, so act must start no goroutine.
func (a Account) Do(act func() error) error {
	if a.IsOwn() {
		return act()
	}
	runtime.LockOSThread()
	own := Account{UID: ownUID, GID: ownGID}
	groups, _ := unix.Getgroups()
	for _, group := range groups {
		own.Groups = append(own.Groups, uint32(group))
	}
	defer func() {
		// A thread that stays locked ends with its goroutine.
		if errors.Join(setIDs(unix.SYS_SETRESUID, own.UID), own.takeGroups()) == nil {
			runtime.UnlockOSThread()
		}
	}()
	if err := errors.Join(a.takeGroups(), setIDs(unix.SYS_SETRESUID, a.UID)); err != nil {
		return fmt.Errorf("cannot act as the user %s: %w", a.Name, err)
	}
	return act()
}

// takeGroups and setIDs make raw calls, since Go's own would change every thread.
func (a Account) takeGroups() error {
	//nolint:gosec // The call takes a list.
	if _, _, errno := unix.RawSyscall(unix.SYS_SETGROUPS, uintptr(len(a.Groups)), uintptr(unsafe.Pointer(unsafe.SliceData(a.Groups))), 0); errno != 0 {
		return errno
	}
	return setIDs(unix.SYS_SETRESGID, a.GID)
}

// setIDs leaves the saved ID, which is the way back.
func setIDs(call uintptr, id uint32) error {
	if _, _, errno := unix.RawSyscall(call, uintptr(id), uintptr(id), ^uintptr(0)); errno != 0 {
		return errno
	}
	return nil
}
