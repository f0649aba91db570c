# The clusters that the texts are about.
aws:
  workloads: >
    postgres redis kafka api web checkout payments orders elasticsearch prometheus ingress-nginx
    worker auth-service etl-runner model-server
  namespaces:
    streaming: flink pulsar schema-registry
    data: clickhouse minio trino
    observability: loki thanos otel-collector
  labels:
    region: us-east-1
    zone: us-east-1a us-east-1b us-east-1c us-east-1d
    karpenter.sh/capacity-type: spot on-demand reserved
    karpenter.sh/nodepool: general batch highmem system
    kubernetes.io/arch: arm64 amd64
    nvidia.com/gpu.present: "true"
    disktype: ssd hdd
    node.kubernetes.io/instance-type: >
      m5.large m5.2xlarge m6i.xlarge m6i.4xlarge r6i.xlarge r6i.2xlarge r5.xlarge c6i.2xlarge
      c7g.xlarge c7g.2xlarge t3.medium t3.large g5.xlarge g5.12xlarge i4i.large
gke:
  workloads: >
    mysql memcached rabbitmq frontend cart catalog recommender gateway trainer feature-store indexer
    notifier celery-worker
  namespaces:
    platform: vault keycloak
    ml: triton mlflow
    shared: nats opensearch
  labels:
    region: europe-west4 us-central1
    zone: europe-west4-a europe-west4-b europe-west4-c us-central1-f
    cloud.google.com/gke-provisioning: spot standard
    cloud.google.com/gke-nodepool: default-pool compute sandbox
    cloud.google.com/gke-accelerator: a100 l4 t4
    kubernetes.io/arch: arm64 amd64
    node.kubernetes.io/instance-type: >
      n2-standard-4 n2-standard-16 n2d-standard-8 e2-medium e2-standard-4 c3-highcpu-22 t2a-standard-4
dc:
  workloads: >
    cassandra valkey zookeeper haproxy ledger matching-engine ceph-osd spark-executor ci-runner
    transcoder backup-agent inference
  namespaces:
    infra: etcd consul coredns
    analytics: druid superset
    messaging: kafka mqtt-broker
  labels:
    region: north south
    zone: zone-a zone-b zone-c zone-d
    rack: r1 r2 r3 r4 r5 r6 r7 r8
    node: >
      node-01 node-02 node-03 node-04 node-05 node-06 node-07 node-08 node-09 node-10 node-11 node-12
      node-13 node-14 node-15 node-16 node-17 node-18 node-19 node-20 node-21 node-22 node-23 node-24
    disk: nvme ssd hdd
    tier: gold silver bronze
    gpu: h100 a100 v100
    network: infiniband
    platform: bare-metal
    kubernetes.io/arch: arm64 amd64
    kubernetes.io/os: linux windows
ali:
  workloads: >
    mysql redis rocketmq nacos gateway order-service user-service payment search recommend flink-job
    nginx
  namespaces:
    middleware: kafka zookeeper
    bigdata: doris hbase
    ops: prometheus harbor
  labels:
    region: cn-hangzhou cn-shanghai
    zone: cn-hangzhou-h cn-hangzhou-i cn-hangzhou-j cn-shanghai-b
    rack: rack-1 rack-2 rack-3 rack-4 rack-5 rack-6
    capacity-type: spot on-demand reserved
    pool: online offline highmem
    disktype: ssd hdd
    gpu: a10 v100
    kubernetes.io/arch: arm64 amd64
    node.kubernetes.io/instance-type: >
      ecs.g7.large ecs.g7.2xlarge ecs.c7.xlarge ecs.r7.xlarge ecs.r7.4xlarge ecs.g6.large
      ecs.gn7i.4xlarge
