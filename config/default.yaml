# What `berth run` does with no file: upstream's default plugins, with gangs and hints, as "berth".
apiVersion: kubescheduler.config.k8s.io/v1
kind: KubeSchedulerConfiguration
profiles:
  - schedulerName: berth
