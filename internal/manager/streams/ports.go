package streams

import (
	"net/http"

	"github.com/commandrun/commandrun/internal/wire/streamapi"
)

func (b backend) servePorts(response http.ResponseWriter, request *http.Request) error {
	key := keyOf(request)
	handshake, err := handshakeOf(request)
	if err != nil {
		return newFailure(http.StatusBadRequest, key.Name, err.Error())
	}
	agent, err := b.awaitWorkspace(request.Context(), key)
	if err != nil {
		return err
	}
	ports := question{method: http.MethodGet, path: streamapi.AgentPortsPath, header: handshake, needsAttach: true}
	answer, err := ports.ask(request.Context(), agent, key.Name) //nolint:bodyclose // relay closes it.
	if err == nil {
		b.relay(response, answer)
	}
	return err
}
