// Package streamapi is the wire format of logs, attachments, ports, process lists and files, from the agent
// through the aggregated API to the client. The agent links it, so it imports nothing from k8s.io.
package streamapi

// Query parameters of a log request.
const (
	// ParamStdoutOffset and ParamStderrOffset are where to start reading; 0 by default.
	ParamStdoutOffset = "stdoutOffset"
	ParamStderrOffset = "stderrOffset"
	// ParamStream is "stdout" or "stderr" to read only that one.
	ParamStream = "stream"
	// ParamFollow is "true" to go on until the run ends.
	ParamFollow = "follow"
	// ParamMasked is "true" to be sent FrameMasked, which earlier clients do not know.
	ParamMasked = "masked"
)
