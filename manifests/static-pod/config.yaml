# For /etc/kubernetes/berth/config.yaml. With this profile, Berth holds kube-scheduler's Lease.
apiVersion: kubescheduler.config.k8s.io/v1
kind: KubeSchedulerConfiguration
profiles:
  - schedulerName: default-scheduler
