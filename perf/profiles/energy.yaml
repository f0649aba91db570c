# The least added power.
apiVersion: kubescheduler.config.k8s.io/v1
kind: KubeSchedulerConfiguration
profiles:
  - schedulerName: berth
    plugins:
      score:
        enabled: [{name: NodeEnergy, weight: 5}]
