apiVersion: berth.dev/v1alpha1
kind: DeviceProfile
metadata: { name: e2e-prepaid }
spec:
  namespaceSelector: { matchLabels: { kubernetes.io/metadata.name: ($namespace) } }
  extendedResources: [e2e.example.com/gpu]
---
apiVersion: berth.dev/v1alpha1
kind: ResourceGrant
metadata: { name: e2e-prepaid }
spec:
  consumer: { kind: Namespace, name: ($namespace) }
  allowances: [{ resourceType: e2e-prepaid, amount: 4 }]
