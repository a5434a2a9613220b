# Quota for any kind: gold namespaces earn 3 ConfigMap keys.
# Try it: berth check -f examples/other-kinds.yaml
apiVersion: v1
kind: Namespace
metadata: { name: shop, labels: { tier: gold } }
---
apiVersion: berth.dev/v1alpha1
kind: ResourceRegistration
metadata: { name: keys }
spec: { description: Keys in labelled ConfigMaps }
---
apiVersion: berth.dev/v1alpha1
kind: ClaimCreationPolicy
metadata: { name: keys }
spec:
  trigger: { apiVersion: v1, kind: ConfigMap }
  namespaceSelector: { matchLabels: { tier: gold } }
  matchConditions: [{ name: counted, expression: 'trigger.metadata.?labels.counted.hasValue()' }]
  claim:
    requests: [{ resourceType: keys, amount: '{{ size(trigger.?data.orValue({})) }}' }]
---
apiVersion: berth.dev/v1alpha1
kind: GrantCreationPolicy
metadata: { name: gold-tier }
spec:
  trigger: { apiVersion: v1, kind: Namespace }
  namespaceSelector: { matchLabels: { tier: gold } }
  grant:
    name: 'gold-{{ trigger.metadata.name }}'
    consumer: { kind: Namespace, name: '{{ trigger.metadata.name }}' }
    allowances: [{ resourceType: keys, amount: 3 }]
---
# admitted
apiVersion: v1
kind: ConfigMap
metadata: { name: first, namespace: shop, labels: { counted: 'true' } }
data: { a: one, b: two }
---
# refused: 1 key is left
apiVersion: v1
kind: ConfigMap
metadata: { name: second, namespace: shop, labels: { counted: 'true' } }
data: { c: three, d: four }
