{{- if .Values.metrics.prometheusRule.enabled }}
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata:
  {{- include "commandrun.metadata" (dict "root" . "namespace" .Release.Namespace "labels" .Values.metrics.prometheusRule.labels) | nindent 2 }}
spec:
  groups:
    - name: commandrun
      rules:
        - alert: CommandRunManagerDown
          expr: absent(up{job="{{ include "commandrun.name" . }}-metrics"} == 1)
          for: 5m
          labels: {severity: critical}
          annotations:
            summary: No manager answers, so no run starts and no result is recorded.
        - alert: CommandRunRunsLost
          expr: sum(increase(commandrun_runs_finished_total{verdict="Lost"}[15m])) > 3
          labels: {severity: warning}
          annotations:
            summary: Runs are losing their pods. Look for evictions and failing nodes.
        - alert: CommandRunStartsFailing
          expr: |-
            sum(rate(commandrun_runs_finished_total{verdict="StartFailed"}[15m]))
              / sum(rate(commandrun_runs_finished_total[15m])) > 0.25
          for: 15m
          labels: {severity: warning}
          annotations:
            summary: Over a quarter of runs do not start. Their Succeeded messages say why.
        - alert: CommandRunPoolExhausted
          expr: max by (namespace, pool) (commandrun_pool_waiting) > 0
          for: 10m
          labels: {severity: warning}
          annotations:
            summary: {{ "Runs keep waiting for pool {{ $labels.namespace }}/{{ $labels.pool }}. Raise its replicas or maxPods." | quote }}
        - alert: CommandRunNetworkNotIsolated
          expr: min(commandrun_network_policies_enforced) == 0
          for: 15m
          labels: {severity: warning}
          annotations:
            summary: The cluster enforces no NetworkPolicy, so commands can reach every pod and private address.
        - alert: CommandRunStreamsWithdrawn
          expr: max(commandrun_streams_withdrawn) == 1
          for: 5m
          labels: {severity: warning}
          annotations:
            summary: The API server cannot reach port 9443 of the managers, so there is no live output and no file transfer.
        - alert: CommandRunArchiveFailing
          expr: sum(rate(commandrun_archive_failures_total[5m])) > 0
          for: 15m
          labels: {severity: warning}
          annotations:
            summary: The archive's store fails, so finished runs keep their pods. The manager's log has the cause.
        - alert: CommandRunStoredOutputHigh
          expr: max(commandrun_stored_output_bytes) > 0.8 * max(commandrun_budget_limit{budget="stored_output"})
          for: 15m
          labels: {severity: warning}
          annotations:
            summary: Finished runs hold most of storedOutputLimit, past which new results are cut. Set runner.ttlSecondsAfterFinished.
{{- end }}
