# Two teams have 8 GPUs each of a pool of 16. One borrows what the other leaves idle, and has to give it back.
# Try it: berth check -f examples/sharing.yaml
apiVersion: v1
kind: Namespace
metadata: { name: robots, labels: { team: robots } }
---
apiVersion: v1
kind: Namespace
metadata: { name: search, labels: { team: search } }
---
apiVersion: berth.dev/v1alpha1
kind: DeviceProfile
metadata: { name: gpu }
spec:
  namespaceSelector: { matchExpressions: [{ key: team, operator: In, values: [robots, search] }] }
  extendedResources: [nvidia.com/gpu]
  consumers:
    - { kind: Team, name: '{{ namespaceObject.metadata.labels.team }}' }
    - { kind: Cluster, name: all }
  whenExhausted: Queue
  # The default minRunTime is 10m, which is long for a trial.
  sharing: { pool: Cluster, minRunTime: 10s }
  metering: { currency: USD, hourlyPrice: '2.50' }
---
apiVersion: berth.dev/v1alpha1
kind: ResourceGrant
metadata: { name: pool }
spec:
  consumer: { kind: Cluster, name: all }
  allowances: [{ resourceType: gpu, amount: 16 }]
---
apiVersion: berth.dev/v1alpha1
kind: ResourceGrant
metadata: { name: robots }
spec:
  consumer: { kind: Team, name: robots }
  allowances: [{ resourceType: gpu, amount: 8 }, { resourceType: gpu/preemptible, amount: 16 }]
---
apiVersion: berth.dev/v1alpha1
kind: ResourceGrant
metadata: { name: search }
spec:
  consumer: { kind: Team, name: search }
  allowances: [{ resourceType: gpu, amount: 8 }, { resourceType: gpu/preemptible, amount: 16 }]
---
# admitted: 8 GPUs of its own team's share, and 8 borrowed
apiVersion: batch/v1
kind: Job
metadata: { name: sweep, namespace: robots, labels: { example: borrower } }
spec:
  completionMode: Indexed
  completions: 4
  parallelism: 4
  template:
    metadata:
      labels: { berth.dev/preemptible: 'true' }
    spec:
      restartPolicy: Never
      containers:
        - { name: main, image: trainer, resources: { limits: { nvidia.com/gpu: 4 } } }
---
# queued: until the sweep has had its minRunTime. Then one of its pods is evicted
apiVersion: v1
kind: Pod
metadata: { name: ranker, namespace: search, labels: { example: owner } }
spec:
  containers:
    - { name: main, image: trainer, resources: { limits: { nvidia.com/gpu: 4 } } }
