# What `berth sandbox` starts with: two teams, a GPU budget for each, and a policy that pairs GPUs with NICs.
apiVersion: v1
kind: Namespace
metadata: { name: vision-train, labels: { team: vision } }
---
apiVersion: v1
kind: Namespace
metadata: { name: vision-serve, labels: { team: vision } }
---
apiVersion: v1
kind: Namespace
metadata: { name: speech, labels: { team: speech } }
---
apiVersion: berth.dev/v1alpha1
kind: DeviceProfile
metadata: { name: gpu }
spec:
  namespaceSelector: { matchExpressions: [{ key: team, operator: Exists }] }
  extendedResources: [nvidia.com/gpu*, nvidia.com/mig-*]
  deviceClasses: [gpu.nvidia.com, mig.nvidia.com]
  drivers: [gpu.nvidia.com]
  consumers: [{ kind: Team, name: '{{ namespaceObject.metadata.labels.team }}' }]
  tolerations: [{ key: nvidia.com/gpu, operator: Exists, effect: NoSchedule }]
  topology:
    - { name: block, nodeLabel: cloud.google.com/gce-topology-block }
    - { name: rack, nodeLabel: cloud.google.com/gce-topology-subblock }
  modelLabel: nvidia.com/gpu.product
  models:
    - name: h100
      limited: true
      memory: 80Gi
      labelValues: [NVIDIA-H100-80GB-HBM3]
      attributes: { gpu.nvidia.com/productName: NVIDIA H100 80GB HBM3, gpu.nvidia.com/type: gpu }
    - name: a100
      memory: 40Gi
      labelValues: [NVIDIA-A100-SXM4-40GB]
      attributes: { gpu.nvidia.com/productName: NVIDIA A100-SXM4-40GB, gpu.nvidia.com/type: gpu }
    - name: h100-1g
      memory: 10Gi
      extendedResource: nvidia.com/mig-1g.10gb
      attributes: { gpu.nvidia.com/profile: 1g.10gb }
---
apiVersion: berth.dev/v1alpha1
kind: DeviceProfile
metadata: { name: nic }
spec:
  namespaceSelector: { matchExpressions: [{ key: team, operator: Exists }] }
  extendedResources: [rdma/ib]
  deviceClasses: [dra.net]
  drivers: [dra.net]
  quota: None
---
apiVersion: berth.dev/v1alpha1
kind: ResourceGrant
metadata: { name: vision }
spec:
  consumer: { kind: Team, name: vision }
  allowances:
    - { resourceType: gpu, amount: 8 }
    - { resourceType: gpu/h100, amount: 2 }
---
apiVersion: berth.dev/v1alpha1
kind: ResourceGrant
metadata: { name: speech }
spec:
  consumer: { kind: Team, name: speech }
  allowances:
    - { resourceType: gpu, amount: 8 }
    - { resourceType: gpu/h100, amount: 8 }
---
apiVersion: berth.dev/v1alpha1
kind: LocalityPolicy
metadata: { name: gpu-with-nic }
spec:
  devices: [gpu, nic]
  namespaceSelector: { matchExpressions: [{ key: team, operator: Exists }] }
