# containers/nri-plugins steers CPUs and memory toward a pod's devices, and takes its orders from annotations.
# This policy makes it fail the container `main` of a labelled pod, rather than run it far from them.
apiVersion: berth.dev/v1alpha1
kind: LocalityPolicy
metadata: { name: cpu-strict }
spec:
  devices: [gpu]
  namespaceSelector: { matchExpressions: [{ key: team, operator: Exists }] }
  matchConditions:
    - { name: opted-in, expression: "trigger.metadata.?labels.latency.orValue('') == 'low'" }
  annotations:
    strict.topologyhints.resource-policy.nri.io/container.main: 'true'
---
apiVersion: v1
kind: Pod
metadata: { name: strict, namespace: speech, labels: { latency: low } }
spec:
  containers:
    - name: main
      image: registry.k8s.io/pause:3.10
      resources: { limits: { nvidia.com/gpu: 1 } }
