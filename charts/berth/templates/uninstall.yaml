{{- /* The Job and its permissions exist only while the release is being uninstalled. */}}
{{- define "berth.uninstallRules" }}
cluster:
  - apiGroups: [admissionregistration.k8s.io]
    resources: [mutatingwebhookconfigurations, validatingwebhookconfigurations]
    resourceNames: [{{ . }}, {{ . }}-generated, zzzzzzzzzzzzzzzz-{{ . }}]
    verbs: [delete]
  - { apiGroups: [''], resources: [pods, nodes], verbs: [list, patch] }
  - { apiGroups: [resource.k8s.io], resources: [resourceclaims], verbs: [list, patch] }
  - { apiGroups: [berth.dev], resources: [pastuserecords], verbs: [list, delete] }
namespace:
  - { apiGroups: [apps], resources: [deployments/scale], resourceNames: [{{ . }}], verbs: [patch] }
  - { apiGroups: [apps], resources: [daemonsets], resourceNames: [{{ . }}-agent], verbs: [delete] }
  - { apiGroups: [coordination.k8s.io], resources: [leases], resourceNames: [{{ . }}], verbs: [delete] }
  - { apiGroups: [''], resources: [secrets], resourceNames: [{{ . }}-tls], verbs: [delete] }
{{- end }}
{{- $name := printf "%s-uninstall" .Values.name }}
{{- $rules := include "berth.uninstallRules" .Values.name | fromYaml }}
{{- if .Values.rbac.evictPods }}
{{- $permissions := include "berth.generated" (list . "permissions") | fromYaml }}
{{- $_ := set $rules "cluster" (concat $rules.cluster $permissions.uninstall) }}
{{- end }}
{{- $hook := dict "helm.sh/hook" "pre-delete" "helm.sh/hook-delete-policy" "before-hook-creation,hook-succeeded" }}
apiVersion: v1
kind: ServiceAccount
metadata: { name: {{ $name }}, namespace: {{ .Release.Namespace | quote }}, annotations: {{ toJson $hook }} }
---
{{ include "berth.role" (dict "root" . "kind" "ClusterRole" "name" $name "account" $name "rules" $rules.cluster "annotations" $hook) }}
---
{{ include "berth.role" (dict "root" . "kind" "Role" "name" $name "account" $name "rules" $rules.namespace "annotations" $hook) }}
---
apiVersion: batch/v1
kind: Job
metadata:
  name: {{ $name }}
  namespace: {{ .Release.Namespace | quote }}
  annotations: {{ merge (dict "helm.sh/hook-weight" "1") $hook | toJson }}
spec:
  backoffLimit: 3
  template:
    metadata:
      labels: {{- include "berth.selector" (list . "uninstall") | nindent 8 }}
    spec:
      restartPolicy: Never
      serviceAccountName: {{ $name }}
      imagePullSecrets: {{ toJson .Values.imagePullSecrets }}
      nodeSelector: {{ toJson .Values.nodeSelector }}
      tolerations: {{ toJson .Values.tolerations }}
      {{- include "berth.podSecurity" . | nindent 6 }}
      containers:
        - name: uninstall
          {{- include "berth.container" . | nindent 10 }}
          args:
            - uninstall
            - --name={{ .Values.name }}
            - --namespace={{ .Release.Namespace }}
            {{- if eq .Values.tls.mode "secret" }}
            - --keep-secret
            {{- end }}
