# Beside Kueue. Kueue adds its gate to the pods that it manages; here it is written out.
# Try it: berth check -f examples/kueue.yaml
apiVersion: v1
kind: Namespace
metadata: { name: batch, labels: { team: batch } }
---
apiVersion: berth.dev/v1alpha1
kind: DeviceProfile
metadata: { name: gpu }
spec:
  namespaceSelector: { matchExpressions: [{ key: team, operator: Exists }] }
  consumers: [{ kind: Team, name: '{{ namespaceObject.metadata.labels.team }}' }]
  extendedResources: [nvidia.com/gpu]
---
apiVersion: berth.dev/v1alpha1
kind: ResourceGrant
metadata: { name: batch }
spec:
  consumer: { kind: Team, name: batch }
  allowances:
    - { resourceType: gpu, amount: 4 }
---
# admitted: a gated pod costs nothing, and is charged when Kueue lifts its gate
apiVersion: v1
kind: Pod
metadata: { name: managed, namespace: batch }
spec:
  schedulingGates: [{ name: kueue.x-k8s.io/admission }]
  containers:
    - name: main
      image: registry.k8s.io/pause:3.10
      resources: { limits: { nvidia.com/gpu: 4 } }
---
# admitted
apiVersion: v1
kind: Pod
metadata: { name: notebook, namespace: batch }
spec:
  containers:
    - name: main
      image: registry.k8s.io/pause:3.10
      resources: { limits: { nvidia.com/gpu: 1 } }
---
# refused: a pod that bypasses Kueue still meets the budget
apiVersion: v1
kind: Pod
metadata: { name: bypass, namespace: batch }
spec:
  containers:
    - name: main
      image: registry.k8s.io/pause:3.10
      resources: { limits: { nvidia.com/gpu: 4 } }
