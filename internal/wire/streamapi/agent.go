package streamapi

import "net/url"

// AgentURL is for a transport that takes any request to one agent.
func AgentURL(path string, query url.Values) *url.URL {
	return &url.URL{Scheme: "https", Host: "agent", Path: path, RawQuery: query.Encode()}
}

// Paths that an agent serves to a manager.
const (
	// AgentRunsPath is followed by a run's UID and then "/log", "/attach", "/signal", "/processes" or "/artifacts/INDEX".
	AgentRunsPath = "/runs/"
	// AgentFilesPath and everything below it serve a workspace's files.
	AgentFilesPath = "/files"
	// AgentPortsPath forwards connections to a workspace's ports.
	AgentPortsPath = "/ports"
)

// OwnerHeader carries the UID of the workspace whose files are meant. An agent that has another
// owner, has none yet or is retired answers 503.
const OwnerHeader = "Commandrun-Owner"

// UsersHeader is on the answers of an agent that knows ParamRunAs and ~. An older one would ignore them.
const UsersHeader = "Commandrun-Users"

// AttachHeader is on the answers of an agent that serves attachments, signals, ports and FileChangePaths.
const AttachHeader = "Commandrun-Attach"

// ParamSignal is the name or the number of the signal to send.
const ParamSignal = "signal"

// Process is one entry of a live process list. It has the JSON form of the API's Process.
type Process struct {
	PID       int32  `json:"pid"`
	ParentPID int32  `json:"parentPID"`
	Command   string `json:"command"`
	State     string `json:"state"`
	WaitingOn string `json:"waitingOn,omitempty"`
}

// AgentRunPath is where an agent serves something of a run.
func AgentRunPath[UID ~string](run UID, what string) string {
	return AgentRunsPath + string(run) + "/" + what
}
