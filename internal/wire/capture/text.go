package capture

import (
	"fmt"
	"slices"
	"strings"
	"unicode/utf8"
)

// Rendering is an excerpt in a form that JSON and YAML can carry.
type Rendering struct {
	Text string
	// Raw is the kept bytes exactly, and nil when Text already has them.
	Raw       []byte
	Omitted   int64
	OmittedAt int64
}

// Render cuts the excerpt on character boundaries and marks where bytes were dropped.
func (e Excerpt) Render() Rendering {
	if e.Omitted() == 0 {
		whole := slices.Concat(e.Head, e.Tail)
		rendering := Rendering{Text: Printable(string(whole))}
		if rendering.Text != string(whole) {
			rendering.Raw = whole
		}
		return rendering
	}
	e.Head, e.Tail = withoutPartialEnd(e.Head), withoutPartialStart(e.Tail)
	head, tail := Printable(string(e.Head)), Printable(string(e.Tail))
	rendering := Rendering{Omitted: e.Omitted(), OmittedAt: int64(len(e.Head))}
	if head != string(e.Head) || tail != string(e.Tail) {
		rendering.Raw = slices.Concat(e.Head, e.Tail)
	}
	if head != "" && !strings.HasSuffix(head, "\n") {
		head += "\n"
	}
	rendering.Text = fmt.Sprintf("%s[... %d bytes omitted ...]\n%s", head, rendering.Omitted, tail)
	return rendering
}

// Printable replaces each byte or character that JSON or YAML cannot carry by U+FFFD.
func Printable(text string) string {
	return strings.Map(func(char rune) rune {
		if char == 0 || (char >= 0x7F && char <= 0x9F) || char == 0xFFFE || char == 0xFFFF {
			return utf8.RuneError
		}
		return char
	}, text)
}

// Clip returns printable text of at most limit bytes, which ends in "..." if it was cut.
func Clip(text string, limit int) string {
	const ellipsis = "..."
	text = Printable(text[:min(len(text), limit+utf8.UTFMax)])
	if len(text) <= limit {
		return text
	}
	return string(withoutPartialEnd([]byte(text[:limit-len(ellipsis)]))) + ellipsis
}

func withoutPartialEnd(head []byte) []byte {
	for start := len(head) - 1; start >= max(0, len(head)-utf8.UTFMax+1); start-- {
		if !utf8.FullRune(head[start:]) {
			return head[:start]
		}
	}
	return head
}

func withoutPartialStart(tail []byte) []byte {
	for dropped := 1; dropped < utf8.UTFMax && len(tail) > 0 && !utf8.RuneStart(tail[0]); dropped++ {
		tail = tail[1:]
	}
	return tail
}
