{{- if eq .Values.tls.mode "cert-manager" }}
{{- $name := .Values.name }}
{{- $namespace := quote .Release.Namespace }}
{{- if not .Values.tls.issuerRef }}
apiVersion: cert-manager.io/v1
kind: Issuer
metadata: { name: {{ $name }}-root, namespace: {{ $namespace }} }
spec: { selfSigned: {} }
---
apiVersion: cert-manager.io/v1
kind: Certificate
metadata: { name: {{ $name }}-ca, namespace: {{ $namespace }} }
spec:
  isCA: true
  commonName: {{ $name }}-ca
  secretName: {{ $name }}-ca
  duration: 87600h
  issuerRef: { name: {{ $name }}-root }
---
apiVersion: cert-manager.io/v1
kind: Issuer
metadata: { name: {{ $name }}, namespace: {{ $namespace }} }
spec: { ca: { secretName: {{ $name }}-ca } }
{{- end }}
---
apiVersion: cert-manager.io/v1
kind: Certificate
metadata: { name: {{ $name }}, namespace: {{ $namespace }} }
spec:
  secretName: {{ $name }}-tls
  dnsNames: [{{ $name }}.{{ .Release.Namespace }}.svc]
  issuerRef: {{ .Values.tls.issuerRef | default (dict "name" $name) | toJson }}
{{- end }}
