# Made by `npm run generate`. Change the source, not this file.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: workloadpolicies.berth.dev
spec:
  group: berth.dev
  scope: Cluster
  names:
    kind: WorkloadPolicy
    plural: workloadpolicies
    singular: workloadpolicy
    shortNames:
      - wpol
    categories:
      - berth
  versions:
    - name: v1alpha1
      served: true
      storage: true
      subresources:
        status: {}
      additionalPrinterColumns:
        - type: string
          name: When-Exhausted
          jsonPath: .spec.whenExhausted
        - type: string
          name: Together
          jsonPath: .spec.together
        - type: string
          name: Preemptible
          jsonPath: .spec.preemptible
        - type: string
          name: Max-Run-Time
          jsonPath: .spec.maxRunTime
        - type: string
          name: Max-Pending-Time
          jsonPath: .spec.maxPendingTime
        - type: string
          name: Max-Incomplete-Time
          jsonPath: .spec.maxIncompleteTime
        - type: string
          name: Ready
          jsonPath: .status.conditions[?(@.type=="Ready")].status
        - type: string
          name: Reason
          jsonPath: .status.conditions[?(@.type=="Ready")].reason
        - type: string
          name: Message
          jsonPath: .status.conditions[?(@.type=="Ready")].message
          priority: 1
        - type: integer
          name: Priority
          jsonPath: .spec.priority
          priority: 1
        - type: integer
          name: Max-Priority
          jsonPath: .spec.maxPriority
          priority: 1
        - type: date
          name: Age
          jsonPath: .metadata.creationTimestamp
      schema:
        openAPIV3Schema:
          type: object
          description: How new pods that use devices are treated. The first policy that matches a pod, by name, applies.
          properties:
            apiVersion:
              type: string
            kind:
              type: string
            metadata:
              type: object
            spec:
              type: object
              properties:
                namespaceSelector:
                  description: The namespaces governed; all by default.
                  type: object
                  properties:
                    matchLabels:
                      type: object
                      additionalProperties:
                        type: string
                    matchExpressions:
                      maxItems: 64
                      type: array
                      items:
                        type: object
                        properties:
                          key:
                            type: string
                          operator:
                            type: string
                            enum:
                              - In
                              - NotIn
                              - Exists
                              - DoesNotExist
                          values:
                            type: array
                            items:
                              type: string
                        required:
                          - key
                          - operator
                matchConditions:
                  description: CEL expressions that must all be true of the object.
                  maxItems: 64
                  type: array
                  items:
                    type: object
                    properties:
                      name:
                        type: string
                        minLength: 1
                        maxLength: 253
                      expression:
                        type: string
                        minLength: 1
                        maxLength: 10240
                    required:
                      - name
                      - expression
                whenExhausted:
                  description: Replaces that of each enforcing profile.
                  type: string
                  enum:
                    - Deny
                    - Queue
                together:
                  default: false
                  description: As if the pod had `berth.dev/together`. It does nothing for a pod that has no known workload.
                  type: boolean
                preemptible:
                  default: false
                  description: As if the pod had `berth.dev/preemptible`.
                  type: boolean
                user:
                  description: "Text with {{ CEL }} templates: the pod's user, for a profile's consumers and for reports. If it is empty, the pod has none."
                  type: string
                  minLength: 1
                  maxLength: 10240
                maxRunTime:
                  description: A duration. It sets or lowers the pod's activeDeadlineSeconds.
                  type: string
                  maxLength: 64
                maxPendingTime:
                  description: A duration. A pod that has held quota this long without a node is evicted, with its group.
                  type: string
                  maxLength: 64
                maxIncompleteTime:
                  description: A duration. A started group that has had too few running pods for this long is evicted, and queues again.
                  type: string
                  maxLength: 64
                priority:
                  description: For a pod that has no `berth.dev/priority`. Within its team it replaces the PriorityClass's.
                  type: integer
                  minimum: -2147483648
                  maximum: 2147483647
                maxPriority:
                  description: The most that a pod's `berth.dev/priority` counts as. It does not cap a PriorityClass.
                  type: integer
                  minimum: -2147483648
                  maximum: 2147483647
                topology:
                  description: For a pod of a group that has none of the annotations on topology.
                  type: object
                  properties:
                    require:
                      description: As `berth.dev/require-topology`.
                      type: string
                      pattern: ^[a-z]([-a-z0-9]{0,61}[a-z0-9])?$
                    prefer:
                      description: As `berth.dev/prefer-topology`.
                      type: string
                      pattern: ^[a-z]([-a-z0-9]{0,61}[a-z0-9])?$
                    waitFor:
                      description: As `berth.dev/prefer-topology-for`.
                      type: string
                      maxLength: 64
                    segmentSize:
                      description: As `berth.dev/segment-size`.
                      type: integer
                      minimum: 0
                      exclusiveMinimum: true
                      maximum: 9007199254740991
                    segmentIn:
                      description: As `berth.dev/segment-topology`.
                      type: string
                      pattern: ^[a-z]([-a-z0-9]{0,61}[a-z0-9])?$
              default: {}
            status:
              type: object
              properties:
                observedGeneration:
                  type: integer
                  minimum: -9007199254740991
                  maximum: 9007199254740991
                conditions:
                  type: array
                  items:
                    type: object
                    properties:
                      type:
                        type: string
                      status:
                        type: string
                        enum:
                          - "True"
                          - "False"
                          - Unknown
                      reason:
                        type: string
                      message:
                        default: ""
                        type: string
                      observedGeneration:
                        type: integer
                        minimum: -9007199254740991
                        maximum: 9007199254740991
                      lastTransitionTime:
                        type: string
                    required:
                      - type
                      - status
                      - reason
