# Made by `npm run generate`. Change the source, not this file.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: quotasummaries.berth.dev
spec:
  group: berth.dev
  scope: Namespaced
  names:
    kind: QuotaSummary
    plural: quotasummaries
    singular: quotasummary
    shortNames:
      - qsummary
    categories:
      - berth
  versions:
    - name: v1alpha1
      served: true
      storage: true
      additionalPrinterColumns:
        - type: string
          name: Usage
          jsonPath: .status.brief
        - type: integer
          name: Waiting
          jsonPath: .status.waitingCount
        - type: integer
          name: Incomplete
          jsonPath: .status.incompleteCount
        - type: date
          name: Updated
          jsonPath: .status.asOf
        - type: date
          name: Age
          jsonPath: .metadata.creationTimestamp
      schema:
        openAPIV3Schema:
          type: object
          description: A namespace's limits, waiting pods, incomplete groups and recent jobs under the DeviceProfile of this name, for the `view` role to read. Written by Berth alone.
          properties:
            apiVersion:
              type: string
            kind:
              type: string
            metadata:
              type: object
            spec:
              type: object
              default: {}
            status:
              type: object
              properties:
                asOf:
                  type: string
                  format: date-time
                  description: When it was written.
                brief:
                  type: string
                  description: The usage in one line, for kubectl.
                usage:
                  type: array
                  items:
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
                        description: Who pays. The name `*` stands for any user who has no grant of their own.
                      resourceType:
                        type: string
                        minLength: 1
                        maxLength: 320
                        description: The name of a DeviceProfile or ResourceRegistration, or PROFILE/ and then a model, memory, preemptible or hours.
                      used:
                        anyOf:
                          - type: integer
                          - type: string
                        description: By the consumer, in every namespace.
                        minimum: 0
                        maximum: 9007199254740991
                        pattern: ^\+?([0-9]{1,30}(\.[0-9]{0,30})?|\.[0-9]{1,30})([numkMGTPE]|[KMGTPE]i)?$
                        x-kubernetes-int-or-string: true
                      limit:
                        anyOf:
                          - type: integer
                          - type: string
                        minimum: 0
                        maximum: 9007199254740991
                        pattern: ^\+?([0-9]{1,30}(\.[0-9]{0,30})?|\.[0-9]{1,30})([numkMGTPE]|[KMGTPE]i)?$
                        x-kubernetes-int-or-string: true
                      isDefault:
                        description: Whether the limit comes from default grants alone.
                        type: boolean
                      use:
                        description: "For a team or department under `sharing`: what its firm and preemptible pods hold together."
                        anyOf:
                          - type: integer
                          - type: string
                        minimum: 0
                        maximum: 9007199254740991
                        pattern: ^\+?([0-9]{1,30}(\.[0-9]{0,30})?|\.[0-9]{1,30})([numkMGTPE]|[KMGTPE]i)?$
                        x-kubernetes-int-or-string: true
                      pastHours:
                        description: "For those, in the profile's total: their past use at `asOf`, in device hours."
                        type: number
                      renews:
                        description: "For a budget of hours: when its next period begins."
                        type: string
                        format: date-time
                    required:
                      - consumer
                      - resourceType
                      - used
                      - limit
                sharing:
                  description: Set if the profile lends.
                  type: object
                  properties:
                    pool:
                      type: string
                      description: The kind of the consumer that lends.
                    shares:
                      type: array
                      items:
                        type: string
                      description: The kinds of the consumers that have a share, the team's first.
                    halfLife:
                      type: string
                      description: As in the profile.
                    minRunTime:
                      type: string
                      description: As in the profile.
                    keepFree:
                      description: As in the profile.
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
                    - shares
                    - halfLife
                    - minRunTime
                waitingCount:
                  type: integer
                  minimum: -9007199254740991
                  maximum: 9007199254740991
                  description: How many pods and groups wait.
                waiting:
                  type: array
                  items:
                    type: object
                    properties:
                      kind:
                        type: string
                      name:
                        type: string
                      pods:
                        type: integer
                        minimum: -9007199254740991
                        maximum: 9007199254740991
                      position:
                        type: integer
                        minimum: -9007199254740991
                        maximum: 9007199254740991
                        description: Its place, from 1, in its team's line.
                      line:
                        description: The bucket whose line that is.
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
                      cost:
                        type: array
                        items:
                          type: object
                          properties:
                            consumers:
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
                                    maxLength: 253
                                required:
                                  - kind
                                  - name
                                description: "Who pays. An opaque pair: no such object need exist."
                            amounts:
                              type: object
                              additionalProperties:
                                anyOf:
                                  - type: integer
                                  - type: string
                                minimum: 0
                                maximum: 9007199254740991
                                pattern: ^\+?([0-9]{1,30}(\.[0-9]{0,30})?|\.[0-9]{1,30})([numkMGTPE]|[KMGTPE]i)?$
                                x-kubernetes-int-or-string: true
                              description: What each of them pays, by resource type.
                          required:
                            - consumers
                            - amounts
                        description: The most that it will cost, in every bucket.
                      expectedStart:
                        description: When it is expected to be released, by the time limits of other pods. A time that has passed means that it is due.
                        type: string
                        format: date-time
                      noEstimate:
                        description: "Why one that waits for room has no `expectedStart`: `NoTimeLimit` or `NotAtFront`. A later release may add codes."
                        type: string
                      amount:
                        anyOf:
                          - type: integer
                          - type: string
                        description: The most that it will cost in the profile's total.
                        minimum: 0
                        maximum: 9007199254740991
                        pattern: ^\+?([0-9]{1,30}(\.[0-9]{0,30})?|\.[0-9]{1,30})([numkMGTPE]|[KMGTPE]i)?$
                        x-kubernetes-int-or-string: true
                      users:
                        description: The consumers that it will pay into as its user.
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
                              maxLength: 253
                          required:
                            - kind
                            - name
                          description: "Who pays. An opaque pair: no such object need exist."
                      code:
                        description: Why it waits, for programs, such as `LacksQuota`. A later release may add codes.
                        type: string
                      obstacle:
                        description: Why nothing is evicted for it, for programs, such as `MinRunTime`.
                        type: string
                      cause:
                        type: string
                        description: A digest that changes when the cause does, and not when only its figures do.
                      reason:
                        type: string
                        description: Why it waits, for people.
                    required:
                      - kind
                      - name
                      - pods
                      - position
                      - amount
                      - reason
                  description: The first 50.
                incompleteCount:
                  description: How many started groups have fewer running pods than they need.
                  type: integer
                  minimum: -9007199254740991
                  maximum: 9007199254740991
                incomplete:
                  description: The 50 that have been so for longest.
                  type: array
                  items:
                    type: object
                    properties:
                      kind:
                        type: string
                      name:
                        type: string
                      running:
                        type: integer
                        minimum: -9007199254740991
                        maximum: 9007199254740991
                        description: How many of its pods are running or have succeeded.
                      minimum:
                        type: integer
                        minimum: -9007199254740991
                        maximum: 9007199254740991
                        description: How many it needs.
                      consumers:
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
                              maxLength: 253
                          required:
                            - kind
                            - name
                          description: "Who pays. An opaque pair: no such object need exist."
                        description: Whose quota it holds.
                      code:
                        type: string
                        description: What is wrong, for programs, such as `PodFailing`. A later release may add codes.
                      cause:
                        type: string
                        description: A digest that changes when the cause does, and not when only its figures do.
                      pod:
                        description: A pod that does not run, if that pod exists.
                        type: string
                      reason:
                        type: string
                        description: What is wrong, for people.
                      since:
                        type: string
                        format: date-time
                        description: When it became incomplete.
                      takenBackFrom:
                        description: The earliest that Berth may take it back, if it may.
                        type: string
                        format: date-time
                    required:
                      - kind
                      - name
                      - running
                      - minimum
                      - consumers
                      - code
                      - cause
                      - reason
                      - since
                devices:
                  description: Which devices are the profile's, for `berth jobs`.
                  type: object
                  properties:
                    extendedResources:
                      description: As in the profile.
                      type: array
                      items:
                        type: string
                    deviceClasses:
                      description: As in the profile.
                      type: array
                      items:
                        type: string
                    drivers:
                      description: As in the profile.
                      type: array
                      items:
                        type: string
                recent:
                  description: The last 50 pods and groups to end, newest first, as `berth jobs -o json` has them.
                  type: array
                  items:
                    type: object
                    properties:
                      namespace:
                        type: string
                      kind:
                        type: string
                        description: That of its workload, or else `Group` or `Pod`.
                      name:
                        type: string
                      user:
                        type: string
                      pods:
                        type: integer
                        minimum: -9007199254740991
                        maximum: 9007199254740991
                        description: How many of its pods use devices.
                      gpus:
                        type: integer
                        minimum: -9007199254740991
                        maximum: 9007199254740991
                        description: The devices of all its pods together.
                      model:
                        description: The one model that it ran on, or else could have.
                        type: string
                      priority:
                        description: Its `berth.dev/priority`.
                        type: integer
                        minimum: -9007199254740991
                        maximum: 9007199254740991
                      preemptible:
                        type: boolean
                      timeLimit:
                        description: In seconds.
                        type: integer
                        minimum: -9007199254740991
                        maximum: 9007199254740991
                      submitted:
                        type: string
                        format: date-time
                      started:
                        type: string
                        format: date-time
                      duration:
                        description: In seconds, from `started` until it ended.
                        type: integer
                        minimum: -9007199254740991
                        maximum: 9007199254740991
                      outcome:
                        type: string
                        enum:
                          - Waiting
                          - Running
                          - Succeeded
                          - Failed
                          - Deleted
                          - Evicted
                      reason:
                        description: Why it waits, or why it ended as it did.
                        type: string
                      ended:
                        type: string
                        format: date-time
                    required:
                      - namespace
                      - kind
                      - name
                      - pods
                      - gpus
                      - preemptible
                      - submitted
                      - outcome
              required:
                - asOf
                - brief
                - usage
                - waitingCount
                - waiting
