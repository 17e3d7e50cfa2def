package cli

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"path"
	"slices"
	"strings"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	utilversion "k8s.io/apimachinery/pkg/util/version"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/apimachinery/pkg/version"
	"k8s.io/client-go/rest"

	"github.com/commandrun/commandrun/api/v1alpha1"
	"github.com/commandrun/commandrun/client"
	"github.com/commandrun/commandrun/internal/wire/streamapi"
)

const (
	oldestKubernetes = "1.31"
	installIt        = "helm install commandrun charts/commandrun -n commandrun-system --create-namespace"
	findManager      = "kubectl get pods -A -l app.kubernetes.io/name=commandrun"
	// probeTTLSeconds removes the run that checkManager makes.
	probeTTLSeconds int32 = 5
	retestPause           = 2 * time.Second
)

// examination holds the checks of `doctor`.
type examination struct {
	host   string
	server *rest.RESTClient
	runs   *client.Client
	// report holds what the manager has said about the installation.
	report []metav1.Condition
}

func healthy(format string, arguments ...any) finding {
	return finding{Outcome: outcomeOK, Detail: fmt.Sprintf(format, arguments...)}
}

func (e *examination) checkCluster(ctx context.Context) finding {
	var info version.Info
	body, err := e.server.Get().AbsPath("/version").DoRaw(ctx)
	if err == nil {
		err = json.Unmarshal(body, &info)
	}
	if err != nil {
		return finding{Outcome: outcomeFailed, Detail: err.Error(), Fix: "check the context and its credentials: kubectl cluster-info"}
	}
	if have, err := utilversion.ParseGeneric(info.GitVersion); err == nil && have.LessThan(utilversion.MustParseGeneric(oldestKubernetes)) {
		return finding{Outcome: outcomeFailed, Detail: "Kubernetes " + info.GitVersion, Fix: "upgrade to " + oldestKubernetes + " or later"}
	}
	return healthy("Kubernetes %s at %s", info.GitVersion, e.host)
}

func (e *examination) checkKinds(ctx context.Context) finding {
	switch _, err := e.server.Get().AbsPath(ownAPI).DoRaw(ctx); {
	case apierrors.IsNotFound(err):
		return finding{Outcome: outcomeFailed, Detail: client.ErrNotInstalled.Error(),
			Fix: installIt}
	case err != nil:
		return finding{Outcome: outcomeFailed, Detail: err.Error(), Fix: "check the context's credentials: kubectl auth whoami"}
	}
	return healthy("%s is served", v1alpha1.GroupVersion)
}

func (e *examination) askManager(ctx context.Context) error {
	run, err := e.runs.Run(ctx, v1alpha1.CommandRunSpec{
		Command: []string{"true"}, WorkspaceName: "cmdrun-doctor", Cancel: true, TTLSecondsAfterFinished: new(probeTTLSeconds),
	}, client.WithAnnotations(map[string]string{v1alpha1.ReportInstallationAnnotation: "true"}))
	if err == nil {
		e.report = run.Status.Conditions
	}
	return err
}

func (e *examination) checkManager(ctx context.Context) finding {
	switch err := e.askManager(ctx); {
	case errors.Is(err, context.DeadlineExceeded) && e.isUninstalled(context.WithoutCancel(ctx)):
		return finding{Outcome: outcomeFailed, Detail: "CommandRun has been uninstalled: its kinds are left, but no manager answers and no streams API is registered",
			Fix: installIt, isFinal: true}
	case errors.Is(err, context.DeadlineExceeded):
		return finding{Outcome: outcomeFailed, Detail: fmt.Sprintf("no manager answered a run within %s", checkTimeout),
			Fix: "see that a manager is running, and read its log: " + findManager}
	case err != nil:
		return finding{Outcome: outcomeFailed, Detail: err.Error(), Fix: "choose a namespace that exists and admits runs, with --namespace"}
	}
	if rejected := meta.FindStatusCondition(e.report, v1alpha1.ConditionPodsRejected); rejected != nil {
		return finding{Outcome: outcomeFailed, Detail: "a pod with the settings for all runner pods is rejected: " + rejected.Message,
			Fix: "correct the chart's runner.pod, or let the manager's namespace admit such a pod"}
	}
	return healthy("it answers runs in namespace %s", e.runs.Namespace())
}

