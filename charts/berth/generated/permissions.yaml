# Made by `npm run generate`. Change the source, not this file.
cluster:
  - apiGroups:
      - berth.dev
    resources:
      - deviceprofiles
      - localitypolicies
      - resourcegrants
      - allowancebuckets
      - resourceclaims
      - resourceregistrations
      - claimcreationpolicies
      - grantcreationpolicies
      - workloadpolicies
      - nodereservations
      - quotasummaries
      - usagerecords
      - pastuserecords
      - jobrecords
    verbs:
      - get
      - list
      - watch
  - apiGroups:
      - berth.dev
    resources:
      - deviceprofiles/status
      - localitypolicies/status
      - resourcegrants/status
      - allowancebuckets/status
      - resourceclaims/status
      - resourceregistrations/status
      - claimcreationpolicies/status
      - grantcreationpolicies/status
      - workloadpolicies/status
      - nodereservations/status
    verbs:
      - update
  - apiGroups:
      - berth.dev
    resources:
      - resourcegrants
    verbs:
      - create
      - update
      - delete
  - apiGroups:
      - berth.dev
    resources:
      - allowancebuckets
    verbs:
      - create
      - patch
      - delete
  - apiGroups:
      - berth.dev
    resources:
      - resourceclaims
    verbs:
      - create
      - update
      - delete
  - apiGroups:
      - berth.dev
    resources:
      - quotasummaries
    verbs:
      - create
      - update
      - delete
  - apiGroups:
      - berth.dev
    resources:
      - usagerecords
    verbs:
      - create
      - update
      - delete
  - apiGroups:
      - berth.dev
    resources:
      - pastuserecords
    verbs:
      - create
      - update
      - delete
  - apiGroups:
      - berth.dev
    resources:
      - jobrecords
    verbs:
      - create
      - update
      - delete
  - apiGroups:
      - ""
    resources:
      - namespaces
      - nodes
      - pods
    verbs:
      - get
      - list
      - watch
  - apiGroups:
      - resource.k8s.io
    resources:
      - resourceclaims
      - resourceslices
      - deviceclasses
    verbs:
      - get
      - list
      - watch
  - apiGroups:
      - resource.k8s.io
    resources:
      - resourceclaimtemplates
    verbs:
      - get
  - apiGroups:
      - ""
    resources:
      - pods
    verbs:
      - patch
  - apiGroups:
      - resource.k8s.io
    resources:
      - resourceclaims
    verbs:
      - patch
  - apiGroups:
      - ""
    resources:
      - events
    verbs:
      - create
  - apiGroups:
      - policy
    resources:
      - poddisruptionbudgets
    verbs:
      - get
      - list
      - watch
  - apiGroups:
      - ""
    resources:
      - persistentvolumeclaims
      - persistentvolumes
    verbs:
      - list
      - watch
  - apiGroups:
      - ""
    resources:
      - configmaps
    verbs:
      - list
    resourceNames:
      - cluster-autoscaler-status
  - apiGroups:
      - autoscaling.openshift.io
    resources:
      - clusterautoscalers
    verbs:
      - get
    resourceNames:
      - default
  - apiGroups:
      - apps
    resources:
      - deployments
      - replicasets
      - statefulsets
      - daemonsets
    verbs:
      - get
  - apiGroups:
      - ""
    resources:
      - replicationcontrollers
    verbs:
      - get
  - apiGroups:
      - batch
    resources:
      - jobs
      - cronjobs
    verbs:
      - get
  - apiGroups:
      - jobset.x-k8s.io
    resources:
      - jobsets
    verbs:
      - get
  - apiGroups:
      - leaderworkerset.x-k8s.io
    resources:
      - leaderworkersets
    verbs:
      - get
  - apiGroups:
      - kubeflow.org
    resources:
      - pytorchjobs
      - tfjobs
      - xgboostjobs
      - paddlejobs
      - jaxjobs
      - mpijobs
    verbs:
      - get
  - apiGroups:
      - ray.io
    resources:
      - rayclusters
      - rayjobs
      - rayservices
    verbs:
      - get
  - apiGroups:
      - batch.volcano.sh
    resources:
      - jobs
    verbs:
      - get
  - apiGroups:
      - trainer.kubeflow.org
    resources:
      - trainjobs
      - clustertrainingruntimes
      - trainingruntimes
    verbs:
      - get
  - apiGroups:
      - serving.kserve.io
    resources:
      - inferenceservices
      - servingruntimes
      - clusterservingruntimes
    verbs:
      - get
  - apiGroups:
      - scheduling.k8s.io
    resources:
      - podgroups
    verbs:
      - get
  - apiGroups:
      - apiextensions.k8s.io
    resources:
      - customresourcedefinitions
    verbs:
      - get
  - apiGroups:
      - authorization.k8s.io
    resources:
      - subjectaccessreviews
    verbs:
      - create
  - apiGroups:
      - admissionregistration.k8s.io
    resources:
      - mutatingwebhookconfigurations
    verbs:
      - get
      - list
      - watch
      - create
      - patch
    resourceNames:
      - BERTH_NAME
      - zzzzzzzzzzzzzzzz-BERTH_NAME
  - apiGroups:
      - admissionregistration.k8s.io
    resources:
      - validatingwebhookconfigurations
    verbs:
      - get
      - list
      - watch
      - create
      - patch
    resourceNames:
      - BERTH_NAME
      - BERTH_NAME-generated
  - apiGroups:
      - admissionregistration.k8s.io
    resources:
      - mutatingwebhookconfigurations
    verbs:
      - get
      - create
      - patch
      - delete
    resourceNames:
      - BERTH_NAME-generated
