# One total over extended resources and DRA claims.
# Try it: berth check -f examples/dra.yaml
apiVersion: v1
kind: Namespace
metadata: { name: climate, labels: { team: climate } }
---
apiVersion: berth.dev/v1alpha1
kind: DeviceProfile
metadata: { name: gpu }
spec:
  namespaceSelector: { matchExpressions: [{ key: team, operator: Exists }] }
  consumers: [{ kind: Team, name: '{{ namespaceObject.metadata.labels.team }}' }]
  extendedResources: [nvidia.com/gpu]
  deviceClasses: [gpu.nvidia.com]
  drivers: [gpu.nvidia.com]
---
apiVersion: berth.dev/v1alpha1
kind: ResourceGrant
metadata: { name: climate }
spec:
  consumer: { kind: Team, name: climate }
  allowances:
    - { resourceType: gpu, amount: 4 }
---
apiVersion: resource.k8s.io/v1
kind: ResourceClaimTemplate
metadata: { name: two-gpus, namespace: climate }
spec:
  spec:
    devices:
      requests: [{ name: gpu, exactly: { deviceClassName: gpu.nvidia.com, count: 2 } }]
---
# admitted
apiVersion: v1
kind: Pod
metadata: { name: by-plugin, namespace: climate }
spec:
  containers:
    - name: main
      image: registry.k8s.io/pause:3.10
      resources: { limits: { nvidia.com/gpu: 2 } }
---
# admitted
apiVersion: v1
kind: Pod
metadata: { name: by-dra, namespace: climate }
spec:
  resourceClaims: [{ name: gpus, resourceClaimTemplateName: two-gpus }]
  containers:
    - name: main
      image: registry.k8s.io/pause:3.10
      resources: { claims: [{ name: gpus }] }
---
# refused: its claim could not fit
apiVersion: v1
kind: Pod
metadata: { name: one-more, namespace: climate }
spec:
  resourceClaims: [{ name: gpus, resourceClaimTemplateName: two-gpus }]
  containers:
    - name: main
      image: registry.k8s.io/pause:3.10
      resources: { claims: [{ name: gpus }] }
