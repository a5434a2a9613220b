# 8 GPUs, at most 2 of them H100s, and at most 400Gi of GPU memory.
# Try it: berth check -f examples/models-and-memory.yaml
apiVersion: v1
kind: Namespace
metadata: { name: genomics, labels: { team: genomics } }
---
apiVersion: berth.dev/v1alpha1
kind: DeviceProfile
metadata: { name: gpu }
spec:
  namespaceSelector: { matchExpressions: [{ key: team, operator: Exists }] }
  consumers: [{ kind: Team, name: '{{ namespaceObject.metadata.labels.team }}' }]
  extendedResources: [nvidia.com/gpu]
  limitMemory: true
  modelLabel: nvidia.com/gpu.product
  models:
    - { name: h100, limited: true, memory: 80Gi, labelValues: [NVIDIA-H100-80GB-HBM3] }
    - { name: a100, memory: 40Gi, labelValues: [NVIDIA-A100-SXM4-40GB] }
---
apiVersion: berth.dev/v1alpha1
kind: ResourceGrant
metadata: { name: genomics }
spec:
  consumer: { kind: Team, name: genomics }
  allowances:
    - { resourceType: gpu, amount: 8 }
    - { resourceType: gpu/h100, amount: 2 }
    - { resourceType: gpu/memory, amount: 400Gi }
---
# admitted
apiVersion: v1
kind: Pod
metadata: { name: fast, namespace: genomics }
spec:
  nodeSelector: { nvidia.com/gpu.product: NVIDIA-H100-80GB-HBM3 }
  containers:
    - name: main
      image: registry.k8s.io/pause:3.10
      resources: { limits: { nvidia.com/gpu: 2 } }
---
# refused: no H100 is left
apiVersion: v1
kind: Pod
metadata: { name: faster, namespace: genomics }
spec:
  nodeSelector: { nvidia.com/gpu.product: NVIDIA-H100-80GB-HBM3 }
  containers:
    - name: main
      image: registry.k8s.io/pause:3.10
      resources: { limits: { nvidia.com/gpu: 1 } }
---
# admitted, and steered to A100s
apiVersion: v1
kind: Pod
metadata: { name: any, namespace: genomics }
spec:
  containers:
    - name: main
      image: registry.k8s.io/pause:3.10
      resources: { limits: { nvidia.com/gpu: 6 } }
