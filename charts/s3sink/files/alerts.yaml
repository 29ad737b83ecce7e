# A plain Prometheus rule file. The chart wraps it in a PrometheusRule, and puts monitoring.alerts.docsUrl before each link.
groups:
  - name: s3sink
    rules:
      - alert: S3SinkPartitionStopped
        expr: count by (namespace, sink, topic, reason) (s3sink_partition_stopped == 1)
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.namespace }}/{{ $labels.sink }} has stopped {{ $value }} of the partitions of {{ $labels.topic }}: {{ $labels.reason }}."
          runbook_url: monitoring.md#s3sinkpartitionstopped
      - alert: S3SinkProblem
        expr: max by (namespace, sink, reason) (s3sink_problem) == 1
        for: 10m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.namespace }}/{{ $labels.sink }} has been waiting out {{ $labels.reason }} for ten minutes."
          runbook_url: monitoring.md#s3sinkproblem
      - alert: S3SinkNotReady
        expr: max by (namespace, sink) (s3sink_sink_condition{type="Ready"}) == 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.namespace }}/{{ $labels.sink }} has not been ready for 15 minutes."
          runbook_url: monitoring.md#s3sinknotready
      - alert: S3SinkWorkersAbsent
        expr: |
          max by (namespace, sink) (s3sink_sink_planned_tasks)
            unless on (namespace, sink) s3sink_sink_condition{type="Drained"}
            unless on (namespace, sink) s3sink_build_info
        for: 10m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.namespace }}/{{ $labels.sink }} has no worker that Prometheus can reach."
          runbook_url: monitoring.md#s3sinkworkersabsent
      # Records that are read and wait for a flush are not a backlog, so these two look only at unread ones.
      - alert: S3SinkNotReading
        expr: |
          sum by (namespace, sink) (s3sink_unread_records) > 0
            and sum by (namespace, sink) (rate(s3sink_records_read_total[5m])) == 0
        for: 10m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.namespace }}/{{ $labels.sink }} reads none of the {{ $value }} records that wait for it."
          runbook_url: monitoring.md#s3sinknotreading
      - alert: S3SinkFallingBehind
        expr: |
          sum by (namespace, sink) (s3sink_unread_records) > 100000
            > sum by (namespace, sink) (s3sink_unread_records offset 15m)
        for: 30m
        labels: {severity: warning}
        annotations:
          summary: "The backlog of {{ $labels.namespace }}/{{ $labels.sink }} has been growing for half an hour."
          runbook_url: monitoring.md#s3sinkfallingbehind
      # A record waits for up to one flush.interval in a healthy sink.
      - alert: S3SinkStale
        expr: |
          max by (namespace, sink) (s3sink_oldest_unstored_seconds)
            > max by (namespace, sink) (s3sink_sink_flush_interval_seconds) + 600
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.namespace }}/{{ $labels.sink }} has held a record for {{ $value | humanizeDuration }} without storing it."
          runbook_url: monitoring.md#s3sinkstale
      # From the operator, since no worker can tell of a partition that has no owner.
      - alert: S3SinkWatermarkBehind
        expr: max by (namespace, sink) (s3sink_sink_condition{type="WatermarkBehind"}) == 1
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "The watermark of {{ $labels.namespace }}/{{ $labels.sink }} has fallen behind, and any markers wait for it."
          runbook_url: monitoring.md#s3sinkwatermarkbehind
      - alert: S3SinkTableBehind
        expr: max by (namespace, sink, topic) (s3sink_table_lag_seconds) > 600
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "The table of {{ $labels.topic }} is {{ $value | humanizeDuration }} behind what {{ $labels.namespace }}/{{ $labels.sink }} has stored."
          runbook_url: monitoring.md#s3sinktablebehind
      - alert: S3SinkRetentionAtRisk
        expr: max by (namespace, sink) (s3sink_sink_condition{type="RetentionAtRisk"}) == 1
        labels: {severity: critical}
        annotations:
          summary: "Kafka will soon delete records that {{ $labels.namespace }}/{{ $labels.sink }} has not stored."
          runbook_url: monitoring.md#s3sinkretentionatrisk
      # A loss is often found as a worker starts, before its first scrape, so a new series counts with all that it has.
      - alert: S3SinkRecordsLost
        expr: |
          sum by (namespace, sink, reason) (
            max_over_time(s3sink_records_lost_total{reason!="Shortfall"}[1h])
              unless last_over_time(s3sink_records_lost_total[1d] offset 1h)
              or increase(s3sink_records_lost_total{reason!="Shortfall"}[1h])
          ) > 0
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.namespace }}/{{ $labels.sink }} has passed over records that it will never store: {{ $labels.reason }}."
          runbook_url: monitoring.md#s3sinkrecordslost
      # Apart from the other losses, since compaction causes it too.
      - alert: S3SinkShortfall
        expr: |
          sum by (namespace, sink) (
            max_over_time(s3sink_records_lost_total{reason="Shortfall"}[1h])
              unless last_over_time(s3sink_records_lost_total[1d] offset 1h)
              or increase(s3sink_records_lost_total{reason="Shortfall"}[1h])
          ) > 0
        labels: {severity: info}
        annotations:
          summary: "{{ $labels.namespace }}/{{ $labels.sink }} has finished a batch without some of its records."
          runbook_url: monitoring.md#s3sinkshortfall
      - alert: S3SinkBadRecords
        expr: |
          sum by (namespace, sink) (increase(s3sink_dead_letters_total[15m]))
            + sum by (namespace, sink) (increase(s3sink_records_skipped_total{reason="BadRecord"}[15m])) > 0
        labels: {severity: info}
        annotations:
          summary: "{{ $labels.namespace }}/{{ $labels.sink }} is skipping records or storing them as dead letters."
          runbook_url: monitoring.md#s3sinkbadrecords
      - alert: S3SinkUnmatchedPaths
        expr: max by (namespace, sink) (s3sink_sink_condition{type="UnmatchedPaths"}) == 1
        for: 15m
        labels: {severity: info}
        annotations:
          summary: "{{ $labels.namespace }}/{{ $labels.sink }} has a path that leads to nothing, and may store a field that it should hide."
          runbook_url: monitoring.md#s3sinkunmatchedpaths
      - alert: S3SinkUpgradeHalted
        expr: max by (namespace, sink) (s3sink_sink_condition{type="Upgrading", reason="UpgradeOnTrial"}) == 1
        for: 30m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.namespace }}/{{ $labels.sink }} is not healthy on the new release, and holds up the upgrade."
          runbook_url: monitoring.md#s3sinkupgradehalted
      - alert: S3SinkOperatorDown
        expr: absent(s3sink_operator_leader == 1)
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: No s3sink operator leads, so sinks are not resized and their status is stale.
          runbook_url: monitoring.md#s3sinkoperatordown
      - alert: S3SinkReconcileErrors
        expr: sum by (namespace) (rate(s3sink_operator_reconcile_errors_total[5m])) > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "The s3sink operator in {{ $labels.namespace }} keeps failing to update sinks."
          runbook_url: monitoring.md#s3sinkreconcileerrors
