image:
  # No image is published. Build the Dockerfile, then push it or load it on to the nodes.
  repository: localhost/berth
  # Defaults to the chart's appVersion.
  tag: ""
  pullPolicy: IfNotPresent
  pullSecrets: []

# A KubeSchedulerConfiguration: its fields, or a whole file with `--set-file config=FILE`.
# With no profiles there is one, named "berth". Name one "default-scheduler" to replace
# kube-scheduler.
config:

# How changes reach the pods. "watch" follows the ConfigMap through the API server, at once.
# "volume" mounts it, which needs no permission but waits for the kubelet.
configSource: watch

# The name of a scheduler to shadow, such as default-scheduler. Berth then schedules nothing and
# may only read. It runs as one pod, with no PriorityClass of its own.
shadow: ""

# Give Berth the new pods of each namespace that has the label berth.scheduler/scheduler-name=berth,
# or the name of another of its profiles. It needs the API MutatingAdmissionPolicy.
capture: false

# One leads and the others stand by. With shards, this many for each.
replicas: 2

# Several Berths, each with its own scheduler name, Lease and nodes.
sharding:
  # The node label whose value says which pool a node is in.
  nodeLabel: ""
  shards: []
  # - name: gpu             # schedules as "berth-gpu"
  #   pools: [a100, h100]
  #   config: {}            # optional, in place of `config` above
  # - name: general         # with no pools, it has every other node

hints:
  # Your own words for placement hints. They go in the ConfigMap kube-system/berth-hint-terms, or
  # in the one that the termsConfigMap of Hints names. It stays after `helm uninstall`.
  terms: {}
  #   the ledger: {workload: postgres}
  #   fast disks: {label: example.com/disk, values: [nvme]}
  #   hall: {level: rack}

priorityClass:
  # The name of one that exists, such as system-cluster-critical. If empty, the chart makes its own.
  existing: ""
  value: 1000000000

# There are no limits: a throttled leader can lose its Lease, and memory grows with the cluster.
resources:
  requests:
    cpu: 500m
    memory: 512Mi

# A kubernetes.io/tls Secret to serve with. For the ServiceMonitor, it must name the Service, as in
# berth.kube-system.svc. If empty, the chart makes one when `metrics` has readers or a
# ServiceMonitor, and otherwise each pod signs its own certificate.
tlsSecret: ""

rbac:
  # Let Berth read what every built-in plugin needs, not only those that `config` enables. Set it
  # if you edit the ConfigMap by hand. Only enabling Rebalance in `config` grants evictions.
  allPlugins: false
  # ClusterRole rules for plugins of your own.
  extraRules: []

metrics:
  # ServiceAccounts that may read /metrics, as in {name: prometheus, namespace: monitoring}.
  readers: []
  # Needs the Prometheus Operator.
  serviceMonitor:
    enabled: false
    labels: {}
    interval: 30s
    # If empty, it verifies the chart's certificate, or the one in tlsSecret.
    tlsConfig: {}

# One Jaeger that keeps Berth's traces in memory. It has no authentication.
jaeger:
  enabled: false
  image: cr.jaegertracing.io/jaegertracing/jaeger:2.15.0
  resources:
    requests:
      cpu: 100m
      memory: 256Mi
    limits:
      memory: 2Gi

# These are added to Berth's pods as they are.
extraArgs: []
env: []
volumes: []
volumeMounts: []
podAnnotations: {}
nodeSelector: {}
affinity: {}
tolerations: []
