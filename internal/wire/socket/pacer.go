package socket

import (
	"time"

	"github.com/commandrun/commandrun/internal/wire/streamapi"
)

const (
	// A sender is flooding once floodBytes have gone within floodPeriod. A frame weighs at least frameWeight.
	floodBytes, frameWeight = 32 << 10, 512
	floodPeriod, floodPause = 5 * time.Millisecond, time.Millisecond
)

// Pacer lets the small writes of a flood gather into large frames, since each frame wakes every hop on its way.
// Anything slower, such as typing, is not delayed.
type Pacer struct {
	since  time.Time
	weight int
}

// Send sends the message, and may pause after it.
func (p *Pacer) Send(conn *Conn, message Message) error {
	if err := conn.SendMessage(message); err != nil || message.Kind != streamapi.FrameData {
		return err
	}
	bytes := int(message.Length)
	if now := time.Now(); now.Sub(p.since) > floodPeriod {
		p.since, p.weight = now, 0
	}
	if p.weight += max(bytes, frameWeight); p.weight >= floodBytes && bytes < MaxDataBytes/2 {
		time.Sleep(floodPause)
	}
	return nil
}
