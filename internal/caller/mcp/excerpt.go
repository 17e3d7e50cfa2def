package mcp

import (
	"cmp"
	"encoding/base64"
	"fmt"
	"strings"
	"unicode/utf8"

	"github.com/commandrun/commandrun/api/v1alpha1"
)

const (
	encodingText   = "text"
	encodingBase64 = "base64"
)

// rangeInput asks for a part of a file or a stream.
type rangeInput struct {
	Offset   int64  `json:"offset,omitempty" jsonschema:"The first byte to read. The default is 0."`
	MaxBytes int64  `json:"maxBytes,omitempty" jsonschema:"How many bytes to read at most."`
	Tail     bool   `json:"tail,omitempty" jsonschema:"Read the last maxBytes, and nothing before offset."`
	Encoding string `json:"encoding,omitempty" jsonschema:"text, the default, or base64 for exact bytes."`
}

type excerpt struct {
	Content    string `json:"content"`
	NextOffset int64  `json:"nextOffset" jsonschema:"The offset from which to read on."`
	More       bool   `json:"more" jsonschema:"Whether there is more to read now."`
}

func checkEncoding(encoding string) error {
	if encoding != "" && encoding != encodingText && encoding != encodingBase64 {
		return fmt.Errorf("encoding must be text or base64, not %q", encoding)
	}
	return nil
}

func decode(text, encoding string) ([]byte, error) {
	if encoding == encodingBase64 {
		return base64.StdEncoding.DecodeString(text)
	}
	return []byte(text), checkEncoding(encoding)
}

// resolve fills in the default length and checks the range.
func (r *rangeInput) resolve(options Options) error {
	r.MaxBytes = cmp.Or(r.MaxBytes, int64(options.MaxOutputBytes))
	if r.Offset < 0 {
		return fmt.Errorf("offset cannot be negative, as %d is", r.Offset)
	}
	if r.MaxBytes < 1 || r.MaxBytes > v1alpha1.MaxOutputBytes {
		return fmt.Errorf("maxBytes must be from 1 to %d", v1alpha1.MaxOutputBytes)
	}
	return checkEncoding(r.Encoding)
}

// seekTail moves a tail's offset on, given the length of the whole.
func (r *rangeInput) seekTail(length int64) { r.Offset = max(r.Offset, length-r.MaxBytes) }

// excerptOf takes the bytes from r.Offset on; one more than r.MaxBytes shows that there are more.
func (c *call) excerptOf(r rangeInput, data []byte) excerpt {
	for cut := 1; r.Tail && r.Offset > 0 && r.Encoding != encodingBase64 && cut < utf8.UTFMax && len(data) > 0 && !utf8.RuneStart(data[0]); cut++ {
		data, r.Offset = data[1:], r.Offset+1
	}
	more := int64(len(data)) > r.MaxBytes
	if more {
		data = data[:r.cut(data)]
	}
	result := excerpt{Content: string(data), NextOffset: r.Offset + int64(len(data)), More: more}
	if r.Encoding == encodingBase64 {
		result.Content = base64.StdEncoding.EncodeToString(data)
	} else if !utf8.Valid(data) {
		result.Content = strings.ToValidUTF8(result.Content, "\uFFFD")
		c.note("Bytes that are not text show as U+FFFD. Use encoding base64 to get them exactly.")
	}
	return result
}

// cut splits no character of a text, unless nothing would be left.
func (r *rangeInput) cut(data []byte) int64 {
	for end := r.MaxBytes; r.Encoding != encodingBase64 && end > max(0, r.MaxBytes-utf8.UTFMax); end-- {
		if utf8.RuneStart(data[end]) {
			return end
		}
	}
	return r.MaxBytes
}
