# Made by `npm run generate`. Change the source, not this file.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: resourcegrants.berth.dev
spec:
  group: berth.dev
  scope: Cluster
  names:
    kind: ResourceGrant
    plural: resourcegrants
    singular: resourcegrant
    shortNames:
      - qgrant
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
          name: Not-After
          jsonPath: .spec.notAfter
        - type: string
          name: Active
          jsonPath: .status.conditions[?(@.type=="Active")].status
        - type: string
          name: Reason
          jsonPath: .status.conditions[?(@.type=="Active")].reason
        - type: string
          name: Message
          jsonPath: .status.conditions[?(@.type=="Active")].message
          priority: 1
        - type: date
          name: Age
          jsonPath: .metadata.creationTimestamp
      schema:
        openAPIV3Schema:
          type: object
          description: A consumer may use this much. A limit is the sum of the active grants.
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
                  description: Who may use it. The name `*` is a default, for each consumer of the kind. A consumer's own grant adds to the default if it has a date, and replaces it if it has none, or an amount of 0.
                notBefore:
                  description: When the grant starts to count.
                  type: string
                  format: date-time
                notAfter:
                  description: When the grant stops counting.
                  type: string
                  format: date-time
                allowances:
                  minItems: 1
                  maxItems: 64
                  type: array
                  items:
                    type: object
                    properties:
                      resourceType:
                        type: string
                        minLength: 1
                        maxLength: 320
                        description: The name of a DeviceProfile or ResourceRegistration, or PROFILE/ and then a model, memory, preemptible or hours.
                      amount:
                        anyOf:
                          - type: integer
                          - type: string
                        minimum: 0
                        maximum: 9007199254740991
                        pattern: ^\+?([0-9]{1,30}(\.[0-9]{0,30})?|\.[0-9]{1,30})([numkMGTPE]|[KMGTPE]i)?$
                        x-kubernetes-int-or-string: true
                    required:
                      - resourceType
                      - amount
                  description: How much of each type.
              required:
                - consumer
                - allowances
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
