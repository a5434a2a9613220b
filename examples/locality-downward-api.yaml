# Read where the devices are from inside the pod. The policy is that of locality-pairs.yaml.
apiVersion: resource.k8s.io/v1
kind: ResourceClaimTemplate
metadata: { name: one-pair, namespace: speech }
spec:
  spec:
    devices:
      requests:
        - { name: gpu, exactly: { deviceClassName: gpu.nvidia.com } }
        - { name: nic, exactly: { deviceClassName: dra.net } }
---
apiVersion: v1
kind: Pod
metadata: { name: aware, namespace: speech }
spec:
  resourceClaims: [{ name: devices, resourceClaimTemplateName: one-pair }]
  containers:
    - name: main
      image: registry.k8s.io/pause:3.10
      resources: { claims: [{ name: devices }] }
      # For DRA devices the annotation is there before the container starts, so a variable has it.
      env:
        - name: DEVICE_LOCALITY
          valueFrom: { fieldRef: { fieldPath: "metadata.annotations['berth.dev/device-locality']" } }
      # For device-plugin devices the agent writes it a moment later, so read the file, which follows it.
      volumeMounts: [{ name: locality, mountPath: /etc/locality }]
  volumes:
    - name: locality
      downwardAPI:
        items:
          - path: devices.json
            fieldRef: { fieldPath: "metadata.annotations['berth.dev/device-locality']" }
