# The built-in terms. Entries are separated by spaces; `_` joins the words of one entry.
# Plurals, case, hyphens and traditional characters need no entries.

levels:
  node: >
    node host machine box server vm hostname kubelet worker_node worker_machine virtual_machine
    physical_host physical_machine 节点 结点 主机 机器 宿主机 宿主 服务器 伺服器 物理机 虚拟机 虚机 机子
    工作节点 云主机 主机名 物理主机 实体机 母机
  rack: >
    tor_switch top_of_rack_switch
    rack racked cabinet server_rack 架 机架 机柜 柜 柜子 架子 机架位
  zone: >
    zone zonal zonally az availability_zone avail_zone availability_domain data_center data_centre datacenter
    datacentre dc idc 可用区 可用区域 可用性区域 可用域 区 机房 数据中心 资料中心 可用分区
  region: region regional 异地 同城 geo geography geographic_region cloud_region 地域 区域 大区 地区 地理区域

# A part of a workload's name that says nothing: `checkout` finds `checkout-service`.
generic_parts: >
  service svc server srv app deployment deploy pod api cluster main primary master prod broker job
# With one of these in its name, a workload serves a role without playing it.
helper_parts: >
  exporter operator backup ui admin proxy migration migrate migrator init metrics sentinel
  connect warmer test console dashboard
# What may be hyphenated to a name without making it another name.
affixes: >
  non no not anti only free less based backed equipped enabled capable powered adjacent local heavy
  hosting running bound intensive dependent related side class type tier pod replica service svc
  node host machine instance server disk drive storage pool zone az region rack first preferred
  near avoid prefer and or to through connected attached grade resident affine optimized optimised exclusive specific price style friendly cluster broker labeled labelled

# A role means the one workload that has one of its `members` in its name. Its `names` are members
# too. A `store` keeps data for others, so "the orders database" is not `orders`.
roles:
- names: database db data_base datastore data_store dbms 数据库 资料库 数据库服务 主库 db库 库
  members: >
    postgres postgresql pg pgsql mysql mariadb mongo mongodb cockroach cockroachdb cassandra tidb
    mssql sqlserver oracle scylla scylladb couchdb vitess percona yugabyte
  store: true
- names: sql_database sql_db relational_database relational_db rdbms sql 关系型数据库 关系数据库
  members: postgres postgresql pg pgsql mysql mariadb cockroach cockroachdb tidb mssql sqlserver
  store: true
- names: cache caching caching_layer cache_layer caching_tier cache_tier in_memory_cache 缓存 快取 缓存层 高速缓存
  members: redis memcached memcache valkey dragonfly keydb hazelcast varnish
  store: true
- names: >
    queue message_queue message_broker broker message_bus event_bus mq msg_queue event_stream
    event_broker event_queue messaging messaging_system streaming_platform 消息队列 队列 消息中间件
    消息总线 消息代理 消息系统 讯息队列 讯息伫列 伫列 事件总线
  members: kafka rabbitmq rabbit nats pulsar activemq rocketmq redpanda nsq artemis
  store: true
- names: search_engine search_index search_cluster search_service 搜索 搜索引擎 检索 搜寻 全文检索
  members: search elasticsearch elastic opensearch solr meilisearch typesense
- names: object_store object_storage blob_store blob_storage 对象存储 物件储存
  members: minio ceph rgw seaweedfs s3
  store: true
- names: data_warehouse 数仓 数据仓库
  members: warehouse clickhouse druid doris starrocks
  store: true
- names: >
    frontend front_end ui web_ui web_frontend web_front_end web_tier web_layer web_app webapp
    web_server website 前端 前台 网页 网站 web前端 web层
  members: web www storefront
- names: backend back_end backend_api 后端 后台服务 服务端 后端接口
  members: api
- names: api_server api_service api_tier api_layer 接口服务 api服务
  members: api apiserver backend
- names: gateway api_gateway 网关 闸道 api网关 入口网关
  members: gw ingress envoy kong traefik apisix nginx haproxy
- names: ingress ingress_controller reverse_proxy load_balancer 反向代理 负载均衡器
  members: gateway nginx traefik haproxy envoy lb
- names: payments payment payment_processor payment_processing 支付 付款 支付系统 收款
  members: pay
