# For the cluster of tests/unit/plugins/hints/test_hint_language.py.
understood:
  找台没那么忙的机器: balance
  redis is on spot, stay near it: near redis node
  keep away from redis, which needs a node to itself: away redis node
  same zone as the cache, spread the replicas over nodes, and avoid spot if you can: avoid SPOT weak; near redis zone; spread node
  尽量和缓存放在同一个可用区: near redis zone weak
  盡量和資料庫放在同一個機櫃: near orders-db rack weak
  必须用 ＳＳＤ 节点: prefer ssd strong
  不要和缓村放在一起: away redis node
  keep away form thumbnials: away thumbnails node
  near checkout: near checkout-service node
  same rack as the message queue but a different node: away rabbitmq node; near rabbitmq rack
  never run outside rack 2: prefer r2 strong
  avoid racks 1 and 3: avoid r1 r3
  avoid worker-02 through worker-04: avoid worker-02 worker-03 worker-04
  放在 B 区: prefer eu-north-1b
  find a quiet spot: balance
  r1r3都别用: avoid r1 r3
  use A100 GPUs: prefer NVIDIA-A100-SXM4
  prefer tier=high: prefer high
  give each rack a replica: spread rack
  副本不要都放在同一个机架: spread rack
  avoid busy nodes; the zone doesn't matter: balance
  use spot to save money: prefer SPOT
  redis is noisy, so stay away from it: away redis node
  先把现有节点塞满，越便宜越好: cheap; pack
  must share a zone with the cache, ideally a rack: near redis rack weak; near redis zone strong
  绝不能用竞价实例: avoid SPOT strong
described:
  Prefer spot, fall back to on-demand: prefer SPOT, then ON_DEMAND
  on-demand only if spot runs out: prefer SPOT, then ON_DEMAND
  r1, then r2, never r3: prefer r1, then r2; avoid r3 (strong)
  r1 > r2 > r3: prefer r1, then r2, then r3
  r1, or else r2: prefer r1, then r2
  1b first, then 1a: prefer eu-north-1b, then eu-north-1a
  At most 2 replicas per node: at most 2 replicas per node
  fewer than three per rack: at most 2 replicas per rack
  two per rack: at most 2 replicas per rack
  no more than a third in any zone: at most 34% of the replicas per zone
  no more than 30% on spot: at most 30% of the replicas on SPOT
  in at least two zones: replicas in at least 2 zones
  keep one replica on on-demand: at least 1 replica on ON_DEMAND
  70% spot, 30% on-demand: 70% on SPOT, 30% on ON_DEMAND
  spot and on-demand 3:1: 75% on SPOT, 25% on ON_DEMAND
  half and half between r1 and r2: 50% on r1, 50% on r2
  a third of the replicas on spot: 33.3% on SPOT, 66.7% on other nodes
  keep one replica on on-demand, the rest can go on spot: 1 replica on ON_DEMAND, the rest on SPOT
  Needs a node to itself: a node to itself
  run on a dedicated ssd machine: a node to itself; prefer ssd
  Avoid the spot nodes in r3: avoid SPOT with r3
  avoid spot and r3: avoid SPOT; avoid r3
  avoid arm64 spot nodes: avoid arm64 with SPOT
  Run on r6i instances: prefer r6i.*
  use r-series nodes: prefer r6g.* or r6i.*
  Same AZ as orders-db to avoid cross-AZ data transfer charges: same zone as orders-db
  优先竞价，不够再用按需: prefer SPOT, then ON_DEMAND
  首选 r1，备选 r2: prefer r1, then r2
  每个节点最多 2 个副本: at most 2 replicas per node
  至少分布在两个可用区: replicas in at least 2 zones
  七成竞价，三成按需: 70% on SPOT, 30% on ON_DEMAND
  竞价和按需三七开: 30% on SPOT, 70% on ON_DEMAND
  留一个副本在按需上，其余用竞价: 1 replica on ON_DEMAND, the rest on SPOT
  需要独占一个节点: a node to itself
  避开 r3 的竞价节点: avoid r3 with SPOT
  用 r6i 系列的机器: prefer r6i.*
  less than half on spot: at most 49% of the replicas on SPOT
  more than half on on-demand: at least 51% of the replicas on ON_DEMAND
  <= 30% on spot: at most 30% of the replicas on SPOT
  "!spot": avoid SPOT
  same zone as redis, at most 1 per node: same zone as redis; spread over nodes; at most 1 replica per node
  use ssd, never more than one per node: prefer ssd; spread over nodes (strong); at most 1 replica per node (strong)
  用固态，每台别超过一个: prefer ssd; spread over nodes; at most 1 replica per node
  run in more than one zone, on spot: spread over zones; prefer SPOT
  use ssd, and spread over more than one rack: prefer ssd; spread over racks
  用固态，副本要超过一个可用区: prefer ssd; spread over zones
  no spot in r1 or r2: avoid SPOT with r1 or r2
  in r3, avoid spot: avoid r3 with SPOT
  no spot in r1, and no hdd in r2: avoid SPOT with r1; avoid hdd with r2
  no need for its own node, just avoid spot: avoid SPOT
  avoid spot so that we stay near redis: avoid SPOT
  至少分三台机器: replicas in at least 3 nodes
refused:
  no more than 2 replicas outside zone-a: outside
  at most one replica not on spot: not
  至少 2 个副本在 zone-a 之外: 外
  非竞价节点最多 2 个副本: 非
  spot is allowed: allowed
  可以和 redis 放一起: 可以
  redis needs a node to itself: needs
  stop preferring ssd: preferring
  at least 60% on spot, at least 60% on on-demand: contradicts
  80% spot, 30% on-demand: add up to more than the whole
  " ": empty
  near mysql: '"mysql" is not a workload in this namespace; use one of checkout-service'
  near redis-warmer: '"redis-warmer" is not a workload'
  spread over zones and stay near the flurbnax service: '"flurbnax"'
  avoid r9: '"r9" is not a rack of this cluster; use one of r1, r2, r3'
  用 NVMe 的节点: '"NVMe" matches no node'
  use disk=tape: '"disk=tape" is not a value of disk'
  same zone as the order-api, and use ssd: '"order-api" is not a workload'
  和 image-resizer 同区，最好有固态: '"image-resizer" is not a workload'
  use ssd, and set the log level to debug: set the log level to debug" asks for something that no rule carries
  今天天气怎么样: is not a wish
  use spot, avoid spot: '"use spot" contradicts "avoid spot"'
  same node as redis but a different zone: contradicts
  nicht auf spot: '"nicht auf spot" is not a wish'
  ikke spot: Berth does not know
  не в rack 2: Berth does not know
pieces: zone rack node a b 1 2 r1 worker-01 redis db gpu a100 disk = / - , . and to not near 区 号 第 三 个 到 两个 、 ² ① 's "
