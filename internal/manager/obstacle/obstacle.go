// Package obstacle types the errors that a user should read. Any other error is retried.
package obstacle

import (
	"errors"
	"strings"
)

// Waiting says what something is waiting for. It may resolve itself.
type Waiting string //nolint:errname // It reads as obstacle.Waiting.

func (w Waiting) Error() string { return string(w) }

// Throttled says which of its budgets a namespace has used up. It counts as Waiting, but does not replace
// an earlier and more telling message.
type Throttled string //nolint:errname // It reads as obstacle.Throttled.

func (t Throttled) Error() string { return string(t) }

// Refused says why something cannot be done as specified, and how to fix that.
type Refused string //nolint:errname // It reads as obstacle.Refused.

func (r Refused) Error() string { return string(r) }

// IsWaiting reports whether err is a Waiting or a Throttled.
func IsWaiting(err error) bool {
	_, is := errors.AsType[Waiting](err)
	return is || IsThrottled(err)
}

// IsThrottled reports whether err is a Throttled.
func IsThrottled(err error) bool {
	_, is := errors.AsType[Throttled](err)
	return is
}

// IsRefused reports whether err is a Refused.
func IsRefused(err error) bool {
	_, is := errors.AsType[Refused](err)
	return is
}

// IsOrNil reports whether err is nil or an obstacle, and so not a failure to retry.
func IsOrNil(err error) bool {
	return err == nil || IsWaiting(err) || IsRefused(err)
}

// Explained puts a cause after a message, if there is one.
func Explained(message, cause string) string {
	return strings.TrimSuffix(message+": "+cause, ": ")
}
