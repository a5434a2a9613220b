# The name of the Deployment, Service, ServiceAccount, roles and webhook configurations. Run one Berth in a cluster.
name: berth

image:
  # No image is published. Build one from the Dockerfile, and push it where the cluster can pull it.
  repository: berth
  # By default, the chart's appVersion.
  tag: ''
  pullPolicy: IfNotPresent
imagePullSecrets: []

replicas: 2
priorityClassName: system-cluster-critical
# A ResourceQuota that allows the system priority classes in Berth's namespace. GKE starts no such pod without one.
priorityClassQuota: true
# The webhook's port. The control plane of a private GKE cluster reaches only 10250 without a firewall rule.
port: 8443
# The replicas' port for probes and metrics.
metricsPort: 8080
# For a control plane that cannot reach the pod network, as on EKS with another CNI. Each replica then needs a node of
# its own with both ports free, and the namespace must allow the privileged Pod Security level.
hostNetwork: false
resources:
  requests: { cpu: 200m, memory: 256Mi }
  limits: { memory: 1Gi }
nodeSelector: {}
tolerations: []
logLevel: info
# For how many days to keep the history that `berth jobs` shows.
jobDays: 35
# More flags for `berth serve`.
extraArgs: []

crds:
  # Keep the CRDs, and so every grant and policy, when the release is uninstalled.
  keep: true
  # UsageRecords are bills, so they and their CRD are kept even if crds.keep is false, unless this is true.
  deleteUsageRecords: false

tls:
  # self: Berth makes and renews its own. cert-manager: a Certificate does. secret: you bring tls.secretName.
  mode: self
  # For cert-manager. By default the chart makes a private authority.
  issuerRef: {}
  # For secret: a kubernetes.io/tls Secret for NAME.NAMESPACE.svc, and the PEM of its authority.
  secretName: ''
  caBundle: ''

# Pods may call the webhook only from kube-system, Berth's namespace, the host's network, and these namespaces. Add one
# that runs a proxy for the API server, such as Konnectivity, and in which only admins can create pods. See SECURITY.md.
trustedNamespaces: []

# Answer only callers with a client certificate. The API server must be set up to send one: see SECURITY.md.
clientAuth:
  # A ConfigMap with the key ca.crt.
  caConfigMap: ''
  commonNames: []

networkPolicy:
  # With these set, nothing else in the cluster can reach the webhook. It cannot be used with hostNetwork.
  apiServerCIDRs: []

flowControl:
  # A FlowSchema and a priority level, so that Berth's own requests do not queue behind the creates that wait for it.
  enabled: true

rbac:
  # The kinds that creation policies follow, such as {apiGroups: [discovery.k8s.io], resources: [endpointslices]}.
  governedKinds: []
  # Let the edit role write ResourceClaims by hand. Any tenant may read its own, and its QuotaSummaries.
  tenantsMayReserve: false
  # Let Berth evict preemptible pods under a profile's sharing, and pods that pass a WorkloadPolicy's maxPendingTime.
  # Each goes with the rest of its group. Besides those, it evicts only a pod that its own node affinity leaves unschedulable.
  # It also lets Berth suspend and resume workloads in place of evicting their pods, and stop a Job's deadline while it waits.
  # And it lets Berth delete a preemptible pod that a PodDisruptionBudget protects, after the profile's maxProtectionTime.
  evictPods: true

agent:
  # It mounts a host path and runs as root, so its namespace must allow the privileged Pod Security level.
  enabled: false
  kubeletRoot: /var/lib/kubelet
  priorityClassName: system-node-critical
  # Where SELinux keeps containers from the kubelet's socket, as on OpenShift, set { type: spc_t }.
  seLinuxOptions: {}
  resources:
    requests: { cpu: 10m, memory: 128Mi }
    limits: { memory: 192Mi }
  nodeSelector: {}
  tolerations: [{ operator: Exists }]

monitoring:
  # These two need the Prometheus operator's CRDs.
  serviceMonitor: false
  alerts: false
  # A ConfigMap that Grafana's sidecar finds.
  dashboard: false
  labels: {}
