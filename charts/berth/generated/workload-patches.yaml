# Made by `npm run generate`. Change the source, not this file.
failurePolicy: Fail
matchConstraints:
  resourceRules:
    - apiGroups:
        - batch
      apiVersions:
        - "*"
      resources:
        - jobs
      operations:
        - UPDATE
    - apiGroups:
        - jobset.x-k8s.io
      apiVersions:
        - "*"
      resources:
        - jobsets
      operations:
        - UPDATE
    - apiGroups:
        - kubeflow.org
      apiVersions:
        - "*"
      resources:
        - pytorchjobs
      operations:
        - UPDATE
    - apiGroups:
        - kubeflow.org
      apiVersions:
        - "*"
      resources:
        - tfjobs
      operations:
        - UPDATE
    - apiGroups:
        - kubeflow.org
      apiVersions:
        - "*"
      resources:
        - xgboostjobs
      operations:
        - UPDATE
    - apiGroups:
        - kubeflow.org
      apiVersions:
        - "*"
      resources:
        - paddlejobs
      operations:
        - UPDATE
    - apiGroups:
        - kubeflow.org
      apiVersions:
        - "*"
      resources:
        - jaxjobs
      operations:
        - UPDATE
    - apiGroups:
        - kubeflow.org
      apiVersions:
        - "*"
      resources:
        - mpijobs
      operations:
        - UPDATE
    - apiGroups:
        - ray.io
      apiVersions:
        - "*"
      resources:
        - rayclusters
      operations:
        - UPDATE
    - apiGroups:
        - ray.io
      apiVersions:
        - "*"
      resources:
        - rayjobs
      operations:
        - UPDATE
    - apiGroups:
        - trainer.kubeflow.org
      apiVersions:
        - "*"
      resources:
        - trainjobs
      operations:
        - UPDATE
matchConditions:
  - name: from-berth
    expression: request.userInfo.username in ["system:serviceaccount:BERTH_NAMESPACE:BERTH_NAME", "system:serviceaccount:BERTH_NAMESPACE:BERTH_NAME-uninstall"]
variables:
  - name: flag
    expression: '{"Job.batch": "spec.suspend", "JobSet.jobset.x-k8s.io": "spec.suspend", "PyTorchJob.kubeflow.org": "spec.runPolicy.suspend", "TFJob.kubeflow.org": "spec.runPolicy.suspend", "XGBoostJob.kubeflow.org": "spec.runPolicy.suspend", "PaddleJob.kubeflow.org": "spec.runPolicy.suspend", "JAXJob.kubeflow.org": "spec.runPolicy.suspend", "MPIJob.kubeflow.org": "spec.runPolicy.suspend", "RayCluster.ray.io": "spec.suspend", "RayJob.ray.io": "spec.suspend", "TrainJob.trainer.kubeflow.org": "spec.suspend"}[request.kind.kind + "." + request.kind.group]'
  - name: isJob
    expression: request.kind.kind + "." + request.kind.group == "Job.batch"
  - name: suspended
    expression: (variables.flag == "spec.suspend" && dyn(object).?spec.?suspend.orValue(false)) || (variables.flag == "spec.runPolicy.suspend" && dyn(object).?spec.?runPolicy.?suspend.orValue(false))
  - name: wasSuspended
    expression: (variables.flag == "spec.suspend" && dyn(oldObject).?spec.?suspend.orValue(false)) || (variables.flag == "spec.runPolicy.suspend" && dyn(oldObject).?spec.?runPolicy.?suspend.orValue(false))
