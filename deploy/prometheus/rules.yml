# The workers judge each condition, so these rules agree with the alerts that the catalog sends itself.
# Put the address at which you publish docs/ in front of each runbook_url.
groups:
  - name: millrace
    rules:
      - alert: FreshnessBreached
        expr: max by (topology, part) (millrace_alert_condition{alert="FreshnessBreached"}) == 1
        for: 30s
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.topology }}{{ with $labels.part }} {{ . }}{{ end }} is staler than its freshness allows"
          description: "Run `millrace diagnose {{ $labels.topology }}` for the cause and the remedy."
          runbook_url: docs/runbook.md#freshnessbreached

      - alert: PipelineStalled
        expr: max by (topology, part) (millrace_alert_condition{alert="PipelineStalled"}) == 1
        for: 30s
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.topology }}{{ with $labels.part }} {{ . }}{{ end }} has stopped, keeps failing or makes no progress"
          description: "Run `millrace diagnose {{ $labels.topology }}` for the cause and the remedy."
          runbook_url: docs/runbook.md#pipelinestalled

      - alert: BinlogRetentionAtRisk
        expr: max by (topology, part) (millrace_alert_condition{alert="BinlogRetentionAtRisk"}) == 1
        for: 30s
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.topology }}{{ with $labels.part }} {{ . }}{{ end }} has used up half of the time for which MySQL keeps its binary log"
          description: "Run `millrace diagnose {{ $labels.topology }}` for the cause and the remedy."
          runbook_url: docs/runbook.md#binlogretentionatrisk

      # `millrace run` is its own catalog, so only the failed scrape tells of its end.
      - alert: WorkerDown
        expr: max by (topology, worker) (millrace_worker_up) == 0 or up{job="millrace"} == 0
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "{{ with $labels.worker }}worker {{ . }} of {{ $labels.topology }} has stopped reporting{{ else }}{{ $labels.instance }} does not answer{{ end }}"
          description: "Read the end of its log, and start it again if it has ended."
          runbook_url: docs/runbook.md#workerdown

      - alert: DeadListGrowing
        expr: max by (topology, part) (millrace_alert_condition{alert="DeadListGrowing"}) == 1
        for: 30s
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.topology }}{{ with $labels.part }} {{ . }}{{ end }} is setting records aside on its dead list"
          description: "Run `millrace diagnose {{ $labels.topology }}` for the cause and the remedy."
          runbook_url: docs/runbook.md#deadlistgrowing

      - alert: ScalerSaturated
        expr: max by (topology, part) (millrace_alert_condition{alert="ScalerSaturated"}) == 1
        for: 30s
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.topology }}{{ with $labels.part }} {{ . }}{{ end }} gets more keys than its threads can index"
          description: "Run `millrace diagnose {{ $labels.topology }}` for the cause and the remedy."
          runbook_url: docs/runbook.md#scalersaturated

      - alert: IcebergMaintenanceBehind
        expr: max by (topology, part) (millrace_alert_condition{alert="IcebergMaintenanceBehind"}) == 1
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.topology }}{{ with $labels.part }} {{ . }}{{ end }} is behind with merging or removing its files"
          description: "Run `millrace diagnose {{ $labels.topology }}` for the cause and the remedy."
          runbook_url: docs/runbook.md#icebergmaintenancebehind

      - alert: ResyncHeld
        expr: max by (topology, part) (millrace_alert_condition{alert="ResyncHeld"}) == 1
        for: 30s
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.topology }}{{ with $labels.part }} {{ . }}{{ end }} waits for consent to delete more rows than max_delete allows"
          description: "Run `millrace diagnose {{ $labels.topology }}` for the cause and the remedy."
          runbook_url: docs/runbook.md#resyncheld

      - alert: VerificationFailed
        expr: max by (topology, part) (millrace_alert_condition{alert="VerificationFailed"}) == 1
        for: 30s
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.topology }}{{ with $labels.part }} {{ . }}{{ end }} differs from its source, or cannot be verified"
          description: "Run `millrace diagnose {{ $labels.topology }}` for the cause and the remedy."
          runbook_url: docs/runbook.md#verificationfailed

      - alert: CheckpointFailing
        expr: max by (topology, part) (millrace_alert_condition{alert="CheckpointFailing"}) == 1
        for: 30s
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.topology }} {{ $labels.part }} cannot store its checkpoints"
          description: "Run `millrace diagnose {{ $labels.topology }}` for the cause and the remedy."
          runbook_url: docs/runbook.md#checkpointfailing

      # The catalog judges this one, since there may be no worker left to.
      - alert: TaskWithoutWorker
        expr: max by (topology, task) (millrace_task_vacant) == 1
        for: 30s
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.topology }} task:{{ $labels.task }} has no worker"
          description: "Run `millrace diagnose {{ $labels.topology }}` for the cause and the remedy."
          runbook_url: docs/runbook.md#taskwithoutworker
