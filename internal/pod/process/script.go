package process

import (
	"cmp"
	_ "embed"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
)

const (
	byteOrderMark = "\uFEFF"
	useLineFeeds  = "save it with LF line ends, for example with dos2unix"
)

// cleanScript undoes what a Windows editor does. A script with both kinds of line end is left as it is.
func cleanScript(script string) string {
	script = strings.TrimPrefix(script, byteOrderMark)
	// A shell's $(cat FILE) takes the last line feed away, and YAML or echo may add one.
	body := strings.TrimRight(script, "\r\n")
	if ends := strings.Count(body, "\n"); strings.Count(body, "\r\n") != ends || (ends == 0 && strings.Contains(body, "\r")) {
		return script
	}
	return strings.ReplaceAll(body, "\r\n", "\n") + strings.ReplaceAll(script[len(body):], "\r", "")
}

// Python and Node look for modules beside the script. These start it as if it were in the working directory,
// and leave no variable that its children would inherit.
var (
	//go:embed start.py
	startPython string
	//go:embed start.cjs
	startNode string

	isPython, isNode = regexp.MustCompile(`^(python|pypy)[0-9.]*$`), regexp.MustCompile(`^node(js)?$`)
)

// storeScript passes the script to its interpreter as a file: an argument holds only 128 KiB, stdin is the
// user's, and executing the file itself fails on a noexec volume.
func (l *launch) storeScript(interpreter []string, script, dir string) error {
	file, err := l.store(filepath.Join(dir, "script"), "", script)
	var starter []string
	switch program := filepath.Base(realInterpreter(interpreter)); {
	case err != nil:
	case isPython.MatchString(program):
		starter = []string{""}
		starter[0], err = l.store(filepath.Join(dir, "start"), ".py", startPython)
	case isNode.MatchString(program):
		starter = []string{"--require", ""}
		starter[1], err = l.store(filepath.Join(dir, "start"), ".cjs", startNode)
	}
	if err != nil {
		return &StartError{Cause: fmt.Sprintf("cannot store the script: %v", err)}
	}
	l.request.Args = slices.Concat(interpreter, starter, []string{file})
	return nil
}

// store takes the shortest free name, since the script's errors begin with it. Only its user can read it.
func (l *launch) store(stem, extension, content string) (string, error) {
	for number, name := 2, stem+extension; ; number, name = number+1, stem+"-"+strconv.Itoa(number)+extension {
		file, err := os.OpenFile(name, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o700) //nolint:gosec // A script may run itself again.
		if errors.Is(err, fs.ErrExist) {
			continue
		} else if err != nil {
			return "", err
		}
		l.files = append(l.files, name)
		if _, err = file.WriteString(content); err == nil && !l.request.User.IsOwn() {
			err = file.Chown(int(l.request.User.UID), int(l.request.User.GID))
		}
		return name, errors.Join(err, file.Close())
	}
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
		return nil, &StartError{ExitCode: ExitNotExecutable, Cause: "the script mixes CRLF with LF, or has CR line ends, and a shell takes each carriage return as part of a word: " + useLineFeeds}
	}
	return interpreter, nil
}

var splitByEnv = regexp.MustCompile(`^-S\s*(\w[\w.]*)(\s|$)`)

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
		return &StartError{ExitCode: ExitNotFound, Cause: "the #! line ends in a carriage return, because the file has CRLF line ends: " + useLineFeeds}
	}
	for _, program := range []string{interpreter[0], realInterpreter(interpreter)} {
		if l.search(program) == "" {
			return &StartError{ExitCode: ExitNotFound, Cause: "the interpreter " + l.notFound(program) + ": change the #! line, or use an image that has it"}
		}
	}
	return nil
}

// realInterpreter sees through `#!/usr/bin/env NAME` and `#!/usr/bin/env -S NAME FLAGS`.
func realInterpreter(interpreter []string) string {
	if len(interpreter) == 2 && filepath.Base(interpreter[0]) == "env" {
		if !strings.HasPrefix(interpreter[1], "-") {
			return interpreter[1]
		} else if match := splitByEnv.FindStringSubmatch(interpreter[1]); match != nil {
			return match[1]
		}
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
