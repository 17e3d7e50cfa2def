package streams

import (
	"net/http"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/commandrun/commandrun/internal/streamapi"
)

// addDiscovery lists subresources alone, so that kubectl never confuses them with the real kinds,
// and neither the garbage collector nor a namespace's deletion finds anything to list.
func addDiscovery(mux *http.ServeMux) {
	version := metav1.GroupVersionForDiscovery{GroupVersion: streamapi.GroupVersion, Version: streamapi.Version}
	mux.Handle("GET /apis/"+streamapi.Group, document(&metav1.APIGroup{
		TypeMeta:         metav1.TypeMeta{APIVersion: "v1", Kind: "APIGroup"},
		Name:             streamapi.Group,
		Versions:         []metav1.GroupVersionForDiscovery{version},
		PreferredVersion: version,
	}))
	mux.Handle("GET "+streamapi.BasePath, document(&metav1.APIResourceList{
		TypeMeta:     metav1.TypeMeta{APIVersion: "v1", Kind: "APIResourceList"},
		GroupVersion: streamapi.GroupVersion,
		APIResources: []metav1.APIResource{
			{Name: "commandruns/log", Namespaced: true, Kind: "CommandRunLog", Verbs: []string{"get"}},
			{Name: "commandruns/processes", Namespaced: true, Kind: "CommandRunProcesses", Verbs: []string{"get"}},
			{Name: "commandworkspaces/proxy", Namespaced: true, Kind: "CommandWorkspaceProxy", Verbs: []string{"create", "get", "update"}},
		},
	}))
}
