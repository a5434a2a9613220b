# Made by `npm run generate`. Change the source, not this file.
rules:
  - apiGroups:
      - ""
    resources:
      - nodes
      - pods
    verbs:
      - list
      - watch
      - patch
  - apiGroups:
      - berth.dev
    resources:
      - deviceprofiles
    verbs:
      - list
      - watch
policy:
  failurePolicy: Fail
  matchConstraints:
    resourceRules:
      - apiGroups:
          - ""
        apiVersions:
          - v1
        resources:
          - nodes
          - pods
        operations:
          - UPDATE
  matchConditions:
    - name: from-the-agent
      expression: request.userInfo.username == "system:serviceaccount:BERTH_NAMESPACE:BERTH_NAME-agent"
  variables:
    - name: isNode
      expression: request.kind.kind == "Node"
    - name: node
      expression: 'variables.isNode ? oldObject.metadata.name : dyn(oldObject.spec).?nodeName.orValue("")'
    - name: annotation
      expression: 'variables.isNode ? "berth.dev/numa-devices" : "berth.dev/device-locality"'
  validations:
    - expression: request.userInfo.?extra[?"authentication.kubernetes.io/node-name"].orValue([]) == [variables.node]
      message: the agent may change only its own node and that node's pods
      reason: Forbidden
    - expression: dyn(object).all(k, k == "metadata" || (k in dyn(oldObject) && dyn(object)[k] == dyn(oldObject)[k])) && dyn(oldObject).all(k, k == "metadata" || (k in dyn(object) && dyn(oldObject)[k] == dyn(object)[k]))
      message: the agent may change only Berth's own labels and annotations
      reason: Forbidden
    - expression: dyn(object.metadata).all(k, k in ["labels", "annotations", "managedFields"] || (k in dyn(oldObject.metadata) && dyn(object.metadata)[k] == dyn(oldObject.metadata)[k])) && dyn(oldObject.metadata).all(k, k in ["labels", "annotations", "managedFields"] || (k in dyn(object.metadata) && dyn(oldObject.metadata)[k] == dyn(object.metadata)[k]))
      message: the agent may change only Berth's own labels and annotations
      reason: Forbidden
    - expression: object.metadata.?annotations.orValue({}).all(k, k == variables.annotation || (k in oldObject.metadata.?annotations.orValue({}) && object.metadata.?annotations.orValue({})[k] == oldObject.metadata.?annotations.orValue({})[k])) && oldObject.metadata.?annotations.orValue({}).all(k, k == variables.annotation || (k in object.metadata.?annotations.orValue({}) && oldObject.metadata.?annotations.orValue({})[k] == object.metadata.?annotations.orValue({})[k]))
      message: the agent may change only Berth's own labels and annotations
      reason: Forbidden
    - expression: object.metadata.?labels.orValue({}).all(k, (variables.isNode && k.startsWith("berth.dev/numa-")) || (k in oldObject.metadata.?labels.orValue({}) && object.metadata.?labels.orValue({})[k] == oldObject.metadata.?labels.orValue({})[k])) && oldObject.metadata.?labels.orValue({}).all(k, (variables.isNode && k.startsWith("berth.dev/numa-")) || (k in object.metadata.?labels.orValue({}) && oldObject.metadata.?labels.orValue({})[k] == object.metadata.?labels.orValue({})[k]))
      message: the agent may change only Berth's own labels and annotations
      reason: Forbidden
