# Heat by CPU alone, with a plan every minute to even out CPU use.
apiVersion: kubescheduler.config.k8s.io/v1
kind: KubeSchedulerConfiguration
profiles:
  - schedulerName: berth
    plugins:
      multiPoint:
        enabled:
          - name: Heat
            weight: 5
          - name: Rebalance
    pluginConfig:
      - name: Heat
        args:
          weights: {cpu: 1}
      - name: Rebalance
        args:
          goals: [load]
          thresholds: {cpuAboveMean: 5}
          hotForSeconds: 120
          intervalSeconds: 60
