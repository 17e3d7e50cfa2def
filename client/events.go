package client

import (
	"context"
	"encoding/json"
	"fmt"
	"net/url"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/watch"
)

// readEvents makes one watch request and passes on its events until handle returns false. The end
// of the connection is a transient error.
func readEvents[T any](ctx context.Context, c *Client, resource string, query url.Values,
	handle func(watch.EventType, *T) bool,
) error {
	query.Set("watch", "true")
	body, err := c.open(ctx, target{resource: resource, query: query}, nil)
	if err != nil {
		return err
	}
	defer closeQuietly(body)
	for decoder := json.NewDecoder(body); ; {
		kind, object, err := decodeEvent[T](decoder)
		if err != nil || !handle(kind, object) {
			return err
		}
	}
}

func decodeEvent[T any](decoder *json.Decoder) (watch.EventType, *T, error) {
	var event metav1.WatchEvent
	if err := decoder.Decode(&event); err != nil {
		return "", nil, fmt.Errorf("%w: %w", errBrokenOff, err)
	}
	kind := watch.EventType(event.Type)
	if kind == watch.Error {
		var status metav1.Status
		if err := json.Unmarshal(event.Object.Raw, &status); err != nil {
			return "", nil, err
		}
		return "", nil, &apierrors.StatusError{ErrStatus: status}
	}
	object := new(T)
	return kind, object, json.Unmarshal(event.Object.Raw, object)
}
