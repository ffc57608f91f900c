# A StatefulSet must name a headless service.
apiVersion: v1
kind: Service
metadata:
  name: {{ include "millrace.name" . }}-pods
  labels:
    {{- include "millrace.labels" . | nindent 4 }}
spec:
  clusterIP: None
  selector:
    {{- include "millrace.selector" . | nindent 4 }}
  ports:
    - {name: http, port: 7420, targetPort: http}
{{- range (include "millrace.workloads" . | fromJson).all }}
{{- if .service }}
---
apiVersion: v1
kind: Service
metadata:
  name: {{ .name }}
  labels:
    {{- include "millrace.labels" $ | nindent 4 }}
  annotations: {{ toJson .service.annotations }}
spec:
  type: {{ .service.type }}
  selector: {{ toJson .selector }}
  ports:
    - {name: http, port: {{ int .service.port }}, targetPort: http}
{{- end }}
{{- end }}
