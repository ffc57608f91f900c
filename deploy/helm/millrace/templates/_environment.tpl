{{/* A workload's flags, as variables. One that its own `env` names is left to that. */}}
{{- define "millrace.environment" -}}
{{- $ := first . }}{{ $w := last . }}{{ $v := $.Values }}
{{- $plain := dict "MILLRACE_LISTEN" "0.0.0.0:7420" "MILLRACE_STATE" "/var/lib/millrace" }}
{{- $secret := dict }}
{{- if eq $w.role "catalog" }}
  {{- $_ := set $secret "MILLRACE_TOKEN" $v.secret.adminTokenKey }}
  {{- $_ := set $plain "MILLRACE_DATABASE" $w.database }}
  {{- $_ := set $plain "MILLRACE_PUBLIC_URL" ($w.publicURL | default (include "millrace.catalogURL" $)) }}
{{- else }}
  {{- $_ := set $secret "MILLRACE_CATALOG_TOKEN" $v.secret.workerTokenKey }}
  {{- $_ := set $plain "MILLRACE_CATALOG" (include "millrace.catalogURL" $) }}
  {{- $_ := set $plain "MILLRACE_ADVERTISE" "http://$(POD_IP):7420" }}
  {{- $_ := set $plain "MILLRACE_MEMORY" (print $w.memory "B") }}
{{- end }}
{{- if has $w.role (list "capture" "pipeline") }}
  {{- $_ := set $plain "MILLRACE_FLEET" $v.fleet }}
  {{- $_ := set $plain "MILLRACE_ZONE" $w.zone }}
  {{- $_ := set $plain "MILLRACE_SESSION_TIMEOUT" $v.sessionTimeout }}
  {{- $_ := set $plain "MILLRACE_KAFKA" (join "," $v.kafka.brokers) }}
  {{- $_ := set $plain "MILLRACE_KAFKA_TLS" (or $v.kafka.tls (not (empty (or $v.kafka.caSecret $v.kafka.clientSecret)))) }}
  {{- $_ := set $plain "MILLRACE_KAFKA_CA" (and $v.kafka.caSecret "/etc/millrace/kafka-ca/ca.crt") }}
  {{- $_ := set $plain "MILLRACE_KAFKA_CERT" (and $v.kafka.clientSecret "/etc/millrace/kafka-client/tls.crt") }}
  {{- $_ := set $plain "MILLRACE_KAFKA_KEY" (and $v.kafka.clientSecret "/etc/millrace/kafka-client/tls.key") }}
  {{- $_ := set $plain "MILLRACE_KAFKA_USER" $v.kafka.user }}
  {{- $_ := set $plain "MILLRACE_KAFKA_MECHANISM" $v.kafka.mechanism }}
  {{- $_ := set $secret "MILLRACE_KAFKA_PASSWORD" (and $v.kafka.user $v.secret.kafkaPasswordKey) }}
{{- end }}
{{- if eq $w.role "pipeline" }}
  {{- $_ := set $plain "MILLRACE_CHECKPOINTS" ($v.checkpoints.url | default "/var/lib/checkpoints") }}
  {{- $_ := set $plain "MILLRACE_CHECKPOINT_EVERY" $v.checkpoints.every }}
{{- end }}
{{- if eq $w.role "gateway" }}
  {{- $_ := set $secret "MILLRACE_TOKEN" $v.secret.gatewayTokenKey }}
{{- end }}
{{- range $w.env }}
  {{- $_ := unset $plain .name }}{{ $_ := unset $secret .name }}
{{- end -}}
- name: POD_IP
  valueFrom: {fieldRef: {fieldPath: status.podIP}}
{{- range $name, $value := $plain }}{{ if $value }}
- name: {{ $name }}
  value: {{ quote $value }}
{{- end }}{{ end }}
{{- range $name, $key := $secret }}{{ if $key }}
- name: {{ $name }}
  valueFrom: {secretKeyRef: {name: {{ quote $v.secret.name }}, key: {{ quote $key }}}}
{{- end }}{{ end }}
{{- with $w.env }}
{{ toYaml . }}
{{- end }}
{{- end }}
