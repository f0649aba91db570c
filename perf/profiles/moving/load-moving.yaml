# config/load-aware.yaml, with running pods moved to even out CPU use.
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
      - name: Rebalance
        args:
          goals: [load]
          thresholds: {cpuAboveMean: 5}
