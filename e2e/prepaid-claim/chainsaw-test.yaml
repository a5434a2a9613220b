apiVersion: chainsaw.kyverno.io/v1alpha1
kind: Test
metadata: { name: prepaid-claim }
spec:
  description: A reservation (a hand-written quota claim) takes the last of the quota, and the pod that it names is still admitted.
  steps:
    - name: put the policies in force
      try:
        - apply: { file: policies.yaml }
        - wait:
            {
              apiVersion: berth.dev/v1alpha1,
              kind: DeviceProfile,
              name: e2e-prepaid,
              for: { condition: { name: Ready } },
            }
    - name: reserve
      try:
        - create:
            resource:
              apiVersion: berth.dev/v1alpha1
              kind: ResourceClaim
              metadata: { name: launch-day }
              spec:
                requests: [{ resourceType: e2e-prepaid, amount: 4 }]
                resourceRef: { apiGroup: '', kind: Pod, name: trainer }
        - wait:
            {
              apiVersion: berth.dev/v1alpha1,
              kind: ResourceClaim,
              name: launch-day,
              for: { condition: { name: Granted } },
            }
        - assert:
            resource:
              apiVersion: berth.dev/v1alpha1
              kind: AllowanceBucket
              metadata: { labels: { berth.dev/consumer-name: ($namespace) } }
              status: { claimCount: 1 }
    - name: only the named pod fits
      try:
        - create:
            resource:
              apiVersion: v1
              kind: Pod
              metadata: { name: other }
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
                  "(contains($error, 'exceeded quota'))": true
        - create:
            resource:
              apiVersion: v1
              kind: Pod
              metadata: { name: trainer }
              spec:
                containers:
                  [
                    {
                      name: main,
                      image: registry.k8s.io/pause:3.10,
                      resources: { limits: { e2e.example.com/gpu: 4 } },
                    },
                  ]
        - assert:
            resource:
              apiVersion: berth.dev/v1alpha1
              kind: AllowanceBucket
              metadata: { labels: { berth.dev/consumer-name: ($namespace) } }
              status: { allocated: 4, claimCount: 2 }