- names: >
    trainer training training_job training_workload model_training ml_training ml_trainer ml_job
    训练 训练任务 训练器 训练作业 模型训练 训练服务 训练程序
  members: train
- {names: inference model_server model_serving 推理 模型服务, members: serving triton vllm predictor infer}
- {names: auth authentication login_service 认证 鉴权 身份认证 登录服务, members: keycloak sso identity login oauth dex}
- {names: monitoring 监控, members: prometheus monitor victoriametrics thanos}
- {names: logging log_collector log_shipper log_aggregator 日志服务 日志收集 日志采集 日志系统, members: loki fluentd fluentbit logstash logs logger}
- {names: tracing 链路追踪, members: jaeger tempo zipkin}
- {names: orders order_service 订单, members: order}
- {names: checkout 结账 结算 收银台 收银}
- {names: cart shopping_cart 购物车, members: basket}
- {names: billing 计费 账单, members: invoice invoices invoicing}
- {names: inventory 库存, members: stock}
- {names: catalog catalogue 商品目录 商品服务 目录服务, members: product products}
- {names: shipping 物流 配送, members: delivery logistics}
- {names: recommender recommendation recommendations recommendation_engine 推荐服务 推荐系统 推荐引擎, members: recs reco recommend}
- {names: notifications notifier notification_service 通知服务 消息推送 推送服务, members: notification notify push}
- {names: mailer mail_service email_service mail_server 邮件服务, members: mail email smtp}
- {names: user_service 用户服务 用户中心, members: user users account accounts}
- {names: analytics 数据分析 分析服务, members: analysis}
- {names: reporting report_service 报表, members: report reports}
- {names: ledger 账本 账务 总账}
- {names: crawler scraper 爬虫, members: spider}
- {names: indexer 索引服务 索引器}
- {names: transcoder 转码, members: transcode transcoding encoder}
- {names: fraud_detection 风控 反欺诈, members: fraud risk}
- {names: config_server 配置中心, members: nacos apollo}
- {names: service_registry 注册中心, members: nacos eureka consul}
- {names: background_worker 后台任务 工作进程, members: worker workers celery sidekiq}
- {names: 批处理服务 批处理作业, members: batch}
- {names: chat_service 聊天服务, members: chat}
# Products: each is a role of its own, so "mysql" never means a cluster's postgres.
- {names: postgres postgresql pg pgsql psql postgre postgre_sql pg库}
- {names: kafka 卡夫卡}
- {names: mongodb mongo}
- {names: elasticsearch elastic_search elastic es}
- {names: rabbitmq rabbit_mq rabbit}
- {names: memcached memcache}
- {names: zookeeper zk}
- {names: prometheus 普罗米修斯}
- {names: cockroachdb cockroach}
products: >
  redis valkey mysql mariadb oracle cassandra clickhouse tidb etcd consul vault minio ceph nats
  pulsar activemq rocketmq opensearch solr nginx envoy haproxy traefik kong istio grafana loki
  jaeger kibana logstash fluentd jenkins gitlab airflow spark flink hadoop hdfs hbase hive trino
  presto keycloak influxdb neo4j dynamodb sqlite mssql couchdb nacos tomcat wordpress celery milvus

# A kind of node means the values that the first fitting `key=value` pattern finds.
# `topic` tells the classifier what sort of thing it is.
kinds:
- names: >
    spot spot_instance spot_capacity spot_vm preemptible preemptable pre_emptible interruptible
    spot_market 竞价 竞价实例 竞价型 竞价型实例 抢占式 抢占式实例 抢占型 抢占实例 可抢占 可抢占式 现货 现货实例
    先占型 先占 抢占 spot实例 可中断实例 可回收实例 抢占式虚机
  topic: spot
  labels: >
    *capacity?type=spot *capacitytype=spot *gke-spot=true *gke-provisioning=spot *priority=spot
    *lifecycle=*spot *gke-preemptible=true *=spot *=preemptible *spot*=true *preemptible*=true
- names: >
    on_demand ondemand on_demand_instance pay_as_you_go 按需 按需实例 按量 按量付费 按量计费 按需付费
    按需计费 按量实例 随需 随选 后付费 标准实例 标准vm 标准节点 标准机型 标准机 标准机器 od
  topic: capacity
  labels: >
    *capacity?type=on?demand *capacitytype=on?demand *gke-provisioning=standard *priority=regular
    *=on?demand *=ondemand *lifecycle=normal
