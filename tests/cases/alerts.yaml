# For `promtool test rules`. In each test the sink `bad` deserves the alert, and the sink `good` is the nearest one that does not.
rule_files: [../../charts/s3sink/files/alerts.yaml]
evaluation_interval: 1m
tests:
  - name: stops and problems
    interval: 1m
    input_series:
      - {series: 's3sink_partition_stopped{namespace="n", sink="bad", topic="t", partition="0", reason="BadRecord"}', values: 1x20}
      - {series: 's3sink_partition_stopped{namespace="n", sink="bad", topic="t", partition="1", reason="BadRecord"}', values: 1x20}
      - {series: 's3sink_problem{namespace="n", sink="bad", reason="StoreUnavailable"}', values: 1x20}
      - {series: 's3sink_problem{namespace="n", sink="good", reason="StoreUnavailable"}', values: 1x8 stale}
    alert_rule_test:
      - {eval_time: 1m, alertname: S3SinkPartitionStopped, exp_alerts: []}
      - eval_time: 2m
        alertname: S3SinkPartitionStopped
        exp_alerts:
          - exp_labels: {namespace: "n", sink: bad, topic: t, reason: BadRecord, severity: critical}
            exp_annotations:
              summary: "n/bad has stopped 2 of the partitions of t: BadRecord."
              runbook_url: monitoring.md#s3sinkpartitionstopped
      - eval_time: 10m
        alertname: S3SinkProblem
        exp_alerts:
          - exp_labels: {namespace: "n", sink: bad, reason: StoreUnavailable, severity: critical}
            exp_annotations:
              summary: n/bad has been waiting out StoreUnavailable for ten minutes.
              runbook_url: monitoring.md#s3sinkproblem

  - name: conditions, with a reason that changes on the way
    interval: 1m
    input_series:
      - {series: 's3sink_sink_condition{namespace="n", sink="bad", type="Ready", reason="RollingOut"}', values: 0x4 stale}
      - {series: 's3sink_sink_condition{namespace="n", sink="bad", type="Ready", reason="OOMKilled"}', values: _x5 0x30}
      - {series: 's3sink_sink_condition{namespace="n", sink="bad", type="Upgrading", reason="UpgradeOnTrial"}', values: 1x30}
      - {series: 's3sink_sink_condition{namespace="n", sink="good", type="Ready", reason="Suspended"}', values: 1x30}
      - {series: 's3sink_sink_condition{namespace="n", sink="good", type="Upgrading", reason="UpgradeWaiting"}', values: 1x30}
    alert_rule_test:
      - eval_time: 15m
        alertname: S3SinkNotReady
        exp_alerts:
          - exp_labels: {namespace: "n", sink: bad, severity: warning}
            exp_annotations:
              summary: n/bad has not been ready for 15 minutes.
              runbook_url: monitoring.md#s3sinknotready
      - eval_time: 30m
        alertname: S3SinkUpgradeHalted
        exp_alerts:
          - exp_labels: {namespace: "n", sink: bad, severity: warning}
            exp_annotations:
              summary: n/bad is not healthy on the new release, and holds up the upgrade.
              runbook_url: monitoring.md#s3sinkupgradehalted

  - name: a watermark that stays behind, for whatever reason
    interval: 1m
    input_series:
      - {series: 's3sink_sink_condition{namespace="n", sink="bad", type="WatermarkBehind", reason="Stopped"}', values: 1x4 stale}
      - {series: 's3sink_sink_condition{namespace="n", sink="bad", type="WatermarkBehind", reason="Backlog"}', values: _x5 1x10}
      - {series: 's3sink_sink_condition{namespace="n", sink="good", type="WatermarkBehind", reason="Backlog"}', values: 1x8 stale}
    alert_rule_test:
      - {eval_time: 9m, alertname: S3SinkWatermarkBehind, exp_alerts: []}
      - eval_time: 10m
        alertname: S3SinkWatermarkBehind
        exp_alerts:
          - exp_labels: {namespace: "n", sink: bad, severity: warning}
            exp_annotations:
              summary: The watermark of n/bad has fallen behind, and any markers wait for it.
              runbook_url: monitoring.md#s3sinkwatermarkbehind

  - name: a table that stays behind, as any of the workers sees it
    interval: 1m
    input_series:
      - {series: 's3sink_table_lag_seconds{namespace="n", sink="bad", topic="t", pod="a"}', values: 0+60x20}
      - {series: 's3sink_table_lag_seconds{namespace="n", sink="bad", topic="t", pod="b"}', values: 0x20}
      - {series: 's3sink_table_lag_seconds{namespace="n", sink="good", topic="t", pod="c"}', values: 0+60x13 0x6}
    alert_rule_test:
      - {eval_time: 15m, alertname: S3SinkTableBehind, exp_alerts: []}
      - eval_time: 16m
        alertname: S3SinkTableBehind
        exp_alerts:
          - exp_labels: {namespace: "n", sink: bad, topic: t, severity: warning}
            exp_annotations:
              summary: The table of t is 16m 0s behind what n/bad has stored.
              runbook_url: monitoring.md#s3sinktablebehind

  - name: absent workers, but not those of a suspended sink
    interval: 1m
    input_series:
      - {series: 's3sink_sink_planned_tasks{namespace="n", sink="bad"}', values: 1x10}
      - {series: 's3sink_sink_planned_tasks{namespace="n", sink="good"}', values: 1x10}
      - {series: 's3sink_build_info{namespace="n", sink="good"}', values: 1x10}
      - {series: 's3sink_sink_planned_tasks{namespace="n", sink="suspended"}', values: 1x10}
      - {series: 's3sink_sink_condition{namespace="n", sink="suspended", type="Drained"}', values: 1x10}
    alert_rule_test:
      - eval_time: 10m
        alertname: S3SinkWorkersAbsent
        exp_alerts:
          - exp_labels: {namespace: "n", sink: bad, severity: critical}
            exp_annotations:
              summary: n/bad has no worker that Prometheus can reach.
              runbook_url: monitoring.md#s3sinkworkersabsent

  - name: unread records, but not those that wait for a flush
    interval: 1m
    input_series:
      - {series: 's3sink_unread_records{namespace="n", sink="bad"}', values: 50x20}
      - {series: 's3sink_records_read_total{namespace="n", sink="bad"}', values: 7x20}
      - {series: 's3sink_lag_records{namespace="n", sink="good"}', values: 100000x20}
      - {series: 's3sink_unread_records{namespace="n", sink="good"}', values: 0x20}
      - {series: 's3sink_records_read_total{namespace="n", sink="good"}', values: 100000x20}
    alert_rule_test:
      - eval_time: 12m
        alertname: S3SinkNotReading
        exp_alerts:
          - exp_labels: {namespace: "n", sink: bad, severity: critical}
            exp_annotations:
              summary: n/bad reads none of the 50 records that wait for it.
              runbook_url: monitoring.md#s3sinknotreading

  - name: a backlog that grows, but not one that is being drained
    interval: 1m
    input_series:
      - {series: 's3sink_unread_records{namespace="n", sink="bad"}', values: 200000+1000x50}
      - {series: 's3sink_unread_records{namespace="n", sink="good"}', values: 9000000-1000x50}
    alert_rule_test:
      - eval_time: 45m
        alertname: S3SinkFallingBehind
        exp_alerts:
          - exp_labels: {namespace: "n", sink: bad, severity: warning}
            exp_annotations:
              summary: The backlog of n/bad has been growing for half an hour.
              runbook_url: monitoring.md#s3sinkfallingbehind

  - name: records that wait far beyond the flush interval, and retention that is about to take them
    interval: 1m
    input_series:
      - {series: 's3sink_oldest_unstored_seconds{namespace="n", sink="bad", topic="t", partition="0"}', values: 0+60x30}
      - {series: 's3sink_sink_flush_interval_seconds{namespace="n", sink="bad"}', values: 600x30}
      - {series: 's3sink_sink_condition{namespace="n", sink="bad", type="RetentionAtRisk"}', values: 1x30}
      - {series: 's3sink_oldest_unstored_seconds{namespace="n", sink="good", topic="t", partition="0"}', values: 0+60x30}
      - {series: 's3sink_sink_flush_interval_seconds{namespace="n", sink="good"}', values: 3600x30}
      - {series: 's3sink_sink_condition{namespace="n", sink="good", type="SmallFiles"}', values: 1x30}
    alert_rule_test:
      - {eval_time: 25m, alertname: S3SinkStale, exp_alerts: []}
      - eval_time: 26m
        alertname: S3SinkStale
        exp_alerts:
          - exp_labels: {namespace: "n", sink: bad, severity: warning}
            exp_annotations:
              summary: n/bad has held a record for 26m 0s without storing it.
              runbook_url: monitoring.md#s3sinkstale
      - eval_time: 1m
        alertname: S3SinkRetentionAtRisk
        exp_alerts:
          - exp_labels: {namespace: "n", sink: bad, severity: critical}
            exp_annotations:
              summary: Kafka will soon delete records that n/bad has not stored.
              runbook_url: monitoring.md#s3sinkretentionatrisk

  - name: losses, also before the first scrape or after a restart, but not old ones, whatever scrapes were missed
    interval: 1m
    input_series:
      - {series: 's3sink_records_lost_total{namespace="n", sink="bad", reason="OffsetLoss"}', values: 0x99 5x100}
      - {series: 's3sink_records_lost_total{namespace="n", sink="new", reason="OffsetMoved"}', values: _x100 7x2 stale}
      - {series: 's3sink_records_lost_total{namespace="n", sink="restarted", reason="TopicDeleted"}', values: 9x99 3x100}
      - {series: 's3sink_records_lost_total{namespace="n", sink="good", reason="OffsetLoss"}', values: 5x30 _x30 5x140}
      - {series: 's3sink_records_lost_total{namespace="n", sink="good", reason="OffsetMoved"}', values: _x100 0x100}
      - {series: 's3sink_records_lost_total{namespace="n", sink="compacted", reason="Shortfall"}', values: _x100 2x100}
    alert_rule_test:
      - {eval_time: 99m, alertname: S3SinkRecordsLost, exp_alerts: []}
      - eval_time: 110m
        alertname: S3SinkRecordsLost
        exp_alerts:
          - exp_labels: {namespace: "n", sink: bad, reason: OffsetLoss, severity: critical}
            exp_annotations:
              summary: "n/bad has passed over records that it will never store: OffsetLoss."
              runbook_url: monitoring.md#s3sinkrecordslost
          - exp_labels: {namespace: "n", sink: new, reason: OffsetMoved, severity: critical}
            exp_annotations:
              summary: "n/new has passed over records that it will never store: OffsetMoved."
              runbook_url: monitoring.md#s3sinkrecordslost
          - exp_labels: {namespace: "n", sink: restarted, reason: TopicDeleted, severity: critical}
            exp_annotations:
              summary: "n/restarted has passed over records that it will never store: TopicDeleted."
              runbook_url: monitoring.md#s3sinkrecordslost
      - eval_time: 110m
        alertname: S3SinkShortfall
        exp_alerts:
          - exp_labels: {namespace: "n", sink: compacted, severity: info}
            exp_annotations:
              summary: n/compacted has finished a batch without some of its records.
              runbook_url: monitoring.md#s3sinkshortfall
      - {eval_time: 165m, alertname: S3SinkRecordsLost, exp_alerts: []}
      - {eval_time: 165m, alertname: S3SinkShortfall, exp_alerts: []}

  - name: bad records, but not tombstones
    interval: 1m
    input_series:
      - {series: 's3sink_dead_letters_total{namespace="n", sink="bad"}', values: 0 0 1 1}
      - {series: 's3sink_records_skipped_total{namespace="n", sink="bad", reason="BadRecord"}', values: 0x3}
      - {series: 's3sink_dead_letters_total{namespace="n", sink="good"}', values: 0x3}
      - {series: 's3sink_records_skipped_total{namespace="n", sink="good", reason="BadRecord"}', values: 0x3}
      - {series: 's3sink_records_skipped_total{namespace="n", sink="good", reason="Tombstone"}', values: 0+9x3}
    alert_rule_test:
      - eval_time: 3m
        alertname: S3SinkBadRecords
        exp_alerts:
          - exp_labels: {namespace: "n", sink: bad, severity: info}
            exp_annotations:
              summary: n/bad is skipping records or storing them as dead letters.
              runbook_url: monitoring.md#s3sinkbadrecords

  - name: a path that leads to nothing
    interval: 1m
    input_series:
      - {series: 's3sink_sink_condition{namespace="n", sink="typo", type="UnmatchedPaths"}', values: 1x20}
      - {series: 's3sink_sink_condition{namespace="n", sink="good", type="Skew"}', values: 1x20}
    alert_rule_test:
      - {eval_time: 10m, alertname: S3SinkUnmatchedPaths, exp_alerts: []}
      - eval_time: 16m
        alertname: S3SinkUnmatchedPaths
        exp_alerts:
          - exp_labels: {namespace: "n", sink: typo, severity: info}
            exp_annotations:
              summary: n/typo has a path that leads to nothing, and may store a field that it should hide.
              runbook_url: monitoring.md#s3sinkunmatchedpaths

  - name: an operator that fails, and then only stands by
    interval: 1m
    input_series:
      - {series: 's3sink_operator_leader{namespace="n"}', values: 1x19 0x20}
      - {series: 's3sink_operator_reconcile_errors_total{namespace="n"}', values: 0+1x19}
    alert_rule_test:
      - {eval_time: 19m, alertname: S3SinkOperatorDown, exp_alerts: []}
      - eval_time: 19m
        alertname: S3SinkReconcileErrors
        exp_alerts:
          - exp_labels: {namespace: "n", severity: warning}
            exp_annotations:
              summary: The s3sink operator in n keeps failing to update sinks.
              runbook_url: monitoring.md#s3sinkreconcileerrors
      - eval_time: 30m
        alertname: S3SinkOperatorDown
        exp_alerts:
          - exp_labels: {severity: warning}
            exp_annotations:
              summary: No s3sink operator leads, so sinks are not resized and their status is stale.
              runbook_url: monitoring.md#s3sinkoperatordown