// isUninstalled is for a cluster where no manager answers. An uninstall takes the streams API along. Without the right
// to look for a Deployment, that cannot be told from a manager that is down and has no streams.
func (e *examination) isUninstalled(ctx context.Context) bool {
	if _, err := e.server.Get().AbsPath(streamapi.BasePath).Timeout(checkTimeout).DoRaw(ctx); !apierrors.IsNotFound(err) {
		return false
	}
	var managers metav1.PartialObjectMetadataList
	body, err := e.server.Get().AbsPath("/apis/apps/v1/deployments").Param("labelSelector", "app.kubernetes.io/name=commandrun").Timeout(checkTimeout).DoRaw(ctx)
	return apierrors.IsForbidden(err) || (err == nil && json.Unmarshal(body, &managers) == nil && len(managers.Items) == 0)
}

// checkArchive finds nothing without one.
func (e *examination) checkArchive(context.Context) finding {
	switch reachable := meta.FindStatusCondition(e.report, v1alpha1.ConditionArchiveReachable); {
	case reachable == nil:
		return finding{}
	case reachable.Status == metav1.ConditionTrue:
		return healthy("its store answers")
	default:
		return finding{Outcome: outcomeLimited, Detail: "its store fails, so finished runs keep their pods: " + reachable.Message,
			Fix: "check the chart's archive.url and archive.secretName, and read the manager's log: " + findManager}
	}
}

func (e *examination) checkNetwork(ctx context.Context) finding {
	enforced := func() *metav1.Condition {
		return meta.FindStatusCondition(e.report, v1alpha1.ConditionNetworkPoliciesEnforced)
	}
	// A new installation is still making its test.
	_ = wait.PollUntilContextCancel(ctx, retestPause, true, func(ctx context.Context) (bool, error) {
		if enforced() == nil || enforced().Reason != v1alpha1.ReasonUntested || meta.IsStatusConditionTrue(e.report, v1alpha1.ConditionPodsRejected) {
			return true, nil
		}
		return false, e.askManager(ctx)
	})
	switch found := enforced(); {
	case e.report == nil:
		return finding{Outcome: outcomeLimited, Detail: "not checked, since only the manager can say"}
	case found == nil:
		return finding{Outcome: outcomeLimited, Detail: "the manager does not say whether NetworkPolicies are enforced", Fix: "upgrade it to the plugin's release"}
	case found.Status == metav1.ConditionTrue:
		return healthy("NetworkPolicies are enforced")
	case found.Status == metav1.ConditionFalse:
		return finding{Outcome: outcomeLimited, Detail: "NetworkPolicies are not enforced: network Public isolates nothing, and network None is refused",
			Fix: "install a network plugin that enforces them, such as Calico or Cilium, or switch that on in your provider's"}
	default:
		return finding{Outcome: outcomeLimited, Detail: "it is not known whether NetworkPolicies are enforced: " + found.Message,
			Fix: "remove that cause; until then, network Public may wait 10 s in each new pod, and None may not start"}
	}
}

func (e *examination) checkStreams(ctx context.Context) finding {
	const lacking = "there is no live input or output, no output past the cap, and no terminal, ps, signal, cp or port-forward"
	const openPort = "let the API server reach port 9443 of the manager's pods"
	withdrawn := meta.FindStatusCondition(e.report, v1alpha1.ConditionStreamsWithdrawn)
	switch _, err := e.server.Get().AbsPath(streamapi.BasePath).DoRaw(ctx); {
	case apierrors.IsNotFound(err) && withdrawn != nil:
		return finding{Outcome: outcomeLimited, Detail: "withdrawn, so " + lacking + ": " + withdrawn.Message, Fix: openPort + "; it then comes back by itself"}
	case apierrors.IsNotFound(err) && e.report == nil:
		return finding{Outcome: outcomeLimited, Detail: "not registered, and only the manager can say why"}
	case apierrors.IsNotFound(err):
		return finding{Outcome: outcomeLimited, Detail: "switched off: " + lacking,
			Fix: "upgrade the chart with --set streams.enabled=true"}
	case err != nil:
		return finding{Outcome: outcomeFailed, Detail: "registered but unavailable, which also blocks the deletion of namespaces: " + err.Error(),
			Fix: "see kubectl describe apiservice " + streamapi.APIServiceName + ", and " + openPort}
	}
	return healthy("%s is served", streamapi.GroupVersion)
}

