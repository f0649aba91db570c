# Rendered from manifests/chart by `make manifests`. Make changes there.
---
# Source: berth/templates/priority-class.yaml
apiVersion: scheduling.k8s.io/v1
kind: PriorityClass
metadata:
  name: berth
  labels:
    app.kubernetes.io/name: berth
    app.kubernetes.io/instance: "berth"
value: 1000000000
description: For Berth's own pods, which must outrank the pods that they schedule.

---
# Source: berth/templates/scheduler.yaml
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: berth
  namespace: "kube-system"
  labels:
    app.kubernetes.io/name: berth
    app.kubernetes.io/instance: "berth"
spec:
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels:
      app.kubernetes.io/name: berth
      app.kubernetes.io/instance: "berth"
---
# Source: berth/templates/rbac.yaml
apiVersion: v1
kind: ServiceAccount
metadata:
  name: berth
  namespace: "kube-system"
  labels:
    app.kubernetes.io/name: berth
    app.kubernetes.io/instance: "berth"
---
# Source: berth/templates/debts.yaml
apiVersion: v1
kind: ConfigMap
metadata:
  name: "berth-debts"
  namespace: "kube-system"
  labels:
    app.kubernetes.io/name: berth
    app.kubernetes.io/instance: "berth"
  annotations:
    # An upgrade, which finds it there and so leaves it out, must not clear the debts.
    helm.sh/resource-policy: keep

---
# Source: berth/templates/scheduler.yaml
apiVersion: v1
kind: ConfigMap
metadata:
  name: berth
  namespace: "kube-system"
  labels:
    app.kubernetes.io/name: berth
    app.kubernetes.io/instance: "berth"
data:
  config.yaml: |
    apiVersion: kubescheduler.config.k8s.io/v1
    kind: KubeSchedulerConfiguration
    leaderElection:
      resourceName: berth
      resourceNamespace: kube-system
    profiles:
    - schedulerName: berth
---
# Source: berth/templates/hints.yaml
# Added to the built-in role of that name.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: berth-policies-edit
  labels:
    app.kubernetes.io/name: berth
    app.kubernetes.io/instance: "berth"
    rbac.authorization.k8s.io/aggregate-to-edit: "true"
rules:
  - apiGroups: [berth.scheduler]
    resources: [placementpolicies]
    verbs: [create, update, patch, delete, deletecollection]
---
# Source: berth/templates/hints.yaml
# Added to the built-in role of that name.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: berth-policies-view
  labels:
    app.kubernetes.io/name: berth
    app.kubernetes.io/instance: "berth"
    rbac.authorization.k8s.io/aggregate-to-view: "true"
rules:
  - apiGroups: [berth.scheduler]
    resources: [placementpolicies]
    verbs: [get, list, watch]

---
# Source: berth/templates/metrics.yaml
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: berth-metrics-reader
  labels:
    app.kubernetes.io/name: berth
    app.kubernetes.io/instance: "berth"
rules:
  - nonResourceURLs: [/metrics]
    verbs: [get]

---
# Source: berth/templates/rbac.yaml
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: berth
  labels:
    app.kubernetes.io/name: berth
    app.kubernetes.io/instance: "berth"
