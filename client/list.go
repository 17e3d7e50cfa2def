package client

import (
	"context"
	"iter"
	"net/http"
	"net/url"

	"github.com/commandrun/commandrun/api/v1alpha1"
)

// listPageSize bounds what one answer holds, since each run can have a megabyte.
const listPageSize = "100"

// ListOptions choose runs.
type ListOptions struct {
	AllNamespaces bool
	// LabelSelector and FieldSelector are as for kubectl. The fields are status.verdict and spec.workspaceName.
	LabelSelector, FieldSelector string
}

// List yields runs by namespace and name. An error is the last thing that it yields.
func (c *Client) List(ctx context.Context, options ListOptions) iter.Seq2[*v1alpha1.CommandRun, error] {
	return func(yield func(*v1alpha1.CommandRun, error) bool) {
		to := target{resource: runsResource, query: url.Values{"limit": {listPageSize}, "labelSelector": {options.LabelSelector}, "fieldSelector": {options.FieldSelector}}}
		if options.AllNamespaces {
			to.path = "/apis/" + v1alpha1.GroupVersion.String() + "/" + runsResource
		}
		for {
			page, err := call[v1alpha1.CommandRunList](ctx, c, http.MethodGet, to, nil)
			if err != nil {
				yield(nil, err)
				return
			}
			for _, run := range page.Items {
				if !yield(&run, nil) {
					return
				}
			}
			if page.Continue == "" {
				return
			}
			to.query.Set("continue", page.Continue)
		}
	}
}
