{{/* Under `all`, the settings of each enabled role and pool, with its role, component, name, kind and selector. */}}
{{- define "millrace.workloads" -}}
{{- $all := list }}
{{- range $role := list "catalog" "capture" "pipeline" "index" "gateway" }}
  {{- $values := get $.Values $role }}
  {{- range $pool, $overrides := $values.pools | default (dict "default" dict) }}
    {{- $w := mergeOverwrite (dict "enabled" true) (deepCopy $.Values.defaults) (deepCopy (omit $values "pools")) (deepCopy $overrides) }}
    {{- $component := eq $role "pipeline" | ternary (print "pipeline-" $pool) $role }}
    {{- $name := print (include "millrace.name" $) "-" $component }}
    {{- $selector := set (include "millrace.selector" $ | fromYaml) "app.kubernetes.io/component" $component }}
    {{- if $w.database }}{{ $_ := set $w.persistence "enabled" false }}{{ end }}
    {{- $kind := $w.persistence.enabled | ternary "StatefulSet" "Deployment" }}
    {{- $scaled := dig "autoscaling" "enabled" false $w }}
    {{- if $w.enabled }}
      {{- $w = merge (dict "role" $role "component" $component "name" $name "kind" $kind "selector" $selector "scaled" $scaled) $w }}
      {{- include "millrace.check" (list $ $w) }}
      {{- $all = append $all $w }}
    {{- end }}
  {{- end }}
{{- end }}
{{- toJson (dict "all" $all) }}
{{- end }}

{{/* The MiB in a size such as 2Gi. */}}
{{- define "millrace.mebibytes" -}}
{{ mul (regexFind "^[0-9]+" .) (hasSuffix "Gi" . | ternary 1024 1) }}
{{- end }}
