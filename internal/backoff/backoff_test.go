package backoff_test

import (
	"testing"
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"

	"github.com/commandrun/commandrun/internal/backoff"
)

func TestBackoff(t *testing.T) {
	RegisterFailHandler(Fail)
	RunSpecs(t, "backoff")
}

var _ = DescribeTable("the pause grows with the wait, up to the longest",
	func(waited, want time.Duration) {
		Expect(backoff.Policy{First: time.Second, Longest: 10 * time.Second, Factor: 2}.After(waited)).To(Equal(want))
	},
	Entry(nil, -time.Hour, time.Second), Entry(nil, time.Second, 2*time.Second), Entry(nil, 7*time.Second, 8*time.Second), Entry(nil, time.Hour, 10*time.Second),
)
