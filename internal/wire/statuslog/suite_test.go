package statuslog_test

import (
	"testing"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
)

func TestStatusLog(t *testing.T) {
	RegisterFailHandler(Fail)
	RunSpecs(t, "StatusLog")
}
