# Shares the cluster by weight, and holds room for large pods and gangs.
# See docs/guides/fair-share.md and docs/guides/gangs.md.
apiVersion: kubescheduler.config.k8s.io/v1
kind: KubeSchedulerConfiguration
profiles:
  - schedulerName: berth
    plugins:
      multiPoint:
        enabled:
          - name: FairShare
          - name: Backfill
      score:
        disabled:
          - name: NodeResourcesBalancedAllocation
    pluginConfig:
      # JobSets, LeaderWorkerSets, RayClusters and Kubeflow's jobs. See docs/guides/operators.md.
      - name: Gang
        args: {groupByOwner: true}
      - name: FairShare
        args: {reclaimByWeight: true}
      - name: DefaultPreemption
        args: {preemptForDevices: true}
      # Spreading leaves a little room on every node, which only tenants with small pods can use.
      - name: NodeResourcesFit
        args:
          scoringStrategy:
            type: MostAllocated
