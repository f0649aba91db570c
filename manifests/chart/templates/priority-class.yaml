{{- if not (or .Values.priorityClass.existing .Values.shadow) -}}
apiVersion: scheduling.k8s.io/v1
kind: PriorityClass
metadata:
  name: {{ include "berth.name" . }}
  labels: {{- include "berth.labels" . | nindent 4 }}
value: {{ int .Values.priorityClass.value }}
description: For Berth's own pods, which must outrank the pods that they schedule.
{{- end }}