rules:
  # To place pods, and to preempt them.
  - apiGroups: [""]
    resources: [pods]
    verbs: [get, list, watch, delete]
  - apiGroups: [""]
    resources: [pods/binding]
    verbs: [create]
  - apiGroups: [""]
    resources: [pods/status]
    verbs: [patch]
  - apiGroups: [events.k8s.io]
    resources: [events]
    verbs: [create, patch]
  - apiGroups: [policy]
    resources: [poddisruptionbudgets]
    verbs: [list, watch]
  # For affinity and spread.
  - apiGroups: [""]
    resources: [nodes, namespaces, services, replicationcontrollers]
    verbs: [list, watch]
  - apiGroups: [apps]
    resources: [replicasets, statefulsets]
    verbs: [list, watch]
  # For volumes.
  - apiGroups: [""]
    resources: [persistentvolumeclaims, persistentvolumes]
    verbs: [get, list, watch, patch]
  - apiGroups: [storage.k8s.io]
    resources: [csidrivers, csinodes, csistoragecapacities, storageclasses, volumeattachments]
    verbs: [list, watch]
  # For devices.
  - apiGroups: [resource.k8s.io]
    resources: [deviceclasses, devicetaintrules, resourceslices]
    verbs: [list, watch]
  - apiGroups: [resource.k8s.io]
    resources: [resourceclaims]
    verbs: [get, list, watch, create, patch, delete]
  - apiGroups: [resource.k8s.io]
    resources: [resourceclaims/status, resourceclaims/binding]
    verbs: [patch]
  - apiGroups: [scheduling.run.ai, scheduling.volcano.sh]
    resources: [queues]
    verbs: [list, watch]
  - apiGroups: [kueue.x-k8s.io]
    resources: [localqueues]
    verbs: [list, watch]
  - apiGroups: [scheduling.x-k8s.io]
    resources: [elasticquotas]
    verbs: [list, watch]
  - apiGroups: [scheduling.volcano.sh]
    resources: [queues/status]
    verbs: [patch]
  - apiGroups: [scheduling.x-k8s.io]
    resources: [elasticquotas/status]
    verbs: [patch]
  - apiGroups: [jobset.x-k8s.io]
    resources: [jobsets]
    verbs: [list, watch]
  - apiGroups: [leaderworkerset.x-k8s.io]
    resources: [leaderworkersets]
    verbs: [list, watch]
  - apiGroups: [ray.io]
    resources: [rayclusters]
    verbs: [list, watch]
  - apiGroups: [kubeflow.org]
    resources: [jaxjobs, mpijobs, paddlejobs, pytorchjobs, tfjobs, xgboostjobs]
    verbs: [list, watch]
  - apiGroups: [appgroup.diktyo.x-k8s.io]
    resources: [appgroups]
    verbs: [list, watch]
  - apiGroups: [networktopology.diktyo.x-k8s.io]
    resources: [networktopologies]
    verbs: [list, watch]
  - apiGroups: [metrics.k8s.io]
    resources: [nodes]
    verbs: [list]
  - apiGroups: [topology.node.k8s.io]
    resources: [noderesourcetopologies]
    verbs: [list, watch]
  - apiGroups: [berth.scheduler]
    resources: [rebalanceplans]
    verbs: [list, watch]
  - apiGroups: [""]
    resources: [resourcequotas]
    verbs: [list, watch]
  - apiGroups: [metrics.k8s.io]
    resources: [nodes, pods]
    verbs: [list]
  # For hints. Berth runs without this API.
  - apiGroups: [berth.scheduler]
    resources: [placementpolicies]
    verbs: [list, watch]
  - apiGroups: [berth.scheduler]
    resources: [placementpolicies/status]
    verbs: [patch]
  # For gangs. Berth runs without any of these APIs.
  - apiGroups: [scheduling.k8s.io, scheduling.run.ai, scheduling.volcano.sh, scheduling.x-k8s.io]
    resources: [podgroups]
    verbs: [list, watch]
  - apiGroups: [kai.scheduler, kueue.x-k8s.io]
    resources: [topologies]
    verbs: [list, watch]
  - apiGroups: [topology.volcano.sh]
    resources: [hypernodes]
    verbs: [list, watch]
  - apiGroups: [batch, batch.volcano.sh]
    resources: [jobs]
    verbs: [list, watch]
  - apiGroups: [scheduling.k8s.io]
    resources: [compositepodgroups, priorityclasses, workloads]
    verbs: [list, watch]
  - apiGroups: [scheduling.volcano.sh]
    resources: [podgroups, podgroups/status]
    verbs: [patch]
  - apiGroups: [scheduling.k8s.io]
    resources: [podgroups/status]
    verbs: [patch]
  # To check who asks for /metrics.
  - apiGroups: [authentication.k8s.io]
    resources: [tokenreviews]
    verbs: [create]
  - apiGroups: [authorization.k8s.io]
    resources: [subjectaccessreviews]
    verbs: [create]
---
# Source: berth/templates/rbac.yaml
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: berth
  labels:
    app.kubernetes.io/name: berth
    app.kubernetes.io/instance: "berth"
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: berth
subjects:
  - kind: ServiceAccount
    name: berth
    namespace: "kube-system"
---
# Source: berth/templates/debts.yaml
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: berth-berth-debts
  namespace: "kube-system"
  labels:
    app.kubernetes.io/name: berth
    app.kubernetes.io/instance: "berth"
rules:
  - apiGroups:
    - ""
    resourceNames:
    - berth-debts
    resources:
    - configmaps
    verbs:
    - list
    - watch
    - patch
---
# Source: berth/templates/hints.yaml
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: berth-terms
  namespace: "kube-system"
  labels:
    app.kubernetes.io/name: berth
    app.kubernetes.io/instance: "berth"
rules:
  - apiGroups:
    - ""
    resourceNames:
    - berth-hint-terms
    resources:
    - configmaps
    verbs:
    - list
    - watch
    - patch
---
# Source: berth/templates/rbac.yaml
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: berth-lease
  namespace: "kube-system"
  labels:
    app.kubernetes.io/name: berth
    app.kubernetes.io/instance: "berth"
rules:
  - apiGroups:
    - coordination.k8s.io
    resources:
    - leases
    verbs:
    - create
  - apiGroups:
    - coordination.k8s.io
    resourceNames:
    - berth
    resources:
    - leases
    verbs:
    - get
    - update
---
# Source: berth/templates/rbac.yaml
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: berth-config
  namespace: "kube-system"
  labels:
    app.kubernetes.io/name: berth
    app.kubernetes.io/instance: "berth"
rules:
  - apiGroups:
    - ""
    resourceNames:
    - berth
    resources:
    - configmaps
    verbs:
    - get
    - list
    - watch
---
# Source: berth/templates/debts.yaml
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: berth-berth-debts
  namespace: "kube-system"
  labels:
    app.kubernetes.io/name: berth
    app.kubernetes.io/instance: "berth"
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: Role
  name: berth-berth-debts
