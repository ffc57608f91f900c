{{- if .Values.monitoring.dashboard.enabled }}
apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ include "millrace.name" . }}-dashboard
  labels: {{ merge (include "millrace.labels" . | fromYaml) .Values.monitoring.dashboard.labels | toJson }}
data:
  millrace.json: {{ .Files.Get "files/dashboard.json" | toJson }}
{{- end }}
