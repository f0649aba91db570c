# Every plugin for load, NUMA, network, cost, energy and service level, for `perf.engine --config`.
apiVersion: kubescheduler.config.k8s.io/v1
kind: KubeSchedulerConfiguration
profiles:
  - schedulerName: berth
    plugins:
      multiPoint:
        enabled:
          - name: Heat
          - name: NodeResourceTopologyMatch
          - name: NetworkOverhead
          - name: NodeCost
          - name: NodeEnergy
          - name: ServiceTier
          - name: WeightedSpread
          - name: Topsis
    pluginConfig:
      - {name: Heat, args: {threshold: 0.9}}
