apiVersion: berth.dev/v1alpha1
kind: ResourceRegistration
metadata: { name: e2e-slices }
spec: { description: EndpointSlices of a tenant }
---
apiVersion: berth.dev/v1alpha1
kind: ClaimCreationPolicy
metadata: { name: e2e-slices }
spec:
  trigger: { apiVersion: discovery.k8s.io/v1, kind: EndpointSlice }
  namespaceSelector: { matchLabels: { kubernetes.io/metadata.name: ($namespace) } }
  matchConditions: [{ name: not-fqdn, expression: "trigger.addressType != 'FQDN'" }]
  claim:
    name: 'endpointslice-{{ trigger.metadata.name }}'
    requests: [{ resourceType: e2e-slices, amount: 1 }]
---
apiVersion: berth.dev/v1alpha1
kind: ResourceGrant
metadata: { name: e2e-slices }
spec:
  consumer: { kind: Namespace, name: ($namespace) }
  allowances: [{ resourceType: e2e-slices, amount: 1 }]
