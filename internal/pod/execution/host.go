package execution

import (
	"fmt"
	"maps"
	"os"
	"os/user"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync/atomic"

	"golang.org/x/sys/unix"

	"github.com/commandrun/commandrun/internal/pod/limits"
	"github.com/commandrun/commandrun/internal/pod/process"
	"github.com/commandrun/commandrun/internal/wire/agentapi"
	"github.com/commandrun/commandrun/internal/wire/capture"
	"github.com/commandrun/commandrun/internal/wire/podlayout"
)

// Dirs are the places in the container that executions use.
type Dirs struct {
	// Container is the container's own working directory.
	Container              string
	Workspace, Home, State string
}

// Host is what all executions in one container share.
type Host struct {
	Cgroup limits.Cgroup
	Guard  *limits.Guard

	supervisor *process.Supervisor
	dirs       Dirs
	variables  map[string]string
	secrets    secretSet
	// news is what the next result must tell: that processes were killed which no run accounts for.
	news atomic.Pointer[string]
}

// NewHost lays the container's environment over presets that keep tools from waiting for a person.
func NewHost(supervisor *process.Supervisor, dirs Dirs, bounds limits.Config, containerEnv []string) *Host {
	h := &Host{supervisor: supervisor, dirs: dirs, variables: presets(dirs), secrets: secretSet{holders: map[string]int{}}}
	h.Cgroup, h.Guard = bounds.Cgroup, limits.NewGuard(bounds, supervisor, func(name string, lacking limits.Resource) {
		h.news.Store(new(fmt.Sprintf("The pod ran out of %s, so `%s`, which an earlier command left running, was killed", lacking, h.redact(name, maxCommandBytes))))
	})
	var secrets []*agentapi.Variable
	for _, variable := range containerEnv {
		if name, value, _ := strings.Cut(variable, "="); strings.HasPrefix(name, podlayout.SecretCopyPrefix) {
			secrets = append(secrets, &agentapi.Variable{Value: []byte(value), Secret: true})
		} else {
			h.variables[name] = value
		}
	}
	delete(h.variables, podlayout.DiskLimitVariable)
	delete(h.variables, podlayout.DiskPathsVariable)
	h.secrets.hold(secrets)
	// A forced user gets "/" from the runtime, or another user's home from the image.
	if home := h.variables["HOME"]; home == "/" || unix.Access(home, unix.W_OK) != nil {
		h.variables["HOME"] = dirs.Home
	}
	return h
}

func presets(dirs Dirs) map[string]string {
	name := strconv.Itoa(os.Getuid())
	if account, err := user.LookupId(name); err == nil {
		name = account.Username
	}
	variables := map[string]string{
		"PATH": "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin",
		"USER": name, "LOGNAME": name, "LANG": "C.UTF-8", "TERM": "dumb",
		"PAGER": "cat", "GIT_PAGER": "cat", "EDITOR": "true", "GIT_EDITOR": "true", "GIT_TERMINAL_PROMPT": "0",
		"DEBIAN_FRONTEND": "noninteractive", "PYTHONUNBUFFERED": "1",
	}
	// The init container cannot know a user that only the image names, and git distrusts another's directory.
	if info := (unix.Stat_t{}); unix.Stat(dirs.Workspace, &info) == nil && int(info.Uid) != os.Getuid() {
		maps.Copy(variables, map[string]string{"GIT_CONFIG_COUNT": "1", "GIT_CONFIG_KEY_0": "safe.directory", "GIT_CONFIG_VALUE_0": dirs.Workspace})
	}
	return variables
}

func (h *Host) environment(order *agentapi.Start, dir string) []string {
	variables := maps.Clone(h.variables)
	variables["PWD"] = dir
	for _, variable := range order.GetEnv() {
		variables[variable.GetName()] = string(variable.GetValue())
	}
	delete(variables, agentapi.MarkerVariable)
	env := make([]string, 0, len(variables))
	for _, name := range slices.Sorted(maps.Keys(variables)) {
		env = append(env, name+"="+variables[name])
	}
	return env
}

func (h *Host) workingDir(order *agentapi.Start) string {
	switch dir := order.GetWorkingDir(); {
	case filepath.IsAbs(dir):
		return dir
	case order.GetAssign().GetOwner().GetWorkspace() || h.dirs.Container == "/":
		return filepath.Join(h.dirs.Workspace, dir)
	default:
		return filepath.Join(h.dirs.Container, dir)
	}
}

// redact masks before it cuts, since the start of a secret would not be recognised.
func (h *Host) redact(text string, limit int) string {
	return capture.Clip(h.secrets.current().Mask(text), limit)
}
