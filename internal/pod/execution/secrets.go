package execution

import (
	"iter"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/commandrun/commandrun/internal/wire/agentapi"
	"github.com/commandrun/commandrun/internal/wire/capture"
)

// A long-lived workspace may see any number of secrets. Past either bound, the values of earlier runs
// are forgotten, least recently given first.
const (
	maxRememberedSecrets = 4096
	maxRememberedBytes   = 2 << 20
)

// secretSet is every Secret value that the container got. One run can leave a value in a file for the
// next to print, so all runs share the set.
type secretSet struct {
	compiled atomic.Pointer[capture.Secrets]

	mutex sync.Mutex
	// values are in the order in which they were last given.
	values []string
	// holders counts the running commands that have each value.
	holders map[string]int
}

func (s *secretSet) current() *capture.Secrets {
	return s.compiled.Load()
}

// hold adds the secret variables, and keeps them at least until letGo.
func (s *secretSet) hold(env []*agentapi.Variable) {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	before := len(s.values)
	for value := range secretValues(env) {
		s.values = append(slices.DeleteFunc(s.values, func(known string) bool { return known == value }), value)
		s.holders[value]++
	}
	if len(s.values) > before {
		s.forgetOldest()
		s.compiled.Store(capture.NewSecrets(s.values))
	}
}

func (s *secretSet) letGo(env []*agentapi.Variable) {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	for value := range secretValues(env) {
		if s.holders[value]--; s.holders[value] == 0 {
			delete(s.holders, value)
		}
	}
}

func (s *secretSet) forgetOldest() {
	count, size := len(s.values), 0
	for _, value := range s.values {
		size += len(value)
	}
	s.values = slices.DeleteFunc(s.values, func(value string) bool {
		if s.holders[value] > 0 || (count <= maxRememberedSecrets && size <= maxRememberedBytes) {
			return false
		}
		count, size = count-1, size-len(value)
		return true
	})
}

func secretValues(env []*agentapi.Variable) iter.Seq[string] {
	return func(yield func(string) bool) {
		for _, variable := range env {
			if variable.GetSecret() && !yield(string(variable.GetValue())) {
				return
			}
		}
	}
}
