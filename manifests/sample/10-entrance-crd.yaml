# Stands in for a kind that a Helm chart would install between the phases.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: entrances.sample.eksapply.io
spec:
  group: sample.eksapply.io
  scope: Namespaced
  names: {kind: Entrance, plural: entrances}
  versions:
    - name: v1
      served: true
      storage: true
      schema:
        openAPIV3Schema:
          type: object
          properties:
            spec:
              type: object
              required: [service]
              properties:
                service: {type: string}
                host: {type: string}
