{{/* Queries by name. Each gives a number of workers, and KEDA runs the highest. */}}
{{- define "millrace.triggers" -}}
{{- $ := first . }}{{ $w := last . }}
{{- $release := printf "namespace=%q, release=%q" $.Release.Namespace $.Release.Name }}
{{- $pool := printf "%s, component=%q" $release $w.component }}
{{- if eq $w.role "index" }}
lag: >-
  sum(max by (topology, index) (millrace_index_lag_records{ {{- $pool -}} })) / {{ int $w.autoscaling.lagRecords }}
{{- else }}
# Another worker helps only one that has a task to give away, and whose sink is up.
lag: >-
  count(millrace_fleet_tasks{ {{- $pool -}} }) + 1 and on () (
  millrace_lag_seconds{ {{- $pool -}} } > {{ int $w.autoscaling.lagSeconds }}
  and on (pod, topology, sink) millrace_sink_up{ {{- $pool -}} } == 1
  and on (pod) millrace_fleet_tasks{ {{- $pool -}} } > 1)
# The group's leader counts these, and may be in any pool.
unplaced: >-
  count(millrace_fleet_tasks{ {{- $pool -}} }) + 1 and on ()
  millrace_fleet_unplaced_tasks{ {{- $release }}, component=~"pipeline-.+", zone=~{{ printf "|%s" (default "" $w.zone) | quote }}} > 0
# Without this, a pool with no lag would shrink until its tasks did not fit.
reserved: >-
  sum(millrace_fleet_reserved_bytes{ {{- $pool -}} })
  / {{ div (mul (include "millrace.mebibytes" $w.memory) 1048576 $w.autoscaling.reservedPercent) 100 }}
{{- end }}
{{- end }}
