# Lets the account of manifests/berth.yaml move pods. Apply it when you enable the plugin Rebalance.
# The chart needs none of this. See docs/guides/rebalance.md.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: berth-rebalance
  labels:
    app.kubernetes.io/name: berth
rules:
  - apiGroups: [""]
    resources: [pods/eviction]
    verbs: [create]
  - apiGroups: [berth.scheduler]
    resources: [rebalanceplans/status]
    verbs: [patch]
  # Only for the plans that the daemon makes by itself.
  - apiGroups: [berth.scheduler]
    resources: [rebalanceplans]
    verbs: [create, delete]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: berth-rebalance
  labels:
    app.kubernetes.io/name: berth
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: berth-rebalance
subjects:
  - kind: ServiceAccount
    name: berth
    namespace: "kube-system"
