package bucket_test

import (
	"errors"
	"io"
	"net/http"
	"net/http/httptest"
	"testing"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	_ "gocloud.dev/blob/memblob"
	_ "gocloud.dev/blob/s3blob"

	"github.com/commandrun/commandrun/internal/manager/bucket"
)

func TestBucket(t *testing.T) {
	RegisterFailHandler(Fail)
	RunSpecs(t, "bucket")
}

// s3At is a bucket on a server that answers as given.
func s3At(path string, serve http.HandlerFunc) *bucket.Bucket {
	server := httptest.NewServer(serve)
	DeferCleanup(server.Close)
	for name, value := range map[string]string{"AWS_ACCESS_KEY_ID": "a", "AWS_SECRET_ACCESS_KEY": "b", "AWS_EC2_METADATA_DISABLED": "true"} {
		GinkgoT().Setenv(name, value)
	}
	opened, err := bucket.New("s3://logs"+path+"?region=a&use_path_style=true&endpoint="+server.URL, "ours")
	Expect(err).NotTo(HaveOccurred())
	return opened
}

var _ = Describe("a bucket", func() {
	DescribeTable("takes its URL's path for a prefix",
		func(ctx SpecContext, path, want string) {
			asked := make(chan string, 1)
			opened := s3At(path, func(response http.ResponseWriter, request *http.Request) {
				asked <- request.URL.Path
				response.WriteHeader(http.StatusNotFound)
			})
			Expect(opened.Size(ctx, "key")).Error().To(MatchError(bucket.ErrMissing))
			Expect(asked).To(Receive(Equal(want)))
			Expect(opened.Problem()).To(BeEmpty())
		},
		Entry(nil, "", "/logs/key"), Entry(nil, "/", "/logs/key"), Entry(nil, "/a/b", "/logs/a/b/key"), Entry(nil, "/a/", "/logs/a/key"),
	)

	DescribeTable("refuses a URL without repeating it",
		func(address string) {
			Expect(bucket.New(address, "ours")).Error().To(MatchError(HavePrefix("the archive's URL must be")))
		},
		Entry(nil, "https://logs"), Entry(nil, "s3://"), Entry(nil, "logs"), Entry(nil, "s3://id:secret@logs"),
	)

	It("gives up on a store that does not answer", func(ctx SpecContext) {
		opened := s3At("", func(_ http.ResponseWriter, request *http.Request) { <-request.Context().Done() })
		Expect(opened.Open(ctx, "key", 0)).Error().To(MatchError(bucket.ErrFailed))
		Expect(opened.Problem()).To(Equal("it does not answer"))
	})

	It("stores nothing of an object that breaks off, and does not blame the store", func(ctx SpecContext) {
		opened, err := bucket.New("mem://logs", "ours")
		Expect(err).NotTo(HaveOccurred())
		Expect(opened.Put(ctx, "key", func(to io.Writer) error {
			_, err := io.WriteString(to, "half")
			return errors.Join(err, io.ErrUnexpectedEOF)
		})).Error().To(And(MatchError(io.ErrUnexpectedEOF), Not(MatchError(bucket.ErrFailed))))
		Expect(opened.Size(ctx, "key")).Error().To(MatchError(bucket.ErrMissing))
	})

	It("blames a store that refuses an upload", func(ctx SpecContext) {
		opened := s3At("", func(response http.ResponseWriter, _ *http.Request) { response.WriteHeader(http.StatusForbidden) })
		Expect(opened.Put(ctx, "key", func(to io.Writer) error {
			_, err := to.Write(make([]byte, 40<<20))
			return err
		})).Error().To(MatchError(bucket.ErrFailed))
	})
})
