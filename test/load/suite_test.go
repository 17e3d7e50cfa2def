//go:build load

// Package load_test loads the manager on a real node, and compares it with itself at rest.
package load_test

import (
	"flag"
	"fmt"
	"strconv"
	"strings"
	"testing"
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"

	"github.com/commandrun/commandrun/test/kit"
)

var (
	storedCounts     = []int{1000, 10000}
	workspaceCount   = flag.Int("workspaces", 150, "how many workspaces live at once")
	floodCount       = flag.Int("flood", 2000, "how many runs one namespace has waiting")
	moveAfterSeconds = flag.Int("move-after", 300, "the chart's archive.moveAfterSeconds")
	hungCount        = flag.Int("hung", 40, "how many agents of one namespace hang")
	holdTargets      = flag.Bool("targets", true, "fail when a time or a size misses its target; wrong results and restarts always fail")
	sampleCount      = flag.Int("samples", 1500, "how many runs make one median; enough to span the API server's garbage collections")
)

func init() {
	flag.Func("stored", "the rising numbers of finished runs to measure at (default 1000,10000)", func(list string) error {
		storedCounts = nil
		for item := range strings.SplitSeq(list, ",") {
			count, err := strconv.Atoi(item)
			if err != nil {
				return fmt.Errorf("not a list of numbers: %w", err)
			}
			storedCounts = append(storedCounts, count)
		}
		return nil
	})
}

var (
	cluster *kit.Cluster
	manager kit.Manager
	node    kit.Node
)

func TestLoad(t *testing.T) {
	RegisterFailHandler(Fail)
	suite, reporter := GinkgoConfiguration()
	suite.Timeout, reporter.Verbose = 2*time.Hour, true
	RunSpecs(t, "Load", suite, reporter)
}

var _ = BeforeSuite(func() {
	cluster = kit.Connect()
	manager, node = cluster.Manager(), cluster.NewNamespace().EnterNode()
	manager.AwaitReady()
})
