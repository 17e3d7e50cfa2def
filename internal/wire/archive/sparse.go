package archive

import (
	"archive/tar"
	"bytes"
	"fmt"
	"io"
	"os"
	"strconv"
	"strings"
)

// Extent is a part of a file.
type Extent struct{ Offset, Length int64 }

// maxExtents keeps a map within what package tar reads.
const maxExtents = 16384

// Package tar reads GNU's sparse format 1.0, but drops its records when it writes. So they are written under
// a name of the same length, and renamed on their way out.
const sparseRecord, disguisedRecord = "GNU.sparse.", "GNU\x01sparse."

type undisguising struct {
	io.Writer
	active bool
}

func (u *undisguising) Write(data []byte) (int, error) {
	if u.active {
		data = bytes.ReplaceAll(data, []byte(disguisedRecord), []byte(sparseRecord))
	}
	return u.Writer.Write(data)
}

// writeSparseHeader is followed by the content of the extents.
func (p *packer) writeSparseHeader(header tar.Header, extents []Extent) error {
	const blockBytes = 512
	// GNU tar takes the file's size from the last extent.
	index := fmt.Appendf(nil, "%d\n", len(extents)+1)
	stored := int64(0)
	for _, extent := range extents {
		index, stored = fmt.Appendf(index, "%d\n%d\n", extent.Offset, extent.Length), stored+extent.Length
	}
	index = fmt.Appendf(index, "%d\n0\n", header.Size)
	index = append(index, make([]byte, -len(index)&(blockBytes-1))...)
	header.PAXRecords = map[string]string{
		disguisedRecord + "major": "1", disguisedRecord + "minor": "0", disguisedRecord + "name": header.Name, disguisedRecord + "realsize": strconv.FormatInt(header.Size, 10),
	}
	header.Name, header.Size = "GNUSparseFile.0/file", int64(len(index))+stored
	p.out.active = true
	err := p.writer.WriteHeader(&header)
	if p.out.active = false; err == nil {
		_, err = p.writer.Write(index)
	}
	return err
}

// IsSparseEntry reports whether an entry is of a file with holes.
func IsSparseEntry(header *tar.Header) bool {
	for record := range header.PAXRecords {
		if strings.HasPrefix(record, sparseRecord) {
			return true
		}
	}
	return header.Typeflag == tar.TypeGNUSparse
}

var zeros [4096]byte

// holeWriter skips the blocks of a new file that are all zeros.
type holeWriter struct {
	file   *os.File
	offset int64
}

func (w *holeWriter) Write(data []byte) (int, error) {
	// data[start:end] is yet to be written.
	for start, end := 0, 0; start < len(data); {
		block := data[end:min(len(data), end+len(zeros)-int((w.offset+int64(end))%int64(len(zeros))))]
		if !bytes.Equal(block, zeros[:len(block)]) {
			end += len(block)
			continue
		}
		if _, err := w.file.WriteAt(data[start:end], w.offset+int64(start)); err != nil {
			return 0, err
		}
		start, end = end+len(block), end+len(block)
	}
	w.offset += int64(len(data))
	return len(data), nil
}
