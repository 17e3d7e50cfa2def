package execution

import (
	"fmt"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"

	"github.com/commandrun/commandrun/internal/pod/attach"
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
	Cgroup      limits.Cgroup
	Guard       *limits.Guard
	Attachments *attach.Pod
	// Pod is set before the first execution.
	Pod Pod

	supervisor *process.Supervisor
	dirs       Dirs
	// variables are the container's own, and cpus is its CPU limit.
	variables map[string]string
	cpus      int
	secrets   secretSet
	// news is what the next result must tell: that processes were killed which no run accounts for.
	news atomic.Pointer[string]
	// greeted is set once a run has had the notices about the container.
	greeted atomic.Bool
	madeDir sync.Once
}

// NewHost takes the container's environment, less what is for the agent alone.
func NewHost(supervisor *process.Supervisor, dirs Dirs, bounds limits.Config, containerEnv []string) *Host {
	h := &Host{Attachments: attach.NewPod(), supervisor: supervisor, dirs: dirs, variables: map[string]string{}, secrets: secretSet{holders: map[string]int{}}}
	h.Cgroup, h.Guard = bounds.Cgroup, limits.NewGuard(bounds, supervisor, func(name string, lacking limits.Resource) {
		h.news.Store(new(fmt.Sprintf("The pod ran out of %s, so `%s`, which an earlier command left running, was killed", lacking, h.redact(name, maxCommandBytes))))
	})
	var secrets []*agentapi.Variable
	for _, variable := range containerEnv {
		switch name, value, _ := strings.Cut(variable, "="); {
		case strings.HasPrefix(name, podlayout.SecretCopyPrefix):
			secrets = append(secrets, &agentapi.Variable{Value: []byte(value), Secret: true})
		case name == podlayout.CPULimitVariable:
			h.cpus, _ = strconv.Atoi(value)
		case name != podlayout.DiskLimitVariable && name != podlayout.DiskPathsVariable && name != podlayout.PlanVariable:
			h.variables[name] = value
		}
	}
	h.secrets.hold(secrets)
	return h
}

// redact masks before it cuts, since the start of a secret would not be recognised.
func (h *Host) redact(text string, limit int) string {
	return capture.Clip(h.secrets.current().Mask(text), limit)
}
