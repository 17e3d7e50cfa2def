package execution

import (
	"cmp"
	"maps"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/commandrun/commandrun/internal/pod/users"
	"github.com/commandrun/commandrun/internal/wire/agentapi"
	"github.com/commandrun/commandrun/internal/wire/podlayout"
)

var presets = map[string]string{
	"PATH": "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin", "LANG": "C.UTF-8", "TERM": "xterm-256color", "PYTHONUNBUFFERED": "1",
}

// unattended keep tools from waiting for a person, where there is no terminal.
var unattended = map[string]string{
	"TERM": "dumb", "PAGER": "cat", "GIT_PAGER": "cat", "EDITOR": "true", "GIT_EDITOR": "true",
	"GIT_TERMINAL_PROMPT": "0", "DEBIAN_FRONTEND": "noninteractive",
}

// cpuVariables size the thread pools of tools that would count the node's CPUs. nproc reads the first.
var cpuVariables = []string{
	"OMP_NUM_THREADS", "PYTHON_CPU_COUNT", "GOMAXPROCS", "RAYON_NUM_THREADS", "NUMBA_NUM_THREADS", "LOKY_MAX_CPU_COUNT", "PYTEST_XDIST_AUTO_NUM_WORKERS",
}

// environment lays the container's variables over the presets, and the run's over those. It is called with
// the user's rights.
func (h *Host) environment(order *agentapi.Start, user users.Account, dir string) []string {
	variables := maps.Clone(presets)
	if order.GetInput() != agentapi.Start_TERMINAL {
		maps.Copy(variables, unattended)
	}
	variables["USER"], variables["LOGNAME"] = user.Name, user.Name
	if h.cpus > 0 {
		for _, name := range cpuVariables {
			variables[name] = strconv.Itoa(min(h.cpus, runtime.NumCPU()))
		}
	}
	// A volume may have been made by another user, and git distrusts another's directory.
	if info := (unix.Stat_t{}); user.UID != 0 && unix.Stat(h.dirs.Workspace, &info) == nil && info.Uid != user.UID {
		maps.Copy(variables, map[string]string{"GIT_CONFIG_COUNT": "1", "GIT_CONFIG_KEY_0": "safe.directory", "GIT_CONFIG_VALUE_0": h.dirs.Workspace})
	}
	maps.Copy(variables, h.variables)
	if !user.IsOwn() {
		variables["USER"], variables["LOGNAME"] = user.Name, user.Name
	}
	variables["HOME"], variables["PWD"] = user.Home, dir
	given := map[string]string{}
	for _, variable := range order.GetEnv() {
		given[variable.GetName()] = string(variable.GetValue())
	}
	h.admitInstalled(variables, cmp.Or(given["HOME"], user.Home))
	maps.Copy(variables, given)
	// These would follow OMP_NUM_THREADS if they were unset, but not in every build.
	for _, name := range []string{"OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS"} {
		if _, set := variables[name]; !set && h.cpus > 0 {
			variables[name] = variables["OMP_NUM_THREADS"]
		}
	}
	delete(variables, podlayout.MarkerVariable)
	env := make([]string, 0, len(variables))
	for _, name := range slices.Sorted(maps.Keys(variables)) {
		env = append(env, name+"="+variables[name])
	}
	return env
}

// admitInstalled lets a user without root install programs with pip and npm, and then run them.
func (h *Host) admitInstalled(variables map[string]string, home string) {
	prefix, path := filepath.Join(home, ".local"), filepath.SplitList(variables["PATH"])
	// Only for an npm that needs it, since nvm refuses to work with a prefix.
	if index := slices.IndexFunc(path, func(dir string) bool { return unix.Access(dir+"/npm", unix.X_OK) == nil }); index >= 0 {
		if unix.Access(path[index], unix.W_OK) != nil && cmp.Or(variables["NPM_CONFIG_PREFIX"], variables["npm_config_prefix"]) == "" {
			variables["NPM_CONFIG_PREFIX"] = prefix
		}
	}
	switch programs := filepath.Join(prefix, "bin"); {
	case slices.Contains(path, programs):
	case home == h.dirs.Home:
		path = slices.Insert(path, 0, programs)
	default:
		// An image's own home may hold programs that its author left off the PATH.
		path = append(path, programs)
	}
	variables["PATH"] = strings.Join(path, string(os.PathListSeparator))
}
