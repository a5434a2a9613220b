{{- $name := .Values.name }}
{{- $selector := include "berth.selector" (list . "webhook") }}
{{- $secret := "" }}
{{- if eq .Values.tls.mode "cert-manager" }}{{ $secret = printf "%s-tls" $name }}{{ end }}
{{- if eq .Values.tls.mode "secret" }}{{ $secret = required "tls.mode=secret needs tls.secretName" .Values.tls.secretName }}{{ end }}
{{- /* These values are missing after an upgrade with --reuse-values. */}}
{{- $port := .Values.port | default 8443 | int }}
{{- $metricsPort := .Values.metricsPort | default 8080 | int }}
{{- if eq $port $metricsPort }}{{ fail "port and metricsPort must differ" }}{{ end }}
{{- if and .Values.hostNetwork (has 10250 (list $port $metricsPort)) }}
{{- fail "with hostNetwork, port 10250 is the kubelet's; choose another" }}
{{- end }}
apiVersion: apps/v1
kind: Deployment
metadata:
  name: {{ $name }}
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- $selector | nindent 4 }}
spec:
  replicas: {{ .Values.replicas }}
  strategy:
    {{- if and .Values.hostNetwork (gt (int .Values.replicas) 1) }}
    # A new pod may have no node to go to until an old one frees its ports.
    rollingUpdate: { maxUnavailable: 1, maxSurge: 0 }
    {{- else }}
    rollingUpdate: { maxUnavailable: 0, maxSurge: 1 }
    {{- end }}
  selector:
    matchLabels: {{- $selector | nindent 6 }}
  template:
    metadata:
      labels: {{- $selector | nindent 8 }}
    spec:
      serviceAccountName: {{ $name }}
      priorityClassName: {{ .Values.priorityClassName | quote }}
      {{- if .Values.hostNetwork }}
      # Kubernetes then makes each containerPort a hostPort, so the scheduler keeps the replicas apart.
      hostNetwork: true
      dnsPolicy: ClusterFirstWithHostNet
      {{- end }}
      imagePullSecrets: {{ toJson .Values.imagePullSecrets }}
      nodeSelector: {{ toJson .Values.nodeSelector }}
      tolerations: {{ toJson .Values.tolerations }}
      {{- include "berth.podSecurity" . | nindent 6 }}
      topologySpreadConstraints:
        {{- range list "kubernetes.io/hostname" "topology.kubernetes.io/zone" }}
        - topologyKey: {{ . }}
          maxSkew: 1
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels: {{- $selector | nindent 14 }}
        {{- end }}
      containers:
        - name: berth
          {{- include "berth.container" . | nindent 10 }}
          args:
            - serve
            - --name={{ $name }}
            - --namespace={{ .Release.Namespace }}
            - --port={{ $port }}
            - --metrics-port={{ $metricsPort }}
            - --log-level={{ .Values.logLevel }}
            {{- if ne (int (default 35 .Values.jobDays)) 35 }}
            - --job-days={{ .Values.jobDays }}
            {{- end }}
            {{- if $secret }}
            - --tls-dir=/etc/berth/tls
            {{- end }}
            {{- if .Values.clientAuth.caConfigMap }}
            - --client-ca=/etc/berth/callers/ca.crt
            {{- end }}
            {{- range .Values.clientAuth.commonNames }}
            - {{ printf "--client-name=%s" . | quote }}
            {{- end }}
            {{- range .Values.trustedNamespaces }}
            - --trusted-namespace={{ . }}
            {{- end }}
            {{- range .Values.extraArgs }}
            - {{ quote . }}
            {{- end }}
          ports:
            - { name: webhook, containerPort: {{ $port }} }
            - { name: metrics, containerPort: {{ $metricsPort }} }
          {{- include "berth.probes" . | nindent 10 }}
          resources: {{ toJson .Values.resources }}
          {{- if or $secret .Values.clientAuth.caConfigMap }}
          volumeMounts:
            {{- if $secret }}
            - { name: tls, mountPath: /etc/berth/tls, readOnly: true }
            {{- end }}
            {{- if .Values.clientAuth.caConfigMap }}
            - { name: callers, mountPath: /etc/berth/callers, readOnly: true }
            {{- end }}
      volumes:
        {{- if $secret }}
        - { name: tls, secret: { secretName: {{ quote $secret }} } }
        {{- end }}
        {{- with .Values.clientAuth.caConfigMap }}
        - { name: callers, configMap: { name: {{ quote . }} } }
        {{- end }}
          {{- end }}
---
apiVersion: v1
kind: Service
metadata:
  name: {{ $name }}
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- $selector | nindent 4 }}
spec:
  selector: {{- $selector | nindent 4 }}
  ports:
    - { name: webhook, port: 443, targetPort: webhook }
    - { name: metrics, port: 8080, targetPort: metrics }
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata: { name: {{ $name }}, namespace: {{ .Release.Namespace | quote }} }
spec:
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels: {{- $selector | nindent 6 }}