validations:
  - expression: '!(request.namespace in ["kube-system", "BERTH_NAMESPACE"])'
    message: Berth may not change a workload in a namespace that it does not govern
    reason: Forbidden
  - expression: dyn(object).all(k, k in ["metadata", "spec"] || (k in dyn(oldObject) && dyn(object)[k] == dyn(oldObject)[k])) && dyn(oldObject).all(k, k in ["metadata", "spec"] || (k in dyn(object) && dyn(oldObject)[k] == dyn(object)[k]))
    message: Berth may change only a workload's suspend flag, a Job's activeDeadlineSeconds, and its own marks
    reason: Forbidden
  - expression: dyn(object.metadata).all(k, k in ["labels", "annotations", "managedFields", "generation"] || (k in dyn(oldObject.metadata) && dyn(object.metadata)[k] == dyn(oldObject.metadata)[k])) && dyn(oldObject.metadata).all(k, k in ["labels", "annotations", "managedFields", "generation"] || (k in dyn(object.metadata) && dyn(oldObject.metadata)[k] == dyn(object.metadata)[k]))
    message: Berth may change only a workload's suspend flag, a Job's activeDeadlineSeconds, and its own marks
    reason: Forbidden
  - expression: object.metadata.?labels.orValue({}).all(k, k in ["berth.dev/marked"] || (k in oldObject.metadata.?labels.orValue({}) && object.metadata.?labels.orValue({})[k] == oldObject.metadata.?labels.orValue({})[k])) && oldObject.metadata.?labels.orValue({}).all(k, k in ["berth.dev/marked"] || (k in object.metadata.?labels.orValue({}) && oldObject.metadata.?labels.orValue({})[k] == object.metadata.?labels.orValue({})[k]))
    message: Berth may change only a workload's suspend flag, a Job's activeDeadlineSeconds, and its own marks
    reason: Forbidden
  - expression: object.metadata.?annotations.orValue({}).all(k, k in ["berth.dev/suspension", "berth.dev/deadline"] || (k in oldObject.metadata.?annotations.orValue({}) && object.metadata.?annotations.orValue({})[k] == oldObject.metadata.?annotations.orValue({})[k])) && oldObject.metadata.?annotations.orValue({}).all(k, k in ["berth.dev/suspension", "berth.dev/deadline"] || (k in object.metadata.?annotations.orValue({}) && oldObject.metadata.?annotations.orValue({})[k] == object.metadata.?annotations.orValue({})[k]))
    message: Berth may change only a workload's suspend flag, a Job's activeDeadlineSeconds, and its own marks
    reason: Forbidden
  - expression: '!variables.flag.startsWith("spec.") || (object.?spec.orValue({}).all(k, (variables.flag + ".").startsWith("spec." + k + ".") || (variables.isJob && "spec." + k == "spec.activeDeadlineSeconds") || (k in oldObject.?spec.orValue({}) && object.?spec.orValue({})[k] == oldObject.?spec.orValue({})[k])) && oldObject.?spec.orValue({}).all(k, (variables.flag + ".").startsWith("spec." + k + ".") || (variables.isJob && "spec." + k == "spec.activeDeadlineSeconds") || (k in object.?spec.orValue({}) && oldObject.?spec.orValue({})[k] == object.?spec.orValue({})[k])))'
    message: Berth may change only a workload's suspend flag, a Job's activeDeadlineSeconds, and its own marks
    reason: Forbidden
  - expression: '!variables.flag.startsWith("spec.runPolicy.") || (object.?spec.?runPolicy.orValue({}).all(k, (variables.flag + ".").startsWith("spec.runPolicy." + k + ".") || (variables.isJob && "spec.runPolicy." + k == "spec.activeDeadlineSeconds") || (k in oldObject.?spec.?runPolicy.orValue({}) && object.?spec.?runPolicy.orValue({})[k] == oldObject.?spec.?runPolicy.orValue({})[k])) && oldObject.?spec.?runPolicy.orValue({}).all(k, (variables.flag + ".").startsWith("spec.runPolicy." + k + ".") || (variables.isJob && "spec.runPolicy." + k == "spec.activeDeadlineSeconds") || (k in object.?spec.?runPolicy.orValue({}) && oldObject.?spec.?runPolicy.orValue({})[k] == object.?spec.?runPolicy.orValue({})[k])))'
    message: Berth may change only a workload's suspend flag, a Job's activeDeadlineSeconds, and its own marks
    reason: Forbidden
  - expression: 'variables.suspended && !variables.wasSuspended ? object.metadata.?annotations[?"berth.dev/suspension"].hasValue() : (oldObject.metadata.?annotations[?"berth.dev/suspension"].hasValue() || !object.metadata.?annotations[?"berth.dev/suspension"].hasValue())'
    message: Berth must add berth.dev/suspension as it suspends a workload, and at no other time
    reason: Forbidden
  - expression: variables.suspended || !variables.wasSuspended || oldObject.metadata.?annotations[?"berth.dev/suspension"].hasValue()
    message: Berth may resume only a workload that has berth.dev/suspension
    reason: Forbidden
  - expression: dyn(object).?spec.?activeDeadlineSeconds == dyn(oldObject).?spec.?activeDeadlineSeconds || object.metadata.?annotations[?"berth.dev/deadline"].hasValue() || oldObject.metadata.?annotations[?"berth.dev/deadline"].hasValue()
    message: Berth may change a deadline only with berth.dev/deadline
    reason: Forbidden
