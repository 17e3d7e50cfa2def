package client

import (
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"fmt"
	"maps"
	"unicode/utf8"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/commandrun/commandrun/api/v1alpha1"
)

const (
	// DefaultTTLSeconds is how long a finished run stays, unless its spec says otherwise or names a workload.
	DefaultTTLSeconds int32 = 3600

	clientLabel        = "commandrun.dev/client"
	specHashAnnotation = "commandrun.dev/spec-hash"
)

// NewRun returns the object that Start would create, without asking a cluster.
func NewRun(spec v1alpha1.CommandRunSpec, opts ...Option) (*v1alpha1.CommandRun, error) {
	if err := checkInput(&spec); err != nil {
		return nil, err
	}
	if spec.TTLSecondsAfterFinished == nil && spec.Workload == nil {
		spec.TTLSecondsAfterFinished = new(DefaultTTLSeconds)
	}
	chosen := collect(opts)
	if chosen.terminal != nil {
		spec.Input = v1alpha1.InputTerminal
	}
	run := &v1alpha1.CommandRun{
		APIVersion: v1alpha1.GroupVersion.String(), Kind: "CommandRun",
		Name: chosen.name, Labels: maps.Clone(chosen.labels), Annotations: maps.Clone(chosen.annotations),
		Spec: spec,
	}
	if chosen.wantsEveryByte() {
		metav1.SetMetaDataAnnotation(&run.ObjectMeta, v1alpha1.AwaitReaderAnnotation, "true")
	}
	if chosen.terminal != nil && chosen.terminal.Size.IsValid() {
		metav1.SetMetaDataAnnotation(&run.ObjectMeta, v1alpha1.TerminalSizeAnnotation, chosen.terminal.Size.String())
	}
	if chosen.name == "" {
		run.Name = "run-" + randomSuffix()
		return run, nil
	}
	hash, err := hashOf(spec)
	metav1.SetMetaDataAnnotation(&run.ObjectMeta, specHashAnnotation, hash)
	return run, err
}

// hashOf stands for a spec as it was given: the stored one has defaults filled in. It leaves out a stream, since
// the same command may be repeated without its pipe.
func hashOf(spec v1alpha1.CommandRunSpec) (string, error) {
	if spec.Input == v1alpha1.InputStream {
		spec.Input = ""
	}
	encoded, err := json.Marshal(spec)
	hash := sha256.Sum256(encoded)
	return hex.EncodeToString(hash[:16]), err
}

// checkInput refuses what is too large to send, and what JSON would change on the way.
func checkInput(spec *v1alpha1.CommandRunSpec) error {
	const advice = "copy it into a workspace as a file, or stream it as the command's input"
	if len(spec.Script)+len(spec.Stdin) > v1alpha1.MaxInputBytes {
		return fmt.Errorf("script and stdin may hold %d KiB together: if the input is larger, %s",
			v1alpha1.MaxInputBytes>>10, advice)
	}
	switch {
	case !utf8.ValidString(spec.Script):
		return fmt.Errorf("the script is not UTF-8 text: save it as UTF-8, or %s", advice)
	case !utf8.ValidString(spec.Stdin):
		return fmt.Errorf("stdin is not UTF-8 text: %s", advice)
	case !utf8.ValidString(spec.WorkingDir):
		return fmt.Errorf("the working directory %q is not UTF-8 text", spec.WorkingDir)
	}
	for _, argument := range spec.Command {
		if !utf8.ValidString(argument) {
			return fmt.Errorf("the argument %.60q is not UTF-8 text", argument)
		}
	}
	for _, artifact := range spec.Artifacts {
		if !utf8.ValidString(artifact) {
			return fmt.Errorf("the artifact %.60q is not UTF-8 text: name the directory above it", artifact)
		}
	}
	for _, variable := range spec.Env {
		if !utf8.ValidString(variable.Value) {
			return fmt.Errorf("the value of %s is not UTF-8 text: take it from a Secret", variable.Name)
		}
	}
	return nil
}
