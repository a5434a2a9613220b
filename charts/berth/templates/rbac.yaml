{{- $name := .Values.name }}
{{- $permissions := include "berth.generated" (list . "permissions") | fromYaml }}
apiVersion: v1
kind: ServiceAccount
metadata: { name: {{ $name }}, namespace: {{ .Release.Namespace | quote }} }
---
{{ include "berth.role" (dict "root" . "kind" "ClusterRole" "name" $name "account" $name "rules" $permissions.cluster) }}
---
{{ include "berth.role" (dict "root" . "kind" "Role" "name" $name "account" $name "rules" $permissions.namespace) }}
{{- if .Values.rbac.evictPods }}
---
{{ include "berth.role" (dict "root" . "kind" "ClusterRole" "name" (printf "%s-evict" $name) "account" $name "rules" $permissions.eviction) }}
{{- range $suffix, $file := dict "evict" "workload-patches" "status" "pod-status" }}
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata: { name: {{ $name }}-{{ $suffix }} }
spec: {{- include "berth.generated" (list $ $file) | fromYaml | toYaml | nindent 2 }}
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata: { name: {{ $name }}-{{ $suffix }} }
spec: { policyName: {{ $name }}-{{ $suffix }}, validationActions: [Deny] }
{{- end }}
{{- end }}
---
{{- $governed := dict "berth.dev/aggregate-to-berth" "true" }}
{{- $aggregation := dict "clusterRoleSelectors" (list (dict "matchLabels" $governed)) }}
{{ include "berth.role" (dict "root" . "kind" "ClusterRole" "name" (printf "%s-governed" $name) "account" $name "aggregationRule" $aggregation) }}
{{- with .Values.rbac.governedKinds }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: { name: {{ $name }}-governed-kinds, labels: {{ toJson $governed }} }
rules:
  {{- range . }}
  - { apiGroups: {{ toJson .apiGroups }}, resources: {{ toJson .resources }}, verbs: [get, list, watch] }
  {{- end }}
{{- end }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: {{ $name }}-read-claims
  labels: { rbac.authorization.k8s.io/aggregate-to-view: 'true' }
rules:
  - { apiGroups: [berth.dev], resources: [resourceclaims, quotasummaries], verbs: [get, list, watch] }
{{- if .Values.rbac.tenantsMayReserve }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: {{ $name }}-write-claims
  labels: { rbac.authorization.k8s.io/aggregate-to-edit: 'true' }
rules:
  - { apiGroups: [berth.dev], resources: [resourceclaims], verbs: [create, update, patch, delete] }
{{- end }}
