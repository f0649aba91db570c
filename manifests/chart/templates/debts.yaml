{{- /* FairShare's debts. The right to create a ConfigMap cannot be given for one name alone. */}}
{{- $addresses := list }}
{{- if or .Values.rbac.allPlugins (contains "FairShare" (toJson .Values)) }}
{{- range include "berth.schedulers" . | fromJsonArray }}
{{- range .config.profiles }}
{{- $address := "kube-system/berth-debts" }}
{{- range .pluginConfig }}
{{- if and (eq .name "FairShare") (hasKey (.args | default dict) "debtConfigMap") }}
{{- $address = .args.debtConfigMap }}
{{- end }}
{{- end }}
{{- $addresses = append $addresses $address }}
{{- end }}
{{- end }}
{{- end }}
{{- $verbs := ternary (list "list" "watch" "patch") (list "list" "watch") (empty .Values.shadow) }}
{{- range $addresses | compact | uniq }}
{{- $parts := splitList "/" (toString .) }}
{{- if ne (len $parts) 2 }}
{{- fail (printf "the debtConfigMap of FairShare is %q. Write it as NAMESPACE/NAME." (toString .)) }}
{{- end }}
{{- include "berth.role" (list $ (print (include "berth.name" $) "-" (last $parts)) (first $parts) (list
      (dict "apiGroups" (list "") "resources" (list "configmaps") "verbs" $verbs
            "resourceNames" (rest $parts)))) }}
{{- if not (or $.Values.shadow (lookup "v1" "ConfigMap" (first $parts) (last $parts))) }}
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ last $parts | quote }}
  namespace: {{ first $parts | quote }}
  labels: {{- include "berth.labels" $ | nindent 4 }}
  annotations:
    # An upgrade, which finds it there and so leaves it out, must not clear the debts.
    helm.sh/resource-policy: keep
{{- end }}
{{- end }}
