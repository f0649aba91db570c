# Every goal at once, by TOPSIS.
apiVersion: kubescheduler.config.k8s.io/v1
kind: KubeSchedulerConfiguration
profiles:
  - schedulerName: berth
    plugins:
      multiPoint:
        enabled: [{name: Topsis}]
      score:
        enabled:
          - {name: Heat, weight: 5}
          - {name: NetworkOverhead, weight: 5}
          - {name: NodeCost, weight: 2}
          - {name: NodeEnergy, weight: 1}
    pluginConfig:
      - {name: NetworkOverhead, args: {replicas: Nearest, followDependents: true}}
