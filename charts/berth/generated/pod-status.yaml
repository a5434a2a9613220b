# Made by `npm run generate`. Change the source, not this file.
failurePolicy: Fail
matchConstraints:
  resourceRules:
    - apiGroups:
        - ""
      apiVersions:
        - v1
      resources:
        - pods/status
      operations:
        - UPDATE
matchConditions:
  - name: from-berth
    expression: request.userInfo.username in ["system:serviceaccount:BERTH_NAMESPACE:BERTH_NAME"]
validations:
  - expression: oldObject.metadata.?annotations[?"berth.dev/workload"].orValue("").contains("\"preemptible\":true")
    message: Berth may change the status of only a preemptible pod
    reason: Forbidden
  - expression: dyn(object.metadata).all(k, k in ["managedFields"] || (k in dyn(oldObject.metadata) && dyn(object.metadata)[k] == dyn(oldObject.metadata)[k])) && dyn(oldObject.metadata).all(k, k in ["managedFields"] || (k in dyn(object.metadata) && dyn(oldObject.metadata)[k] == dyn(object.metadata)[k]))
    message: Berth may change only the condition DisruptionTarget of a pod's status
    reason: Forbidden
  - expression: dyn(object.status).all(k, k in ["conditions"] || (k in dyn(oldObject.status) && dyn(object.status)[k] == dyn(oldObject.status)[k])) && dyn(oldObject.status).all(k, k in ["conditions"] || (k in dyn(object.status) && dyn(oldObject.status)[k] == dyn(object.status)[k]))
    message: Berth may change only the condition DisruptionTarget of a pod's status
    reason: Forbidden
  - expression: object.?status.?conditions.orValue([]).filter(c, c.type != "DisruptionTarget") == oldObject.?status.?conditions.orValue([]).filter(c, c.type != "DisruptionTarget")
    message: Berth may change only the condition DisruptionTarget of a pod's status
    reason: Forbidden
