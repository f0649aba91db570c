"""KubeSchedulerConfiguration: read, default, validate."""
