{{- range $w := (include "millrace.workloads" . | fromJson).all }}
{{- if .scaled }}
---
apiVersion: keda.sh/v1alpha1
kind: ScaledObject
metadata:
  name: {{ .name }}
  labels:
    {{- include "millrace.labels" $ | nindent 4 }}
spec:
  scaleTargetRef: {apiVersion: apps/v1, kind: {{ .kind }}, name: {{ .name }}}
  minReplicaCount: {{ int .autoscaling.minReplicas }}
  maxReplicaCount: {{ int .autoscaling.maxReplicas }}
  advanced:
    horizontalPodAutoscalerConfig:
      behavior: {{ toJson $.Values.keda.behavior }}
  triggers:
    {{- range $name, $query := include "millrace.triggers" (list $ $w) | fromYaml }}
    - type: prometheus
      name: {{ $name }}
      metricType: AverageValue
      metadata:
        serverAddress: {{ quote $.Values.keda.prometheusURL }}
        query: {{ printf "ceil(%s) or vector(0)" $query | quote }}
        threshold: "1"
      {{- with $.Values.keda.authentication.name }}
        authModes: {{ quote $.Values.keda.authentication.modes }}
      authenticationRef: {name: {{ quote . }}}
      {{- end }}
    {{- end }}
{{- end }}
{{- end }}
