// Package metrics holds the manager's Prometheus metrics. None has a label that a user can make
// unbounded, other than a pool's name.
package metrics

import (
	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"
	"sigs.k8s.io/controller-runtime/pkg/metrics"
)

const namespace = "commandrun"

var factory = promauto.With(metrics.Registry)

// The metrics of runs, counted by the leader.
var (
	RunsFinished = factory.NewCounterVec(prometheus.CounterOpts{
		Namespace: namespace, Name: "runs_finished_total", Help: "Runs that ended, by verdict and by where they ran.",
	}, []string{"verdict", "placement"})
	RunsTruncated = factory.NewCounter(prometheus.CounterOpts{
		Namespace: namespace, Name: "runs_truncated_total", Help: "Runs whose status omits some output.",
	})
	StartLatency = factory.NewHistogramVec(prometheus.HistogramOpts{
		Namespace: namespace, Name: "run_start_latency_seconds", Help: "Time from the manager's first sight of a run to its hand-over.",
		Buckets: prometheus.ExponentialBuckets(0.002, 2.5, 14),
	}, []string{"placement"})
	Duration = factory.NewHistogram(prometheus.HistogramOpts{
		Namespace: namespace, Name: "run_duration_seconds", Help: "How long commands ran.",
		Buckets: prometheus.ExponentialBuckets(0.005, 4, 12),
	})
	StoredRuns = factory.NewGauge(prometheus.GaugeOpts{
		Namespace: namespace, Name: "stored_runs", Help: "Runs that the API server stores.",
	})
	StoredOutputBytes = factory.NewGauge(prometheus.GaugeOpts{
		Namespace: namespace, Name: "stored_output_bytes", Help: "Output that the stored runs keep, as etcd holds it.",
	})
)

// The metrics of the archive.
var (
	ArchiveWaiting = factory.NewGauge(prometheus.GaugeOpts{
		Namespace: namespace, Name: "archive_waiting_runs", Help: "Finished runs whose pods keep output or artifacts for the archive.",
	})
	ArchiveFailures = factory.NewCounter(prometheus.CounterOpts{
		Namespace: namespace, Name: "archive_failures_total", Help: "Calls to the archive's store that failed.",
	})
)

// The metrics of pools.
var (
	PoolReadyPods = factory.NewGaugeVec(prometheus.GaugeOpts{
		Namespace: namespace, Name: "pool_ready_pods", Help: "Unused pods whose agent answers.",
	}, []string{"namespace", "pool"})
	PoolWaiting = factory.NewGaugeVec(prometheus.GaugeOpts{
		Namespace: namespace, Name: "pool_waiting", Help: "Runs and workspaces that wait for a pod of the pool.",
	}, []string{"namespace", "pool"})
)

// The metrics of the cluster. A vector without labels can be absent, as it is while nothing is known.
var (
	NetworkPoliciesEnforced = factory.NewGaugeVec(prometheus.GaugeOpts{
		Namespace: namespace, Name: "network_policies_enforced", Help: "Whether the cluster enforces NetworkPolicies, by the leader's test.",
	}, nil)
	StreamsWithdrawn = factory.NewGauge(prometheus.GaugeOpts{
		Namespace: namespace, Name: "streams_withdrawn", Help: "Whether the streams API is withdrawn because the API server cannot reach it.",
	})
)

// The metrics of sessions with agents.
var (
	Sessions = factory.NewGauge(prometheus.GaugeOpts{
		Namespace: namespace, Name: "agent_sessions", Help: "Agents that are connected.",
	})
	FailedDials = factory.NewCounter(prometheus.CounterOpts{
		Namespace: namespace, Name: "agent_dials_failed_total", Help: "Attempts to connect that failed although the agent's container had started.",
	})
	ProtocolErrors = factory.NewCounter(prometheus.CounterOpts{
		Namespace: namespace, Name: "agent_protocol_errors_total", Help: "Sessions that were ended for what the agent sent.",
	})
)

// The metrics of budgets.
var (
	BudgetUsed = factory.NewGaugeVec(prometheus.GaugeOpts{
		Namespace: namespace, Name: "budget_used", Help: "How much of a budget all namespaces hold.",
	}, []string{"budget"})
	BudgetLimit = factory.NewGaugeVec(prometheus.GaugeOpts{
		Namespace: namespace, Name: "budget_limit", Help: "How much of a budget all namespaces may hold.",
	}, []string{"budget"})
	BudgetExceeded = factory.NewCounterVec(prometheus.CounterOpts{
		Namespace: namespace, Name: "budget_exceeded_total", Help: "Times that a namespace had to wait or do with less.",
	}, []string{"budget"})
)
