package process

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync"

	"golang.org/x/sys/unix"

	"github.com/commandrun/commandrun/internal/pod/users"
	"github.com/commandrun/commandrun/internal/wire/podlayout"
)

// Command is what to run: Args or Script.
type Command struct {
	// ID is unique, and reaches the command as podlayout.MarkerVariable.
	ID     string
	Args   []string
	Script string
	// ScriptDir is where a script is stored while its processes live.
	ScriptDir string
	Env       []string
	Dir       string
	User      users.Account
	// Files are stdin, stdout and stderr.
	Files [3]*os.File
	// OnTerminal makes stdin its controlling terminal.
	OnTerminal bool
	// Redact makes the user's text fit for a message: masked first, and then cut to length.
	Redact func(text string) string
}

// Exit codes of a command that could not be executed, as shells report them.
const (
	ExitNotExecutable = 126
	ExitNotFound      = 127
)

const changeUser = "set runAs to a user who may"

// StartError means that the command certainly did not run.
type StartError struct {
	// ExitCode is 0 when the fault is not the program's.
	ExitCode int
	Cause    string
	// AtProcessLimit is set if the command might start once some processes have ended.
	AtProcessLimit bool
}

func (e *StartError) Error() string { return e.Cause }

// launch is a command made ready for exec.
type launch struct {
	id      string
	redact  func(string) string
	request request
	// files are those of a script.
	files []string
	// removal happens once, since the next script takes their names.
	removal sync.Once
}

func prepare(command Command) (*launch, error) {
	l := &launch{id: command.ID, redact: command.Redact, request: request{
		Args:       command.Args,
		Env:        append(slices.Clip(command.Env), podlayout.MarkerVariable+"="+command.ID),
		Dir:        command.Dir,
		User:       command.User,
		OnTerminal: command.OnTerminal,
	}}
	script := cleanScript(command.Script)
	var interpreter []string
	err := command.User.Do(func() (err error) {
		if err := l.checkDir(); err != nil {
			return err
		}
		if len(command.Args) > 0 {
			l.request.Path, err = l.findProgram(command.Args[0])
		} else if interpreter, err = l.chooseInterpreter(script); err == nil {
			l.request.Path = l.search(interpreter[0])
		}
		return err
	})
	if err == nil && interpreter != nil {
		err = l.storeScript(interpreter, script, command.ScriptDir)
	}
	if err != nil {
		l.cleanUp()
		return nil, err
	}
	return l, nil
}

func (l *launch) quote(text string) string {
	return strconv.Quote(l.redact(text))
}

func (l *launch) cleanUp() {
	l.removal.Do(func() {
		for _, file := range l.files {
			_ = os.Remove(file)
		}
	})
}

// checkDir comes first because exec would blame a failed chdir on the program.
func (l *launch) checkDir() error {
	err := unix.Access(l.request.Dir+"/.", unix.X_OK)
	switch {
	case err == nil:
		return nil
	case errors.Is(err, fs.ErrNotExist):
		return &StartError{Cause: fmt.Sprintf("the working directory %s does not exist: create it first, or change spec.workingDir", l.quote(l.request.Dir))}
	case errors.Is(err, fs.ErrPermission):
		return &StartError{Cause: fmt.Sprintf("user %s may not enter the working directory %s: change spec.workingDir, or %s", l.request.User.Name, l.quote(l.request.Dir), changeUser)}
	default:
		return &StartError{Cause: fmt.Sprintf("cannot enter the working directory %s: %v; change spec.workingDir", l.quote(l.request.Dir), err)}
	}
}

func (l *launch) findProgram(name string) (string, error) {
	if path := l.search(name); path != "" {
		return path, nil
	}
	const advice = "spec.command is a program and its arguments, and no shell reads it"
	switch {
	case strings.HasSuffix(name, "\r"):
		return "", &StartError{ExitCode: ExitNotFound, Cause: fmt.Sprintf("%s was not found: it ends in a carriage return, left by CRLF line ends", l.quote(name))}
	case strings.ContainsAny(name, " \t\n|&;<>$*=`"):
		return "", &StartError{ExitCode: ExitNotFound, Cause: fmt.Sprintf("%s was not found, and looks like a shell line: %s; put it in spec.script instead", l.quote(name), advice)}
	case slices.Contains([]string{"cd", "export", "source", ".", "exit", "set", "ulimit", "umask", "type", "alias"}, name):
		return "", &StartError{ExitCode: ExitNotFound, Cause: fmt.Sprintf("%q is built into the shell: %s; use spec.script instead", name, advice)}
	default:
		return "", &StartError{ExitCode: ExitNotFound, Cause: l.notFound(name) + ": check the name, or use an image that has it"}
	}
}

func (l *launch) notFound(name string) string {
	if strings.Contains(name, "/") {
		return fmt.Sprintf("%s does not exist", l.quote(l.absolute(name)))
	}
	text := fmt.Sprintf("%s was not found on the PATH %s", l.quote(name), l.quote(l.searchPath()))
	for dir := range strings.SplitSeq(l.searchPath(), ":") {
		if errors.Is(unix.Access(l.absolute(dir), unix.X_OK), fs.ErrPermission) {
			return fmt.Sprintf("%s, of which user %s may not enter %s (%s)", text, l.request.User.Name, l.quote(dir), changeUser)
		}
	}
	return text
}

// search finds a program as a shell would, on the command's own PATH and from its own directory.
// Lacking an executable it returns any file of that name, so that exec can say what is wrong with it.
func (l *launch) search(name string) (path string) {
	if strings.Contains(name, "/") {
		if _, err := os.Stat(l.absolute(name)); err == nil || errors.Is(err, fs.ErrPermission) {
			return name
		}
		return ""
	}
	for dir := range strings.SplitSeq(l.searchPath(), ":") {
		candidate := l.absolute(filepath.Join(dir, name))
		if info, err := os.Stat(candidate); err != nil || info.IsDir() {
			continue
		}
		if unix.Access(candidate, unix.X_OK) == nil {
			return candidate
		}
		if path == "" {
			path = candidate
		}
	}
	return path
}

func (l *launch) searchPath() string {
	return lookUp(l.request.Env, "PATH")
}

func (l *launch) absolute(path string) string {
	if filepath.IsAbs(path) {
		return path
	}
	// Not filepath.Join, which would resolve ".." without regard to symbolic links.
	return l.request.Dir + "/" + strings.TrimPrefix(path, "./")
}

func lookUp(env []string, name string) string {
	for _, variable := range env {
		if value, found := strings.CutPrefix(variable, name+"="); found {
			return value
		}
	}
	return ""
}
