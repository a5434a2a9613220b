# Made by `npm run generate`. Change the source, not this file.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: usagerecords.berth.dev
spec:
  group: berth.dev
  scope: Cluster
  names:
    kind: UsageRecord
    plural: usagerecords
    singular: usagerecord
    shortNames:
      - qrecord
  versions:
    - name: v1alpha1
      served: true
      storage: true
      additionalPrinterColumns:
        - type: string
          name: Counted-Until
          jsonPath: .spec.countedUntil
        - type: date
          name: Age
          jsonPath: .metadata.creationTimestamp
      schema:
        openAPIV3Schema:
          type: object
          description: A part of one month's daily totals of device use, which `berth report` reads. Written by Berth alone.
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
                countedUntil:
                  type: string
                  format: date-time
                  description: Use before this has been counted.
                rows:
                  description: "The totals: JSON, in gzip, in base64."
                  type: string
                progress:
                  description: Only in the record named `progress`.
                  type: object
                  properties:
                    since:
                      type: string
                      format: date-time
                      description: When metering began.
                    keptSince:
                      type: string
                      format: date-time
                      description: Older records have been deleted.
                    profiles:
                      type: array
                      items:
                        type: object
                        properties:
                          name:
                            type: string
                          timeZone:
                            type: string
                        required:
                          - name
                          - timeZone
                      description: The profiles that were metered at countedUntil.
                    stopped:
                      description: The profiles that were metered once, and are not now.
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
                    consumerKinds:
                      type: array
                      items:
                        type: string
                      description: The kinds of consumer that those profiles have ever had.
                    gaps:
                      type: array
                      items:
                        type: object
                        properties:
                          from:
                            type: string
                            format: date-time
                          to:
                            type: string
                            format: date-time
                          reason:
                            type: string
                            enum:
                              - NotWatching
                              - MeteringOff
                              - ClockWentBack
                              - RecordsLost
                          profile:
                            description: Set if the gap is in the use of one profile only.
                            type: string
                        required:
                          - from
                          - to
                          - reason
                      description: The times in which use may have been missed.
                    spent:
                      description: The hours spent of each budget, encoded as rows are.
                      type: string
                    records:
                      description: The names of the other records, encoded as rows are.
                      type: string
                  required:
                    - since
                    - keptSince
                    - profiles
                    - consumerKinds
                    - gaps
              required:
                - countedUntil
