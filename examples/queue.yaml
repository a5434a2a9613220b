# Pods that do not fit wait their turn.
# Try it: berth check -f examples/queue.yaml
apiVersion: v1
kind: Namespace
metadata: { name: render, labels: { team: render } }
---
apiVersion: berth.dev/v1alpha1
kind: DeviceProfile
metadata: { name: gpu }
spec:
  namespaceSelector: { matchExpressions: [{ key: team, operator: Exists }] }
  consumers: [{ kind: Team, name: '{{ namespaceObject.metadata.labels.team }}' }]
  extendedResources: [nvidia.com/gpu]
  whenExhausted: Queue
---
apiVersion: berth.dev/v1alpha1
kind: ResourceGrant
metadata: { name: render }
spec:
  consumer: { kind: Team, name: render }
  allowances:
    - { resourceType: gpu, amount: 4 }
---
# admitted
apiVersion: v1
kind: Pod
metadata: { name: first, namespace: render }
spec:
  containers:
    - name: main
      image: registry.k8s.io/pause:3.10
      resources: { limits: { nvidia.com/gpu: 3 } }
---
# queued: 1 is free
apiVersion: v1
kind: Pod
metadata: { name: large, namespace: render }
spec:
  containers:
    - name: main
      image: registry.k8s.io/pause:3.10
      resources: { limits: { nvidia.com/gpu: 4 } }
---
# queued: it would fit, but the large pod is ahead of it
apiVersion: v1
kind: Pod
metadata: { name: small, namespace: render }
spec:
  containers:
    - name: main
      image: registry.k8s.io/pause:3.10
      resources: { limits: { nvidia.com/gpu: 1 } }
