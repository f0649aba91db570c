{{/* Short enough for a Service, with "-jaeger" added. */}}
{{- define "berth.name" -}}
{{- $name := ternary .Release.Name (print .Release.Name "-berth") (contains "berth" .Release.Name) -}}
{{- $name | replace "." "-" | trunc 56 | trimSuffix "-" -}}
{{- end -}}

{{- define "berth.labels" -}}
app.kubernetes.io/name: berth
app.kubernetes.io/instance: {{ .Release.Name | quote }}
{{- end -}}

{{/* The labels of one scheduler's pods. Takes the root and an item of "berth.schedulers". */}}
{{- define "berth.selector" -}}
{{ include "berth.labels" (first .) }}
{{- with (last .).shard }}
berth.scheduler/shard: {{ quote . }}
{{- end }}
{{- end -}}

{{/* With the next, what the "restricted" Pod Security Standard asks for, and a read-only root. */}}
{{- define "berth.podSecurity" -}}
runAsNonRoot: true
runAsUser: 10001
runAsGroup: 10001
seccompProfile:
  type: RuntimeDefault
{{- end -}}

{{- define "berth.containerSecurity" -}}
allowPrivilegeEscalation: false
readOnlyRootFilesystem: true
capabilities:
  drop: [ALL]
{{- end -}}
