apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: placementpolicies.berth.scheduler
  labels:
    app.kubernetes.io/name: berth
spec:
  group: berth.scheduler
  scope: Namespaced
  names:
    kind: PlacementPolicy
    plural: placementpolicies
    singular: placementpolicy
  versions:
    - name: v1alpha1
      served: true
      storage: true
      subresources:
        status: {}
      additionalPrinterColumns:
        - {name: Accepted, type: string, jsonPath: '.status.conditions[?(@.type=="Accepted")].status'}
        - {name: Revision, type: integer, jsonPath: .status.revision}
        - {name: In Force, type: string, jsonPath: .status.summary}
        - {name: Age, type: date, jsonPath: .metadata.creationTimestamp}
        - {name: Message, type: string, priority: 1, jsonPath: '.status.conditions[?(@.type=="Accepted")].message'}
      schema:
        openAPIV3Schema:
          description: Soft wishes about where Berth places the pods that it selects.
          type: object
          required: [spec]
          properties:
            apiVersion: {type: string}
            kind: {type: string}
            metadata: {type: object}
            spec:
              type: object
              required: [podSelector]
              x-kubernetes-validations:
                - rule: has(self.hint) != has(self.rules)
                  message: give either a hint or rules
              properties:
                podSelector:
                  description: Pods of this namespace, by label. {} selects them all.
                  type: object
                  properties:
                    matchLabels:
                      type: object
                      maxProperties: 32
                      additionalProperties: {type: string, maxLength: 63}
                    matchExpressions:
                      type: array
                      maxItems: 32
                      items:
                        type: object
                        required: [key, operator]
                        x-kubernetes-validations:
                          - rule: (self.operator in ['In', 'NotIn']) == has(self.values)
                            message: In and NotIn need values, and the other operators take none
                        properties:
                          key: {type: string, minLength: 1, maxLength: 317}
                          operator: {type: string, enum: [In, NotIn, Exists, DoesNotExist]}
                          values:
                            type: array
                            minItems: 1
                            maxItems: 64
                            items: {type: string, maxLength: 63}
                hint:
                  description: The wishes, in plain English or Chinese.
                  type: string
                  minLength: 1
                  maxLength: 500
                rules:
                  description: The wishes, as rules.
                  type: array
                  minItems: 1
                  maxItems: 16
                  items:
                    type: object
                    required: [action]
                    properties:
                      action:
                        type: string
                        enum: [near, away, spread, together, cap, floor, alone, prefer, avoid, order, split, balance, pack, cheap]
                      workload: {description: For near and away., type: string, maxLength: 63}
                      namespace: {description: "The workload's, if it is another.", type: string, maxLength: 63}
                      level:
                        description: For near, away, spread, together, cap and floor. Left out, it is node.
                        type: string
                        enum: [node, rack, zone, region]
                      label: &label {description: A label of nodes., type: string, maxLength: 317}
                      values: &values
                        description: Of the label. A * stands for any text.
                        type: array
                        maxItems: 64
                        items: {type: string, maxLength: 63}
                      where:
                        description: Further conditions on the same nodes.
                        type: array
                        maxItems: 8
                        items:
                          type: object
                          properties: {label: *label, values: *values}
                      choices:
                        description: For order, best first, and for split.
                        type: array
                        maxItems: 8
                        items:
                          type: object
                          properties:
                            label: *label
                            values: *values
                            count: {description: Replicas that go here first., type: integer, minimum: 1}
                            share: {description: A weight for the other replicas., type: integer, minimum: 1}
                      count: {description: For cap and floor., type: integer, minimum: 1}
                      percent: {description: For cap and floor., type: integer, minimum: 1, maximum: 99}
                      strength: {type: string, enum: [weak, strong]}
            status:
              type: object
              properties:
                observedGeneration: {type: integer, format: int64}
                conditions:
                  description: Accepted says whether the spec was understood, and if not, why.
                  type: array
                  maxItems: 8
                  x-kubernetes-list-type: map
                  x-kubernetes-list-map-keys: [type]
                  items:
                    type: object
                    required: [type, status]
                    properties:
                      type: {type: string, maxLength: 316}
                      status: {type: string, enum: ["True", "False", Unknown]}
                      reason: {type: string, maxLength: 128}
                      message: {type: string, maxLength: 1024}
                      observedGeneration: {type: integer, format: int64}
                      lastTransitionTime: {type: string, format: date-time}
                revision: {description: The revision in force., type: integer, format: int64}
                summary: {description: "The rules in force, in words.", type: string}
                rules: &understood
                  description: The rules that were understood.
                  type: array
                  items:
                    type: object
                    required: [action]
                    properties:
                      action: {type: string}
                      workload: {type: string}
                      level: {type: string}
                      label: {type: string}
                      values: {type: array, items: {type: string}}
                      strength: {type: string}
                      namespace: {type: string}
                      where: &nodes
                        type: array
                        items:
                          type: object
                          properties:
                            label: {type: string}
                            values: {type: array, items: {type: string}}
                            count: {type: integer}
                            share: {type: integer}
                      choices: *nodes
                      count: {type: integer}
                      percent: {type: integer}
                revisions:
                  description: The last specs that were accepted. The first is in force.
                  type: array
                  maxItems: 5
                  items:
                    type: object
                    required: [revision, spec, rules]
                    properties:
                      revision: {type: integer, format: int64}
                      acceptedAt: {type: string, format: date-time}
                      spec:
                        description: A copy of the policy's spec.
                        type: object
                        x-kubernetes-preserve-unknown-fields: true
                      rules: *understood
