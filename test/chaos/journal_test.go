//go:build chaos

package chaos_test

import (
	"context"
	"sync"
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	"k8s.io/apimachinery/pkg/api/equality"
	toolscache "k8s.io/client-go/tools/cache"
	"sigs.k8s.io/controller-runtime/pkg/cache"

	"github.com/commandrun/commandrun/api/v1alpha1"
	"github.com/commandrun/commandrun/test/kit"
)

// entry is all that is known about one run.
type entry struct {
	plannedRun
	name string
	// fault is the one that harmed its pod, or else the one during which it was created.
	fault string
	// latest is nil until the watcher has seen the run, and result until it has seen its end.
	latest, result           *v1alpha1.CommandRun
	created, ended           time.Time
	changed, deleted, harmed bool
	executions               int
}

// harm is a fault's blow to some pods, and when that was over.
type harm struct {
	fault       string
	strikes     func(*entry) bool
	from, until time.Time
}

func (h harm) touches(e *entry) bool {
	return e.result != nil && h.strikes(e) && e.created.Before(h.until) && e.ended.After(h.from)
}

// journal records what the test asked for and every version of a run that the API server showed.
type journal struct {
	mutex   sync.Mutex
	fault   string
	entries map[string]*entry
	harms   []harm
}

func watchRuns(ctx context.Context, namespace *kit.Namespace) *journal {
	j := &journal{entries: map[string]*entry{}}
	informers, err := cache.New(namespace.Config, cache.Options{
		Scheme: namespace.Scheme(), DefaultNamespaces: map[string]cache.Config{namespace.Name: {}}, DefaultTransform: cache.TransformStripManagedFields(),
	})
	Expect(err).NotTo(HaveOccurred())
	informer, err := informers.GetInformer(ctx, &v1alpha1.CommandRun{})
	Expect(err).NotTo(HaveOccurred())
	Expect(informer.AddEventHandler(toolscache.ResourceEventHandlerFuncs{
		AddFunc:    func(run any) { j.observe(run.(*v1alpha1.CommandRun)) },
		UpdateFunc: func(_, run any) { j.observe(run.(*v1alpha1.CommandRun)) },
	})).Error().NotTo(HaveOccurred())
	go func() {
		defer GinkgoRecover()
		Expect(informers.Start(ctx)).To(Succeed())
	}()
	Expect(informers.WaitForCacheSync(ctx)).To(BeTrue())
	return j
}

func (j *journal) begin(fault string) {
	j.mutex.Lock()
	defer j.mutex.Unlock()
	j.fault = fault
}

func (j *journal) add(planned plannedRun) (name string) {
	j.mutex.Lock()
	defer j.mutex.Unlock()
	name = runName(len(j.entries))
	j.entries[name] = &entry{plannedRun: planned, name: name, fault: j.fault, created: time.Now()}
	return name
}

func (j *journal) observe(run *v1alpha1.CommandRun) {
	j.mutex.Lock()
	defer j.mutex.Unlock()
	e, planned := j.entries[run.Name]
	if !planned {
		// It is one of those that are given to lying agents.
		return
	}
	e.latest = run
	switch {
	case e.result != nil:
		e.changed = e.changed || !equality.Semantic.DeepEqual(e.result.Status, run.Status)
	case run.Finished():
		e.result, e.ended = run, time.Now()
	}
}

func (j *journal) noteDeleted(name string) {
	j.mutex.Lock()
	defer j.mutex.Unlock()
	j.entries[name].deleted = true
}

// harm excuses the runs that a fault strikes, from now until over is called.
func (j *journal) harm(strikes func(*entry) bool) (over func()) {
	blow := harm{strikes: strikes, from: time.Now()}
	return func() {
		j.mutex.Lock()
		defer j.mutex.Unlock()
		blow.fault, blow.until = j.fault, time.Now()
		j.harms = append(j.harms, blow)
	}
}

func (j *journal) unfinished() (descriptions []string) {
	j.mutex.Lock()
	defer j.mutex.Unlock()
	for _, e := range j.entries {
		if e.result == nil && !e.deleted {
			descriptions = append(descriptions, e.String())
		}
	}
	return descriptions
}

// close returns the entries in order, given the ledger's names.
func (j *journal) close(executed []string) []entry {
	j.mutex.Lock()
	defer j.mutex.Unlock()
	for _, name := range executed {
		e, known := j.entries[name]
		Expect(known).To(BeTrue(), "the ledger holds %q", name)
		e.executions++
	}
	entries := make([]entry, len(j.entries))
	for index := range entries {
		e := j.entries[runName(index)]
		for _, blow := range j.harms {
			if blow.touches(e) {
				e.harmed, e.fault = true, blow.fault
			}
		}
		entries[index] = *e
	}
	return entries
}
