package streams

import (
	"encoding/json"
	"net/http"

	apidiscoveryv2 "k8s.io/api/apidiscovery/v2"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apiserver/pkg/endpoints/discovery/aggregated"

	"github.com/commandrun/commandrun/internal/wire/streamapi"
)

// subresources have no parents in this group, so that kubectl never confuses them with the real
// kinds, and neither the garbage collector nor a namespace's deletion finds anything to list.
var subresources = []struct {
	parent, name, kind string
	verbs              []string
}{
	{"commandruns", "attach", "CommandRunAttach", []string{"create", "get"}},
	{"commandruns", "log", "CommandRunLog", []string{"get"}},
	{"commandruns", "processes", "CommandRunProcesses", []string{"get"}},
	{"commandruns", "proxy", "CommandRunProxy", []string{"get"}},
	{"commandruns", "signal", "CommandRunSignal", []string{"create"}},
	{"commandworkspaces", "portforward", "CommandWorkspacePortForward", []string{"create", "get"}},
	{"commandworkspaces", "proxy", "CommandWorkspaceProxy", []string{"create", "get", "update"}},
}

func addDiscovery(mux *http.ServeMux) {
	version := metav1.GroupVersionForDiscovery{GroupVersion: streamapi.GroupVersion, Version: streamapi.Version}
	mux.Handle("GET /apis", aggregatedDiscovery())
	mux.Handle("GET /apis/"+streamapi.Group, document(metav1.APIGroup{
		APIVersion: "v1", Kind: "APIGroup",
		Name:             streamapi.Group,
		Versions:         []metav1.GroupVersionForDiscovery{version},
		PreferredVersion: version,
	}))
	mux.Handle("GET "+streamapi.BasePath, document(resourceList()))
	// There are no objects to describe, but the API server logs an error while it finds no schema.
	mux.Handle("GET /openapi/v2", document(json.RawMessage(`{"swagger":"2.0","info":{"title":"streams","version":"v1alpha1"},"paths":{}}`)))
	mux.Handle("GET /openapi/v3", document(json.RawMessage(`{"paths":{}}`)))
}

func resourceList() metav1.APIResourceList {
	list := metav1.APIResourceList{
		APIVersion: "v1", Kind: "APIResourceList", GroupVersion: streamapi.GroupVersion,
	}
	for _, entry := range subresources {
		list.APIResources = append(list.APIResources,
			metav1.APIResource{Name: entry.parent + "/" + entry.name, Namespaced: true, Kind: entry.kind, Verbs: entry.verbs})
	}
	return list
}

func aggregatedDiscovery() http.Handler {
	var parents []apidiscoveryv2.APIResourceDiscovery
	for _, entry := range subresources {
		if len(parents) == 0 || parents[len(parents)-1].Resource != entry.parent {
			// An empty kind makes clients skip the parent.
			parents = append(parents, apidiscoveryv2.APIResourceDiscovery{
				Resource: entry.parent, Scope: apidiscoveryv2.ScopeNamespace, ResponseKind: &metav1.GroupVersionKind{},
			})
		}
		parent := &parents[len(parents)-1]
		parent.Subresources = append(parent.Subresources, apidiscoveryv2.APISubresourceDiscovery{
			Subresource: entry.name, Verbs: entry.verbs, ResponseKind: &metav1.GroupVersionKind{Kind: entry.kind},
		})
	}
	manager := aggregated.NewResourceManager("apis")
	manager.AddGroupVersion(streamapi.Group, apidiscoveryv2.APIVersionDiscovery{
		Version: streamapi.Version, Resources: parents, Freshness: apidiscoveryv2.DiscoveryFreshnessCurrent,
	})
	return manager
}
