package controllers

import "time"

const (
	// briefSilence is how long an agent may fail to answer before that is worth saying.
	briefSilence = 10 * time.Second
	// longSilence is how long before it is given up.
	longSilence = time.Minute
)

func seconds(count int32) time.Duration {
	return time.Duration(count) * time.Second
}

// after is when a span that began at a stored time has certainly passed: those have whole seconds.
func after(stored time.Time, span time.Duration) time.Time {
	if span == 0 {
		return stored
	}
	return stored.Add(span + time.Second)
}

// retryPause is how soon to look again for something that no event announces, such as a Secret or room
// in a quota. The longer it has been awaited, the less often.
func retryPause(awaited time.Duration) time.Duration {
	return min(max(awaited/5, 250*time.Millisecond), 10*time.Second)
}
