// Package bulk speeds up large transfers through pipes and TLS. crypto/tls makes a system call for each record of 16 KiB, and
// wakes the receiver for each, which costs several times what the encryption does.
package bulk

import (
	"net"
	"sync"
	"time"
)

const (
	// RecordBytes is the most that a record holds. A full one is most likely followed by another at once.
	RecordBytes = 16 << 10
	// batchBytes is held for as long as a write blocks, so it counts among the memory of each stream.
	batchBytes = 9 * (RecordBytes + 32)
	// patience is how long a full record waits when it was the last after all.
	patience = 2 * time.Millisecond
)

var batches = sync.Pool{New: func() any { return new([batchBytes]byte) }}

// conn joins a row of full records, and the record that ends it, into one write.
type conn struct {
	net.Conn
	reads gatherer

	mutex sync.Mutex
	// batch is nil unless it holds bytes.
	batch   *[batchBytes]byte
	held    int
	timer   *time.Timer
	isArmed bool
	err     error
}

// wrap returns a connection to put below TLS. Nothing is held at a clean close, which TLS announces in a short record.
func wrap(below net.Conn, buffers Buffers) net.Conn {
	c := &conn{Conn: below}
	if tcp, ok := below.(*net.TCPConn); ok {
		c.Conn, c.reads.conn = direct(tcp), tcp
		if buffers == Bounded {
			bound(tcp)
		}
	}
	c.timer = time.AfterFunc(time.Hour, func() {
		c.mutex.Lock()
		defer c.mutex.Unlock()
		c.isArmed = false
		c.flush()
	})
	c.timer.Stop()
	return c
}

func (c *conn) Read(buffer []byte) (int, error) {
	count, err := c.Conn.Read(buffer)
	if c.reads.conn != nil {
		c.reads.noteRead(count)
	}
	return count, err
}

func (c *conn) Write(record []byte) (int, error) {
	c.mutex.Lock()
	defer c.mutex.Unlock()
	if c.held+len(record) > batchBytes {
		c.flush()
	}
	isLast := len(record) < RecordBytes || len(record) > batchBytes
	switch {
	case c.err != nil:
		return 0, c.err
	case c.batch == nil && isLast:
		return c.Conn.Write(record)
	case c.batch == nil:
		c.batch, _ = batches.Get().(*[batchBytes]byte)
		// Left running, since setting a timer can wake a thread.
		if !c.isArmed {
			c.isArmed = true
			c.timer.Reset(patience)
		}
	}
	if c.held += copy(c.batch[c.held:], record); isLast {
		c.flush()
	}
	if c.err != nil {
		return 0, c.err
	}
	return len(record), nil
}

func (c *conn) flush() {
	if c.batch != nil {
		_, c.err = c.Conn.Write(c.batch[:c.held])
		batches.Put(c.batch)
		c.batch, c.held = nil, 0
	}
}
