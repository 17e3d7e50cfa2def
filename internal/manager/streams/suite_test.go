package streams_test

import (
	"testing"
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"

	"github.com/commandrun/commandrun/test/clustertest"
)

var (
	cluster *clustertest.Cluster
	stage   *clustertest.Stage
)

func TestStreams(t *testing.T) {
	RegisterFailHandler(Fail)
	SetDefaultEventuallyTimeout(30 * time.Second)
	RunSpecs(t, "Streams")
}

var _ = BeforeSuite(func() { cluster = clustertest.Start() })

var _ = BeforeEach(func() { stage = cluster.NewStage() })
