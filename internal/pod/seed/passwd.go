package seed

import (
	"errors"
	"fmt"
	"io"
	"os"
	"strings"

	"github.com/commandrun/commandrun/internal/pod/install"
	"github.com/commandrun/commandrun/internal/wire/podlayout"
)

const maxDatabaseBytes = 4 << 20

// writeUserDatabase gives a forced user the entry that whoami, ssh and git insist on, beside the image's own.
func writeUserDatabase(root install.Root) error {
	uid, gid := os.Getuid(), os.Getgid()
	return errors.Join(
		extend(root, podlayout.PasswdSubPath, "root:x:0:0:root:/root:/bin/sh\n", fmt.Sprintf("commandrun:x:%d:%d:CommandRun:%s:/bin/sh\n", uid, gid, podlayout.HomeDir)),
		extend(root, podlayout.GroupSubPath, "root:x:0:\n", fmt.Sprintf("commandrun:x:%d:\n", gid)))
}

// extend puts the entry second: before any other with its ID, and yet after root.
func extend(root install.Root, name, fallback, entry string) error {
	var content []byte
	_ = withFile(root.Path("/etc/"+name), func(file *os.File) (err error) {
		content, err = io.ReadAll(io.LimitReader(file, maxDatabaseBytes))
		return err
	})
	first, rest := fallback, string(content)
	if line, others, _ := strings.Cut(rest, "\n"); strings.HasPrefix(line, "root:") {
		first, rest = line+"\n", others
	}
	return replace(root.Path(podlayout.AgentDir+"/"+name), []byte(first+entry+rest))
}
