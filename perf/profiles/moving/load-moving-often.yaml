# As load-moving.yaml, but it plans every minute, and acts on smaller and shorter heat.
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
          thresholds: {cpuAboveMean: 3}
          hotForSeconds: 60
          intervalSeconds: 60
