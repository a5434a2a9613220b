# Made by `npm run generate`. Change the source, not this file.
mutating:
  - admissionReviewVersions:
      - v1
    sideEffects: NoneOnDryRun
    timeoutSeconds: 10
    name: probe.berth.dev
    clientConfig:
      service:
        name: BERTH_NAME
        namespace: BERTH_NAMESPACE
        port: 443
        path: /probe/fixed
    rules:
      - apiGroups:
          - berth.dev
        apiVersions:
          - v1alpha1
        resources:
          - resourcegrants
        operations:
          - CREATE
    objectSelector:
      matchLabels:
        berth.dev/probe: fixed
    failurePolicy: Ignore
  - admissionReviewVersions:
      - v1
    sideEffects: NoneOnDryRun
    timeoutSeconds: 3
    name: deadlines.berth.dev
    clientConfig:
      service:
        name: BERTH_NAME
        namespace: BERTH_NAMESPACE
        port: 443
        path: /mutate
    rules:
      - apiGroups:
          - batch
        apiVersions:
          - v1
        resources:
          - jobs
        operations:
          - UPDATE
    objectSelector:
      matchExpressions:
        - key: berth.dev/marked
          operator: Exists
    matchConditions:
      - name: not-berth
        expression: request.userInfo.username != "system:serviceaccount:BERTH_NAMESPACE:BERTH_NAME"
      - name: deadline-changes
        expression: object.spec.?activeDeadlineSeconds != oldObject.spec.?activeDeadlineSeconds
    failurePolicy: Ignore
validating:
  - admissionReviewVersions:
      - v1
    sideEffects: NoneOnDryRun
    timeoutSeconds: 10
    name: objects.berth.dev
    clientConfig:
      service:
        name: BERTH_NAME
        namespace: BERTH_NAMESPACE
        port: 443
        path: /validate
    rules:
      - apiGroups:
          - berth.dev
        apiVersions:
          - v1alpha1
        resources:
          - deviceprofiles
        operations:
          - CREATE
          - UPDATE
      - apiGroups:
          - berth.dev
        apiVersions:
          - v1alpha1
        resources:
          - localitypolicies
        operations:
          - CREATE
          - UPDATE
      - apiGroups:
          - berth.dev
        apiVersions:
          - v1alpha1
        resources:
          - resourcegrants
        operations:
          - CREATE
          - UPDATE
      - apiGroups:
          - berth.dev
        apiVersions:
          - v1alpha1
        resources:
          - resourceclaims
          - resourceclaims/status
        operations:
          - CREATE
          - UPDATE
      - apiGroups:
          - berth.dev
        apiVersions:
          - v1alpha1
        resources:
          - resourceregistrations
        operations:
          - CREATE
          - UPDATE
      - apiGroups:
          - berth.dev
        apiVersions:
          - v1alpha1
        resources:
          - claimcreationpolicies
        operations:
          - CREATE
          - UPDATE
      - apiGroups:
          - berth.dev
        apiVersions:
          - v1alpha1
        resources:
          - grantcreationpolicies
        operations:
          - CREATE
          - UPDATE
      - apiGroups:
          - berth.dev
        apiVersions:
          - v1alpha1
        resources:
          - workloadpolicies
        operations:
          - CREATE
          - UPDATE
      - apiGroups:
          - berth.dev
        apiVersions:
          - v1alpha1
        resources:
          - nodereservations
        operations:
          - CREATE
          - UPDATE
    matchConditions:
      - name: not-berths-own-claim
        expression: '!(request.userInfo.username == "system:serviceaccount:BERTH_NAMESPACE:BERTH_NAME" && request.kind.kind == "ResourceClaim" && object.metadata.?labels[?"berth.dev/auto-created"].hasValue())'
      - name: spec-or-status-changes
        expression: (oldObject == null) || (request.?subResource.orValue("") == "status") || (object.spec != oldObject.spec) || (object.metadata.?labels[?"berth.dev/auto-created"] != oldObject.metadata.?labels[?"berth.dev/auto-created"]) || (object.metadata.?labels[?"berth.dev/group-claim"] != oldObject.metadata.?labels[?"berth.dev/group-claim"]) || (object.metadata.?annotations[?"berth.dev/group-state"] != oldObject.metadata.?annotations[?"berth.dev/group-state"])
    failurePolicy: Fail
  - admissionReviewVersions:
      - v1
    sideEffects: NoneOnDryRun
    timeoutSeconds: 1
    clientConfig:
      service:
        name: BERTH_NAME
        namespace: BERTH_NAMESPACE
        port: 443
        path: /advise
    failurePolicy: Ignore
    name: deletions.berth.dev
    rules:
      - apiGroups:
          - berth.dev
        apiVersions:
          - v1alpha1
        resources:
          - deviceprofiles
        operations:
          - DELETE
      - apiGroups:
          - berth.dev
        apiVersions:
          - v1alpha1
        resources:
          - resourceregistrations
        operations:
          - DELETE
      - apiGroups:
          - berth.dev
        apiVersions:
          - v1alpha1
        resources:
          - resourcegrants
        operations:
          - DELETE
    matchConditions:
      - name: not-berth
        expression: request.userInfo.username != "system:serviceaccount:BERTH_NAMESPACE:BERTH_NAME"
  - admissionReviewVersions:
      - v1
    sideEffects: NoneOnDryRun
    timeoutSeconds: 1
    clientConfig:
      service:
        name: BERTH_NAME
        namespace: BERTH_NAMESPACE
        port: 443
        path: /advise
    failurePolicy: Ignore
    name: namespace-labels.berth.dev
    rules:
      - apiGroups:
          - ""
        apiVersions:
          - v1
        resources:
          - namespaces
        operations:
          - UPDATE
    matchConditions:
      - name: labels-change
        expression: object.metadata.?labels != oldObject.metadata.?labels
