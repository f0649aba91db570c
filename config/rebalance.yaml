# Lets `berth rebalance --apply` move pods. See docs/guides/rebalance.md.
# It needs the definitions in manifests/chart/crds.
apiVersion: kubescheduler.config.k8s.io/v1
kind: KubeSchedulerConfiguration
profiles:
  - schedulerName: berth
    plugins:
      multiPoint:
        enabled:
          - name: Rebalance
    pluginConfig:
      - name: Rebalance
        args:
          # List goals here, such as [defragment, spread, pack], and the daemon plans by itself.
          goals: []
