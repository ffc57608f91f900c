{{- range $w := (include "millrace.workloads" . | fromJson).all }}
---
apiVersion: apps/v1
kind: {{ .kind }}
metadata:
  name: {{ .name }}
  labels:
    {{- include "millrace.labels" $ | nindent 4 }}
    app.kubernetes.io/component: {{ .component }}
spec:
  {{- if not .scaled }}
  replicas: {{ int .replicas }}
  {{- end }}
  selector: {matchLabels: {{ toJson .selector }}}
  {{- if eq .kind "StatefulSet" }}
  serviceName: {{ include "millrace.name" $ }}-pods
  podManagementPolicy: Parallel
  {{- if ne .role "catalog" }}
  # A worker's state is only a cache.
  persistentVolumeClaimRetentionPolicy: {whenDeleted: Delete, whenScaled: Delete}
  {{- end }}
  volumeClaimTemplates:
    - metadata: {name: state}
      spec:
        accessModes: [ReadWriteOnce]
        resources: {requests: {storage: {{ quote .persistence.size }}}}
        {{- with .persistence.storageClass }}
        storageClassName: {{ quote . }}
        {{- end }}
  {{- else }}
  # A new pod joins before an old one leaves, so that its tasks have somewhere to go.
  strategy: {type: RollingUpdate, rollingUpdate: {maxSurge: 1, maxUnavailable: 0}}
  {{- end }}
  template:
    {{- include "millrace.pod" (list $ $w) | nindent 4 }}
{{- end }}
