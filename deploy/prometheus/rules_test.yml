# promtool test rules rules_test.yml
rule_files: [rules.yml]
evaluation_interval: 15s

tests:
  - name: FreshnessBreached waits, fires once for two workers, and ends
    interval: 15s
    input_series:
      - {series: 'millrace_alert_condition{alert="FreshnessBreached",topology="shop",part="sink:cache",instance="a"}', values: 0x3 1x39 0x8}
      - {series: 'millrace_alert_condition{alert="FreshnessBreached",topology="shop",part="sink:cache",instance="b"}', values: 0x3 1x39 0x8}
      - {series: 'millrace_alert_condition{alert="FreshnessBreached",topology="calm",part="sink:cache",instance="a"}', values: 0x52}
      - {series: 'millrace_alert_condition{alert="Another",topology="calm",part="sink:cache",instance="a"}', values: 1x52}
    alert_rule_test:
      - {alertname: FreshnessBreached, eval_time: 1m15s}
      - alertname: FreshnessBreached
        eval_time: 7m
        exp_alerts:
          - exp_labels: {topology: shop, part: "sink:cache", severity: critical}
            exp_annotations:
              summary: shop sink:cache is staler than its freshness allows
              description: Run `millrace diagnose shop` for the cause and the remedy.
              runbook_url: docs/runbook.md#freshnessbreached
      - {alertname: FreshnessBreached, eval_time: 11m}

  - name: PipelineStalled waits, fires once for two workers, and ends
    interval: 15s
    input_series:
      - {series: 'millrace_alert_condition{alert="PipelineStalled",topology="shop",part="",instance="a"}', values: 0x3 1x39 0x8}
      - {series: 'millrace_alert_condition{alert="PipelineStalled",topology="shop",part="",instance="b"}', values: 0x3 1x39 0x8}
      - {series: 'millrace_alert_condition{alert="PipelineStalled",topology="calm",part="",instance="a"}', values: 0x52}
      - {series: 'millrace_alert_condition{alert="Another",topology="calm",part="",instance="a"}', values: 1x52}
    alert_rule_test:
      - {alertname: PipelineStalled, eval_time: 1m15s}
      - alertname: PipelineStalled
        eval_time: 7m
        exp_alerts:
          - exp_labels: {topology: shop, severity: critical}
            exp_annotations:
              summary: shop has stopped, keeps failing or makes no progress
              description: Run `millrace diagnose shop` for the cause and the remedy.
              runbook_url: docs/runbook.md#pipelinestalled
      - {alertname: PipelineStalled, eval_time: 11m}

  - name: BinlogRetentionAtRisk waits, fires once for two workers, and ends
    interval: 15s
    input_series:
      - {series: 'millrace_alert_condition{alert="BinlogRetentionAtRisk",topology="shop",part="source:db",instance="a"}', values: 0x3 1x39 0x8}
      - {series: 'millrace_alert_condition{alert="BinlogRetentionAtRisk",topology="shop",part="source:db",instance="b"}', values: 0x3 1x39 0x8}
      - {series: 'millrace_alert_condition{alert="BinlogRetentionAtRisk",topology="calm",part="source:db",instance="a"}', values: 0x52}
      - {series: 'millrace_alert_condition{alert="Another",topology="calm",part="source:db",instance="a"}', values: 1x52}
    alert_rule_test:
      - {alertname: BinlogRetentionAtRisk, eval_time: 1m15s}
      - alertname: BinlogRetentionAtRisk
        eval_time: 7m
        exp_alerts:
          - exp_labels: {topology: shop, part: "source:db", severity: critical}
            exp_annotations:
              summary: shop source:db has used up half of the time for which MySQL keeps its binary log
              description: Run `millrace diagnose shop` for the cause and the remedy.
              runbook_url: docs/runbook.md#binlogretentionatrisk
      - {alertname: BinlogRetentionAtRisk, eval_time: 11m}

  - name: DeadListGrowing waits, fires once for two workers, and ends
    interval: 15s
    input_series:
      - {series: 'millrace_alert_condition{alert="DeadListGrowing",topology="shop",part="source:bus.clicks",instance="a"}', values: 0x3 1x39 0x8}
      - {series: 'millrace_alert_condition{alert="DeadListGrowing",topology="shop",part="source:bus.clicks",instance="b"}', values: 0x3 1x39 0x8}
      - {series: 'millrace_alert_condition{alert="DeadListGrowing",topology="calm",part="source:bus.clicks",instance="a"}', values: 0x52}
      - {series: 'millrace_alert_condition{alert="Another",topology="calm",part="source:bus.clicks",instance="a"}', values: 1x52}
    alert_rule_test:
      - {alertname: DeadListGrowing, eval_time: 1m15s}
      - alertname: DeadListGrowing
        eval_time: 7m
        exp_alerts:
          - exp_labels: {topology: shop, part: "source:bus.clicks", severity: warning}
            exp_annotations:
              summary: shop source:bus.clicks is setting records aside on its dead list
              description: Run `millrace diagnose shop` for the cause and the remedy.
              runbook_url: docs/runbook.md#deadlistgrowing
      - {alertname: DeadListGrowing, eval_time: 11m}

  - name: ScalerSaturated waits, fires once for two workers, and ends
    interval: 15s
    input_series:
      - {series: 'millrace_alert_condition{alert="ScalerSaturated",topology="shop",part="index:posts",instance="a"}', values: 0x3 1x39 0x8}
      - {series: 'millrace_alert_condition{alert="ScalerSaturated",topology="shop",part="index:posts",instance="b"}', values: 0x3 1x39 0x8}
      - {series: 'millrace_alert_condition{alert="ScalerSaturated",topology="calm",part="index:posts",instance="a"}', values: 0x52}
      - {series: 'millrace_alert_condition{alert="Another",topology="calm",part="index:posts",instance="a"}', values: 1x52}
    alert_rule_test:
      - {alertname: ScalerSaturated, eval_time: 1m15s}
      - alertname: ScalerSaturated
        eval_time: 7m
        exp_alerts:
          - exp_labels: {topology: shop, part: "index:posts", severity: warning}
            exp_annotations:
              summary: shop index:posts gets more keys than its threads can index
              description: Run `millrace diagnose shop` for the cause and the remedy.
              runbook_url: docs/runbook.md#scalersaturated
      - {alertname: ScalerSaturated, eval_time: 11m}

  - name: IcebergMaintenanceBehind waits, fires once for two workers, and ends
    interval: 15s
    input_series:
      - {series: 'millrace_alert_condition{alert="IcebergMaintenanceBehind",topology="shop",part="sink:lake",instance="a"}', values: 0x3 1x39 0x8}
      - {series: 'millrace_alert_condition{alert="IcebergMaintenanceBehind",topology="shop",part="sink:lake",instance="b"}', values: 0x3 1x39 0x8}
      - {series: 'millrace_alert_condition{alert="IcebergMaintenanceBehind",topology="calm",part="sink:lake",instance="a"}', values: 0x52}
      - {series: 'millrace_alert_condition{alert="Another",topology="calm",part="sink:lake",instance="a"}', values: 1x52}
    alert_rule_test:
      - {alertname: IcebergMaintenanceBehind, eval_time: 1m15s}
      - alertname: IcebergMaintenanceBehind
        eval_time: 7m
        exp_alerts:
          - exp_labels: {topology: shop, part: "sink:lake", severity: warning}
            exp_annotations:
              summary: shop sink:lake is behind with merging or removing its files
              description: Run `millrace diagnose shop` for the cause and the remedy.
              runbook_url: docs/runbook.md#icebergmaintenancebehind
      - {alertname: IcebergMaintenanceBehind, eval_time: 11m}

  - name: ResyncHeld waits, fires once for two workers, and ends
    interval: 15s
    input_series:
      - {series: 'millrace_alert_condition{alert="ResyncHeld",topology="shop",part="sink:lake",instance="a"}', values: 0x3 1x39 0x8}
      - {series: 'millrace_alert_condition{alert="ResyncHeld",topology="shop",part="sink:lake",instance="b"}', values: 0x3 1x39 0x8}
      - {series: 'millrace_alert_condition{alert="ResyncHeld",topology="calm",part="sink:lake",instance="a"}', values: 0x52}
      - {series: 'millrace_alert_condition{alert="Another",topology="calm",part="sink:lake",instance="a"}', values: 1x52}
    alert_rule_test:
      - {alertname: ResyncHeld, eval_time: 1m15s}
      - alertname: ResyncHeld
        eval_time: 7m
        exp_alerts:
          - exp_labels: {topology: shop, part: "sink:lake", severity: critical}
            exp_annotations:
              summary: shop sink:lake waits for consent to delete more rows than max_delete allows
              description: Run `millrace diagnose shop` for the cause and the remedy.
              runbook_url: docs/runbook.md#resyncheld
      - {alertname: ResyncHeld, eval_time: 11m}

  - name: VerificationFailed waits, fires once for two workers, and ends
    interval: 15s
    input_series:
      - {series: 'millrace_alert_condition{alert="VerificationFailed",topology="shop",part="sink:lake",instance="a"}', values: 0x3 1x39 0x8}
      - {series: 'millrace_alert_condition{alert="VerificationFailed",topology="shop",part="sink:lake",instance="b"}', values: 0x3 1x39 0x8}
      - {series: 'millrace_alert_condition{alert="VerificationFailed",topology="calm",part="sink:lake",instance="a"}', values: 0x52}
      - {series: 'millrace_alert_condition{alert="Another",topology="calm",part="sink:lake",instance="a"}', values: 1x52}
    alert_rule_test:
      - {alertname: VerificationFailed, eval_time: 1m15s}
      - alertname: VerificationFailed
        eval_time: 7m
        exp_alerts:
          - exp_labels: {topology: shop, part: "sink:lake", severity: warning}
            exp_annotations:
              summary: shop sink:lake differs from its source, or cannot be verified
              description: Run `millrace diagnose shop` for the cause and the remedy.
              runbook_url: docs/runbook.md#verificationfailed
      - {alertname: VerificationFailed, eval_time: 11m}

  - name: WorkerDown is for a silent worker or a failed scrape, and not for one that has left
    interval: 15s
    input_series:
      - {series: 'millrace_worker_up{topology="shop",worker="w1"}', values: 1x3 0x19 1x8}
      - {series: 'millrace_worker_up{topology="shop",worker="w2"}', values: 1x3 stale}
      - {series: 'up{job="millrace",instance="host:7420"}', values: 1x3 0x19 1x8}
      - {series: 'up{job="other",instance="host:9100"}', values: 0x32}
    alert_rule_test:
      - {alertname: WorkerDown, eval_time: 1m30s}
      - alertname: WorkerDown
        eval_time: 3m
        exp_alerts:
          - exp_labels: {topology: shop, worker: w1, severity: critical}
            exp_annotations:
              summary: worker w1 of shop has stopped reporting
              description: Read the end of its log, and start it again if it has ended.
              runbook_url: docs/runbook.md#workerdown
          - exp_labels: {job: millrace, instance: "host:7420", severity: critical}
            exp_annotations:
              summary: host:7420 does not answer
              description: Read the end of its log, and start it again if it has ended.
              runbook_url: docs/runbook.md#workerdown
      - {alertname: WorkerDown, eval_time: 6m}

  - name: CheckpointFailing lasts while its task moves
    interval: 15s
    input_series:
      - {series: 'millrace_alert_condition{alert="CheckpointFailing",topology="shop",part="task:shard-1",task="shard-1",instance="a"}', values: 0x3 1x7 stale}
      - {series: 'millrace_alert_condition{alert="CheckpointFailing",topology="shop",part="task:shard-1",task="shard-1",instance="b"}', values: _x12 1x7 0x8}
      - {series: 'millrace_alert_condition{alert="CheckpointFailing",topology="shop",part="task:shard-2",task="shard-2",instance="a"}', values: 0x28}
    alert_rule_test:
      - {alertname: CheckpointFailing, eval_time: 1m15s}
      - alertname: CheckpointFailing
        eval_time: 3m15s
        exp_alerts:
          - exp_labels: {topology: shop, part: "task:shard-1", severity: critical}
            exp_annotations:
              summary: shop task:shard-1 cannot store its checkpoints
              description: Run `millrace diagnose shop` for the cause and the remedy.
              runbook_url: docs/runbook.md#checkpointfailing
      - {alertname: CheckpointFailing, eval_time: 6m}

  - name: TaskWithoutWorker fires once for two catalogs, and ends
    interval: 15s
    input_series:
      - {series: 'millrace_task_vacant{topology="shop",task="main",instance="a"}', values: 0x3 1x15 0x8}
      - {series: 'millrace_task_vacant{topology="shop",task="main",instance="b"}', values: 0x3 1x15 0x8}
      - {series: 'millrace_task_vacant{topology="shop",task="shard-1",instance="a"}', values: 0x28}
    alert_rule_test:
      - {alertname: TaskWithoutWorker, eval_time: 1m15s}
      - alertname: TaskWithoutWorker
        eval_time: 3m
        exp_alerts:
          - exp_labels: {topology: shop, task: main, severity: critical}
            exp_annotations:
              summary: shop task:main has no worker
              description: Run `millrace diagnose shop` for the cause and the remedy.
              runbook_url: docs/runbook.md#taskwithoutworker
      - {alertname: TaskWithoutWorker, eval_time: 6m}