- names: reserved_instance reserved_capacity 包年包月 预留实例 包月 ri 预留
  topic: capacity
  labels: "*=reserved *=prepaid"
- names: >
    ssd solid_state solid_state_drive solid_state_disk flash flash_storage all_flash fast_disk
    fast_storage fast_drive 固态 固态硬盘 固态盘 固态磁盘 固态硬碟 闪存 全闪 ssd盘 高速磁盘 快盘 固盘 闪存盘 全闪存 固态存储
  topic: disk
  labels: "*disk*=ssd *storage*=ssd *=ssd *disk*=*ssd* *storage*=*ssd* *ssd*=true"
- names: >
    hdd hard_disk hard_drive hard_disk_drive spinning_disk spinning_drive spinning_rust spinning
    spinning_platter platter spindle spinner rotational rotating_disk magnetic magnetic_disk
    mechanical_disk mechanical_drive mechanical slow_disk 机械 机械硬盘 机械盘 机械磁盘 机械硬碟 传统硬盘
    传统硬碟 hdd盘 慢盘 机械式硬盘 旋转磁盘 普通硬盘
  topic: disk
  labels: "*disk*=hdd *storage*=hdd *=hdd *disk*=*hdd* *hdd*=true *rotational=true"
- {names: nvme nvme_ssd nvme固态, topic: disk, labels: "*=nvme *=*nvme* *nvme*=true"}
- {names: optane 傲腾, topic: disk, labels: "*=*optane*"}
- {names: tape 磁带, topic: disk, labels: "*=tape"}
- names: arm arm64 aarch64 graviton armv8 arm架构 鲲鹏 飞腾 倚天
  labels: kubernetes.io/arch=arm64 *arch*=arm64 *arch*=aarch64 *arch*=arm
- names: amd64 x86 x86_64 x64 x86架构
  labels: kubernetes.io/arch=amd64 *arch*=amd64 *arch*=x86?64
- {names: intel 英特尔, labels: "*=intel kubernetes.io/arch=amd64 *arch*=amd64 *arch*=x86?64"}
- {names: amd 超威, labels: "*=amd kubernetes.io/arch=amd64 *arch*=amd64 *arch*=x86?64"}
- {names: risc_v riscv riscv64, labels: "*arch*=riscv*"}
- {names: s390x s390 mainframe, labels: "*arch*=s390x"}
- {names: ppc64le ppc64 ppc powerpc power9, labels: "*arch*=ppc*"}
- {names: loongarch 龙芯, labels: "*arch*=loong*"}
- {names: mips, labels: "*arch*=mips*"}
- {names: linux, labels: kubernetes.io/os=linux *os=linux}
- {names: windows windows_server, labels: kubernetes.io/os=windows *os=windows}
- {names: macos mac darwin, labels: "*os=darwin *os=macos"}
- {names: freebsd, labels: "*os=freebsd"}
- names: >
    gpu graphics_card video_card nvidia nvidia_gpu nvidia_card cuda accelerator gpu_card
    gpu_accelerated 显卡 图形卡 加速卡 英伟达 gpu卡 独显 显示卡 n卡 带卡 有卡 张卡 图形处理器 算力卡 计算卡 卡机
  topic: gpu
  labels: >
    nvidia.com/gpu.present=true *gpu.present=true *gpu=true *gpu*present=true *gpu*enabled=true
    nvidia.com/gpu.product=* *accelerator=* *gpu-name=* *gpu?type=* *gpu?model=* *gpu=* *=gpu
- {names: tpu, topic: gpu, labels: "*tpu*=* *=*tpu*"}
- {names: fpga, topic: gpu, labels: "*fpga*=* *=*fpga*"}
- {names: npu ascend 昇腾, topic: gpu, labels: "*npu.present=true *=*ascend* *=npu"}
- {names: infiniband rdma ib, labels: "*rdma*=true *infiniband*=true *=infiniband *=rdma"}
- {names: bare_metal baremetal 裸金属 裸机 物理裸机, labels: "*=bare?metal *=baremetal *=*metal"}
- names: high_memory highmem high_mem memory_optimized memory_optimised big_memory large_memory 大内存 高内存 内存型 内存优化型
  labels: "*=high?mem* *=*highmem* *=memory?optimi?ed *=mem?optimi?ed *pool*=memory"
