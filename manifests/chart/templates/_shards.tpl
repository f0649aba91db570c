{{/* A node has one value for a label, so shards that share no value share no node. */}}
{{- define "berth.checkShards" -}}
  {{- if and .shards (not .nodeLabel) -}}
    {{- fail "sharding.nodeLabel is empty. Name the node label whose values are the pools." -}}
  {{- end -}}
  {{- $names := list -}}
  {{- $owners := dict -}}
  {{- range $shard := .shards -}}
    {{- if has $shard.name $names -}}
      {{- fail (printf "sharding.shards: two shards are named %q. Rename one." $shard.name) -}}
    {{- end -}}
    {{- $names = append $names $shard.name -}}
    {{- range $pool := $shard.pools | default (list "") -}}
      {{- with get $owners $pool -}}
        {{- $nodes := ternary (printf "the pool %q" $pool) "the nodes of no pool" (ne $pool "") -}}
        {{- fail (printf "sharding.shards: %q and %q both have %s, and could overfill a node. Give each its own pools." . $shard.name $nodes) -}}
      {{- end -}}
      {{- $_ := set $owners $pool $shard.name -}}
    {{- end -}}
  {{- end -}}
  {{- if and (eq (len $names) 1) (hasKey $owners "") -}}
    {{- fail "sharding.shards: the only shard has no pools. List some, or remove it." -}}
  {{- end -}}
{{- end -}}

{{- define "berth.checkShardable" -}}
  {{- if eq .schedulerName "default-scheduler" -}}
    {{- fail "default-scheduler cannot be sharded, since DaemonSets need it on every node. Install it as a release of its own." -}}
  {{- end -}}
  {{- $filters := true -}}
  {{- range $point := list (.plugins).multiPoint (.plugins).filter -}}
    {{- range ($point).disabled -}}
      {{- $filters = and $filters (not (has .name (list "NodeAffinity" "*"))) -}}
    {{- end -}}
    {{- range ($point).enabled -}}
      {{- $filters = or $filters (eq .name "NodeAffinity") -}}
    {{- end -}}
  {{- end -}}
  {{- if not $filters -}}
    {{- fail (printf "the profile %q disables the NodeAffinity filter, which keeps a shard to its pools. Enable it." .schedulerName) -}}
  {{- end -}}
{{- end -}}

{{/* The requirement that a shard's nodes meet, as JSON. Takes `sharding` and the shard. */}}
{{- define "berth.pool" -}}
  {{- $sharding := first . -}}
  {{- $own := (last .).pools -}}
  {{- $all := list -}}
  {{- range $sharding.shards -}}
    {{- $all = concat $all (.pools | default list) -}}
  {{- end -}}
  {{- toJson (dict "key" $sharding.nodeLabel "operator" (ternary "NotIn" "In" (empty $own)) "values" ($own | default $all)) -}}
{{- end -}}

{{/* Adds a requirement to every term of a profile's addedAffinity, since the terms are ORed. */}}
{{- define "berth.confine" -}}
  {{- $profile := first . -}}
  {{- $requirement := last . -}}
  {{- $entry := dict "name" "NodeAffinity" -}}
  {{- $others := list -}}
  {{- range $profile.pluginConfig -}}
    {{- if eq .name "NodeAffinity" -}}
      {{- $entry = . -}}
    {{- else -}}
      {{- $others = append $others . -}}
    {{- end -}}
  {{- end -}}
  {{- $required := $entry -}}
  {{- range list "args" "addedAffinity" "requiredDuringSchedulingIgnoredDuringExecution" -}}
    {{- $required = get (set $required . (get $required . | default dict)) . -}}
  {{- end -}}
  {{- $terms := $required.nodeSelectorTerms | default (list dict) -}}
  {{- range $terms -}}
    {{- $_ := set . "matchExpressions" (append (.matchExpressions | default list) $requirement) -}}
  {{- end -}}
  {{- $_ := set $required "nodeSelectorTerms" $terms -}}
  {{- $_ := set $profile "pluginConfig" (append $others $entry) -}}
{{- end -}}
