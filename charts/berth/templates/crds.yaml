{{- /* Templates rather than crds/, which Helm would never upgrade. */}}
{{- range $path, $_ := .Files.Glob "generated/crds/*.yaml" }}
{{- $crd := $.Files.Get $path | fromYaml }}
{{- if $.Values.crds.keep }}{{ $_ := set $crd.metadata "annotations" (dict "helm.sh/resource-policy" "keep") }}{{ end }}
---
{{ toYaml $crd }}
{{- end }}
