# One budget for a team, across its namespaces.
# Try it: berth check -f examples/team-budget.yaml
apiVersion: v1
kind: Namespace
metadata: { name: robotics-train, labels: { team: robotics } }
---
apiVersion: v1
kind: Namespace
metadata: { name: robotics-serve, labels: { team: robotics } }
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
metadata: { name: robotics }
spec:
  consumer: { kind: Team, name: robotics }
  allowances:
    - { resourceType: gpu, amount: 8 }
---
# admitted
apiVersion: v1
kind: Pod
metadata: { name: trainer, namespace: robotics-train }
spec:
  containers:
    - name: main
      image: registry.k8s.io/pause:3.10
      resources: { limits: { nvidia.com/gpu: 6 } }
---
# refused: the team has 2 left
apiVersion: v1
kind: Pod
metadata: { name: large, namespace: robotics-serve }
spec:
  containers:
    - name: main
      image: registry.k8s.io/pause:3.10
      resources: { limits: { nvidia.com/gpu: 4 } }
---
# admitted
apiVersion: v1
kind: Pod
metadata: { name: small, namespace: robotics-serve }
spec:
  containers:
    - name: main
      image: registry.k8s.io/pause:3.10
      resources: { limits: { nvidia.com/gpu: 2 } }
