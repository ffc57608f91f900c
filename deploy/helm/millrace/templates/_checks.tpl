{{/* Refuses what values.schema.json cannot see: settings that contradict each other once they are merged. */}}
{{- define "millrace.check" -}}
{{- $ := first . }}{{ $w := last . }}
{{- if gt (len $w.name) 52 }}
  {{- fail (printf "%s is longer than the 52 characters that a StatefulSet's name may have; shorten the release's or the pool's" $w.name) }}
{{- end }}
{{- if lt (include "millrace.mebibytes" $w.memory | int) 128 }}
  {{- fail (printf "the memory of %s must be at least 128Mi" $w.component) }}
{{- end }}
{{- if and (eq $w.role "catalog") (not $w.database) (or (gt (int $w.replicas) 1) (not $w.persistence.enabled)) }}
  {{- fail "without catalog.database, the catalog needs persistence and at most one replica" }}
{{- end }}
{{- if and (has $w.role (list "capture" "pipeline")) (not $.Values.kafka.brokers) }}
  {{- fail "set kafka.brokers" }}
{{- end }}
{{- if and (eq $w.role "pipeline") (eq (empty $.Values.checkpoints.url) (empty $.Values.checkpoints.existingClaim)) }}
  {{- fail "set one of checkpoints.url and checkpoints.existingClaim" }}
{{- end }}
{{- if $w.scaled }}
  {{- if not (and $.Values.keda.prometheusURL $.Values.monitoring.podMonitor.enabled) }}
    {{- fail "autoscaling needs keda.prometheusURL and monitoring.podMonitor.enabled" }}
  {{- end }}
  {{- if gt (int $w.autoscaling.minReplicas) (int $w.autoscaling.maxReplicas) }}
    {{- fail (printf "the minReplicas of %s is above its maxReplicas" $w.component) }}
  {{- end }}
{{- end }}
{{- end }}
