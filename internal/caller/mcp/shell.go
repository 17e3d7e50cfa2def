package mcp

import (
	"bytes"
	"context"
	"fmt"
	"maps"
	"path"
	"regexp"
	"slices"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/commandrun/commandrun/internal/wire/podlayout"
)

// shellScript restores a shell's state, runs a script, and saves the state again. All before the script is one line,
// so that its errors have its own line numbers. A script may replace the trap, or end before the last save.
const shellScript = `cmdrun_save() { (set +eux; umask 077; unset SHLVL _ %[1]s; export PWD; export -p >|%[2]s); } 2>/dev/null; ` +
	`cmdrun_dir=$PWD; [ ! -r %[2]s ] || command . %[2]s; trap cmdrun_save EXIT; %[3]s ` +
	`cd "$cmdrun_dir" || { PWD=$(pwd -P); echo "so the command was not run, and the next starts in $PWD" >&2; exit 1; }; ` +
	`eval %[4]s; { cmdrun_status=$?; set +x; } 2>/dev/null; cmdrun_save; exit $cmdrun_status`

var variableName = regexp.MustCompile(`^[A-Za-z_]\w*$`)

// inShell returns a script that starts where the last one of that shell has ended. The state is a file in the
// workspace, so that no server holds it.
func inShell(input runInput) (string, error) {
	script := strings.TrimPrefix(input.Script, "\uFEFF")
	if line, _, _ := strings.Cut(script, "\n"); strings.HasPrefix(line, "#!") && !slices.ContainsFunc(strings.Fields(line), isShell) {
		return "", fmt.Errorf("shell goes only with a script for bash or sh, and this one starts with %.60q", line)
	}
	for _, word := range input.Command {
		script += quote(word) + " "
	}
	var setup strings.Builder
	for _, name := range slices.Sorted(maps.Keys(input.Env)) {
		if !variableName.MatchString(name) {
			return "", fmt.Errorf("%.60q is no name for a shell's variable", name)
		}
		setup.WriteString("export " + name + "=" + quote(input.Env[name]) + "; ")
	}
	if input.WorkingDir == "" {
		setup.WriteString("cmdrun_dir=$PWD;")
	}
	return fmt.Sprintf(shellScript, podlayout.MarkerVariable, stateFile(input.Shell), setup.String(), quote(script)), nil
}

// stateFile is in no kept directory, since the variables may hold Secrets.
func stateFile(shell string) string { return "/tmp/.cmdrun-shell-" + digest(16, shell) }

// copyShell lets a shell go on in the call's workspace where it was in the source.
func (c *call) copyShell(ctx context.Context, shell, source string) error {
	// Twice what Linux passes to a program leaves room for the quotes.
	const mostBytes = 4 << 20
	state, err := c.client.Files(source).ReadRange(ctx, stateFile(shell), 0, mostBytes)
	if err == nil {
		return c.client.Files(c.workspace).Write(ctx, stateFile(shell), bytes.NewReader(state), 0o600)
	} else if apierrors.IsNotFound(err) {
		return nil
	}
	return err
}

func isShell(program string) bool { return path.Base(program) == "bash" || path.Base(program) == "sh" }

func quote(text string) string { return "'" + strings.ReplaceAll(text, "'", `'\''`) + "'" }
