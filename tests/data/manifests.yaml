# One of each thing that the API server or a controller fills in.
apiVersion: v1
kind: Namespace
metadata: {name: inputs}
---
apiVersion: v1
kind: Node
metadata: {name: plain, labels: {disk: ssd}}
status: {capacity: {cpu: 4, memory: 8Gi, pods: 110}}
---
apiVersion: v1
kind: Node
metadata: {name: tainted, labels: {disk: ssd}}
spec: {taints: [{key: dedicated, effect: NoSchedule}]}
status: {capacity: {cpu: 4, pods: 110}, allocatable: {cpu: 3, pods: 100}}
---
apiVersion: v1
kind: Node
metadata: {name: cordoned, labels: {disk: ssd}}
spec: {unschedulable: yes, taints: [{key: node.kubernetes.io/unschedulable, effect: NoSchedule}]}
---
apiVersion: v1
kind: Node
metadata: {name: unlabelled}
---
apiVersion: scheduling.k8s.io/v1
kind: PriorityClass
metadata: {name: inputs-usual}
value: 010
globalDefault: on
---
apiVersion: scheduling.k8s.io/v1
kind: PriorityClass
metadata: {name: inputs-polite}
value: 1_000
preemptionPolicy: Never
---
apiVersion: node.k8s.io/v1
kind: RuntimeClass
metadata: {name: inputs-vm}
handler: vm
overhead: {podFixed: {cpu: 250m}}
scheduling: {nodeSelector: {vm: "yes"}, tolerations: [{key: vm, operator: Exists}]}
---
apiVersion: v1
kind: LimitRange
metadata: {name: limits, namespace: inputs}
spec:
  limits: [{type: Container, defaultRequest: {cpu: 50m}, default: {memory: 64Mi}, min: {cpu: 1m}}]
---
apiVersion: storage.k8s.io/v1
kind: StorageClass
metadata: {name: usual, annotations: {storageclass.kubernetes.io/is-default-class: "true"}}
provisioner: disks.example.com
---
apiVersion: v1
kind: PersistentVolumeClaim
metadata: {name: classless}
spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}}
---
apiVersion: v1
kind: PersistentVolumeClaim
metadata: {name: static}
spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}, storageClassName: ""}
---
apiVersion: resource.k8s.io/v1
kind: ResourceClaim
metadata: {name: gpu}
spec:
  devices:
    requests:
    - {name: one, exactly: {deviceClassName: gpu}}
    - {name: any, firstAvailable: [{name: all, deviceClassName: gpu, allocationMode: All}]}
---
apiVersion: v1
kind: Pod
metadata: {name: limits-only, labels: null}
spec:
  hostNetwork: Yes
  priorityClassName: system-node-critical
  tolerations: [{operator: Exists}]
  initContainers: [{name: init, image: app, resources: {limits: {cpu: 3}}}]
  containers:
  - &container {name: main, image: app, resources: {limits: {cpu: 0.5, memory: 1e9}}}
  - <<: *container
    name: second
    ports: [{containerPort: 0x50}]
    resources: {limits: {memory: 1Gi}, requests: {cpu: 100u, memory: 0}}
---
apiVersion: v1
kind: Pod
metadata: {name: pod-level}
spec:
  priorityClassName: inputs-polite
  resources: {limits: {cpu: 2, memory: 1Gi}}
  containers: [{name: main, image: app, resources: {requests: {cpu: 300m}}}]
---
apiVersion: v1
kind: Pod
metadata: {name: pod-level, namespace: inputs}
spec:
  resources: {limits: {cpu: 2, memory: 1Gi}}
  containers: [{name: main, image: app}]
---
apiVersion: v1
kind: Pod
metadata: {name: limited, namespace: inputs, labels: {app: a, tenant: t, date: 2001-01-01}}
spec:
  runtimeClassName: inputs-vm
  tolerations: [{key: node.kubernetes.io/not-ready, operator: Exists}]
  containers: [{name: main, image: app}, {name: second, image: app, resources: {limits: {cpu: 1}}}]
  topologySpreadConstraints:
  - {maxSkew: 1, topologyKey: zone, whenUnsatisfiable: DoNotSchedule, labelSelector: {}, matchLabelKeys: [app, absent]}
  affinity:
    podAntiAffinity:
      requiredDuringSchedulingIgnoredDuringExecution:
      - {topologyKey: zone, labelSelector: {}, matchLabelKeys: [app], mismatchLabelKeys: [tenant]}
      preferredDuringSchedulingIgnoredDuringExecution:
      - {weight: 1, podAffinityTerm: {topologyKey: zone, labelSelector: {}, matchLabelKeys: [app]}}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata: {name: web, namespace: inputs}
spec: {maxUnavailable: 50%, selector: {matchLabels: {app: web}}}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: web, namespace: inputs}
spec:
  replicas: 2
  selector: {matchLabels: {app: web}}
  template:
    metadata: {labels: {app: web}, annotations: {berth.scheduler/duration: 1m}}
    spec: {containers: [{name: main, image: app, resources: {limits: {cpu: 1}}}]}
---
apiVersion: v1
kind: ReplicationController
metadata: {name: old, namespace: inputs}
spec:
  template:
    metadata: {labels: {app: old}}
    spec: {containers: [{name: main, image: app}]}
---
apiVersion: apps/v1
kind: StatefulSet
metadata: {name: db, namespace: inputs}
spec:
  replicas: 2
  ordinals: {start: 3}
  podManagementPolicy: Parallel
  selector: {matchLabels: {app: db}}
  template:
    metadata: {labels: {app: db}}
    spec: {containers: [{name: main, image: app}], volumes: [{name: data, emptyDir: {}}, {name: tmp, emptyDir: {}}]}
  volumeClaimTemplates:
  - metadata: {name: data, labels: {tier: fast}}
    spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}}
---
apiVersion: batch/v1
kind: Job
metadata: {name: indexed, namespace: inputs}
spec:
  parallelism: 5
  completions: 2
  completionMode: Indexed
  template:
    spec: {restartPolicy: Never, containers: [{name: main, image: app}]}
---
apiVersion: apps/v1
kind: DaemonSet
metadata: {name: agent, namespace: inputs}
spec:
  selector: {matchLabels: {app: agent}}
  template:
    metadata: {labels: {app: agent}}
    spec: {hostNetwork: true, nodeSelector: {disk: ssd}, containers: [{name: main, image: app}]}
