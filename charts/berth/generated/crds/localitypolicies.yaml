# Made by `npm run generate`. Change the source, not this file.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: localitypolicies.berth.dev
spec:
  group: berth.dev
  scope: Cluster
  names:
    kind: LocalityPolicy
    plural: localitypolicies
    singular: localitypolicy
    shortNames:
      - lpol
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
          name: Devices
          jsonPath: .spec.devices
        - type: string
          name: Mode
          jsonPath: .spec.mode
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
        - type: date
          name: Age
          jsonPath: .metadata.creationTimestamp
      schema:
        openAPIV3Schema:
          type: object
          description: Which devices belong together. The first policy that matches a pod, by name, applies.
          required:
            - spec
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
                devices:
                  minItems: 1
                  maxItems: 2
                  type: array
                  items:
                    type: string
                    minLength: 1
                    maxLength: 253
                  description: DeviceProfiles. The policy matches pods that use all of them.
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
                align:
                  default:
                    - PCIeRoot
                    - NUMA
                  description: The levels, best first.
                  minItems: 1
                  maxItems: 2
                  type: array
                  items:
                    type: string
                    enum:
                      - PCIeRoot
                      - NUMA
                mode:
                  default: Prefer
                  description: Whether a pod may run unaligned.
                  type: string
                  enum:
                    - Prefer
                    - Require
                annotations:
                  description: Templates for more annotations. The pod's own value wins.
                  type: object
                  additionalProperties:
                    type: string
                    minLength: 1
                    maxLength: 10240
              required:
                - devices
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
