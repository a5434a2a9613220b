# Made by `npm run generate`. Change the source, not this file.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: jobrecords.berth.dev
spec:
  group: berth.dev
  scope: Cluster
  names:
    kind: JobRecord
    plural: jobrecords
    singular: jobrecord
    shortNames:
      - qjobs
  versions:
    - name: v1alpha1
      served: true
      storage: true
      additionalPrinterColumns:
        - type: integer
          name: Version
          jsonPath: .spec.version
        - type: integer
          name: Rows
          jsonPath: .spec.rowCount
        - type: date
          name: Age
          jsonPath: .metadata.creationTimestamp
      schema:
        openAPIV3Schema:
          type: object
          description: A part of the history of the pods and groups that have ended, which `berth jobs` reads. Written by Berth alone.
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
                version:
                  type: integer
                  minimum: -9007199254740991
                  maximum: 9007199254740991
                  description: The format of `data`. A release leaves alone one that it does not know.
                rowCount:
                  description: How many rows it has.
                  type: integer
                  minimum: -9007199254740991
                  maximum: 9007199254740991
                data:
                  description: "The rows, and what is missing among them: JSON, in gzip, in base64."
                  type: string
              required:
                - version
