package v1alpha1

// Labels and annotations that users set.
const (
	// UsableLabel, set to "true" on a Secret, ConfigMap, PodTemplate or workload, opens it to everyone who may
	// create runs in its namespace.
	UsableLabel = "commandrun.dev/usable"
	// AllowClusterNetworkLabel, set to "true" on a Namespace, permits `network: Cluster` there.
	AllowClusterNetworkLabel = "commandrun.dev/allow-cluster-network"
	// AllowRootLabel, set to "true" on a Namespace, permits pods there in which commands can be root.
	AllowRootLabel = "commandrun.dev/allow-root"
	// KeepPasswdAnnotation, set to "true" in a PodTemplate's pod metadata, leaves the image's
	// /etc/passwd and /etc/group in place although the template sets runAsUser.
	KeepPasswdAnnotation = "commandrun.dev/keep-passwd" //nolint:gosec // A key, not a password.
	// ReleaseAnnotation on a run, a pool or a workspace makes it wait until the PodTemplate, workload or pool
	// that it names has the same annotation with the same value.
	ReleaseAnnotation = "commandrun.dev/release"
	// CreatedByAnnotation on a CommandRun is its creator's user name. The chart's admission policy refuses
	// another name, and any change.
	CreatedByAnnotation = "commandrun.dev/created-by"
	// RerunOfAnnotation on a CommandRun names the run that it is a copy of.
	RerunOfAnnotation = "commandrun.dev/rerun-of"
	// ReportInstallationAnnotation, set to "true" on a CommandRun, adds conditions about the
	// installation to its result.
	ReportInstallationAnnotation = "commandrun.dev/report-installation"
	// AwaitReaderAnnotation, set to "true" on a new CommandRun, says that a caller is about to attach and
	// wants every byte, so that none is dropped before it comes.
	AwaitReaderAnnotation = "commandrun.dev/await-reader"
	// TerminalSizeAnnotation on a new CommandRun is its terminal's first size, as COLUMNSxROWS.
	TerminalSizeAnnotation = "commandrun.dev/terminal-size"
	// MaskedSecretsAnnotation is the manager's list of the Secrets' keys that a CommandWorkspace has been
	// given, as NAME/KEY with commas between. They are masked in its later containers too.
	MaskedSecretsAnnotation = "commandrun.dev/masked-secrets" //nolint:gosec // A key, not a password.
	// ResumeAnnotation resumes a suspended CommandWorkspace each time its value changes.
	ResumeAnnotation = "commandrun.dev/resume"
)
