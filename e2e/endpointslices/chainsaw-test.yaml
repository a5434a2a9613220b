apiVersion: chainsaw.kyverno.io/v1alpha1
kind: Test
metadata: { name: endpointslices }
spec:
  description: EndpointSlices are limited, each under a quota claim named from trigger.metadata.name. Berth must be allowed to read them.
  steps:
    - name: put the policies in force
      try:
        - apply: { file: policies.yaml }
        - wait:
            {
              apiVersion: berth.dev/v1alpha1,
              kind: ClaimCreationPolicy,
              name: e2e-slices,
              for: { condition: { name: Ready } },
            }
    - name: one fits
      try:
        - create:
            resource:
              apiVersion: discovery.k8s.io/v1
              kind: EndpointSlice
              metadata: { name: web }
              addressType: IPv4
              endpoints: []
        - assert:
            resource:
              apiVersion: berth.dev/v1alpha1
              kind: ResourceClaim
              metadata: { name: endpointslice-web, labels: { berth.dev/auto-created: 'true' } }
              spec: { resourceRef: { apiGroup: discovery.k8s.io, kind: EndpointSlice, name: web } }
    - name: a second does not, unless the policy passes over it
      try:
        - create:
            resource:
              apiVersion: discovery.k8s.io/v1
              kind: EndpointSlice
              metadata: { name: api }
              addressType: IPv4
              endpoints: []
            expect:
              - check:
                  "(contains($error, 'exceeded quota'))": true
        - create:
            resource:
              apiVersion: discovery.k8s.io/v1
              kind: EndpointSlice
              metadata: { name: external }
              addressType: FQDN
              endpoints: []
    - name: a larger grant makes room
      try:
        - patch:
            resource:
              apiVersion: berth.dev/v1alpha1
              kind: ResourceGrant
              metadata: { name: e2e-slices }
              spec: { allowances: [{ resourceType: e2e-slices, amount: 2 }] }
        - apply:
            resource:
              apiVersion: discovery.k8s.io/v1
              kind: EndpointSlice
              metadata: { name: api }
              addressType: IPv4
              endpoints: []
        - script:
            content: kubectl get qbucket -l berth.dev/consumer-name=$NAMESPACE
            check: { "(contains($stdout, 'ALLOCATED'))": true }
    - name: a quota claim goes with its object
      try:
        - delete: { ref: { apiVersion: discovery.k8s.io/v1, kind: EndpointSlice, name: web } }
        - wait:
            {
              apiVersion: berth.dev/v1alpha1,
              kind: ResourceClaim,
              name: endpointslice-web,
              for: { deletion: {} },
            }
