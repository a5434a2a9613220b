# Made by `npm run generate`. Change the source, not this file.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: deviceprofiles.berth.dev
spec:
  group: berth.dev
  scope: Cluster
  names:
    kind: DeviceProfile
    plural: deviceprofiles
    singular: deviceprofile
    shortNames:
      - dprof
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
          name: Quota
          jsonPath: .spec.quota
        - type: string
          name: When-Exhausted
          jsonPath: .spec.whenExhausted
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
          description: What one kind of device is, and who pays for it. Its name is the resource type.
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
                extendedResources:
                  description: Resource names in pods. A trailing * matches a prefix, except for names that are known not to be devices.
                  maxItems: 32
                  type: array
                  items:
                    type: string
                    maxLength: 253
                    pattern: ^[a-z0-9][-a-z0-9.]*\/([-A-Za-z0-9_.]+\*?|\*)$
                deviceClasses:
                  description: DRA requests for these classes are charged from the DRA claim's creation.
                  maxItems: 32
                  type: array
                  items:
                    type: string
                    minLength: 1
                    maxLength: 253
                drivers:
                  description: DRA allocations from these drivers are charged, through whichever class.
                  maxItems: 32
                  type: array
                  items:
                    type: string
                    minLength: 1
                    maxLength: 253
                quota:
                  default: Enforced
                  description: None is a profile for locality alone.
                  type: string
                  enum:
                    - Enforced
                    - None
                consumers:
                  description: Who pays; all need room. Templates see only namespaceObject and, in a DeviceProfile, user. The default is the namespace.
                  minItems: 1
                  maxItems: 8
                  type: array
                  items:
                    type: object
                    properties:
                      kind:
                        type: string
                        pattern: ^[A-Za-z]([A-Za-z0-9]{0,62})$
                      name:
                        type: string
                        minLength: 1
                        maxLength: 10240
                        description: Text with {{ CEL }} templates.
                    required:
                      - kind
                      - name
                whenExhausted:
                  default: Deny
                  description: Refuse the pod, gate it until it fits, or admit it with a warning.
                  type: string
                  enum:
                    - Deny
                    - Queue
                    - Warn
                nodePool:
                  description: "Fixed: the queue releases a pod only when a node can take it, and pods pass through it even under Deny. Autoscaled: nothing is concluded from today's nodes. Unset: Fixed for the pods that are queued anyway, unless Berth sees a node autoscaler or cannot look for one."
                  type: string
                  enum:
                    - Fixed
                    - Autoscaled
                topology:
                  description: The levels of the network, the widest first, such as block and rack. A group is placed in the fewest domains of each. The node itself is the last level, and is not listed.
                  maxItems: 8
                  type: array
                  items:
                    type: object
                    properties:
                      name:
                        type: string
                        pattern: ^[a-z]([-a-z0-9]{0,61}[a-z0-9])?$
                        description: What annotations and WorkloadPolicies call it, such as rack.
                      nodeLabel:
                        type: string
                        pattern: ^([a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*\/)?[A-Za-z0-9]([-A-Za-z0-9_.]{0,61}[A-Za-z0-9])?$
                        description: The node label that names a node's domain.
                      unknownValues:
                        description: Values of that label which say nothing of where a node is.
                        maxItems: 32
                        type: array
                        items:
                          type: string
                          pattern: ^([A-Za-z0-9]([-A-Za-z0-9_.]{0,61}[A-Za-z0-9])?)?$
                    required:
                      - name
                      - nodeLabel
                sharing:
                  description: Lends idle quota to preemptible pods, and takes it back. Registers the type PROFILE/preemptible.
                  type: object
                  properties:
                    pool:
                      type: string
                      maxLength: 63
                      description: The kind of the consumer that lends.
                    shares:
                      description: The kinds of the consumers just before the pool, in their order, whose limits are their shares. The first is the team. By default, only the last of them.
                      minItems: 1
                      maxItems: 7
                      type: array
                      items:
                        type: string
                        maxLength: 63
                    minRunTime:
                      default: 10m
                      description: A duration. No pod is evicted until it has had a node for this long.
                      type: string
                      maxLength: 64
                    maxGracePeriod:
                      default: 2m
                      description: A duration. The most that an evicted pod gets to end.
                      type: string
                      maxLength: 64
                    halfLife:
                      default: 168h
                      description: A duration. How fast past use, which orders borrowers, is forgotten. 0s remembers none.
                      type: string
                      maxLength: 64
                    rebalanceAfter:
                      description: A duration. A loan that is older may be evicted for a borrower that has less for its share. If unset, none is.
                      type: string
                      maxLength: 64
                    maxProtectionTime:
                      default: 30m
                      description: A duration. Once a PodDisruptionBudget has kept a team from its share for this long, the preemptible pods that it protects are deleted.
                      type: string
                      maxLength: 64
                    keepFree:
                      description: What a loan must leave free in the pool, so that firm pods start at once.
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
                  required:
                    - pool
                metering:
                  description: Records who used how many hours. By itself it limits nothing.
                  type: object
                  properties:
                    timeZone:
                      default: UTC
                      description: An IANA name. It decides where days and periods begin.
                      type: string
                      maxLength: 64
                    currency:
                      description: A label for prices.
                      type: string
                      maxLength: 16
                    hourlyPrice:
                      description: For a model that has no price of its own.
                      type: string
                      pattern: ^[0-9]{1,12}(\.[0-9]{1,9})?$
                    budget:
                      description: Registers the type PROFILE/hours. A grant of it gives that many in each period.
                      type: object
                      properties:
                        consumer:
                          type: string
                          maxLength: 63
                          description: The kind of the consumer that has the budget.
                        period:
                          type: string
                          enum:
                            - Week
                            - Month
                            - Quarter
                            - Year
                          description: How often it renews. A week starts on Monday.
                      required:
                        - consumer
                        - period
                limitMemory:
                  default: false
                  description: Registers the type PROFILE/memory.
                  type: boolean
                tolerations:
                  description: Added to pods that use these devices.
                  maxItems: 32
                  type: array
                  items:
                    type: object
                    properties:
                      key:
                        type: string
                        pattern: ^([a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*\/)?[A-Za-z0-9]([-A-Za-z0-9_.]{0,61}[A-Za-z0-9])?$
                      operator:
                        type: string
                        enum:
                          - Exists
                          - Equal
                      value:
                        type: string
                        pattern: ^([A-Za-z0-9]([-A-Za-z0-9_.]{0,61}[A-Za-z0-9])?)?$
                      effect:
                        type: string
                        enum:
                          - NoSchedule
                          - PreferNoSchedule
                          - NoExecute
                      tolerationSeconds:
                        type: integer
                        minimum: -9007199254740991
                        maximum: 9007199254740991
                numaAttribute:
                  default: resource.kubernetes.io/numaNode
                  description: The DRA attribute that holds a device's NUMA node.
                  type: string
                  pattern: ^[a-z0-9][-a-z0-9.]*\/[A-Za-z_][A-Za-z0-9_]*$
                modelLabel:
                  description: The node label that names a node's model.
                  type: string
                  pattern: ^([a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*\/)?[A-Za-z0-9]([-A-Za-z0-9_.]{0,61}[A-Za-z0-9])?$
                models:
                  description: A device's model is the first entry that matches.
                  maxItems: 24
                  type: array
                  items:
                    type: object
                    properties:
                      name:
                        type: string
                        pattern: ^[a-z0-9]([-a-z0-9.]{0,61}[a-z0-9])?$
                      limited:
                        default: false
                        description: Registers the type PROFILE/NAME, which then needs a grant.
                        type: boolean
                      weight:
                        description: What one device counts as in the profile's total, such as 250m; 1 if unset. With a weight, a DRA share counts as its part of that.
                        anyOf:
                          - type: integer
                          - type: string
                        minimum: 0
                        maximum: 9007199254740991
                        pattern: ^\+?([0-9]{1,30}(\.[0-9]{0,30})?|\.[0-9]{1,30})([numkMGTPE]|[KMGTPE]i)?$
                        x-kubernetes-int-or-string: true
                      memory:
                        description: "The memory of one device, as pods ask for it: of one slice, for a sliced GPU."
                        anyOf:
                          - type: integer
                          - type: string
                        minimum: 0
                        maximum: 9007199254740991
                        pattern: ^\+?([0-9]{1,30}(\.[0-9]{0,30})?|\.[0-9]{1,30})([numkMGTPE]|[KMGTPE]i)?$
                        x-kubernetes-int-or-string: true
                      hourlyPrice:
                        description: 'With metering: the price of one device for an hour, such as "2.50".'
                        type: string
                        pattern: ^[0-9]{1,12}(\.[0-9]{1,9})?$
                      labelValues:
                        description: Values of modelLabel on its nodes.
                        maxItems: 32
                        type: array
                        items:
                          type: string
                          maxLength: 253
                          pattern: ^([A-Za-z0-9]([-A-Za-z0-9_.]{0,61}[A-Za-z0-9])?)?$
                      extendedResource:
                        description: The resource name that means this model.
                        type: string
                        maxLength: 253
                      attributes:
                        description: DRA attributes, as DOMAIN/NAME, compared with the value's string form.
                        type: object
                        additionalProperties:
                          anyOf:
                            - type: integer
                            - type: string
                          minimum: -9007199254740991
                          maximum: 9007199254740991
                          x-kubernetes-int-or-string: true
                    required:
                      - name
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
                failedObjects:
                  description: Stored objects on which an expression fails. They cost nothing.
                  type: integer
                  minimum: -9007199254740991
                  maximum: 9007199254740991
                unattributed:
                  description: What is in use and has no consumer, because a template fails on its namespace. The first 100.
                  type: array
                  items:
                    type: object
                    properties:
                      namespace:
                        type: string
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
                      message:
                        type: string
                    required:
                      - namespace
                      - resourceType
                      - amount
                      - message
                nodePool:
                  description: What an enforcing profile takes its nodes to be, and why.
                  type: object
                  properties:
                    inEffect:
                      type: string
                      enum:
                        - Fixed
                        - Autoscaled
                        - Unknown
                      description: Under Unknown, as under Autoscaled, the queue does not wait for nodes.
                    reason:
                      type: string
                      enum:
                        - Stated
                        - NoAutoscalerSeen
                        - AutoscalerSeen
                        - CannotLook
                    message:
                      type: string
                  required:
                    - inEffect
                    - reason
                    - message
                ungoverned:
                  description: The namespaces that hold its devices and that it does not govern, so that nobody pays. Amounts can be a minute old.
                  type: object
                  properties:
                    amount:
                      anyOf:
                        - type: integer
                        - type: string
                      description: What they hold together, as the profile's total would count it.
                      minimum: 0
                      maximum: 9007199254740991
                      pattern: ^\+?([0-9]{1,30}(\.[0-9]{0,30})?|\.[0-9]{1,30})([numkMGTPE]|[KMGTPE]i)?$
                      x-kubernetes-int-or-string: true
                    namespaceCount:
                      type: integer
                      minimum: -9007199254740991
                      maximum: 9007199254740991
                    namespaces:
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
                      description: The 100 that hold most.
                  required:
                    - amount
                    - namespaceCount
                    - namespaces
