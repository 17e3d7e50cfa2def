package files

import (
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"net/http"
	"net/http/httptest"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"syscall"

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