namespace:
  - apiGroups:
      - coordination.k8s.io
    resources:
      - leases
    verbs:
      - create
  - apiGroups:
      - coordination.k8s.io
    resources:
      - leases
    verbs:
      - get
      - update
    resourceNames:
      - BERTH_NAME
  - apiGroups:
      - resource.k8s.io
    resources:
      - resourceclaimtemplates
    verbs:
      - create
  - apiGroups:
      - ""
    resources:
      - secrets
    verbs:
      - create
  - apiGroups:
      - ""
    resources:
      - secrets
    verbs:
      - get
      - update
    resourceNames:
      - BERTH_NAME-tls
eviction:
  - apiGroups:
      - ""
    resources:
      - pods/eviction
    verbs:
      - create
  - apiGroups:
      - ""
    resources:
      - pods
    verbs:
      - delete
  - apiGroups:
      - ""
    resources:
      - pods/status
    verbs:
      - patch
  - apiGroups:
      - batch
    resources:
      - jobs
    verbs:
      - list
      - watch
      - patch
  - apiGroups:
      - jobset.x-k8s.io
    resources:
      - jobsets
    verbs:
      - list
      - watch
      - patch
  - apiGroups:
      - kubeflow.org
    resources:
      - pytorchjobs
      - tfjobs
      - xgboostjobs
      - paddlejobs
      - jaxjobs
      - mpijobs
    verbs:
      - list
      - watch
      - patch
  - apiGroups:
      - ray.io
    resources:
      - rayclusters
      - rayjobs
    verbs:
      - list
      - watch
      - patch
  - apiGroups:
      - trainer.kubeflow.org
    resources:
      - trainjobs
    verbs:
      - list
      - watch
      - patch
uninstall:
  - apiGroups:
      - batch
    resources:
      - jobs
    verbs:
      - list
      - patch
  - apiGroups:
      - jobset.x-k8s.io
    resources:
      - jobsets
    verbs:
      - list
      - patch
  - apiGroups:
      - kubeflow.org
    resources:
      - pytorchjobs
      - tfjobs
      - xgboostjobs
      - paddlejobs
      - jaxjobs
      - mpijobs
    verbs:
      - list
      - patch
  - apiGroups:
      - ray.io
    resources:
      - rayclusters
      - rayjobs
    verbs:
      - list
      - patch
  - apiGroups:
      - trainer.kubeflow.org
    resources:
      - trainjobs
    verbs:
      - list
      - patch
