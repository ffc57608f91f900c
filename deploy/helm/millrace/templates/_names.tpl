{{- define "millrace.name" -}}
{{ contains "millrace" .Release.Name | ternary .Release.Name (print .Release.Name "-millrace") }}
{{- end }}

{{- define "millrace.serviceAccount" -}}
{{ .Values.serviceAccount.name | default (.Values.serviceAccount.create | ternary (include "millrace.name" .) "default") }}
{{- end }}

{{- define "millrace.selector" -}}
app.kubernetes.io/name: millrace
app.kubernetes.io/instance: {{ .Release.Name | quote }}
{{- end }}

{{- define "millrace.labels" -}}
{{ include "millrace.selector" . }}
app.kubernetes.io/managed-by: {{ .Release.Service }}
helm.sh/chart: {{ print .Chart.Name "-" .Chart.Version | replace "+" "_" }}
{{- end }}

{{- define "millrace.catalogURL" -}}
http://{{ include "millrace.name" . }}-catalog:{{ .Values.catalog.service.port }}
{{- end }}
