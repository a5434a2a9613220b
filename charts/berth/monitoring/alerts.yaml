groups:
  - name: berth
    rules:
      - alert: BerthNoLeader
        expr: absent(berth_leader == 1)
        for: 5m
        labels: { severity: critical }
        annotations:
          summary: 'No replica leads, so queued pods, claims and statuses stand still. If none is up, GPU pods are refused.'
      - alert: BerthUnavailable
        expr: sum(rate(berth_admission_verdicts_total{reason="unavailable"}[5m])) > 0
        for: 10m
        labels: { severity: critical }
        annotations:
          summary: 'Berth is answering 503. Its log names the verb and the resource.'
      - alert: BerthMissingPermission
        expr: max(berth_missing_permissions) > 0
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: 'Berth lacks a permission. berth doctor names the rule to add.'
      - alert: BerthWatchStale
        expr: max by (kind) (berth_watch_staleness_seconds) > 120
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: 'A replica has not heard of {{ $labels.kind }} objects for two minutes.'
      - alert: BerthSlow
        expr: histogram_quantile(0.99, sum by (le) (rate(berth_admission_duration_seconds_bucket[5m]))) > 2
        for: 15m
        labels: { severity: warning }
        annotations:
          summary: 'One review in a hundred takes over two seconds. Check the API server and etcd.'
      - alert: BerthOverLimit
        expr: max by (consumer_kind, consumer_name, resource_type) (berth_bucket_allocated{resource_type!~".*/hours"} > berth_bucket_limit)
        for: 30m
        labels: { severity: info }
        annotations:
          summary: '{{ $labels.consumer_kind }} {{ $labels.consumer_name }} is over its limit of {{ $labels.resource_type }}.'
      - alert: BerthReclaimBlocked
        # Berth overrides the budget after maxProtectionTime, which is 30 minutes by default.
        expr: max by (consumer_kind, consumer_name) (berth_reclaim_blocked) > 0
        for: 35m
        labels: { severity: warning }
        annotations:
          summary: 'A PodDisruptionBudget has kept {{ $labels.consumer_kind }} {{ $labels.consumer_name }} from returning borrowed devices for longer than the default maxProtectionTime. berth doctor says if Berth may not override it, and the log of the leader names it.'
      - alert: BerthGroupIncomplete
        # A group with a member in a crash loop is whole now and then, which must not start the wait again.
        expr: max by (consumer_kind, consumer_name) (max_over_time(berth_incomplete_groups[5m])) > 0
        for: 20m
        labels: { severity: warning }
        annotations:
          summary: 'A group of {{ $labels.consumer_kind }} {{ $labels.consumer_name }} holds devices while some of its pods do not run. berth doctor names the group, the pod and the cause.'
      - alert: BerthHoursNearlySpent
        expr: max by (consumer_kind, consumer_name, resource_type) (berth_consumer_hours_spent / (berth_consumer_hours_budget > 0) >= 0.9 < 1)
        for: 5m
        labels: { severity: info }
        annotations:
          summary: '{{ $labels.consumer_kind }} {{ $labels.consumer_name }} has spent over 90% of its {{ $labels.resource_type }}.'
      - alert: BerthHoursSpent
        expr: max by (consumer_kind, consumer_name, resource_type) (berth_consumer_hours_spent >= berth_consumer_hours_budget)
        for: 1m
        labels: { severity: warning }
        annotations:
          summary: '{{ $labels.consumer_kind }} {{ $labels.consumer_name }} has spent its {{ $labels.resource_type }}, and can start nothing until it renews or is topped up.'
      - alert: BerthLongWait
        expr: max by (consumer_kind, consumer_name, resource_type) (berth_consumer_longest_wait_seconds) > 86400
        for: 15m
        labels: { severity: info }
        annotations:
          summary: 'A pod of {{ $labels.consumer_kind }} {{ $labels.consumer_name }} has waited over a day. berth usage says why.'
      - alert: BerthMeteringStalled
        expr: max(berth_metering_lag_seconds) > 600
        for: 5m
        labels: { severity: critical }
        annotations:
          summary: 'UsageRecords have not been written for ten minutes, so reports and budgets are behind. The log of the leader says why.'
      - alert: BerthCertificateExpiring
        expr: min(berth_certificate_expiry_timestamp_seconds) - time() < 7 * 86400
        for: 1h
        labels: { severity: warning }
        annotations:
          summary: 'The serving certificate expires within a week, and has not been renewed.'
      - alert: BerthVersionSkew
        expr: min(berth_kubernetes_version_supported) == 0
        for: 1h
        labels: { severity: info }
        annotations:
          summary: 'The cluster is outside the Kubernetes versions that this Berth supports.'
      - alert: BerthNotInForce
        expr: max by (kind, reason) (berth_not_in_force) > 0
        for: 10m
        labels: { severity: warning }
        annotations:
          summary: 'A {{ $labels.kind }} is not wholly in force ({{ $labels.reason }}). berth doctor says which, and why.'
      - alert: BerthUnchargedObjects
        expr: max by (policy) (berth_failed_objects) > 0
        for: 10m
        labels: { severity: warning }
        annotations:
          summary: '{{ $labels.policy }} fails on stored objects, so nobody pays for them. Its status names their namespaces.'
      - alert: BerthUnreadableObjects
        expr: max by (kind) (berth_unreadable_objects) > 0
        for: 10m
        labels: { severity: warning }
        annotations:
          summary: 'Berth cannot parse some {{ $labels.kind }} objects, and leaves them out. Its log names them.'
      - alert: BerthWatchFailing
        expr: max by (kind) (berth_watch_failing) > 0
        for: 5m
        labels: { severity: critical }
        annotations:
          summary: 'A replica cannot follow {{ $labels.kind }} objects, and refuses what depends on them. Its log says why.'
      - alert: BerthWebhooksContested
        expr: max by (configuration) (berth_webhook_configuration_contested) > 0
        for: 1m
        labels: { severity: critical }
        annotations:
          summary: 'Something keeps editing {{ $labels.configuration }}, and Berth has backed off, so limits may not be enforced. Its log names the editor.'
      - alert: BerthCallersRefused
        expr: sum by (port) (rate(berth_refused_callers_total[5m])) > 0
        for: 10m
        labels: { severity: warning }
        annotations:
          summary: 'Berth keeps refusing a pod on its {{ $labels.port }} port. Its log names the pod, and says how to let in a proxy of the API server, or Prometheus.'
      - alert: BerthTaskFailing
        expr: sum by (task) (rate(berth_failures_total[5m])) > 0
        for: 15m
        labels: { severity: warning }
        annotations:
          summary: 'The task "{{ $labels.task }}" keeps failing. The log has its cause.'
      - alert: BerthEventLoopStalls
        expr: histogram_quantile(0.99, sum by (le) (rate(berth_event_loop_lag_seconds_bucket[5m]))) > 0.25
        for: 15m
        labels: { severity: warning }
        annotations:
          summary: 'A replica often stalls for over 250 ms, and every review waits meanwhile. Check its CPU, and slow CEL policies.'
