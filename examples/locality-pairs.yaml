# Ask for 4 GPUs and 4 NICs, and get four pairs that each share a PCIe root. The profiles are those of sandbox.yaml.
apiVersion: berth.dev/v1alpha1
kind: LocalityPolicy
metadata: { name: gpu-with-nic }
spec:
  devices: [gpu, nic]
  namespaceSelector: { matchExpressions: [{ key: team, operator: Exists }] }
---
apiVersion: resource.k8s.io/v1
kind: ResourceClaimTemplate
metadata: { name: four-pairs, namespace: speech }
spec:
  spec:
    devices:
      requests:
        - { name: gpu, exactly: { deviceClassName: gpu.nvidia.com, count: 4 } }
        - { name: nic, exactly: { deviceClassName: dra.net, count: 4 } }
---
apiVersion: v1
kind: Pod
metadata: { name: paired, namespace: speech }
spec:
  resourceClaims: [{ name: devices, resourceClaimTemplateName: four-pairs }]
  containers:
    - name: main
      image: registry.k8s.io/pause:3.10
      resources: { claims: [{ name: devices }] }
