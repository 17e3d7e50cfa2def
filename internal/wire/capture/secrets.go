package capture

import (
	"encoding/binary"
	"slices"
	"strings"
)

const (
	// MinSecretBytes is the shortest value that is masked. Shorter ones would garble ordinary output.
	MinSecretBytes = 6
	// stride is how many bytes the search can skip: every match has a byte pair at a multiple of it.
	stride = MinSecretBytes - 1
)

// Secrets is an immutable set of values to mask. The nil set masks nothing.
type Secrets struct {
	// byPrefix lists the patterns under each of their prefixes of up to MinSecretBytes.
	byPrefix map[string][]string
	// pairs marks the byte pairs within those prefixes, so that the search costs the same however
	// many patterns there are.
	pairs [1 << 16]bool
}

// NewSecrets returns the set that masks the values, and each of their lines on its own, because
// shells and formatters trim a value and rejoin its lines.
func NewSecrets(values []string) *Secrets {
	var patterns []string
	for _, value := range values {
		patterns = append(patterns, value, strings.TrimSpace(value))
		for line := range strings.Lines(value) {
			patterns = append(patterns, strings.TrimSpace(line))
		}
	}
	patterns = slices.DeleteFunc(patterns, func(pattern string) bool { return len(pattern) < MinSecretBytes })
	if len(patterns) == 0 {
		return nil
	}
	slices.Sort(patterns)
	secrets := &Secrets{byPrefix: map[string][]string{}}
	for _, pattern := range slices.Compact(patterns) {
		for length := 1; length <= MinSecretBytes; length++ {
			secrets.byPrefix[pattern[:length]] = append(secrets.byPrefix[pattern[:length]], pattern)
		}
		for offset := range stride {
			secrets.pairs[binary.LittleEndian.Uint16([]byte(pattern[offset:offset+2]))] = true
		}
	}
	return secrets
}

// Mask returns text with every secret replaced.
func (s *Secrets) Mask(text string) string {
	var masked strings.Builder
	masker := Masker{Emit: func(chunk []byte) { masked.Write(chunk) }}
	masker.Append(s, []byte(text))
	masker.Flush(s)
	return masked.String()
}

// nextCandidates returns the first span of offsets, from one on, at which a secret may start.
func (s *Secrets) nextCandidates(data []byte, from int) (first, end int) {
	for from+MinSecretBytes <= len(data) && !s.pairs[binary.LittleEndian.Uint16(data[from+stride-1:])] {
		from += stride
	}
	return from, min(from+stride, len(data))
}

// match returns the length of the longest secret that data starts with, and whether more data could
// complete a longer one.
func (s *Secrets) match(data []byte) (length int, undecided bool) {
	for _, pattern := range s.byPrefix[string(data[:min(len(data), MinSecretBytes)])] {
		if len(pattern) > len(data) {
			undecided = undecided || pattern[:len(data)] == string(data)
		} else if pattern == string(data[:len(pattern)]) {
			length = max(length, len(pattern))
		}
	}
	return length, undecided
}
