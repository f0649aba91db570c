{{/*
The schedulers to run, as a JSON list: one, or one for each shard.
Each has a `name` for its objects, a `shard` and a complete `config`.
*/}}
{{- define "berth.schedulers" -}}
  {{- include "berth.checkShards" .Values.sharding -}}
  {{- if and .Values.shadow .Values.sharding.shards -}}
    {{- fail "shadow cannot be used with sharding.shards, since each shard would judge every bind. Remove one." -}}
  {{- end -}}
  {{- $schedulers := list -}}
  {{- range $shard := .Values.sharding.shards | default (list (dict "name" "")) -}}
    {{- $config := include "berth.readConfig" ($shard.config | default $.Values.config) | fromJson -}}
    {{- $name := include "berth.name" $ -}}
    {{- if $shard.name -}}
      {{- $name = print $name "-" $shard.name -}}
      {{- $pool := include "berth.pool" (list $.Values.sharding $shard) | fromJson -}}
      {{- range $config.profiles -}}
        {{- include "berth.checkShardable" . -}}
        {{- include "berth.confine" (list . $pool) -}}
        {{- $_ := set . "schedulerName" (print .schedulerName "-" $shard.name) -}}
      {{- end -}}
      {{- with $config.leaderElection.resourceName -}}
        {{- $_ := set $config.leaderElection "resourceName" (print . "-" $shard.name) -}}
      {{- end -}}
    {{- end -}}
    {{- include "berth.nameLease" (list $config $.Release.Namespace) -}}
    {{- $schedulers = append $schedulers (dict "name" $name "shard" $shard.name "config" $config) -}}
  {{- end -}}
  {{- toJson $schedulers -}}
{{- end -}}

{{/* A configuration, given as fields or as a file's text, as JSON with the chart's defaults. */}}
{{- define "berth.readConfig" -}}
  {{- $config := . | default dict -}}
  {{- if kindIs "string" $config -}}
    {{- $config = fromYaml $config | default dict -}}
    {{- with $config.Error -}}
      {{- fail (print "config is not a YAML mapping (" . "). Pass a file with --set-file config=FILE.") -}}
    {{- end -}}
  {{- end -}}
  {{- $config = merge (deepCopy $config) (dict
        "apiVersion" "kubescheduler.config.k8s.io/v1"
        "kind" "KubeSchedulerConfiguration"
        "profiles" (list (dict "schedulerName" "berth"))) -}}
  {{- $_ := set $config "leaderElection" ($config.leaderElection | default dict) -}}
  {{- range $index, $profile := $config.profiles -}}
    {{- if not $profile.schedulerName -}}
      {{- fail (printf "config.profiles[%d] has no schedulerName. Name it berth, or default-scheduler to replace kube-scheduler." $index) -}}
    {{- end -}}
  {{- end -}}
  {{- if eq (toString $config.leaderElection.leaderElect) "false" -}}
    {{- fail "config.leaderElection.leaderElect is false, so replicas, and old and new pods in an upgrade, would all bind at once. Remove it." -}}
  {{- end -}}
  {{- if ($config.clientConnection).kubeconfig -}}
    {{- fail "config.clientConnection.kubeconfig names a file, but the pods use their ServiceAccount. Remove it." -}}
  {{- end -}}
  {{- toJson $config -}}
{{- end -}}

{{/* Spells the Lease out in a configuration, so that the Role can name it. */}}
{{- define "berth.nameLease" -}}
  {{- $config := first . -}}
  {{- $lease := dict "resourceName" (first $config.profiles).schedulerName "resourceNamespace" (last .) -}}
  {{- $upstreams := dict "resourceName" "kube-scheduler" "resourceNamespace" "kube-system" -}}
  {{- $replaces := false -}}
  {{- range $config.profiles -}}
    {{- $replaces = or $replaces (eq .schedulerName "default-scheduler") -}}
  {{- end -}}
  {{- $election := merge $config.leaderElection (ternary $upstreams $lease $replaces) -}}
  {{- if and (not $replaces) (deepEqual $upstreams (pick $election "resourceName" "resourceNamespace")) -}}
    {{- fail "config.leaderElection names kube-scheduler's Lease, but no profile is default-scheduler, so nothing would schedule ordinary pods. Remove resourceName." -}}
  {{- end -}}
{{- end -}}
