# Two jobs that each need the whole budget take turns, and neither ever runs in part.
# Try it: berth check -f examples/training-jobs.yaml
apiVersion: v1
kind: Namespace
metadata: { name: llm, labels: { team: llm } }
---
apiVersion: berth.dev/v1alpha1
kind: DeviceProfile
metadata: { name: gpu }
spec:
  namespaceSelector: { matchExpressions: [{ key: team, operator: Exists }] }
  consumers: [{ kind: Team, name: '{{ namespaceObject.metadata.labels.team }}' }]
  extendedResources: [nvidia.com/gpu]
  nodePool: Fixed
---
apiVersion: berth.dev/v1alpha1
kind: ResourceGrant
metadata: { name: llm }
spec:
  consumer: { kind: Team, name: llm }
  allowances:
    - { resourceType: gpu, amount: 16 }
---
apiVersion: berth.dev/v1alpha1
kind: WorkloadPolicy
metadata: { name: training }
spec:
  namespaceSelector: { matchLabels: { team: llm } }
  maxRunTime: 48h
  maxPendingTime: 15m
---
# admitted
apiVersion: batch/v1
kind: Job
metadata: { name: pretrain, namespace: llm, labels: { example: job } }
spec:
  completionMode: Indexed
  completions: 4
  parallelism: 4
  template:
    metadata:
      labels: { berth.dev/together: 'true' }
    spec:
      restartPolicy: Never
      containers:
        - name: main
          image: trainer
          command: [sleep, '600']
          resources: { limits: { nvidia.com/gpu: 4 } }
---
# queued
apiVersion: batch/v1
kind: Job
metadata: { name: finetune, namespace: llm, labels: { example: job } }
spec:
  completionMode: Indexed
  completions: 4
  parallelism: 4
  template:
    metadata:
      labels: { berth.dev/together: 'true' }
    spec:
      restartPolicy: Never
      containers:
        - name: main
          image: trainer
          command: [sleep, '600']
          resources: { limits: { nvidia.com/gpu: 4 } }
