apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: rebalanceplans.berth.scheduler
  labels:
    app.kubernetes.io/name: berth
spec:
  group: berth.scheduler
  scope: Cluster
  names:
    kind: RebalancePlan
    plural: rebalanceplans
    singular: rebalanceplan
  versions:
    - name: v1alpha1
      served: true
      storage: true
      subresources:
        status: {}
      additionalPrinterColumns:
        - {name: Goal, type: string, jsonPath: .spec.request.goal}
        - {name: Phase, type: string, jsonPath: .status.phase}
        - {name: Wave, type: integer, jsonPath: .status.wave}
        - {name: Moved, type: integer, jsonPath: .status.moved}
        - {name: Remaining, type: integer, jsonPath: .status.remaining}
        - {name: Age, type: date, jsonPath: .metadata.creationTimestamp}
        - {name: Message, type: string, priority: 1, jsonPath: .status.message}
      schema:
        openAPIV3Schema:
          description: Moves of running pods for Berth to carry out. Deleting it stops them.
          type: object
          required: [spec]
          properties:
            apiVersion: {type: string}
            kind: {type: string}
            metadata: {type: object}
            spec:
              type: object
              required: [request]
              x-kubernetes-validations:
                - rule: self == oldSelf
                  message: a plan cannot be changed. Delete it, and create another
              properties:
                schedulerName:
                  description: The profile whose daemon carries it out.
                  type: string
                  default: berth
                request:
                  description: What is asked for. The fields are the flags of berth rebalance.
                  type: object
                  required: [goal]
                  properties:
                    goal: {type: string, enum: [pack, spread, defragment, load, drain, policy]}
                    nodes: &names {type: array, items: {type: string}}
                    namespaces: *names
                    pod: {type: string}
                    policy:
                      description: For the goal policy, a DeschedulerPolicy.
                      type: object
                      x-kubernetes-preserve-unknown-fields: true
                    thresholds:
                      description: When a node is hot.
                      type: object
                      properties:
                        cpu: &percent {type: number, minimum: 1, maximum: 100}
                        memory: *percent
                        cpuAboveMean: *percent
                        memoryAboveMean: *percent
                        throttling: *percent
                        diskPressureSeconds: {type: integer, minimum: 0, maximum: 10000000}
                    hotForSeconds: {type: integer, minimum: 0, maximum: 86400}
                    allow:
                      type: array
                      items:
                        type: string
                        enum: [LocalStorage, SystemCritical, Jobs, OtherControllers, OnlyReplica, Unsettled]
                    maxMoves: &count {type: integer, minimum: 1}
                    maxMovesPerWave: *count
                    perWorkload: *count
                    minPodAgeSeconds: &seconds {type: integer, minimum: 0, maximum: 10000000}
                    timeoutSeconds: *seconds
                    keepEmptySeconds: *seconds
                course: &course
                  description: The moves. The daemon checks each again, and plans if there are none.
                  type: object
                  properties:
                    moves:
                      type: array
                      maxItems: 1000
                      items: &move
                        type: object
                        required: [pod, uid, from, to, wave]
                        properties:
                          pod: {type: string}
                          uid: {type: string}
                          from: {type: string}
                          to: {type: string}
                          wave: {type: integer}
                          reason: {type: string}
                          purpose: {type: string}
                    empties: *names
                    rooms:
                      type: array
                      items:
                        type: object
                        required: [pod, uid, node]
                        properties:
                          pod: {type: string}
                          uid: {type: string}
                          node: {type: string}
                          purpose: {type: string}
            status:
              type: object
              default: {phase: Pending}
              properties:
                phase: {type: string, enum: [Pending, Running, Succeeded, Stopped]}
                message: {type: string}
                wave: {type: integer}
                moved: {type: integer}
                remaining: {type: integer}
                replans: {type: integer}
                course: *course
                underWay:
                  description: The moves whose destinations are held. A new leader resumes them.
                  type: array
                  items:
                    type: object
                    required: [move, beganAt, deadline, workload, owner]
                    properties:
                      move: *move
                      beganAt: {type: number}
                      deadline: {type: number}
                      workload: {type: string}
                      owner: {type: string}
                      requests: {type: object, additionalProperties: {type: integer}}
                      priority: {type: integer}
                      wasReady: {type: boolean}
                      newest: {type: string}
                      peers: {type: array, items: {type: integer}}
                emptied: *names
                keepEmptyUntil: {type: number}