// right has the JSON form of a review's resource attributes.
type right struct {
	Verb        string `json:"verb"`
	Group       string `json:"group"`
	Resource    string `json:"resource"`
	Subresource string `json:"subresource,omitempty"`
	Namespace   string `json:"namespace"`
}

func rightsTo(group, resource string, verbs ...string) (rights []right) {
	resource, subresource, _ := strings.Cut(resource, "/")
	for _, verb := range verbs {
		rights = append(rights, right{Verb: verb, Group: group, Resource: resource, Subresource: subresource})
	}
	return rights
}

func (e *examination) checkRunRights(ctx context.Context) finding {
	return e.checkRights(ctx, outcomeFailed, "create and follow runs",
		rightsTo(v1alpha1.GroupVersion.Group, "commandruns", "create", "get", "list", "watch"))
}

func (e *examination) checkOtherRights(ctx context.Context) finding {
	return e.checkRights(ctx, outcomeLimited, "cancel, attach to and signal runs, read logs, processes and artifacts, and use workspaces with their files and ports",
		rightsTo(v1alpha1.GroupVersion.Group, "commandruns", "patch"),
		rightsTo(v1alpha1.GroupVersion.Group, "commandworkspaces", "create", "get", "patch"),
		rightsTo(streamapi.Group, "commandruns/log", "get"),
		rightsTo(streamapi.Group, "commandruns/processes", "get"),
		rightsTo(streamapi.Group, "commandruns/proxy", "get"),
		rightsTo(streamapi.Group, "commandruns/attach", "get", "create"),
		rightsTo(streamapi.Group, "commandruns/signal", "create"),
		rightsTo(streamapi.Group, "commandworkspaces/portforward", "get", "create"),
		rightsTo(streamapi.Group, "commandworkspaces/proxy", "get", "update"))
}

func (e *examination) checkRights(ctx context.Context, ifMissing outcome, purpose string, needed ...[]right) finding {
	var missing []string
	for _, wanted := range slices.Concat(needed...) {
		if allowed, err := e.isAllowed(ctx, wanted); err != nil {
			return finding{Outcome: outcomeFailed, Detail: err.Error(), Fix: "check the context's credentials: kubectl auth whoami"}
		} else if !allowed {
			missing = append(missing, wanted.Verb+" "+path.Join(wanted.Resource, wanted.Subresource))
		}
	}
	namespace := e.runs.Namespace()
	if len(missing) > 0 {
		return finding{Outcome: ifMissing, Detail: fmt.Sprintf("in namespace %s you may not %s", namespace, strings.Join(missing, ", ")),
			Fix: "have an administrator run: kubectl create rolebinding NAME -n " + namespace + " --clusterrole commandrun-agent-platform --user YOU"}
	}
	return healthy("in namespace %s you may %s", namespace, purpose)
}

func (e *examination) isAllowed(ctx context.Context, wanted right) (bool, error) {
	var review struct {
		Spec struct {
			ResourceAttributes right `json:"resourceAttributes"`
		} `json:"spec"`
		Status struct {
			Allowed bool `json:"allowed"`
		} `json:"status"`
	}
	wanted.Namespace = e.runs.Namespace()
	review.Spec.ResourceAttributes = wanted
	body, err := json.Marshal(review)
	if err == nil {
		body, err = e.server.Post().AbsPath("/apis/authorization.k8s.io/v1/selfsubjectaccessreviews").
			SetHeader("Content-Type", "application/json").Body(body).DoRaw(ctx)
	}
	if err == nil {
		err = json.Unmarshal(body, &review)
	}
	return review.Status.Allowed, err
}
