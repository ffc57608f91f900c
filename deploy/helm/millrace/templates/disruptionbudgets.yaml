{{- range (include "millrace.workloads" . | fromJson).all }}
{{- if .disruptionBudget.enabled }}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: {{ .name }}
  labels:
    {{- include "millrace.labels" $ | nindent 4 }}
spec:
  maxUnavailable: {{ toJson .disruptionBudget.maxUnavailable }}
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector: {matchLabels: {{ toJson .selector }}}
{{- end }}
{{- end }}
