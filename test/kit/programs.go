package kit

import (
	"bytes"
	"context"
	"fmt"
	"io/fs"
	"os/exec"
	"path/filepath"
	"strings"
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
)

// InRepository returns the path of a file of the checkout.
func InRepository(path string) string {
	return filepath.Join(filepath.Dir(goMod), path)
}

// Program runs a program, such as the kubectl or helm on PATH, and returns its output.
func Program(name string, args ...string) (string, error) {
	return programWithin(3*time.Minute, name, args...)
}

// Pytest runs the Python tests at a path of the checkout, in a virtual environment of hack/tools.sh. It returns
// pytest's last line, which has the counts.
func Pytest(venv, path string, args ...string) string {
	GinkgoHelper()
	// Go's cache of test results knows only the files that this process has looked at.
	Expect(filepath.Walk(InRepository("sdk/python"), func(_ string, info fs.FileInfo, err error) error {
		if err == nil && info.Name() == "__pycache__" {
			return filepath.SkipDir
		}
		return err
	})).To(Succeed())
	output, err := programWithin(10*time.Minute, InRepository("bin/tools/"+venv+"/bin/python"),
		append([]string{"-B", "-m", "pytest", "--quiet", "--config-file", InRepository("sdk/python/pyproject.toml"), InRepository(path)}, args...)...)
	Expect(err).NotTo(HaveOccurred(), "%s", output)
	counts := output[strings.LastIndex(strings.TrimSpace(output), "\n")+1:]
	if len(args) == 0 {
		Expect(counts).NotTo(ContainSubstring("deselected"), "%s", output)
	}
	Expect(counts).To(MatchRegexp(`^\d+ passed(, \d+ deselected)?(, \d+ warnings?)? in `), "%s", output)
	AddReportEntry(path, counts)
	return counts
}

func programWithin(limit time.Duration, name string, args ...string) (string, error) {
	ctx, cancel := context.WithTimeout(context.Background(), limit)
	defer cancel()
	var stderr bytes.Buffer
	command := exec.CommandContext(ctx, name, args...)
	command.Stderr = &stderr
	stdout, err := command.Output()
	if err != nil {
		err = fmt.Errorf("%s %s: %w: %s", name, strings.Join(args, " "), err, &stderr)
	}
	return string(stdout), err
}

// goMod is looked up before any test changes its directory.
var goMod = func() string {
	path, err := Program("go", "env", "GOMOD")
	if err != nil {
		panic(err)
	}
	return strings.TrimSpace(path)
}()
