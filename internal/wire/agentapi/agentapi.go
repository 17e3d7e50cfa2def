// Package agentapi is the protocol between a manager and an agent.
package agentapi

import "time"

// HeartbeatInterval is the longest that a healthy agent leaves a session silent.
const HeartbeatInterval = 5 * time.Second

// FrameBytes is the HTTP/2 frame size of a session. Each side holds buffers of this size for as long
// as the session lasts, and Go's default would make that half a megabyte for every idle pod.
const FrameBytes = 16 << 10

// ProofPatience is how long an agent goes on trying after one ProveIsolation order.
const ProofPatience = time.Second
