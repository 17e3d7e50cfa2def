package archive

import (
	"archive/tar"
	"fmt"
)

// PAX records of global headers, by which the sender tells the receiver more than tar can.
const (
	// failureRecord says why an archive has no end marker.
	failureRecord = "COMMANDRUN.failure"
	// noticeRecord names a file that vanished or changed while it was read.
	noticeRecord = "COMMANDRUN.notice"
	// sizeRecord is how much of the entry before it was really there. The rest is padding.
	sizeRecord = "COMMANDRUN.size"
)

func (p *packer) record(records map[string]string) error {
	if err := p.writer.WriteHeader(&tar.Header{Typeflag: tar.TypeXGlobalHeader, PAXRecords: records}); err != nil {
		return err
	}
	return p.writer.Flush()
}

// Changed is the notice for a file that was written while it was copied.
func Changed(name string) string {
	return fmt.Sprintf("%q changed during the copy", name)
}

func (p *packer) notice(text string) error {
	p.notify(text)
	return p.record(map[string]string{noticeRecord: text})
}
