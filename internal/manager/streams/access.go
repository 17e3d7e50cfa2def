package streams

import (
	"context"
	"errors"
	"net/http"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/apiserver/pkg/authentication/request/headerrequest"
	"k8s.io/apiserver/pkg/authorization/authorizer"
	"k8s.io/apiserver/pkg/authorization/authorizerfactory"
	"k8s.io/apiserver/pkg/endpoints/filters"
	"k8s.io/apiserver/pkg/endpoints/request"
	"k8s.io/apiserver/pkg/server/dynamiccertificates"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/kubernetes/scheme"
)

const (
	frontProxyConfigMap = "extension-apiserver-authentication"
	decisionCacheTTL    = 10 * time.Second
)

// access admits only the API server's front proxy, which says who the caller is, and asks the API
// server what that caller may do.
type access struct {
	proxyCA    *dynamiccertificates.ConfigMapCAController
	headers    *headerrequest.RequestHeaderAuthRequestController
	authorizer authorizer.Authorizer
}

func newAccess(clients kubernetes.Interface) (*access, error) {
	proxyCA, err := dynamiccertificates.NewDynamicCAFromConfigMapController("front-proxy-ca",
		metav1.NamespaceSystem, frontProxyConfigMap, "requestheader-client-ca-file", clients)
	if err != nil {
		return nil, err
	}
	headers := headerrequest.NewRequestHeaderAuthRequestController(frontProxyConfigMap, metav1.NamespaceSystem, clients,
		"requestheader-username-headers", "requestheader-uid-headers", "requestheader-group-headers",
		"requestheader-extra-headers-prefix", "requestheader-allowed-names")
	delegated, err := authorizerfactory.DelegatingAuthorizerConfig{
		SubjectAccessReviewClient: clients.AuthorizationV1(),
		AllowCacheTTL:             decisionCacheTTL,
		DenyCacheTTL:              time.Second,
		WebhookRetryBackoff:       &wait.Backoff{Duration: 200 * time.Millisecond, Factor: 2, Jitter: 0.2, Steps: 4},
	}.New()
	return &access{proxyCA: proxyCA, headers: headers, authorizer: delegated}, err
}

func (a *access) start(ctx context.Context) {
	go a.proxyCA.Run(ctx, 1)
	go a.headers.Run(ctx, 1)
}

func (a *access) ready() error {
	if _, loaded := a.proxyCA.VerifyOptions(); !loaded || len(a.headers.UsernameHeaders()) == 0 {
		return errors.New("the ConfigMap kube-system/" + frontProxyConfigMap + " has given no front proxy CA yet: " +
			"the streams API needs the API server's aggregation layer")
	}
	return nil
}

// authorize leaves discovery and schemas open: the API server fetches those as a user with no rights.
func (a *access) authorize(ctx context.Context, attributes authorizer.Attributes) (authorizer.Decision, string, error) {
	if !attributes.IsResourceRequest() {
		return authorizer.DecisionAllow, "", nil
	}
	// A WebSocket is opened with GET, which is what the API server has asked about. But a role that may
	// get everything is meant to change nothing.
	if record, ok := attributes.(*authorizer.AttributesRecord); ok && (record.Subresource == "attach" || record.Subresource == "portforward") {
		record.Verb = "create"
	}
	return a.authorizer.Authorize(ctx, attributes)
}

func (a *access) guard(next http.Handler) http.Handler {
	authenticator := headerrequest.NewDynamicVerifyOptionsSecure(a.proxyCA.VerifyOptions,
		headerrequest.StringSliceProviderFunc(a.headers.AllowedClientNames),
		headerrequest.StringSliceProviderFunc(a.headers.UsernameHeaders),
		headerrequest.StringSliceProviderFunc(a.headers.UIDHeaders),
		headerrequest.StringSliceProviderFunc(a.headers.GroupHeaders),
		headerrequest.StringSliceProviderFunc(a.headers.ExtraHeaderPrefixes))
	handler := filters.WithAuthorization(next, authorizer.AuthorizerFunc(a.authorize), scheme.Codecs)
	handler = filters.WithAuthentication(handler, authenticator, filters.Unauthorized(scheme.Codecs), nil, nil)
	handler = filters.WithRequestInfo(handler, &request.RequestInfoFactory{APIPrefixes: sets.NewString("apis")})
	return reporting(func(response http.ResponseWriter, request *http.Request) error {
		// Without a CA, the authenticator would turn every caller away for good instead of for now.
		if err := a.ready(); err != nil {
			return err
		}
		handler.ServeHTTP(response, request)
		return nil
	})
}
