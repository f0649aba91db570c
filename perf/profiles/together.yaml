# Every goal at once, by the weighted sum.
apiVersion: kubescheduler.config.k8s.io/v1
kind: KubeSchedulerConfiguration
profiles:
  - schedulerName: berth
    plugins:
      score:
        enabled:
          - {name: Heat, weight: 5}
          - {name: NetworkOverhead, weight: 5}
          - {name: NodeCost, weight: 2}
          - {name: NodeEnergy, weight: 1}
    pluginConfig:
      - {name: NetworkOverhead, args: {replicas: Nearest, followDependents: true}}
