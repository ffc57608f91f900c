{{- if .Values.monitoring.rules.enabled }}
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata:
  name: {{ include "millrace.name" . }}
  labels: {{ merge (include "millrace.labels" . | fromYaml) .Values.monitoring.labels | toJson }}
spec:
  {{- .Files.Get "files/rules.yml" | required "files/rules.yml must link to deploy/prometheus/rules.yml" | nindent 2 }}
{{- end }}
