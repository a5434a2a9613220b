apiVersion: berth.dev/v1alpha1
kind: DeviceProfile
metadata: { name: e2e-gpu }
spec:
  namespaceSelector: { matchLabels: { kubernetes.io/metadata.name: ($namespace) } }
  extendedResources: [e2e.example.com/gpu]
  quota: None
  tolerations: [{ key: e2e.example.com/gpu, operator: Exists }]
---
apiVersion: berth.dev/v1alpha1
kind: DeviceProfile
metadata: { name: e2e-nic }
spec:
  namespaceSelector: { matchLabels: { kubernetes.io/metadata.name: ($namespace) } }
  extendedResources: [e2e.example.com/nic]
  quota: None
---
apiVersion: berth.dev/v1alpha1
kind: LocalityPolicy
metadata: { name: e2e-pairs }
spec:
  namespaceSelector: { matchLabels: { kubernetes.io/metadata.name: ($namespace) } }
  devices: [e2e-gpu, e2e-nic]
  annotations: { example.com/owner: '{{ namespaceObject.metadata.name }}' }
