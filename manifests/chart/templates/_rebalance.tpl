{{/*
What the schedulers do with Rebalance, as JSON: whether a profile has it (`enabled`), and whether
such a profile makes its own plans (`plans`). Takes the list of "berth.schedulers".
Listing it at any one extension point enables it at all of its own, whatever is disabled.
*/}}
{{- define "berth.rebalance" -}}
  {{- $found := dict -}}
  {{- range . -}}
    {{- range $profile := .config.profiles -}}
      {{- range $set := $profile.plugins -}}
        {{- range ($set).enabled -}}
          {{- if eq (toString .name) "Rebalance" -}}
            {{- $_ := set $found "enabled" true -}}
            {{- range $profile.pluginConfig -}}
              {{- if and (eq (toString .name) "Rebalance") (or (.args).goals (.args).policy) -}}
                {{- $_ := set $found "plans" true -}}
              {{- end -}}
            {{- end -}}
          {{- end -}}
        {{- end -}}
      {{- end -}}
    {{- end -}}
  {{- end -}}
  {{- toJson $found -}}
{{- end -}}
