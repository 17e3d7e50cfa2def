package mcp_test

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

func TestMCP(t *testing.T) {
	RegisterFailHandler(Fail)
	SetDefaultEventuallyTimeout(30 * time.Second)
	RunSpecs(t, "MCP")
}

var _ = BeforeSuite(func() { cluster = clustertest.Start() })

var _ = BeforeEach(func() { stage = cluster.NewStage() })
