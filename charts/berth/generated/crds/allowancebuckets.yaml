# Made by `npm run generate`. Change the source, not this file.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: allowancebuckets.berth.dev
spec:
  group: berth.dev
  scope: Cluster
  names:
    kind: AllowanceBucket
    plural: allowancebuckets
    singular: allowancebucket
    shortNames:
      - qbucket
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
          name: Kind
          jsonPath: .spec.consumer.kind
        - type: string
          name: Consumer
          jsonPath: .spec.consumer.name
        - type: string
          name: Type
          jsonPath: .spec.resourceType
        - type: string
          name: Limit
          jsonPath: .status.limit
        - type: string
          name: Allocated
          jsonPath: .status.allocated
        - type: string
          name: Available
          jsonPath: .status.available
        - type: string
          name: Use
          jsonPath: .status.use
          priority: 1
        - type: integer
          name: Claims
          jsonPath: .status.claimCount
        - type: string
          name: Over-Limit
          jsonPath: .status.conditions[?(@.type=="OverLimit")].status
        - type: date
          name: Age
          jsonPath: .metadata.creationTimestamp
      schema:
        openAPIV3Schema:
          type: object
          description: The limit and usage of one consumer and type. Written by Berth alone.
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
                consumer:
                  type: object
                  properties:
                    kind:
                      type: string
                      pattern: ^[A-Za-z]([A-Za-z0-9]{0,62})$
                    name:
                      type: string
                      minLength: 1
                      maxLength: 253
                  required:
                    - kind
                    - name
                  description: "Who pays. An opaque pair: no such object need exist."
                resourceType:
                  type: string
                  minLength: 1
                  maxLength: 320
                  description: The name of a DeviceProfile or ResourceRegistration, or PROFILE/ and then a model, memory, preemptible or hours.
              required:
                - consumer
                - resourceType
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
                limit:
                  description: The sum of the active grants.
                  anyOf:
                    - type: integer
                    - type: string
                  minimum: 0
                  maximum: 9007199254740991
                  pattern: ^\+?([0-9]{1,30}(\.[0-9]{0,30})?|\.[0-9]{1,30})([numkMGTPE]|[KMGTPE]i)?$
                  x-kubernetes-int-or-string: true
                isDefault:
                  description: Whether those are defaults.
                  type: boolean
                allocated:
                  description: "What live objects hold, and writes that may yet be stored. For hours: those spent in this period, to within 1% of the limit."
                  anyOf:
                    - type: integer
                    - type: string
                  minimum: 0
                  maximum: 9007199254740991
                  pattern: ^\+?([0-9]{1,30}(\.[0-9]{0,30})?|\.[0-9]{1,30})([numkMGTPE]|[KMGTPE]i)?$
                  x-kubernetes-int-or-string: true
                available:
                  description: The limit less what is allocated, and never below zero.
                  anyOf:
                    - type: integer
                    - type: string
                  minimum: 0
                  maximum: 9007199254740991
                  pattern: ^\+?([0-9]{1,30}(\.[0-9]{0,30})?|\.[0-9]{1,30})([numkMGTPE]|[KMGTPE]i)?$
                  x-kubernetes-int-or-string: true
                use:
                  description: "For a team or department under `sharing`: what its firm and preemptible pods hold together. It borrows what is above its limit."
                  anyOf:
                    - type: integer
                    - type: string
                  minimum: 0
                  maximum: 9007199254740991
                  pattern: ^\+?([0-9]{1,30}(\.[0-9]{0,30})?|\.[0-9]{1,30})([numkMGTPE]|[KMGTPE]i)?$
                  x-kubernetes-int-or-string: true
                claimCount:
                  description: How many objects and reservations hold some.
                  type: integer
                  minimum: -9007199254740991
                  maximum: 9007199254740991
                grants:
                  description: The active grants.
                  type: array
                  items:
                    type: object
                    properties:
                      name:
                        type: string
                      amount:
                        anyOf:
                          - type: integer
                          - type: string
                        minimum: 0
                        maximum: 9007199254740991
                        pattern: ^\+?([0-9]{1,30}(\.[0-9]{0,30})?|\.[0-9]{1,30})([numkMGTPE]|[KMGTPE]i)?$
                        x-kubernetes-int-or-string: true
                    required:
                      - name
                      - amount
                holds:
                  description: Admitted writes that may not be in every view yet.
                  type: array
                  items:
                    type: string
                blocks:
                  description: Ample room that replicas have set aside for a few seconds. It is not usage.
                  type: array
                  items:
                    type: object
                    properties:
                      replica:
                        type: string
                        description: The process that may admit from it.
                      version:
                        type: string
                        description: The resourceVersion of the bucket that it was taken from.
                      amount:
                        anyOf:
                          - type: integer
                          - type: string
                        minimum: 0
                        maximum: 9007199254740991
                        pattern: ^\+?([0-9]{1,30}(\.[0-9]{0,30})?|\.[0-9]{1,30})([numkMGTPE]|[KMGTPE]i)?$
                        x-kubernetes-int-or-string: true
                      recalled:
                        description: Another replica is waiting for this room.
                        type: boolean
                    required:
                      - replica
                      - version
                      - amount
                watermarks:
                  description: The versions that a replica must reach to judge this bucket.
                  type: object
                  additionalProperties:
                    type: string
