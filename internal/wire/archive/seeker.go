package archive

import (
	"bufio"
	"errors"
	"io"
)

// Opener reads something remote from an offset to its end.
type Opener func(offset int64) (io.ReadCloser, error)

// longSkip is the distance from which a new request is quicker than reading on.
const longSkip = 4 << 20

// Seeker lets package tar pass over large entries without fetching them.
type Seeker struct {
	open     Opener
	body     io.Closer
	buffered *bufio.Reader
	// wanted is where the next Read starts, and reached is where the body is.
	wanted, reached int64
	// failure is the last error of the source, which is no fault of the archive's.
	failure error
}

// NewSeeker opens nothing before the first Read.
func NewSeeker(open Opener) *Seeker {
	return &Seeker{open: open}
}

// Seek implements io.Seeker, but for io.SeekEnd.
func (s *Seeker) Seek(offset int64, whence int) (int64, error) {
	if whence == io.SeekEnd {
		return s.wanted, errors.ErrUnsupported
	}
	if whence == io.SeekCurrent {
		offset += s.wanted
	}
	s.wanted = offset
	return offset, nil
}

// Connect readies the next Read, so that a failure shows before an answer has begun.
func (s *Seeker) Connect() error {
	if skip := s.wanted - s.reached; s.body != nil && skip >= 0 && skip < longSkip {
		skipped, err := s.buffered.Discard(int(skip))
		s.reached += int64(skipped)
		return err
	}
	_ = s.Close()
	body, err := s.open(s.wanted)
	if err == nil {
		s.body, s.buffered, s.reached = body, bufio.NewReaderSize(body, 64<<10), s.wanted
	}
	return err
}

func (s *Seeker) Read(buffer []byte) (count int, err error) {
	if err = s.Connect(); err == nil {
		count, err = s.buffered.Read(buffer)
		s.wanted, s.reached = s.wanted+int64(count), s.reached+int64(count)
	}
	if err != nil && !errors.Is(err, io.EOF) {
		s.failure = err
	}
	return count, err
}

// Close ends the open request, if there is one.
func (s *Seeker) Close() error {
	body := s.body
	if s.body = nil; body == nil {
		return nil
	}
	return body.Close()
}
