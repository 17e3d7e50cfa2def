package cli

import (
	"context"
	"fmt"
	"io"
	"slices"
	"time"

	"github.com/spf13/cobra"
	"k8s.io/cli-runtime/pkg/printers"

	"github.com/commandrun/commandrun/client"
)

const checkTimeout = 20 * time.Second

type outcome string

const (
	outcomeOK outcome = "ok"
	// outcomeLimited means that runs work, but something else does not.
	outcomeLimited outcome = "limited"
	outcomeFailed  outcome = "failed"
)

type finding struct {
	Check   string  `json:"check"`
	Outcome outcome `json:"outcome"`
	Detail  string  `json:"detail"`
	Fix     string  `json:"fix,omitempty"`
	// isFinal is set if the later checks would only repeat it.
	isFinal bool
}

func (f finding) failed() bool { return f.Outcome == outcomeFailed }

func newDoctor(env *environment) *cobra.Command {
	var as format
	command := &cobra.Command{
		Use:   "doctor",
		Short: "Check the installation and your rights, and say what to fix",
		Long: "Check the installation and your rights, and say what to fix. To see whether the manager answers,\n" +
			"it creates a run that is already canceled. The exit code is 1 if runs cannot work.",
		Args: exactly(0, "only flags"),
		RunE: func(command *cobra.Command, _ []string) error {
			patient, err := newExamination(&env.cluster)
			if err != nil {
				return err
			}
			defer patient.runs.Close()
			findings := patient.examine(command.Context())
			if as == "" {
				err = printFindings(env.Out, findings)
			} else {
				err = printList(env.Out, as, findings)
			}
			if err == nil && slices.ContainsFunc(findings, finding.failed) {
				return exitError(1)
			}
			return err
		},
	}
	as.addFlag(command, "Print the findings in this format")
	return command
}

func newExamination(cluster *cluster) (*examination, error) {
	config, namespace, err := cluster.load()
	if err != nil {
		return nil, err
	}
	e := &examination{host: config.Host}
	if e.server, err = rawClient(config); err != nil {
		return nil, err
	}
	e.runs, err = client.New(config, namespace)
	return e, err
}

// examine stops at a failure that would make the later checks fail for the same cause.
func (e *examination) examine(ctx context.Context) (findings []finding) {
	for _, check := range []struct {
		name       string
		run        func(context.Context) finding
		foundation bool
	}{
		{"cluster", e.checkCluster, true},
		{"kinds", e.checkKinds, true},
		{"rights to run", e.checkRunRights, true},
		{"other rights", e.checkOtherRights, false},
		{"manager", e.checkManager, false},
		{"network", e.checkNetwork, false},
		{"streams", e.checkStreams, false},
		{"archive", e.checkArchive, false},
	} {
		bounded, cancel := context.WithTimeout(ctx, checkTimeout)
		found := check.run(bounded)
		cancel()
		if found.Check = check.name; found.Outcome == "" {
			continue
		}
		if findings = append(findings, found); found.failed() && (check.foundation || found.isFinal) {
			break
		}
	}
	return findings
}

func printFindings(out io.Writer, findings []finding) error {
	table := printers.GetNewTabWriter(out)
	for _, found := range findings {
		_, _ = fmt.Fprintf(table, "%s\t%s\t%s\n", found.Outcome, found.Check, printable(found.Detail))
		if found.Fix != "" {
			_, _ = fmt.Fprintf(table, "\t\tFix: %s\n", found.Fix)
		}
	}
	return table.Flush()
}
