package objects

import "time"

// Seconds converts a field of a spec.
func Seconds(count int32) time.Duration {
	return time.Duration(count) * time.Second
}

// After is when a span that began at a stored time has certainly passed: those have whole seconds.
func After(stored time.Time, span time.Duration) time.Time {
	if span == 0 {
		return stored
	}
	return stored.Add(span + time.Second)
}
