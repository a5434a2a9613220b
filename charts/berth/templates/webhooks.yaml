{{- /* Only what no policy changes. Berth keeps the rest in generated ones, which these own. */}}
{{- range $phase, $webhooks := include "berth.generated" (list . "webhooks") | fromYaml }}
{{- if eq $.Values.tls.mode "secret" }}
{{- $bundle := required "tls.mode=secret needs tls.caBundle" $.Values.tls.caBundle | b64enc }}
{{- range $webhooks }}{{ $_ := set .clientConfig "caBundle" $bundle }}{{ end }}
{{- end }}
---
apiVersion: admissionregistration.k8s.io/v1
kind: {{ title $phase }}WebhookConfiguration
metadata:
  name: {{ $.Values.name }}
  annotations:
    # Otherwise AKS edits the selectors, which conflicts with the next upgrade.
    admissions.enforcer/disabled: 'true'
    {{- if eq $.Values.tls.mode "cert-manager" }}
    cert-manager.io/inject-ca-from: {{ $.Release.Namespace }}/{{ $.Values.name }}
    {{- end }}
webhooks: {{- toYaml $webhooks | nindent 2 }}
{{- end }}
