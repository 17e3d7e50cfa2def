package files

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net/http"
	"net/http/httptest"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing/iotest"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"

	"github.com/commandrun/commandrun/internal/pod/users"
	"github.com/commandrun/commandrun/internal/wire/streamapi"
)

var _ = Describe("The handler", func() {
	var workspace, private string
	var handler http.Handler
	at := func(name string) string { return filepath.Join(workspace, name) }
	ask := func(method, endpoint, path, body string) *httptest.ResponseRecorder {
		answer := httptest.NewRecorder()
		address, _ := url.Parse(endpoint)
		address.RawQuery += "&path=" + url.QueryEscape(path)
		handler.ServeHTTP(answer, httptest.NewRequest(method, address.String(), strings.NewReader(body)))
		return answer
	}

	BeforeEach(func() {
		base, err := filepath.EvalSymlinks(GinkgoT().TempDir())
		workspace, private = filepath.Join(base, "workspace"), filepath.Join(base, "private")
		Expect(errors.Join(err, os.MkdirAll(at("dir"), 0o755), os.Mkdir(private, 0o755),
			os.WriteFile(private+"/key", []byte("key"), 0o600), os.WriteFile(at("file"), []byte("<html>"), 0o644),
			os.Symlink(private, at("trap")), os.Symlink("file", at("link")), syscall.Mkfifo(at("pipe"), 0o644),
		)).To(Succeed())
		handler = newHandler(func(_, path string) (users.Account, string, error) {
			if !filepath.IsAbs(path) {
				path = workspace + "/" + path
			}
			return users.Own(), path, nil
		}, guard{protected: []string{"/proc", private}})
	})

	It("writes a file with its parents, and reads it back as bytes", func() {
		const name = "new/a b&c=d%20#?.html"
		Expect(ask("PUT", "/files", name, "<html>\xff")).To(HaveHTTPStatus(http.StatusNoContent))
		Expect(os.Stat(at(name))).To(HaveField("Mode()", fs.FileMode(0o644)))
		answer := ask("GET", "/files", at(name), "")
		Expect(answer).To(HaveHTTPBody("<html>\xff"))
		Expect(answer).To(HaveHTTPHeaderWithValue("Content-Type", "application/octet-stream"))
	})

	It("gives a file the mode that was asked for, and keeps it through the next write", func() {
		Expect(ask("PUT", "/files?mode=777", "file", "one")).To(HaveHTTPStatus(http.StatusNoContent))
		Expect(ask("PUT", "/files", "file", "two")).To(HaveHTTPStatus(http.StatusNoContent))
		Expect(os.Stat(at("file"))).To(HaveField("Mode()", fs.FileMode(0o777)))
	})

	It("writes through a link", func() {
		Expect(ask("PUT", "/files", "link", "new")).To(HaveHTTPStatus(http.StatusNoContent))
		Expect(os.ReadFile(at("file"))).To(Equal([]byte("new")))
	})

	It("takes .. from where a link leads", func() {
		Expect(errors.Join(os.Mkdir(at("dir/deep"), 0o755), os.Symlink("dir/deep", at("down")))).To(Succeed())
		Expect(ask("PUT", "/files", "down/../new", "new")).To(HaveHTTPStatus(http.StatusNoContent))
		Expect(at("dir/new")).To(BeARegularFile())
	})

	It("lists a directory", func() {
		var entries []streamapi.FileInfo
		Expect(json.Unmarshal(ask("GET", "/files/list", "", "").Body.Bytes(), &entries)).To(Succeed())
		var described []string
		for _, entry := range entries {
			described = append(described, fmt.Sprint(entry.Name, " ", entry.Type, " ", entry.Size, " ", entry.Target))
		}
		Expect(described).To(ConsistOf("dir directory 0 ", "file file 6 ", "link symlink 0 file", "pipe special 0 ", "trap symlink 0 "+private))
		Expect(ask("GET", "/files/list", "dir", "")).To(HaveHTTPBody(MatchJSON("[]")))
	})

	It("lists a directory in pages, however far into it they lie", func() {
		var names []string
		for number := range 57 {
			names = append(names, fmt.Sprintf("%02d", number))
			Expect(os.WriteFile(at("dir/"+names[number]), nil, 0o600)).To(Succeed())
		}
		root, err := os.OpenRoot(at("dir"))
		Expect(err).NotTo(HaveOccurred())
		DeferCleanup(root.Close)
		for offset := range 70 {
			page, total, err := pageOfNames(root, offset, 4, 10)
			Expect(total, err).To(Equal(57))
			Expect(strings.Join(page, " ")).To(Equal(strings.Join(names[min(offset, 57):min(offset+4, 57)], " ")), "from %d", offset)
		}
		Expect(ask("GET", "/files/list?offset=56&limit=9", "dir", "")).To(HaveHTTPBody(MatchRegexp(`^{"entries":\[{"name":"56"[^{]*\],"total":57}`)))
		Expect(ask("GET", "/files/list?limit=0", "dir", "")).To(HaveHTTPStatus(http.StatusBadRequest))
	})

	It("copies a directory into a new one", func() {
		packed := ask("GET", "/files/tar", ".", "").Body.String()
		Expect(ask("PUT", "/files/tar", "new/copy/", packed)).To(HaveHTTPBody(MatchJSON(`{"skipped": ["pipe"]}`)))
		Expect(os.ReadFile(at("new/copy/link"))).To(Equal([]byte("<html>")))
	})

	It("appends, to a new file too, and takes back an upload that breaks off", func() {
		Expect(ask("PUT", "/files/append", "new/log", "one\n")).To(HaveHTTPStatus(http.StatusNoContent))
		Expect(ask("PUT", "/files/append", "new/log", "two\n")).To(HaveHTTPStatus(http.StatusNoContent))
		broken := io.MultiReader(strings.NewReader("th"), iotest.ErrReader(io.ErrUnexpectedEOF))
		answer := httptest.NewRecorder()
		handler.ServeHTTP(answer, httptest.NewRequest(http.MethodPut, "/files/append?path=new/log", broken))
		Expect(answer).To(HaveHTTPStatus(http.StatusBadRequest))
		Expect(os.ReadFile(at("new/log"))).To(Equal([]byte("one\ntwo\n")))
	})

	It("makes a directory with its mode, and leaves one that exists", func() {
		Expect(ask("PUT", "/files/mkdir?mode=777", "a/b/", "")).To(HaveHTTPStatus(http.StatusNoContent))
		Expect(ask("PUT", "/files/mkdir?mode=700", "a/b", "")).To(HaveHTTPStatus(http.StatusNoContent))
		Expect(os.Stat(at("a/b"))).To(HaveField("Mode()", fs.ModeDir|0o777))
	})

	It("removes a link and not what it leads to, and a full directory only when asked to", func() {
		Expect(os.Symlink(private, at("dir/inner"))).To(Succeed())
		Expect(ask("PUT", "/files/remove", "dir", "")).To(And(HaveHTTPStatus(http.StatusConflict), HaveHTTPBody(ContainSubstring("not empty"))))
		for _, name := range []string{"dir", "trap/", "link"} {
			Expect(ask("PUT", "/files/remove?recursive=true", name, "")).To(HaveHTTPStatus(http.StatusNoContent))
		}
		Expect(os.ReadDir(workspace)).To(ConsistOf(HaveField("Name()", "file"), HaveField("Name()", "pipe")))
		Expect(os.ReadDir(private)).To(HaveLen(1))
	})

	It("moves a link as a link, into new parents", func() {
		Expect(ask("PUT", "/files/move?to=a/b/moved", "link", "")).To(HaveHTTPStatus(http.StatusNoContent))
		Expect(os.Readlink(at("a/b/moved"))).To(Equal("file"))
		Expect(os.Lstat(at("link"))).Error().To(MatchError(fs.ErrNotExist))
	})

	It("moves a file onto its hard link, and onto itself", func() {
		Expect(os.Link(at("file"), at("twin"))).To(Succeed())
		Expect(ask("PUT", "/files/move?to=twin", "file", "")).To(HaveHTTPStatus(http.StatusNoContent))
		Expect(ask("PUT", "/files/move?to=dir/../twin", "twin", "")).To(HaveHTTPStatus(http.StatusNoContent))
		Expect(at("file")).NotTo(BeAnExistingFile())
		Expect(os.ReadFile(at("twin"))).To(Equal([]byte("<html>")))
	})

	When("the target is on another volume", func() {
		var elsewhere string
		BeforeEach(func() {
			var err error
			elsewhere, err = os.MkdirTemp("/dev/shm", "moved")
			Expect(err).NotTo(HaveOccurred())
			DeferCleanup(os.RemoveAll, elsewhere)
			Expect(os.Link(at("file"), elsewhere+"/probe")).To(MatchError(syscall.EXDEV))
			Expect(os.WriteFile(at("dir/inner"), []byte("inner"), 0o755)).To(Succeed())
		})

		It("moves files, links and directories", func() {
			for _, name := range []string{"file", "link", "dir"} {
				Expect(ask("PUT", "/files/move?to="+elsewhere+"/"+name, name, "")).To(HaveHTTPStatus(http.StatusNoContent))
				Expect(os.Lstat(at(name))).Error().To(MatchError(fs.ErrNotExist))
			}
			Expect(os.ReadFile(elsewhere + "/link")).To(Equal([]byte("<html>")))
			Expect(os.Stat(elsewhere + "/dir/inner")).To(And(HaveField("Mode()", fs.FileMode(0o755)), HaveField("Size()", int64(5))))
		})

		It("moves nothing of a directory that it cannot copy whole", func() {
			Expect(os.Rename(at("pipe"), at("dir/pipe"))).To(Succeed())
			Expect(ask("PUT", "/files/move?to="+elsewhere+"/dir", "dir", "")).To(HaveHTTPBody(ContainSubstring("nothing was moved")))
			Expect(os.ReadDir(at("dir"))).To(HaveLen(2))
			Expect(os.ReadDir(elsewhere)).To(BeEmpty())
		})
	})

	DescribeTable("refuses, naming the cause",
		func(method, endpoint, path string, code int, cause string) {
			answer := ask(method, endpoint, path, "not a tar archive")
			Expect(answer).To(HaveHTTPStatus(code))
			Expect(answer).To(HaveHTTPBody(ContainSubstring(cause)))
			Expect(os.ReadDir(private)).To(HaveLen(1))
			Expect(os.ReadFile(private + "/key")).To(Equal([]byte("key")))
		},
		Entry("a missing file", "GET", "/files", "nothing", 404, `nothing": no such file`),
		Entry("a directory as a file", "GET", "/files", "dir", 409, "is a directory"),
		Entry("a file over a directory", "PUT", "/files", "dir", 409, "is a directory"),
		Entry("a file with a directory's name", "PUT", "/files", "new/", 409, "is a directory"),
		Entry("a file below a file", "PUT", "/files", "file/x", 409, "not a directory"),
		Entry("a FIFO, without blocking", "GET", "/files", "pipe", 409, "not a regular file"),
		Entry("a file over a FIFO", "PUT", "/files", "pipe", 409, "not a regular file"),
		Entry("a FIFO as a directory", "GET", "/files/list", "pipe", 409, "not a directory"),
		Entry("a device", "GET", "/files", "/dev/zero", 409, "not a regular file"),
		Entry("a mode that is not octal", "PUT", "/files?mode=rwx", "file", 400, "octal"),
		Entry("a time that is none", "PUT", "/files?modified=today", "file", 400, "modified must be"),
		Entry("a setuid mode", "PUT", "/files?mode=4755", "file", 400, "0 to 777"),
		Entry("a NUL in the path", "GET", "/files", "a\x00b", 400, "invalid argument"),
		Entry("what is no archive", "PUT", "/files/tar", "dir", 400, "bad tar archive"),
		Entry("the whole file system", "GET", "/files/tar", "/", 400, "cannot be copied whole"),
		Entry("its own environment", "GET", "/files", "/proc/self/environ", 403, "not served"),
		Entry("its key, by ..", "GET", "/files", "../private/key", 403, "not served"),
		Entry("its key, by a link", "GET", "/files", "trap/key", 403, "not served"),
		Entry("its directory as an archive", "GET", "/files/tar", "trap", 403, "not served"),
		Entry("more for its key", "PUT", "/files/append", "trap/key", 403, "not served"),
		Entry("more for a FIFO", "PUT", "/files/append", "pipe", 409, "not a regular file"),
		Entry("a directory over a file", "PUT", "/files/mkdir", "file", 409, "not a directory"),
		Entry("a directory among its files", "PUT", "/files/mkdir", "trap/new", 403, "not served"),
		Entry("removing its key", "PUT", "/files/remove", "trap/key", 403, "not served"),
		Entry("removing its directory", "PUT", "/files/remove?recursive=true", "../private", 403, "not served"),
		Entry("removing a path that was left empty", "PUT", "/files/remove?recursive=true", "", 400, "must end in the name"),
		Entry("removing ..", "PUT", "/files/remove?recursive=true", "dir/..", 400, "must end in the name"),
		Entry("removing what is not there", "PUT", "/files/remove?recursive=true", "nothing", 404, "no such file"),
		Entry("moving its key", "PUT", "/files/move?to=stolen", "trap/key", 403, "not served"),
		Entry("moving over its key", "PUT", "/files/move?to=trap/key", "file", 403, "not served"),
		Entry("moving to nowhere", "PUT", "/files/move", "file", 400, "must end in the name"),
		Entry("moving a file over a directory", "PUT", "/files/move?to=dir", "file", 409, "is a directory"),
		Entry("moving a directory into itself", "PUT", "/files/move?to=dir/new/in", "dir", 400, "into itself"),
		Entry("moving a file to a directory's name", "PUT", "/files/move?to=new/", "file", 409, "may end in /"),
		Entry("a write to its key", "PUT", "/files", "trap/key", 403, "not served"),
		Entry("a new directory among its files", "PUT", "/files", "trap/new/file", 403, "not served"),
		Entry("an archive among its files", "PUT", "/files/tar", "trap/new", 403, "not served"),
	)

	It("refuses what it holds open without a name, such as a run's output", func() {
		spool, err := os.Create(at("spool"))
		Expect(errors.Join(err, os.Remove(at("spool")))).To(Succeed())
		defer spool.Close()
		Expect(ask("GET", "/files", descriptorPath(spool), "")).To(HaveHTTPStatus(http.StatusForbidden))
	})
})
