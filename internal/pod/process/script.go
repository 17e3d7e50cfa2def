package process

import (
	"cmp"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
)

const (
	byteOrderMark = "\uFEFF"
	useLineFeeds  = "save it with LF line ends, for example with dos2unix"
)

// prepareScript stores the script and passes it to its interpreter as a file: an argument holds only
// 128 KiB, stdin is the user's, and executing the file itself fails on a noexec volume.
func (l *launch) prepareScript(script, dir string) error {
	script = strings.TrimPrefix(script, byteOrderMark)
	interpreter, err := l.chooseInterpreter(script)
	if err != nil {
		return err
	}
	l.scriptFile = filepath.Join(dir, "script-"+l.id)
	l.request.Path, l.request.Args = l.search(interpreter[0]), slices.Concat(interpreter, []string{l.scriptFile})
	if err := os.WriteFile(l.scriptFile, []byte(script), 0o755); err != nil { //nolint:gosec // A script may run itself again, as another user.
		return &StartError{Cause: fmt.Sprintf("cannot store the script: %v", err)}
	}
	return nil
}

func (l *launch) chooseInterpreter(script string) ([]string, error) {
	firstLine, body, _ := strings.Cut(script, "\n")
	interpreter := parseShebang(firstLine)
	if interpreter == nil {
		// /bin is tried too, since a run may set a PATH that has no shell on it.
		shell := cmp.Or(l.search("bash"), l.search("/bin/bash"), l.search("sh"), l.search("/bin/sh"))
		if shell == "" {
			return nil, &StartError{ExitCode: ExitNotFound, Cause: "spec.script needs a shell, and the image has neither bash nor sh: use spec.command, a #! line or another image"}
		}
		interpreter, body = []string{shell}, script
	}
	if err := l.checkInterpreter(interpreter); err != nil {
		return nil, err
	}
	if isShell(interpreter) && hasCarriageReturns(body) {
		return nil, &StartError{ExitCode: ExitNotExecutable, Cause: "the script has CRLF or CR line ends, and a shell takes each carriage return as part of a word: " + useLineFeeds}
	}
	return interpreter, nil
}

// parseShebang splits a #! line as Linux does: the interpreter, and the rest as one argument.
func parseShebang(line string) []string {
	line, found := strings.CutPrefix(line, "#!")
	if line = strings.Trim(line, " \t"); !found || line == "" {
		return nil
	}
	if end := strings.IndexAny(line, " \t"); end >= 0 {
		return []string{line[:end], strings.TrimLeft(line[end:], " \t")}
	}
	return []string{line}
}

func (l *launch) checkInterpreter(interpreter []string) *StartError {
	if strings.HasSuffix(interpreter[len(interpreter)-1], "\r") {
		return &StartError{ExitCode: ExitNotFound, Cause: "the #! line ends in a carriage return, because the script has CRLF line ends: " + useLineFeeds}
	}
	for _, program := range []string{interpreter[0], realInterpreter(interpreter)} {
		if l.search(program) == "" {
			return &StartError{ExitCode: ExitNotFound, Cause: "the interpreter " + l.notFound(program) + ": change the #! line, or use an image that has it"}
		}
	}
	return nil
}

// realInterpreter sees through `#!/usr/bin/env NAME`.
func realInterpreter(interpreter []string) string {
	if len(interpreter) == 2 && filepath.Base(interpreter[0]) == "env" && !strings.HasPrefix(interpreter[1], "-") {
		return interpreter[1]
	}
	return interpreter[0]
}

func isShell(interpreter []string) bool {
	return slices.Contains([]string{"sh", "bash", "dash", "ash", "ksh", "zsh"}, filepath.Base(realInterpreter(interpreter)))
}

// hasCarriageReturns judges by the first line of code, so that a here-document may hold CRLF.
func hasCarriageReturns(script string) bool {
	for line := range strings.Lines(script) {
		if line != "\n" && !strings.HasPrefix(line, "#") {
			return strings.HasSuffix(strings.TrimSuffix(line, "\n"), "\r")
		}
	}
	// With CR alone for line ends, a leading comment swallows the whole script.
	return strings.Contains(script, "\r")
}
