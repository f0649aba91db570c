apiVersion: v2
name: berth
description: A Kubernetes scheduler that decides as kube-scheduler does, faster, and says why.
type: application
version: 0.1.0
appVersion: "0.1.0"
keywords: [scheduler]
