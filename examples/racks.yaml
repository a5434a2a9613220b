# One job is kept in a rack with no annotation. Another requires one rack, and waits for it.
# Try it on the nodes of `berth sandbox`: kubectl get nodes -o yaml | berth check -f examples/racks.yaml -f -
# To run it there, follow docs/tasks/racks.md.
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
  nodePool: Fixed
  # The widest first. `berth discover` proposes these from the nodes' labels.
  topology:
    - { name: block, nodeLabel: cloud.google.com/gce-topology-block }
    - { name: rack, nodeLabel: cloud.google.com/gce-topology-subblock }
---
apiVersion: berth.dev/v1alpha1
kind: ResourceGrant
metadata: { name: climate }
spec:
  consumer: { kind: Team, name: climate }
  allowances: [{ resourceType: gpu, amount: 24 }]
---
# admitted: it needs two nodes, and gets two of one rack.
apiVersion: batch/v1
kind: Job
metadata: { name: ocean, namespace: climate, labels: { example: first } }
spec:
  completionMode: Indexed
  completions: 3
  parallelism: 3
  template:
    metadata:
      labels: { berth.dev/together: 'true' }
    spec:
      restartPolicy: Never
      containers:
        - { name: main, image: trainer, resources: { limits: { nvidia.com/gpu: 4 } } }
---
# queued: enough GPUs are left for it, but not in one rack.
apiVersion: batch/v1
kind: Job
metadata: { name: storm, namespace: climate, labels: { example: second } }
spec:
  completionMode: Indexed
  completions: 3
  parallelism: 3
  template:
    metadata:
      labels: { berth.dev/together: 'true' }
      annotations: { berth.dev/require-topology: rack }
    spec:
      restartPolicy: Never
      containers:
        - { name: main, image: trainer, resources: { limits: { nvidia.com/gpu: 4 } } }
