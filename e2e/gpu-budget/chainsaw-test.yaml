apiVersion: chainsaw.kyverno.io/v1alpha1
kind: Test
metadata: { name: gpu-budget }
spec:
  description: Pods are admitted up to the limit, refused past it, and admitted again when room returns.
  steps:
    - name: put the policies in force
      try:
        - apply: { file: policies.yaml }
        - wait:
            {
              apiVersion: berth.dev/v1alpha1,
              kind: DeviceProfile,
              name: e2e-budget,
              for: { condition: { name: Ready } },
            }
    - name: fill the budget
      try:
        - create:
            resource:
              apiVersion: v1
              kind: Pod
              metadata: { name: first }
              spec:
                containers:
                  [
                    {
                      name: main,
                      image: registry.k8s.io/pause:3.10,
                      resources: { limits: { e2e.example.com/gpu: 2 } },
                    },
                  ]
        - assert:
            resource:
              apiVersion: berth.dev/v1alpha1
              kind: AllowanceBucket
              metadata: { labels: { berth.dev/consumer-name: ($namespace) } }
              status: { limit: 2, allocated: 2, available: 0, claimCount: 1 }
        - assert:
            resource:
              apiVersion: berth.dev/v1alpha1
              kind: ResourceClaim
              spec: { resourceRef: { kind: Pod, name: first } }
              status: { conditions: [{ type: Granted, status: 'True' }] }
    - name: be refused
      try:
        - create:
            resource:
              apiVersion: v1
              kind: Pod
              metadata: { name: second }
              spec:
                containers:
                  [
                    {
                      name: main,
                      image: registry.k8s.io/pause:3.10,
                      resources: { limits: { e2e.example.com/gpu: 1 } },
                    },
                  ]
            expect:
              - check:
                  "(contains($error, 'requested 1, used 2, limited 2'))": true
    - name: get the room back
      try:
        - delete: { ref: { apiVersion: v1, kind: Pod, name: first } }
        - apply:
            resource:
              apiVersion: v1
              kind: Pod
              metadata: { name: second }
              spec:
                containers:
                  [
                    {
                      name: main,
                      image: registry.k8s.io/pause:3.10,
                      resources: { limits: { e2e.example.com/gpu: 1 } },
                    },
                  ]
        - error:
            resource:
              apiVersion: berth.dev/v1alpha1
              kind: ResourceClaim
              spec: { resourceRef: { name: first } }
