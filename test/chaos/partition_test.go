//go:build chaos

package chaos_test

import (
	"flag"
	"strconv"
	"strings"
	"time"

	. "github.com/onsi/gomega"

	"github.com/commandrun/commandrun/api/v1alpha1"
	"github.com/commandrun/commandrun/internal/wire/podlayout"
	"github.com/commandrun/commandrun/test/kit"
)

// lostAfter is how long past its deadline a run on a silent agent is waited for.
const lostAfter = time.Minute

var partitions = flag.String("partitions", "100s", "how long the partitions last, in turn, such as 3m,20s; the last one repeats")

// partition drops every packet between the managers and the agents. That may cost only the runs whose
// deadline it outlasts by far.
func partition(w *world, v victim) {
	lengths := strings.Split(*partitions, ",")
	length, err := time.ParseDuration(lengths[min(w.partitions, len(lengths)-1)])
	Expect(err).NotTo(HaveOccurred(), "-partitions")
	w.partitions++

	survivors := []*v1alpha1.CommandRun{w.running(patient, newPod), w.running(patient, thePool), w.running(patient, v.workspace)}
	defer w.journal.harm(func(e *entry) bool {
		return e.outcome() == v1alpha1.ReasonLost && e.ended.Sub(e.created) >= time.Duration(e.result.Spec.TimeoutSeconds)*time.Second+lostAfter
	})()
	func() {
		filterAgents("--insert")
		defer filterAgents("--delete")
		blocked := w.start(plannedRun{behaviour: quick, place: v.workspace})
		time.Sleep(length)
		Expect(kit.Latest(w.Namespace, blocked)()).NotTo(kit.HaveVerdict(v1alpha1.ReasonCompleted), "the partition let a run through")
	}()
	for _, run := range survivors {
		w.expectUndisturbed(run)
	}
}

// filterAgents leaves the kubelet's probes alone, since they are not forwarded.
func filterAgents(action string) {
	Expect(kit.InClusterNetwork("iptables", "--wait", "--table", "mangle", action, "FORWARD",
		"--protocol", "tcp", "--match", "multiport", "--ports", strconv.Itoa(podlayout.Port), "--jump", "DROP")).To(BeEmpty())
}
