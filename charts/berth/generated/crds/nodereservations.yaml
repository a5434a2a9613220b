# Made by `npm run generate`. Change the source, not this file.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: nodereservations.berth.dev
spec:
  group: berth.dev
  scope: Cluster
  names:
    kind: NodeReservation
    plural: nodereservations
    singular: nodereservation
    shortNames:
      - nres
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
          name: Profile
          jsonPath: .spec.profile
          priority: 1
        - type: string
          name: For
          jsonPath: .status.for
        - type: string
          name: Start
          jsonPath: .spec.start
        - type: string
          name: End
          jsonPath: .spec.end
        - type: string
          name: Phase
          jsonPath: .status.phase
        - type: integer
          name: Nodes
          jsonPath: .status.nodeCount
        - type: string
          name: Clear
          jsonPath: .status.conditions[?(@.type=="Clear")].status
        - type: string
          name: Booked
          jsonPath: .status.conditions[?(@.type=="Booked")].status
        - type: string
          name: Reason
          jsonPath: .status.conditions[?(@.type=="Booked")].reason
        - type: string
          name: Message
          jsonPath: .status.conditions[?(@.type=="Booked")].message
          priority: 1
        - type: date
          name: Age
          jsonPath: .metadata.creationTimestamp
      schema:
        openAPIV3Schema:
          type: object
          description: Books nodes for a time, for one consumer or for maintenance. It gives no quota.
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
                profile:
                  type: string
                  minLength: 1
                  maxLength: 253
                  description: The DeviceProfile whose nodes are booked.
                start:
                  type: string
                  format: date-time
                  description: When the nodes must be free. A time has its zone, as in `2027-02-16T08:00:00Z`.
                end:
                  type: string
                  format: date-time
                  description: When they are open to everybody again.
                drainFrom:
                  description: From then on, the nodes take only what will end by `start`, or is preemptible. By default, at once.
                  type: string
                  format: date-time
                nodeSelector:
                  description: Which of the profile's nodes may be booked; all by default.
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
                nodes:
                  description: How many nodes; by default, all that match.
                  type: integer
                  minimum: 1
                  maximum: 9007199254740991
                within:
                  description: A level of the profile's `topology`. The nodes are all in one domain of it.
                  type: string
                  minLength: 1
                  maxLength: 63
                for:
                  description: Whose pods may use the nodes. Without it, they are booked for maintenance.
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
              required:
                - profile
                - start
                - end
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
                for:
                  description: The name in `spec.for`, or `(maintenance)`, for `kubectl get`.
                  type: string
                phase:
                  description: It changes at `drainFrom`, `start` and `end`.
                  type: string
                  enum:
                    - Scheduled
                    - Draining
                    - Active
                    - Ended
                nodes:
                  description: The nodes that are booked, or were when it ended.
                  type: array
                  items:
                    type: string
                nodeCount:
                  description: How many those are.
                  type: integer
                  minimum: -9007199254740991
                  maximum: 9007199254740991
                failedNodes:
                  description: Those of them that are out of service, and when the leader first saw that.
                  type: array
                  items:
                    type: object
                    properties:
                      name:
                        type: string
                      since:
                        type: string
                        format: date-time
                    required:
                      - name
                      - since
