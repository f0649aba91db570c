# The most even CPU use, with no regard for memory.
apiVersion: kubescheduler.config.k8s.io/v1
kind: KubeSchedulerConfiguration
profiles:
  - schedulerName: berth
    plugins:
      score:
        enabled: [{name: Heat, weight: 20}]
    pluginConfig:
      - {name: Heat, args: {weights: {cpu: 1}}}
