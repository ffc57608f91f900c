{{- define "millrace.pod" -}}
{{- $ := first . }}{{ $w := last . }}
{{- $usesKafka := has $w.role (list "capture" "pipeline") }}
{{- $caSecret := and $usesKafka $.Values.kafka.caSecret }}
{{- $clientSecret := and $usesKafka $.Values.kafka.clientSecret }}
{{- $checkpointClaim := and (eq $w.role "pipeline") $.Values.checkpoints.existingClaim }}
{{- $mebibytes := include "millrace.mebibytes" $w.memory }}
{{- $memory := dict "requests" (dict "memory" $w.memory) "limits" (dict "memory" (print (div (mul $mebibytes 3) 2) "Mi")) }}
{{- /* These two roles fail /healthz and /readyz for one topology, which must not take the others with it. */}}
{{- $reportsTopologies := has $w.role (list "index" "gateway") }}
{{- $alive := $reportsTopologies | ternary "/metrics" "/healthz" -}}
metadata:
  labels: {{ merge (dict) $w.selector $w.podLabels | toJson }}
  annotations: {{ toJson $w.podAnnotations }}
spec:
  serviceAccountName: {{ include "millrace.serviceAccount" $ }}
  automountServiceAccountToken: false
  # The variables that link to services would begin with MILLRACE_, as flags' do.
  enableServiceLinks: false
  terminationGracePeriodSeconds: {{ int $w.terminationGracePeriodSeconds }}
  securityContext: {{ toJson $w.podSecurityContext }}
  imagePullSecrets: {{ toJson $.Values.image.pullSecrets }}
  {{- with $w.priorityClassName }}
  priorityClassName: {{ quote . }}
  {{- end }}
  nodeSelector: {{ toJson $w.nodeSelector }}
  tolerations: {{ toJson $w.tolerations }}
  affinity: {{ toJson $w.affinity }}
  {{- with $w.spreadOver }}
  topologySpreadConstraints:
    {{- range . }}
    - topologyKey: {{ quote . }}
      maxSkew: 1
      whenUnsatisfiable: ScheduleAnyway
      labelSelector: {matchLabels: {{ toJson $w.selector }}}
    {{- end }}
  {{- end }}
  containers:
    - name: millrace
      image: {{ print $.Values.image.repository ":" $.Values.image.tag | quote }}
      imagePullPolicy: {{ $.Values.image.pullPolicy }}
      args: {{ eq $w.role "catalog" | ternary (list "catalog" "serve") (list "worker" $w.role) | toJson }}
      env:
        {{- include "millrace.environment" . | nindent 8 }}
      envFrom: {{ toJson $w.envFrom }}
      ports:
        - {name: http, containerPort: 7420}
      startupProbe:
        httpGet: {path: {{ $alive }}, port: http}
        periodSeconds: 2
        timeoutSeconds: 2
        failureThreshold: 150
      livenessProbe:
        httpGet: {path: {{ $alive }}, port: http}
        timeoutSeconds: 5
        failureThreshold: 6
      readinessProbe:
        httpGet: {path: {{ $reportsTopologies | ternary "/metrics" "/readyz" }}, port: http}
        timeoutSeconds: 5
      resources: {{ mergeOverwrite $memory $w.resources | toJson }}
      securityContext:
        allowPrivilegeEscalation: false
        readOnlyRootFilesystem: true
        capabilities: {drop: [ALL]}
      volumeMounts:
        - {name: state, mountPath: /var/lib/millrace}
        - {name: tmp, mountPath: /tmp}
        {{- if $caSecret }}
        - {name: kafka-ca, mountPath: /etc/millrace/kafka-ca, readOnly: true}
        {{- end }}
        {{- if $clientSecret }}
        - {name: kafka-client, mountPath: /etc/millrace/kafka-client, readOnly: true}
        {{- end }}
        {{- if $checkpointClaim }}
        - {name: checkpoints, mountPath: /var/lib/checkpoints}
        {{- end }}
        {{- range $w.volumeMounts }}
        - {{ toJson . }}
        {{- end }}
  volumes:
    - {name: tmp, emptyDir: {}}
    {{- if not $w.persistence.enabled }}
    - {name: state, emptyDir: {}}
    {{- end }}
    {{- with $caSecret }}
    - name: kafka-ca
      secret: {secretName: {{ quote . }}, items: [{key: ca.crt, path: ca.crt}]}
    {{- end }}
    {{- with $clientSecret }}
    - name: kafka-client
      secret: {secretName: {{ quote . }}}
    {{- end }}
    {{- with $checkpointClaim }}
    - name: checkpoints
      persistentVolumeClaim: {claimName: {{ quote . }}}
    {{- end }}
    {{- range $w.volumes }}
    - {{ toJson . }}
    {{- end }}
{{- end }}
