apiVersion: chainsaw.kyverno.io/v1alpha1
kind: Test
metadata: { name: locality-annotations }
spec:
  description: A pod with a GPU and a NIC gets the annotations of its policy, and the tolerations of its profiles.
  steps:
    - name: put the policies in force
      try:
        - apply: { file: policies.yaml }
        - wait:
            {
              apiVersion: berth.dev/v1alpha1,
              kind: LocalityPolicy,
              name: e2e-pairs,
              for: { condition: { name: Ready } },
            }
    - name: create a pod
      try:
        - create:
            resource:
              apiVersion: v1
              kind: Pod
              metadata: { name: paired }
              spec:
                containers:
                  [
                    {
                      name: main,
                      image: registry.k8s.io/pause:3.10,
                      resources: { limits: { e2e.example.com/gpu: 2, e2e.example.com/nic: 1 } },
                    },
                  ]
        - assert:
            resource:
              apiVersion: v1
              kind: Pod
              metadata:
                name: paired
                annotations:
                  berth.dev/locality: '{"policy":"e2e-pairs","devices":{"e2e-gpu":2,"e2e-nic":1},"align":["PCIeRoot","NUMA"],"mode":"Prefer"}'
                  example.com/owner: ($namespace)
              spec:
                (tolerations[?key == 'e2e.example.com/gpu']): [{ operator: Exists }]
