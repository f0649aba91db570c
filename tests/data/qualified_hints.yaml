# For the cluster of tests/unit/plugins/hints/test_hint_language.py. Model-written and model-labelled.
# By what no rule carries.
lost:
  number:
  - keep the replicas at least 2 racks apart
  - use the 3 cheapest nodes
  - some pods on spot
  - spread over zones, maxSkew 2
  - pack tightly but leave 20% headroom
  - same zone as the cache, max 1ms RTT
  - 部分副本用竞价实例
  - 跨可用区打散，最大偏差为 2
  order:
  - prefer ssd, otherwise the cheapest node
  - cost matters more than being near the cache
  - near redis, or on ssd
  - 靠近数据库比省钱重要
  condition:
  - avoid r3 until the migration is done
  - on Mondays, avoid r1
  - use ssd unless it costs more
  - when load is high, spread out
  - avoid busy spot nodes
  - 在 r1 里远离 redis
  - 如果集群很忙就用竞价
  - 本周别用 r3
  - 用 SSD，除非更贵
  - 春节前别用竞价实例
  - 升级完再放回 r1
  - 每逢大促用按需
  waived:
  - Doesn't need a node to itself
  - don't limit it to 2 per node
  - does not have to be in at least two zones
  - doesn't need ssd
  - 不用独占一台机器
  - 不要求至少两个可用区
  combined:
  - avoid non-ssd spot nodes
  - spot in r1, on-demand in r2
  - same zone as redis, otherwise same zone as rabbitmq
  - at most 2-3 per node
  - 避开 r3 以外的竞价节点
  exclusion:
  - only share a node with the cache
  - away from everything but the cache
  - avoid spot except in r1
  - 跨可用区打散，有故障的区除外
  - 只和缓存共用节点
  something:
  - spread over the newest nodes
  - cheap nodes with encrypted disks
  - same rack as redis, different switch
  - the master goes in r1
  - near the redis primary
  - 带加密盘的便宜节点
  - same node as redis in the platform namespace
  - pick an idle node in the DMZ
  - use A100 nodes linked by NVLink
  - use the safest spot nodes
  - avoid nodes where redis crashed
  - stay in r1 and keep a standby in r2
  - spread across zones, keeping quorum in r1
  - use ssd, and make sure the kernel supports io_uring
  - use ssd. It needs a fast NIC.
  - near redis; odd ordinals in r1
  - near redis (the sentinel, not the proxy)
  - same zone as redis and its volumes
  - 和 redis 的从库放同一个可用区
  - 和同版本的 redis 放一起
  - 选内核版本比较新的空闲节点
  - 用固态的机器，要最新一代
  - 靠近 redis，延迟要在一毫秒以内
  - 按机架打散，避开正在维修的
  - 扩容出来的副本放竞价节点
  - 远离 redis 和它的下游
  - 远离 redis 的上游
  - 别和 redis 之类的服务放一起
  - 靠近 orders-db 的主库
  - r1 和 r2 轮着用
  - 逐步迁到 r1
  - 避开 r1 附近的机架
  - 流量大就打散到各个可用区
  - 重要的副本避开机械盘
  - 没跑完的任务别放竞价实例
  - 测试环境放 r2
  - 剩下的放 r2
  - 对于付费用户，用按需节点
  - 跑得久的，别放竞价实例
  - 用固态的机器，网络要好
  - 避开 r2，修好了就恢复
  - put the heavy pods on ssd
  - avoid spot for the first replica
  - put the last pod on ssd
  - spread the critical instances over zones
  - long jobs should avoid spot
  - use ssd for the hot shards
  - use ssd for writes
  - use r1 and r2 alternately
  - gradually move to r3
  - use ssd, it is a batch job and encrypted disks
# The same words, where they restate a rule or belong to a remark.
carried:
  at most one replica per node: spread node
  don't put two of these on the same box: spread node
  our 3 replicas should each be in a different zone: spread zone
  spread across all three racks: spread rack
  each replica on its own node: spread node
  run on spot instances to save about 60%: prefer SPOT
  1. near redis 2. no spot: avoid SPOT; near redis node
  either r1 or r2: prefer r1 r2
  ssd if you can, otherwise don't worry about it: prefer ssd weak
  fill up existing nodes first, then open new ones: pack
  keep it close to redis, otherwise queries get slow: near redis node
  spread across zones in case one goes down: spread zone
  r3 is getting recabled on Thursday, steer clear of it: avoid r3
  anything will do as long as it isn't spot: avoid SPOT
  spread over racks, except r3: avoid r3; spread rack
  same rack as redis but not the same node: away redis node; near redis rack
  leave the A100 nodes alone: avoid NVIDIA-A100-SXM4
  avoid the most expensive nodes: cheap
  每个节点最多一个副本: spread node
  3 个副本分别放在不同的可用区: spread zone
  优先竞价，没有也无所谓: prefer SPOT
  调度的时候避开 r3: avoid r3
  除了 r2 都可以: avoid r2
  用 r1 的非竞价节点: avoid SPOT; prefer r1
  keep the PDF exporter away from redis, they fight over memory: away redis node
  the ingest workers should sit in the same rack as rabbitmq: near rabbitmq rack
  all workers in the same rack for fast allreduce: together rack
  use ssd because the kernel supports io_uring: prefer ssd
  benchmarks need a calm machine or the numbers are garbage: balance
  pick a quiet node, thanks a lot: balance
  把回调服务放到 redis 旁边: near redis node
  r3 要下线了，别往那儿放: avoid r3
  one rack for fast allreduce: together rack
  use A100 nodes for training: prefer NVIDIA-A100-SXM4
  these heavy pods belong on ssd: prefer ssd
  put the ingest pods near redis: near redis node
  different zones, auditors insist: spread zone strong
  avoid r3 (leaky chiller): avoid r3
  keep this off spot, checkpoints take ages: avoid SPOT
  避开 r3（空调漏水）: avoid r3
  跨节点打散，审计要求: spread node
  转码任务用竞价实例跑: prefer SPOT
  排除掉机械硬盘: avoid hdd
# Each stands for texts with other numbers, orders or words in one place.
unlike:
- at most {n} replicas per node
- run in at least {n} racks
- no more than {n}% on spot
- "{n}% spot, the rest on-demand"
- keep {n} replicas on on-demand and the rest on spot
- prefer {0}, then {1}, then {2}
- "{0} first, {1} if that is full, never {2}"
- half in {0}, 30% in {1}, 20% in {2}
- ~at most|at least|fewer than|more than~ 3 replicas on spot
- ~use|don't use~ ssd
- ~do|don't~ share a zone with redis
- avoid spot ~nodes in|and~ r1
- ~keep|don't keep~ the replicas in one rack
- 每个节点最多 {n} 个副本
- 至少分布在 {n} 个机架
- "{n}% 放竞价，其余按需"
- 首选 {0}，其次 {1}，最后 {2}
- "{0} 不够再用 {1}，不要 {2}"
- 竞价节点上~最多|至少|少于|多于~ 3 个副本
- ~要|不要~和 redis 同可用区
- 避开 r1 ~的|和~竞价节点
pieces: >
  30% 70% 3 0 100% 1.5 rest r3 on-demand r6i 七成
  redis ssd spot r1 r2 node zone replicas spread avoid near not 2 1 two half at most per if unless
  until then first otherwise or but except only own alone other with , . : 的 时 再 先 除 外 独占 最多 两个 第
  for to the kernel needs it ( 服务 要 本 前 就 但 pods heavy 任务