- names: compute_optimized compute_optimised high_cpu highcpu 计算型 计算优化型
  labels: "*=compute?optimi?ed *=*highcpu* *=high?cpu *pool*=compute"
- {names: 在线池 在线节点池 在线资源池, labels: "*=online"}
- {names: 离线池 离线节点池 离线资源池, labels: "*=offline"}
- {names: 批处理池 批处理节点池, labels: "*=batch"}
- {names: 系统池 系统节点池, labels: "*=system"}
- {names: 通用池 通用节点池, labels: "*=general"}
- {names: 默认池 默认节点池, labels: "*=default *=default?pool"}
- {names: 沙箱池 沙箱节点池, labels: "*=sandbox"}
- {names: 金牌 金级, labels: "*=gold"}
- {names: 银牌 银级, labels: "*=silver"}
- {names: 铜牌 铜级, labels: "*=bronze"}
- {names: general_purpose 通用型, labels: "*=general?purpose *=general"}
# Each finds the values that have it as a word, such as NVIDIA-A100-SXM4-40GB.
gpu_models: a10 a10g a30 a40 a100 a800 b200 h20 h100 h200 h800 k80 l4 l40 l40s mi250 mi300x p4 p100 t4 v100 rtx4090

# An area means every region that fits one of its patterns.
areas:
- {names: europe european eu 欧洲 欧盟 欧洲区 欧区, regions: eu-* europe-* *europe}
- {names: western_europe west_europe europe_west 西欧 欧西 欧洲西部 欧洲西区, regions: eu-west* europe-west* westeurope}
- {names: central_europe 中欧 欧洲中部, regions: eu-central* europe-central*}
- {names: northern_europe north_europe 北欧 欧洲北部, regions: eu-north* europe-north* northeurope}
- {names: eastern_europe 东欧, regions: eu-east*}
- {names: the_us the_u_s usa united_states the_states america american north_america 美国 北美 美区 美洲, regions: us-* *us *us2}
- {names: east_coast us_east_coast eastern_us east_us 美东 美国东部 美国东海岸 美国东区 东海岸, regions: us-east* eastus*}
- {names: west_coast us_west_coast western_us west_us 美西 美国西部 美国西海岸 西海岸, regions: us-west* westus*}
- {names: asia asian apac asia_pacific 亚洲 亚太, regions: ap-* asia-* *asia}
- {names: south_america brazil 南美 巴西, regions: sa-* southamerica-* brazil*}
- {names: africa 非洲, regions: af-* africa-*}
- {names: australia sydney 澳洲 澳大利亚 悉尼, regions: australia* ap-southeast-2}
- {names: canada 加拿大, regions: ca-* canada*}
- {names: china 中国, regions: cn-* china*}
- {names: japan tokyo 日本 东京, regions: ap-northeast-1 asia-northeast1 japan*}
- {names: singapore 新加坡, regions: ap-southeast-1 asia-southeast1}
- {names: india mumbai 印度 孟买, regions: "ap-south-1 asia-south1 *india"}
- {names: frankfurt germany 法兰克福 德国, regions: eu-central-1 europe-west3 germany*}
- {names: ireland dublin 爱尔兰, regions: eu-west-1 northeurope}
- {names: london 伦敦, regions: eu-west-2 europe-west2 uksouth}
- {names: virginia 弗吉尼亚, regions: us-east-1 us-east4 eastus}
- {names: oregon 俄勒冈, regions: us-west-2 us-west1}
- {names: beijing 北京, regions: "*beijing*"}
- {names: shanghai 上海, regions: "*shanghai*"}
- {names: hangzhou 杭州, regions: "*hangzhou*"}
- {names: shenzhen 深圳, regions: "*shenzhen*"}
- {names: guangzhou 广州, regions: "*guangzhou*"}
- {names: hong_kong 香港, regions: "*hongkong* ap-east-1"}
- {names: 北区 北边 北部地域, regions: north *-north}
- {names: 南区 南边 南部地域, regions: south *-south}
- {names: 东区, regions: east *-east}
- {names: 西区, regions: west *-west}
- {names: 华北, regions: cn-north* cn-beijing}
- {names: 华东, regions: cn-east* cn-shanghai cn-hangzhou}
- {names: 华南, regions: cn-south* cn-shenzhen cn-guangzhou}
