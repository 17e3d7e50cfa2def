package cli

import (
	"context"
	"encoding/json"
	"strings"
	"time"

	"github.com/spf13/cobra"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/commandrun/commandrun/api/v1alpha1"
)

const (
	completionTimeout = 3 * time.Second
	// metadataOnly keeps the runs' output out of a list of their names.
	metadataOnly = "application/json;as=PartialObjectMetadataList;g=meta.k8s.io;v=v1"
)

var ownAPI = "/apis/" + v1alpha1.GroupVersion.String()

// completeNames offers the names of a resource in the API at apiPath.
func (c *cluster) completeNames(apiPath, resource string) cobra.CompletionFunc {
	return func(command *cobra.Command, _ []string, prefix string) (names []cobra.Completion, _ cobra.ShellCompDirective) {
		objects, err := c.list(command.Context(), apiPath, resource)
		if err != nil {
			cobra.CompDebugln(err.Error(), false)
		}
		for _, object := range objects {
			if strings.HasPrefix(object.Name, prefix) {
				names = append(names, object.Name)
			}
		}
		return names, cobra.ShellCompDirectiveNoFileComp
	}
}

func (c *cluster) list(ctx context.Context, apiPath, resource string) ([]metav1.PartialObjectMetadata, error) {
	config, namespace, err := c.load()
	if err != nil {
		return nil, err
	}
	server, err := rawClient(config)
	if err != nil {
		return nil, err
	}
	body, err := server.Get().AbsPath(apiPath).Namespace(namespace).Resource(resource).
		SetHeader("Accept", metadataOnly).Timeout(completionTimeout).DoRaw(ctx)
	if err != nil {
		return nil, err
	}
	var list metav1.PartialObjectMetadataList
	err = json.Unmarshal(body, &list)
	return list.Items, err
}

// completeFlag can fail only for a flag that the command lacks.
func completeFlag(command *cobra.Command, name string, complete cobra.CompletionFunc) {
	if err := command.RegisterFlagCompletionFunc(name, complete); err != nil {
		panic(err)
	}
}
