// Package capture turns an endless stream of bytes into a bounded, masked and printable excerpt.
package capture

import "slices"

// Excerpt is the start and the end of a stream. They never overlap.
type Excerpt struct {
	Head, Tail []byte
	Total      int64
}

// Omitted is the number of bytes between the head and the tail.
func (e Excerpt) Omitted() int64 {
	return e.Total - int64(len(e.Head)+len(e.Tail))
}

// Limit is how many bytes to keep at each end of a stream.
type Limit struct {
	Head, Tail int
}

// Shrink returns the excerpt that a smaller limit would have given.
func (e Excerpt) Shrink(limit Limit) Excerpt {
	head, tail := e.Head, e.Tail
	if e.Omitted() == 0 {
		whole := slices.Concat(head, tail)
		cut := min(limit.Head, len(whole))
		head, tail = whole[:cut], whole[cut:]
	}
	return Excerpt{Head: head[:min(limit.Head, len(head))], Tail: last(tail, limit.Tail), Total: e.Total}
}

// Buffer keeps a stream's head and tail and counts the rest. It allocates only what it has to keep.
type Buffer struct {
	limit  Limit
	head   []byte
	ring   []byte
	oldest int
	total  int64
}

// NewBuffer returns an empty buffer.
func NewBuffer(limit Limit) *Buffer {
	return &Buffer{limit: limit}
}

// Append adds the next bytes of the stream. However many they are, it copies at most the limit.
func (b *Buffer) Append(chunk []byte) {
	b.total += int64(len(chunk))
	b.head, chunk = fill(b.head, chunk, b.limit.Head)
	b.ring, chunk = fill(b.ring, last(chunk, b.limit.Tail), b.limit.Tail)
	for len(chunk) > 0 {
		copied := copy(b.ring[b.oldest:], chunk)
		b.oldest = (b.oldest + copied) % len(b.ring)
		chunk = chunk[copied:]
	}
}

// Excerpt returns what is kept now. Later appends do not change it.
func (b *Buffer) Excerpt() Excerpt {
	return Excerpt{
		Head:  slices.Clip(b.head),
		Tail:  slices.Concat(b.ring[b.oldest:], b.ring[:b.oldest]),
		Total: b.total,
	}
}

func fill(kept, chunk []byte, limit int) (filled, rest []byte) {
	room := min(limit-len(kept), len(chunk))
	return append(kept, chunk[:room]...), chunk[room:]
}

func last(data []byte, count int) []byte {
	return data[max(0, len(data)-count):]
}
