package main

import (
	"errors"
	"flag"
	"fmt"
	"math"
	"net/netip"
	"os"
	"runtime/debug"
	"strconv"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	"sigs.k8s.io/controller-runtime/pkg/log/zap"

	"github.com/commandrun/commandrun/controllers"
	"github.com/commandrun/commandrun/internal/manager/budget"
	"github.com/commandrun/commandrun/internal/manager/netpolicy"
)

// settings are what the command line says.
type settings struct {
	controllers                 controllers.Options
	archive                     archiveFlags
	namespace, podName          string
	watchNamespaces             []string
	leaderElect, showVersion    bool
	healthAddress, pprofAddress string
	metricsAddress              string
	streamsAddress, streamsName string
	logging                     zap.Options
}

func parseFlags() (*settings, error) {
	s := &settings{namespace: os.Getenv("POD_NAMESPACE"), podName: os.Getenv("POD_NAME")}
	pods, network := &s.controllers.Pods, &s.controllers.Network
	flag.StringVar(&pods.AgentImage, "agent-image", "", "the image that installs the agent into runner pods")
	flag.StringVar((*string)(&pods.AgentPullPolicy), "agent-image-pull-policy", string(corev1.PullIfNotPresent), "its pull policy")
	flag.Func("agent-image-pull-secrets", "its pull Secrets, in the runs' namespaces", listOf(&pods.AgentPullSecrets, asIs))
	flag.Func("watch-namespaces", "the namespaces to serve (default all)", listOf(&s.watchNamespaces, asIs))
	flag.Func("default-requests", "a runner's requests, as cpu=10m,memory=128Mi", quantities(&pods.Defaults.Requests))
	flag.Func("default-limits", "a runner's limits, as cpu=2,memory=1Gi", quantities(&pods.Defaults.Limits))
	flag.Func("runner-pod", "what every runner pod gets, as JSON: see the chart's runner.pod", pods.Settings.Parse)
	flag.Func("default-ttl-seconds", "the TTL of runs that set none; negative keeps them", optionalSeconds(&s.controllers.DefaultTTLSeconds))
	flag.Func("dns-cidrs", "resolvers that network Public allows besides the cluster's own", listOf(&network.Resolvers, parseCIDR))
	flag.Func("cluster-cidrs", "public ranges of the cluster's own, which network Public denies", listOf(&network.ClusterRanges, parseCIDR))
	storedOutput := resource.QuantityValue{Quantity: resource.MustParse("512Mi")}
	flag.Var(&storedOutput, "stored-output-limit", "how much output all results together may hold")
	s.archive.addFlags()
	flag.BoolVar(&s.leaderElect, "leader-elect", false, "take turns with other replicas")
	flag.StringVar(&s.healthAddress, "health-probe-bind-address", ":8081", "where to serve /healthz and /readyz")
	flag.StringVar(&s.metricsAddress, "metrics-bind-address", ":8443", "where to serve metrics over authenticated HTTPS; 0 for nowhere")
	flag.StringVar(&s.pprofAddress, "pprof-bind-address", "", "where to serve profiles, without authentication")
	flag.StringVar(&s.streamsAddress, "streams-bind-address", "", "where to serve the streams API; empty switches it off")
	flag.StringVar(&s.streamsName, "streams-service", "", "the Service in front of the streams API")
	flag.BoolVar(&s.showVersion, "version", false, "print the version")
	s.logging.BindFlags(flag.CommandLine)
	flag.Parse()

	network.ManagerNamespace, s.controllers.Streams = s.namespace, s.streamsAddress != ""
	s.controllers.Budgets = budget.NewSet(memoryLimit(), storedOutput.Value())
	if s.showVersion {
		return s, nil
	}
	err := listOf(&network.ManagerAddresses, netip.ParseAddr)(os.Getenv("POD_IPS"))
	if err != nil || len(network.ManagerAddresses) == 0 || s.namespace == "" || s.podName == "" || pods.AgentImage == "" {
		return nil, errors.Join(err, errors.New("set --agent-image, and POD_NAMESPACE, POD_NAME and POD_IPS to those of the manager's own pod"))
	}
	resolvConf, err := os.ReadFile("/etc/resolv.conf")
	network.Resolvers = append(network.Resolvers, netpolicy.Nameservers(string(resolvConf))...)
	return s, err
}

// memoryLimit is GOMEMLIMIT, which the chart sets to the container's limit.
func memoryLimit() int64 {
	if limit := debug.SetMemoryLimit(-1); limit != math.MaxInt64 {
		return limit
	}
	return budget.DefaultMemory
}

// eachItem makes a flag of a list that commas separate.
func eachItem(take func(item string) error) func(string) error {
	return func(text string) error {
		for item := range strings.FieldsFuncSeq(text, func(char rune) bool { return char == ',' }) {
			if err := take(item); err != nil {
				return err
			}
		}
		return nil
	}
}

func listOf[T any](list *[]T, parse func(string) (T, error)) func(string) error {
	return eachItem(func(item string) error {
		parsed, err := parse(item)
		if err == nil {
			*list = append(*list, parsed)
		}
		return err
	})
}

func asIs(text string) (string, error) {
	return text, nil
}

// parseCIDR masks the address, since the API server refuses a CIDR with host bits.
func parseCIDR(text string) (netip.Prefix, error) {
	prefix, err := netip.ParsePrefix(text)
	return prefix.Masked(), err
}

func quantities(list *corev1.ResourceList) func(string) error {
	*list = corev1.ResourceList{}
	return eachItem(func(item string) error {
		name, amount, _ := strings.Cut(item, "=")
		quantity, err := resource.ParseQuantity(amount)
		if err != nil {
			return fmt.Errorf("%q is not NAME=QUANTITY: %w", item, err)
		}
		(*list)[corev1.ResourceName(name)] = quantity
		return nil
	})
}

func optionalSeconds(target **int32) func(string) error {
	return func(text string) error {
		count, err := strconv.ParseInt(text, 10, 32)
		if *target = nil; count >= 0 {
			*target = new(int32(count))
		}
		return err
	}
}
