package agentapi

import "github.com/commandrun/commandrun/internal/wire/capture"

// Kept returns the excerpt, with a total that is at least what it holds.
func (e *Excerpt) Kept() capture.Excerpt {
	head, tail := e.GetHead(), e.GetTail()
	return capture.Excerpt{Head: head, Tail: tail, Total: max(e.GetTotalBytes(), int64(len(head)+len(tail)))}
}

// Shrink keeps only what a smaller limit would have.
func (e *Excerpt) Shrink(limit capture.Limit) {
	kept := e.Kept().Shrink(limit)
	e.Head, e.Tail, e.TotalBytes = kept.Head, kept.Tail, kept.Total
}
