// Package podlayout names what the manager, which builds a runner pod, and the agent, which lives in
// it, must agree on.
package podlayout

// Port is where the agent listens.
const Port = 9417

// ProbePort is where the manager listens for pods that test their isolation.
const ProbePort = 9418

// AnnouncePort is where the manager listens for new pods.
const AnnouncePort = 9419

// Paths in the container that runs commands.
const (
	// AgentDir is read-only, and holds the agent, its key and the user database.
	AgentDir = "/.commandrun"
	// AgentBinary is the container's entrypoint.
	AgentBinary = AgentDir + "/agent"
	// StateDir is writable, and holds scripts and spooled output. It is short, since errors name the script.
	StateDir = "/.run"
	// ShelfDir holds the full output of a workspace's finished runs.
	ShelfDir     = StateDir + "/logs"
	WorkspaceDir = "/workspace"
	HomeDir      = "/home/commandrun"
	TmpDir       = "/tmp"
)

// Paths in the two containers that ready the pod: the installer, of CommandRun's image, and the seeder, of
// the user's.
const (
	// InstallerBinary is the agent in CommandRun's own image.
	InstallerBinary = "/usr/local/bin/agent"
	// TerminationMessage receives the agent's public key.
	TerminationMessage = "/dev/termination-log"
	// TokenFile proves which pod the installer is in. It is no credential for the API server.
	TokenFile     = "/announce/token"
	TokenAudience = "commandrun.dev/announce" //nolint:gosec // A name.
	// FilesVolume lasts as long as a workspace's storage, and ScratchVolume as long as the pod.
	FilesVolume   = AgentDir + "/files"
	ScratchVolume = AgentDir + "/scratch"
)

// What the seeder makes inside the volumes, to be mounted by subPath: a volume's own root belongs to root,
// which git refuses to work in, and may hold lost+found.
const (
	WorkspaceSubPath = "workspace"
	HomeSubPath      = "home"
	ShelfSubPath     = "logs"
	TmpSubPath       = "tmp"
	PasswdSubPath    = "passwd"
	GroupSubPath     = "group"
)

// SecretCopyPrefix starts the name of a variable that repeats a Secret's value, so that the agent
// learns what to mask without the manager reading the Secret. Commands do not see these.
const SecretCopyPrefix = "COMMANDRUN_MASK_"

// MarkerVariable holds a run's UID. The agent sets it last, so a secret variable of this name is masked
// and reaches no command.
const MarkerVariable = "COMMANDRUN_UID"

// Variables that are for the agent. Commands do not see these.
const (
	// DiskLimitVariable holds the container's disk limit in bytes, and DiskPathsVariable the directories that
	// count against it, one on each line.
	DiskLimitVariable = "COMMANDRUN_DISK_LIMIT"
	DiskPathsVariable = "COMMANDRUN_DISK_PATHS"
	// CPULimitVariable holds its CPU limit, rounded up.
	CPULimitVariable = "COMMANDRUN_CPU_LIMIT"
	// PlanVariable holds a Plan as JSON.
	PlanVariable = "COMMANDRUN_PLAN"
	// PodIPVariable is the installer's.
	PodIPVariable = "COMMANDRUN_POD_IP"
)

// HealthPath is what the kubelet may ask of the agent's port, without TLS.
const HealthPath = "/healthz"

// ProbeOutcome is what became of a pod's attempts to connect.
type ProbeOutcome string

// The outcomes.
const (
	// Reached means that one of the addresses took a connection.
	Reached ProbeOutcome = "reached"
	// Blocked means that none did.
	Blocked ProbeOutcome = "blocked"
)

// The agent's verbs and flags.
const (
	VerbInstall = "install"
	VerbSeed    = "seed"
	VerbServe   = "serve"
	// VerbAwait is a postStart hook, which holds back the next container until the verb that it names is done.
	VerbAwait = "await"
	// VerbProbe takes the outcome to wait for, how long to wait, and addresses. It leaves the last
	// outcome as its termination message.
	VerbProbe      = "probe"
	FlagManagerKey = "manager-key"
	// FlagAwaited says that there is such a hook, and FlagStay that the container must not end.
	FlagAwaited = "awaited"
	FlagStay    = "stay"
	// FlagAnnounce is the IP:PORT of a manager that expects FlagTicket.
	FlagAnnounce = "announce"
	FlagTicket   = "ticket"
)
