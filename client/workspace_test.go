package client_test

import (
	"io"
	"net/http"
	"os"
	"path/filepath"
	"strings"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/commandrun/commandrun/api/v1alpha1"
	"github.com/commandrun/commandrun/client"
	"github.com/commandrun/commandrun/test/clustertest"
)

var _ = Describe("A workspace", func() {
	spec := v1alpha1.CommandWorkspaceSpec{Image: "busybox:1.35"}

	It("is created once through a lost answer, and awaited", func(ctx SpecContext) {
		stage.Serve(echoScript)
		stage.Inject(losingFirstAnswer())
		runs := connect()
		Expect(runs.CreateWorkspace(ctx, "dev", spec)).To(HaveField("Name", "dev"))
		Expect(runs.WaitWorkspace(ctx, "dev")).To(HaveField("Status.PodName", clustertest.PodName))
		Expect(runs.CreateWorkspace(ctx, "dev", spec)).Error().To(MatchError(apierrors.IsAlreadyExists, "IsAlreadyExists"))
	})

	It("ends a wait when it is refused", func(ctx SpecContext) {
		stage.SetReadiness(stage.NewWorkspace("dev"), v1alpha1.ReasonRefused)
		Expect(connect().WaitWorkspace(ctx, "dev")).Error().To(MatchError("workspace dev is Refused: about Refused"))
	})

	Describe("with a file", func() {
		var files client.Files

		BeforeEach(func(ctx SpecContext) {
			stage.SetReadiness(stage.NewWorkspace("dev"), v1alpha1.ReasonReady)
			files = connect().Files("dev")
			Expect(files.Write(ctx, "digits", strings.NewReader("0123456789"), 0)).To(Succeed())
		})

		It("reads ranges, also at and past the end", func(ctx SpecContext) {
			Expect(files.ReadRange(ctx, "digits", 2, 3)).To(Equal([]byte("234")))
			Expect(files.ReadRange(ctx, "digits", 8, 5)).To(Equal([]byte("89")))
			Expect(files.ReadRange(ctx, "digits", 10, 5)).To(BeEmpty())
			Expect(files.Write(ctx, "empty", strings.NewReader(""), 0)).To(Succeed())
			Expect(files.ReadRange(ctx, "empty", 0, 5)).To(BeEmpty())
		})

		It("tells a missing file from a missing API", func(ctx SpecContext) {
			Expect(files.Stat(ctx, "nothing")).Error().To(MatchError(apierrors.IsNotFound, "IsNotFound"))
			stage.Inject(clustertest.StreamsOff)
			Expect(files.Stat(ctx, "digits")).Error().To(MatchError(client.ErrStreamsOff))
		})

		It("keeps the local file when a download breaks off", func(ctx SpecContext) {
			local := filepath.Join(GinkgoT().TempDir(), "digits")
			Expect(os.WriteFile(local, []byte("old"), 0o644)).To(Succeed())
			stage.Inject(func(response http.ResponseWriter, request *http.Request, next http.Handler) {
				if !strings.HasSuffix(request.URL.Path, "/files") {
					next.ServeHTTP(response, request)
					return
				}
				response.Header().Set("Content-Length", "10")
				_, _ = io.WriteString(response, "01234")
			})
			Expect(files.Download(ctx, "digits", local)).Error().To(MatchError(io.ErrUnexpectedEOF))
			Expect(os.ReadFile(local)).To(Equal([]byte("old")))
		})
	})
})