subjects:
  - kind: ServiceAccount
    name: berth
    namespace: "kube-system"
---
# Source: berth/templates/hints.yaml
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: berth-terms
  namespace: "kube-system"
  labels:
    app.kubernetes.io/name: berth
    app.kubernetes.io/instance: "berth"
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: Role
  name: berth-terms
subjects:
  - kind: ServiceAccount
    name: berth
    namespace: "kube-system"
---
# Source: berth/templates/rbac.yaml
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: berth-lease
  namespace: "kube-system"
  labels:
    app.kubernetes.io/name: berth
    app.kubernetes.io/instance: "berth"
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: Role
  name: berth-lease
subjects:
  - kind: ServiceAccount
    name: berth
    namespace: "kube-system"
---
# Source: berth/templates/rbac.yaml
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: berth-config
  namespace: "kube-system"
  labels:
    app.kubernetes.io/name: berth
    app.kubernetes.io/instance: "berth"
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: Role
  name: berth-config
subjects:
  - kind: ServiceAccount
    name: berth
    namespace: "kube-system"

---
# Source: berth/templates/metrics.yaml
apiVersion: v1
kind: Service
metadata:
  name: berth
  namespace: "kube-system"
  labels:
    app.kubernetes.io/name: berth
    app.kubernetes.io/instance: "berth"
spec:
  # Each pod has its own figures, so there is nothing to balance.
  clusterIP: None
  selector:
    app.kubernetes.io/name: berth
    app.kubernetes.io/instance: "berth"
  ports:
    - name: https
      port: 10259
      targetPort: https
---
# Source: berth/templates/scheduler.yaml
apiVersion: apps/v1
kind: Deployment
metadata:
  name: berth
  namespace: "kube-system"
  labels:
    app.kubernetes.io/name: berth
    app.kubernetes.io/instance: "berth"
spec:
  replicas: 2
  strategy:
    rollingUpdate:
      maxSurge: 1
      maxUnavailable: 0
  selector:
    matchLabels:
      app.kubernetes.io/name: berth
      app.kubernetes.io/instance: "berth"
  template:
    metadata:
      labels:
        app.kubernetes.io/name: berth
        app.kubernetes.io/instance: "berth"
      annotations:
        # Changes with the settings that need a restart. Berth reloads the others.
        berth.scheduler/restart-checksum: "54929356995348829f7815b6572890ebcfa002f4b4a0ceef0e978fb59965ec01"
        cluster-autoscaler.kubernetes.io/safe-to-evict-local-volumes: tmp
    spec:
      schedulerName: default-scheduler
      serviceAccountName: berth
      priorityClassName: "berth"
      # Berth needs up to 20 s to finish its writes and release the Lease.
      terminationGracePeriodSeconds: 30
      enableServiceLinks: false
      securityContext:
        runAsNonRoot: true
        runAsUser: 10001
        runAsGroup: 10001
        seccompProfile:
          type: RuntimeDefault
      topologySpreadConstraints:
        # A hard rule would leave out nodes that have no zone.
        - topologyKey: topology.kubernetes.io/zone
          whenUnsatisfiable: ScheduleAnyway
          maxSkew: 1
          matchLabelKeys: [pod-template-hash]
          labelSelector:
            matchLabels:
              app.kubernetes.io/name: berth
              app.kubernetes.io/instance: "berth"
        - topologyKey: kubernetes.io/hostname
          whenUnsatisfiable: DoNotSchedule
          maxSkew: 1
          nodeTaintsPolicy: Honor
          matchLabelKeys: [pod-template-hash]
          labelSelector:
            matchLabels:
              app.kubernetes.io/name: berth
              app.kubernetes.io/instance: "berth"
      nodeSelector:
        kubernetes.io/os: linux
      containers:
        - name: berth
          image: "localhost/berth:0.1.0"
          imagePullPolicy: IfNotPresent
          args:
            - run
            - --config-map=kube-system/berth
          env:
            - name: NUMBA_CACHE_DIR
              value: /tmp/kernels
          ports:
            - name: https
              containerPort: 10259
          # Kernels that the image lacks are compiled before Berth listens. This allows 5 minutes.
          startupProbe:
            httpGet: {path: /livez, port: https, scheme: HTTPS}
            periodSeconds: 2
            timeoutSeconds: 2
            failureThreshold: 150
          livenessProbe:
            httpGet: {path: /livez, port: https, scheme: HTTPS}
            periodSeconds: 10
            timeoutSeconds: 10
            failureThreshold: 6
          readinessProbe:
            httpGet: {path: /readyz, port: https, scheme: HTTPS}
            periodSeconds: 5
            timeoutSeconds: 5
          resources:
            requests:
              cpu: 500m
              memory: 512Mi
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities:
              drop: [ALL]
          terminationMessagePolicy: FallbackToLogsOnError
          volumeMounts:
            - name: tmp
              mountPath: /tmp
      volumes:
        # It outlives the container, so a restart finds the kernels that it compiled.
        - name: tmp
          emptyDir:
            sizeLimit: 256Mi
