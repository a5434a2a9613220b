# Made by `npm run generate`. Change the source, not this file.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: pastuserecords.berth.dev
spec:
  group: berth.dev
  scope: Cluster
  names:
    kind: PastUseRecord
    plural: pastuserecords
    singular: pastuserecord
    shortNames:
      - qpast
  versions:
    - name: v1alpha1
      served: true
      storage: true
      additionalPrinterColumns:
        - type: date
          name: Updated
          jsonPath: .spec.asOf
        - type: date
          name: Age
          jsonPath: .metadata.creationTimestamp
      schema:
        openAPIV3Schema:
          type: object
          description: The past use of each team and department under the DeviceProfile of this name, for the next leader and for `berth usage`. Written by Berth alone.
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
                asOf:
                  type: string
                  format: date-time
                  description: The moment that the figures are for.
                shares:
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
                      pastSeconds:
                        type: integer
                        minimum: 0
                        maximum: 9007199254740991
                        description: Its past use, in device seconds.
                      use:
                        description: What its firm and preemptible pods held together, unless that was 0.
                        anyOf:
                          - type: integer
                          - type: string
                        minimum: 0
                        maximum: 9007199254740991
                        pattern: ^\+?([0-9]{1,30}(\.[0-9]{0,30})?|\.[0-9]{1,30})([numkMGTPE]|[KMGTPE]i)?$
                        x-kubernetes-int-or-string: true
                    required:
                      - kind
                      - name
                      - pastSeconds
                  description: The largest first, as many as fit in 512 KiB.
              required:
                - asOf
                - shares
