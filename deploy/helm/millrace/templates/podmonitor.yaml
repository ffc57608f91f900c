{{- if .Values.monitoring.podMonitor.enabled }}
apiVersion: monitoring.coreos.com/v1
kind: PodMonitor
metadata:
  name: {{ include "millrace.name" . }}
  labels: {{ merge (include "millrace.labels" . | fromYaml) .Values.monitoring.labels | toJson }}
spec:
  selector:
    matchLabels:
      {{- include "millrace.selector" . | nindent 6 }}
  podMetricsEndpoints:
    - port: http
      interval: {{ .Values.monitoring.podMonitor.interval }}
      # WorkerDown goes by the job, and the autoscalers' queries by the other two.
      relabelings:
        - {action: replace, targetLabel: job, replacement: millrace}
        - {action: replace, targetLabel: release, sourceLabels: [__meta_kubernetes_pod_label_app_kubernetes_io_instance]}
        - {action: replace, targetLabel: component, sourceLabels: [__meta_kubernetes_pod_label_app_kubernetes_io_component]}
{{- end }}
