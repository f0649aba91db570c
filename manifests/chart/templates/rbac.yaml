{{- $name := include "berth.name" . }}
{{- $schedulers := include "berth.schedulers" . | fromJsonArray }}
{{- /* What the next upgrade must know of this one. */}}
{{- $notes := dict }}
{{- if (.Values.hints).terms }}
  {{- $_ := set $notes "berth.scheduler/wrote-terms" "true" }}
{{- end }}
{{- if and .Values.config (kindIs "string" .Values.config) }}
  {{- $_ := set $notes "berth.scheduler/config-is-a-file" "true" }}
{{- else if and .Values.config (not .Values.config.kind) }}
  {{- $account := lookup "v1" "ServiceAccount" .Release.Namespace $name }}
  {{- if dig "metadata" "annotations" "berth.scheduler/config-is-a-file" "" $account }}
    {{- fail "config was given as a file, and these fields would replace all of it. Edit the file, and pass it with --set-file config=FILE. To replace it, add --set config.kind=KubeSchedulerConfiguration." }}
  {{- end }}
{{- end -}}
apiVersion: v1
kind: ServiceAccount
metadata:
  name: {{ $name }}
  namespace: {{ quote .Release.Namespace }}
  labels: {{- include "berth.labels" . | nindent 4 }}
  {{- with $notes }}
  annotations: {{- toYaml . | nindent 4 }}
  {{- end }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: {{ $name }}
  labels: {{- include "berth.labels" . | nindent 4 }}
rules:
  {{- if .Values.shadow }}
  - apiGroups: [""]
    resources: [pods, nodes, namespaces, services, replicationcontrollers, persistentvolumeclaims, persistentvolumes]
    verbs: [list, watch]
  - apiGroups: [policy]
    resources: [poddisruptionbudgets]
    verbs: [list, watch]
  - apiGroups: [apps]
    resources: [replicasets, statefulsets]
    verbs: [list, watch]
  - apiGroups: [storage.k8s.io]
    resources: [csidrivers, csinodes, csistoragecapacities, storageclasses, volumeattachments]
    verbs: [list, watch]
  - apiGroups: [resource.k8s.io]
    resources: [deviceclasses, devicetaintrules, resourceslices, resourceclaims]
    verbs: [list, watch]
  {{- else }}
  # To place pods, and to preempt them.
  - apiGroups: [""]
    resources: [pods]
    verbs: [get, list, watch, delete]
  - apiGroups: [""]
    resources: [pods/binding]
    verbs: [create]
  - apiGroups: [""]
    resources: [pods/status]
    verbs: [patch]
  - apiGroups: [events.k8s.io]
    resources: [events]
    verbs: [create, patch]
  - apiGroups: [policy]
    resources: [poddisruptionbudgets]
    verbs: [list, watch]
  # For affinity and spread.
  - apiGroups: [""]
    resources: [nodes, namespaces, services, replicationcontrollers]
    verbs: [list, watch]
  - apiGroups: [apps]
    resources: [replicasets, statefulsets]
    verbs: [list, watch]
  # For volumes.
  - apiGroups: [""]
    resources: [persistentvolumeclaims, persistentvolumes]
    verbs: [get, list, watch, patch]
  - apiGroups: [storage.k8s.io]
    resources: [csidrivers, csinodes, csistoragecapacities, storageclasses, volumeattachments]
    verbs: [list, watch]
  # For devices.
  - apiGroups: [resource.k8s.io]
    resources: [deviceclasses, devicetaintrules, resourceslices]
    verbs: [list, watch]
  - apiGroups: [resource.k8s.io]
    resources: [resourceclaims]
    verbs: [get, list, watch, create, patch, delete]
  - apiGroups: [resource.k8s.io]
    resources: [resourceclaims/status, resourceclaims/binding]
    verbs: [patch]
  {{- end }}
  {{- if or .Values.rbac.allPlugins (regexMatch "FairShare|CapacityScheduling" (toJson .Values)) }}
  - apiGroups: [scheduling.run.ai, scheduling.volcano.sh]
    resources: [queues]
    verbs: [list, watch]
  - apiGroups: [kueue.x-k8s.io]
    resources: [localqueues]
    verbs: [list, watch]
  - apiGroups: [scheduling.x-k8s.io]
    resources: [elasticquotas]
    verbs: [list, watch]
  {{- if not .Values.shadow }}
  - apiGroups: [scheduling.volcano.sh]
    resources: [queues/status]
    verbs: [patch]
  - apiGroups: [scheduling.x-k8s.io]
    resources: [elasticquotas/status]
    verbs: [patch]
  {{- end }}
  {{- end }}
  {{- if or .Values.rbac.allPlugins (contains "groupByOwner" (toJson .Values)) }}
  - apiGroups: [jobset.x-k8s.io]
    resources: [jobsets]
    verbs: [list, watch]
  - apiGroups: [leaderworkerset.x-k8s.io]
    resources: [leaderworkersets]
    verbs: [list, watch]
  - apiGroups: [ray.io]
    resources: [rayclusters]
    verbs: [list, watch]
  - apiGroups: [kubeflow.org]
    resources: [jaxjobs, mpijobs, paddlejobs, pytorchjobs, tfjobs, xgboostjobs]
    verbs: [list, watch]
  {{- end }}
  {{- if or .Values.rbac.allPlugins (regexMatch "NetworkOverhead|TopologicalSort" (toJson .Values)) }}
  - apiGroups: [appgroup.diktyo.x-k8s.io]
    resources: [appgroups]
    verbs: [list, watch]
  {{- end }}
  {{- if or .Values.rbac.allPlugins (contains "NetworkOverhead" (toJson .Values)) }}
  - apiGroups: [networktopology.diktyo.x-k8s.io]
    resources: [networktopologies]
    verbs: [list, watch]
  {{- end }}
  {{- if or .Values.rbac.allPlugins (regexMatch "Heat|TargetLoadPacking|scheduler[-_]policy" (toJson .Values)) }}
  - apiGroups: [metrics.k8s.io]
    resources: [nodes]
    verbs: [list]
  {{- end }}
  {{- if or .Values.rbac.allPlugins (contains "NodeResourceTopologyMatch" (toJson .Values)) }}
  - apiGroups: [topology.node.k8s.io]
    resources: [noderesourcetopologies]
    verbs: [list, watch]
  {{- end }}
  {{- /* Not even allPlugins grants evictions. */}}
  {{- $rebalance := include "berth.rebalance" $schedulers | fromJson }}
  {{- if or .Values.rbac.allPlugins $rebalance.enabled }}
  - apiGroups: [berth.scheduler]
    resources: [rebalanceplans]
    verbs: [list, watch]
  - apiGroups: [""]
    resources: [resourcequotas]
    verbs: [list, watch]
  - apiGroups: [metrics.k8s.io]
    resources: [nodes, pods]
    verbs: [list]
  {{- end }}
  {{- if and $rebalance.enabled (not .Values.shadow) }}
  {{- if $rebalance.plans }}
  - apiGroups: [berth.scheduler]
    resources: [rebalanceplans]
    verbs: [create, delete]
  {{- end }}
  - apiGroups: [berth.scheduler]
    resources: [rebalanceplans/status]
    verbs: [patch]
  - apiGroups: [""]
    resources: [pods/eviction]
    verbs: [create]
  {{- end }}
  # For hints. Berth runs without this API.
  - apiGroups: [berth.scheduler]
    resources: [placementpolicies]
    verbs: [list, watch]
  {{- if not .Values.shadow }}
  - apiGroups: [berth.scheduler]
    resources: [placementpolicies/status]
    verbs: [patch]
  {{- end }}
  # For gangs. Berth runs without any of these APIs.
  - apiGroups: [scheduling.k8s.io, scheduling.run.ai, scheduling.volcano.sh, scheduling.x-k8s.io]
    resources: [podgroups]
    verbs: [list, watch]
  - apiGroups: [kai.scheduler, kueue.x-k8s.io]
    resources: [topologies]
    verbs: [list, watch]
  - apiGroups: [topology.volcano.sh]
    resources: [hypernodes]
    verbs: [list, watch]
  - apiGroups: [batch, batch.volcano.sh]
    resources: [jobs]
    verbs: [list, watch]
  - apiGroups: [scheduling.k8s.io]
    resources: [compositepodgroups, priorityclasses, workloads]
    verbs: [list, watch]
  {{- if not .Values.shadow }}
  - apiGroups: [scheduling.volcano.sh]
    resources: [podgroups, podgroups/status]
    verbs: [patch]
  - apiGroups: [scheduling.k8s.io]
    resources: [podgroups/status]
    verbs: [patch]
  {{- end }}
  {{- if or (not .Values.shadow) .Values.metrics.readers .Values.metrics.serviceMonitor.enabled }}
  # To check who asks for /metrics.
  - apiGroups: [authentication.k8s.io]
    resources: [tokenreviews]
    verbs: [create]
  - apiGroups: [authorization.k8s.io]
    resources: [subjectaccessreviews]
    verbs: [create]
  {{- end }}
  {{- with .Values.rbac.extraRules }}
  {{- toYaml . | nindent 2 }}
  {{- end }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: {{ $name }}
  labels: {{- include "berth.labels" . | nindent 4 }}
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: {{ $name }}
subjects:
  - kind: ServiceAccount
    name: {{ $name }}
    namespace: {{ quote .Release.Namespace }}
{{- range $schedulers }}
{{- $election := .config.leaderElection }}
{{- if not $.Values.shadow }}
{{- /* No rule can name an object that is yet to be created. */}}
{{- include "berth.role" (list $ (print .name "-lease") $election.resourceNamespace (list
      (dict "apiGroups" (list "coordination.k8s.io") "resources" (list "leases") "verbs" (list "create"))
      (dict "apiGroups" (list "coordination.k8s.io") "resources" (list "leases") "verbs" (list "get" "update")
            "resourceNames" (list $election.resourceName)))) }}
{{- end }}
{{- if eq $.Values.configSource "watch" }}
{{- include "berth.role" (list $ (print .name "-config") $.Release.Namespace (list
      (dict "apiGroups" (list "") "resources" (list "configmaps") "verbs" (list "get" "list" "watch")
            "resourceNames" (list .name)))) }}
{{- end }}
{{- end }}

{{- /* A Role that Berth's account has. Takes the root, a name, a namespace and the rules. */}}
{{- define "berth.role" }}
{{- $root := index . 0 }}
{{- $name := index . 1 }}
{{- $namespace := index . 2 }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: {{ $name }}
  namespace: {{ quote $namespace }}
  labels: {{- include "berth.labels" $root | nindent 4 }}
rules: {{- index . 3 | toYaml | nindent 2 }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: {{ $name }}
  namespace: {{ quote $namespace }}
  labels: {{- include "berth.labels" $root | nindent 4 }}
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: Role
  name: {{ $name }}
subjects:
  - kind: ServiceAccount
    name: {{ include "berth.name" $root }}
    namespace: {{ quote $root.Release.Namespace }}
{{- end }}
