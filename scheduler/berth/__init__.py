"""Berth, a Kubernetes scheduler. The public modules are `berth.framework` and `berth.testing`."""
