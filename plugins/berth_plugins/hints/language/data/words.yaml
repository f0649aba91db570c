# Ordinary words, in classes that both languages share. The classifier sees a word's class beside
# the word, so one that it never met in training is read like the others of its class.
# Entries are separated by spaces; `_` joins the words of one entry.

# These have no other forms.
fixed:
  not: >
    not no dont doesnt shouldnt wont isnt arent didnt wouldnt wasnt hasnt havent aint non nor neither
    none nothing nowhere nobody zero nope nah != ❌ 🚫 ⛔ 👎 不 不要 别 勿 请勿 不应 不该 不应该 不想 不希望 甭 莫
    非 不是 不会 不愿 不愿意 不宜 达咩 不建议 不必要 唔好 休要 未
  without: without w/o sans minus lack lacks lacking missing 没 没有 无 不带 不含 未配 没带 没装
  never: >
    never mustnt cannot cant under_no_circumstances under_no_circumstance on_no_account by_no_means
    in_no_case at_no_time at_no_point no_way in_no_event 绝不 决不 严禁 禁止 不得 不能 不可 不可以 不许 不准
    不允许 切勿 万万不可 切忌 永不 杜绝 禁用 断不可 切莫 绝不能 决不能
    万不可 严防 万勿 断不能 坚决不
  must: >
    must has_to have_to gotta got_to shall 必须 务必 一定 必需 必定 须 非得 不得不 确保 保证 强制 务须 定要
    必 硬性 一律 只能 只许 只准 只允许
    必得 硬约束 势必 只可
  firmly: >
    come_what_may no_ifs_or_buts unconditionally invariably
    absolutely strictly definitely always ever at_all_costs at_any_cost no_matter_what whatever_happens
    whatever_you_do without_exception without_fail no_exceptions no_exception under_any_circumstances
    in_any_case categorically positively seriously full_stop period non_negotiable nonnegotiable
    not_negotiable not_optional at_all_times no_excuses strongly 千万 绝对 坚决 无论如何 万万 严格 永远 始终
    说什么也 说什么都 任何情况下 任何时候 切记 打死也 打死都 死也 没得商量 没商量 不容商量 没有例外 强烈 铁定 死活
    一概 打死 说啥也 说啥都 怎么着也 不容妥协 无条件 锁死 钉死
  vital: >
    indispensable red_line hard_constraint firm_requirement
    mandatory essential critical crucial vital imperative compulsory required obligatory paramount
    hard_requirement hard_rule strict 硬性要求 硬要求 红线 底线 至关重要 铁律 死命令 硬性规定 刚需 硬指标
    死规定 强约束 强需求 必须项 必选项 强制要求
  only: only exclusively solely purely 只 仅 仅限 只限 只有 唯有 限定 仅仅 限
  hedge: >
    all_else_being_equal other_things_being_equal capacity_permitting if_practicable where_practicable if_u_can if_is_possible tentatively
    ideally preferably preferentially hopefully maybe perhaps possibly optionally if_possible
    where_possible when_possible whenever_possible wherever_possible if_you_can if_we_can if_it_can
    where_you_can when_you_can if_feasible where_feasible when_feasible if_practical where_practical
    if_convenient if_at_all_possible best_effort nice_to_have as_much_as_possible if_poss if_able
    in_an_ideal_world in_a_perfect_world if_doable optional loosely softly mildly slightly
    尽量 最好 尽可能 尽力 力求 争取 可以的话 可能的话 如果可以 如果可能 如有可能 若可能 若可以 有条件的话 条件允许
    方便的话 能的话 行的话 理想情况下 理想情况 尽力而为 可以考虑 不妨 酌情 稍微 试着 尝试 建议 力争 如可能 如果能 要是能
    最理想 尽量地 可选
    原则上 如条件具备 情况允许 量力而行 软约束 软性 非强制 非必须 可以商量 仅供参考 最好能 有余力 如果方便
  possible: possible feasible practical doable convenient practicable viable avoidable achievable 可能 可行 方便 条件
  nice: >
    fantastic terrific brilliant wonderful excellent advisable beneficial
    nice great good ideal lovely bonus better best helpful neat sweet handy awesome welcome preferable
    desirable perfect 更好 就好了 好 不错 理想 更佳 为佳 为宜 最佳 锦上添花 加分项 再好不过 为好
  fine: >
    fine ok okay alright acceptable enough sufficient whatever irrelevant unimportant indifferent
    either_way immaterial agnostic 无所谓 都行 都可以 随便 随意 均可 皆可 也行 也可以 没关系 不重要 不在乎
    不在意 不介意 不关心 不限 不挑 没要求 无要求 不要紧 无关紧要 不讲究 没问题 不敏感 都好 无妨 不管 不论 无论 不拘 都成
    拉倒 都一样 都无妨 不碍事 都可 没影响 没意见 不打紧
  suffices: >
    就行 就好 即可 就可以 就够了 就够 足够 就成 够用 便可
    足矣 就得了 就完事 便好 就中 够了
  neednt: >
    neednt no_need unnecessary needless 不必 不需要 无需 不用 无须 用不着 没必要 不一定 不强求 不要求 不需 不是必须 不勉强
    犯不着 毋须 毋需 不苛求 用不上 用不到
  should: should ought would will could can may might 'd 'll wanna gonna 应该 应 应当 要 得 该 可以 能 能够 会 可 宜
  please: >
    please pls plz kindly thanks thank_you thx ty cheers hi hey hello fyi btw 请 麻烦 帮忙 帮我 劳驾 拜托 谢谢
    多谢 感谢 辛苦 烦请 能不能 可不可以 能否 你好 记得 注意 请问 麻烦你 辛苦了
    敬请 有劳 劳烦 请知悉 不好意思 谢啦 可否
  same: >
    same identical 同 同一 同一个 同一台 相同 同样 同个 同台 一样 一致 本
    同一处 同一套 同理 对齐 重合
  different: >
    different distinct another other others separate elsewhere else unique differing somewhere_else 不同 不一样
    别的 其他 其它 另一个 另一台 另外 另 异 别处 其余 独立 单独 另一 他处
    另外一个 各异 各不相同 互不相同 分属 两两不同
  together: >
    together jointly side_by_side as_one 一起 一块 一块儿 一处 一道 一堆 一同 共同
    一团 一桌 一伙 一并
  apart: apart separately far faraway afar distant clear arms_length 远 远点 远远 远一点 远些 远处
  away: away off out outside beyond out_of 以外 之外 外 外面 出
  near: >
    near nearer nearest nearby close closer closest closely next beside alongside adjacent proximity
    vicinity local locally locality next_door affinity 近 靠近 附近 旁边 挨着 紧挨 紧挨着 贴着 贴近 紧贴 就近 邻近
    临近 接近 靠着 紧邻 相邻 身边 边上 周围 近点 亲和 亲和性 靠拢 挨 贴 靠 傍着 毗邻 隔壁 跟前 紧靠
    近些 近一点 近一些 挨近 近旁 身旁 贴身 抱紧 近处 挨边
  anti: anti antiaffinity anti_affinity anti_affine 反亲和 反亲和性 互斥 排斥
  across: across over among amongst between throughout around cross multi inter 跨 之间 间 横跨 跨越 多活
  each: each every per apiece 每 每个 每台 各 各个 各自 分别 每一个 每一台 各台 逐个
  all: >
    all everything both whole entire 都 全 全部 所有 全都 统统 通通 整个 一股脑 均
    整组 整套 全体 全数 悉数 一水儿
  any: any anywhere anything whichever either wherever anyplace 任何 任意 哪个 哪里 哪儿 哪台 哪 什么 任一 哪种 啥
  rest: >
    rest remainder remaining the_others the_balance leftovers everything_else the_other_half 其余 剩下 余下 剩余的 其他的 其它的 别的都
  at_most: >
    <= ≤ at_most no_more_than not_more_than up_to cap capped tops ceiling max maximum exceed exceeds exceeding 最多 至多 顶多 不超过 上限 封顶
    超过 以下
  at_least: at_least >= ≥ no_fewer_than no_less_than min minimum floor 至少 起码 最少 不少于 不低于 保底 下限 以上 少于 低于
  fallback: >
    fall_back falls_back falling_back fallback failing_that or_else otherwise next_best second_choice last_resort overflow spill spill_over
    其次 再次 兜底 备选 次选 退而求其次 不行再 实在不行 候补 备用 备胎 回退 降级到 溢出
  each_other: each_other one_another themselves itself mutually 彼此 互相 相互 自己 自身 互
  own: own dedicated 专属 独占 专用
  one: one single 1 sole 一 一个 一台 单 单个 单一 单台 一份 一只
  several: >
    two three four five six several multiple many various pair trio couple twice 两 两个 两台 二 三 三个 多个 多台 多 几个
    几台 若干 俩 四 五 两份
    双 仨 六 数个 好几个 两三个 多份 三份
  few: few fewer fewest least less minimal low lower lowest little barely hardly 少 少数 较少 更少 低 最低 较低 更低 小 最小
  much: >
    most more high higher highest plenty lots lot ample much heavily highly 较多 更多 高 最高 较高 大 最大
    充足 充裕 大量 很多 富余 足
  very: >
    fully
    very really quite too so super pretty fairly rather extremely relatively somewhat 很 太 非常 比较 较 更 最 特别 挺 相对 过 过于 十分 有点 那么 越
  evenly: evenly even equally uniformly even_out 均匀 平均 均等 匀
  already: already existing currently current 已经 已 已有 现有 当前 目前 现成 正在 在用
  except: except excluding but_not other_than apart_from aside_from besides bar barring save_for 除了 除 除去 除开 除非
  instead: instead instead_of rather_than as_opposed_to versus vs in_place_of 而不是 而非 而不要
  than: than 比 相比 比起
  because: >
    because since cuz coz cause bc due_to owing_to given as_it seeing_as because_of 因为 由于 毕竟 鉴于 原因 考虑到 因
  purpose: >
    so_that in_order_to so_as_to otherwise lest in_case to_ensure 为了 以便 以免 免得 省得 防止 以防 这样 否则 不然 便于 好让 为 从而 万一 要不然
  therefore: therefore hence thus 所以 因此 故 因而 那就 于是
  if: if when whenever unless provided assuming while once until as_long_as 如果 若 要是 假如 如 的话 只要 时 的时候 情况下 前提下
  and: >
    ditto likewise moreover furthermore
    and & + plus also as_well_as additionally n then 并 并且 而且 且 同时 以及 及 还有 另外还 此外 再 然后 还 也 又 顺便 还要
  with: >
    w
    with w/ 和 跟 与 同着
  or: or / 或 或者 还是 或是 、
  but: >
    tho albeit
    but yet though although however whereas still 但 但是 不过 可是 却 然而 只是 而 虽然
  from: from 从 离 距离 距
  at: in on at onto into within inside to toward towards upon 在 到 于 往 向 至 进 去 给 朝
  inside: 上 里 内 中 下 上面 里面 之内 以内 里边 那边 那里 那儿 那台 这边
  as: as like 像
  of: of for by 's 的 地 之
  where: where that which who whose what 所在 所处
  article: a an the some 个 台 些 一些 种 类 份
  this: this these those my our its their your such 这 这个 这些 那 那个 那些 此 该服务 这类 那种 这种 我的 我们的 那类
  it: >
    u
    it them they me us we i you there here 'm 're 've 它 它们 我 我们 他们 他 咱们 其 你 咱
  be: be is are was were been being am do does did has have had having get gets got 是 有 带 带有 配 配有 装有 具备 配备 装了
  object: 把 将 让 被 使 令
  particle: 吧 啊 呀 哦 哈 呢 啦 嘛 了 吗 喔 呗 着 一下 一点 点 点儿 一点儿 就 才 哟 咯 儿
  comma: ","
  stop: . ; ! 。
  mark: ": - ( ) ? < > = ~ * # [ ] |"

# These also stand for their forms in -s, -ed, -ing, -er, -est and -ly.
inflected:
  put: >
    put place run schedule deploy land locate park stick pin launch start keep kept position drop assign
    allocate site situate ran send sent move bring throw plop steer route direct bind tie anchor confine
    restrict limit migrate relocate shift spin_up provision hold leave placement
    放 放在 放到 放置 部署 调度 跑 运行 安排 落 落在 落到 摆 搁 丢 扔 分配 固定 绑定 安置 迁 迁移 挪 移 起 启动 布 排 钉 锁定
    限制 保持 布署 布置 安放 派 搬 拉起 弄 整
    落户 落脚 安家 投放 调往 发往 搬去 搬到 迁往 迁到 挪到 切到 摆放 托管 圈定 指派 分派
  stay: >
    dwell
    stay sit live go be_located reside remain belong end_up wind_up hang exist 待 呆 留 住 位于 处于 处在 蹲 驻留 出现
    窝 窝在 驻扎 守在 常驻 寄宿 栖身
  pick: >
    use pick choose select target take grab find favor favour prioritize prioritise opt aim seek look
    give request gimme 用 使用 选 选择 挑 挑选 找 选用 采用 走 来 利用 选取 占 占用 用上 首选 申请
    捡 拣 指定 认准 点名 选中 改用 换用 择 取用 蹭
  prefer: >
    prefer preferred preference priority first lean bias gravitate 优先 倾向 倾向于 偏好 偏向 优先级 先 优选 更喜欢 宁可 宁愿 考虑
    紧着 中意 青睐 偏爱 为主 首推
  want: want need wish desire expect love enjoy crave 想 想要 希望 需要 需 要求 期望 喜欢 依赖 离不开 适合
  require: >
    stipulate
    require requirement insist ensure make_sure be_sure guarantee demand enforce force mandate
  try: try attempt strive endeavor endeavour 试试 试
  shun: >
    veto refrain abstain boycott
    avoid skip shun dodge exclude evade bypass eschew omit reject refuse sidestep blacklist blocklist
    denylist steer_clear rule_out ditch hate dislike allergic forget stop prevent quit flee escape
    vacate evacuate deprioritize deprioritise discourage disfavor repel
    避开 避免 远离 躲开 躲 绕开 绕过 排除 跳过 规避 回避 避 拒绝 讨厌 屏蔽 拉黑 剔除 撤出 撤离 离开 迁出 让开 躲着 绕着 少用 慎用 敬而远之 让出 移出 搬离
    绕道 绕行 绕走 躲避 避让 避一避 躲一躲 去掉 过滤掉 筛掉 滤掉 刨掉 刨除 踢掉 摘掉 排掉 谢绝 黑名单 停用 弃用 停止 暂停 撤走 搬走 挪走
    挪开 迁走 迁离 搬出 退出 略过 摒弃 舍弃 过敏 受不了 受够了 嫌弃 放过 敬谢不敏 靠边站
  ban: >
    off_the_table non_starter unsuitable
    forbid forbidden prohibit ban disallow off_limits no_go unacceptable out_of_the_question out_of_bounds taboo verboten dealbreaker deal_breaker 禁区 免谈 不行
    免了 不予考虑 想都别想 没门 要不得 使不得 行不通
  allow: allow let permit tolerate accept 允许 接受 容忍 许 准
  care: care matter mind fussy picky fuss bother worry concern object important 在乎 在意 关心 介意 重要 讲究 管 敏感 要紧
  colocate: >
    cotenant co_tenant cohabitation co_residency coresidency
    colocate co_locate collocate colocation co_location colo coloc coschedule co_schedule cohost co_host
    co_reside coreside coresident co_resident cohabit cohabitate coexist co_exist co_deploy co_place co_site hug follow
    join accompany shadow glue attach snuggle cuddle cozy cosy tuck buddy piggyback neighbor neighbour
    roommate mix mingle ride bunk cling sidecar affine tag_along shoulder
    跟着 跟随 紧跟 混部 混布 混跑 混 混在 混合部署 共置 同置 共存 共处 并置 作伴 做邻居 邻居 粘 黏 绑 搭 陪 随 合部 合设 形影不离 同住
    做伴 做个伴 结伴 搭伙 室友 沾边 掺和 搅和 同处 同居 为邻 为伍 伴随 追随 尾随 投奔 毗连 同宿 合住 捆绑 捆在
  share: share common 共用 共享 合用 公用 共
  isolate: >
    isolate isolation separation segregate distance decouple quarantine divorce detach disjoint insulate shield
    隔离 分开 隔开 分离 错开 拉开 岔开 分隔 拆开 保持距离 划清界限 隔 分家 井水不犯河水 开
    隔绝 隔断 分居 分处 分置 错位 区隔 撇清 犯冲 老死不相往来 各走各的 各用各的 解耦
  spread: >
    divvy
    spread distribute scatter disperse fan stripe split sprinkle stagger span diversify space strew
    distribution dispersion dispersal divide stretch straddle sprawl spray smear diversity round_robin diverse
    分散 打散 散开 分布 摊开 铺开 散布 散 分摊 均摊 平摊 摊 铺 撒 分 散落 拆散 拆 平铺 均分 覆盖 遍布 离散 分到 分布式 雨露均沾 平分
    撒开 摊匀 散列 分流 铺满 匀开 轮流 散放 遍及 摊大饼
  gather: >
    reunite regroup
    group cluster gather bunch clump huddle concentrate bundle lump stack pile herd collect congregate
    unite double_up flock converge centralize centralise corral
    集中 聚集 聚 扎堆 抱团 堆 聚拢 凑 集聚 收拢 汇聚 聚合 归拢 堆叠 叠 挤 挤在 收敛 扎
    聚齐 拢 扎堆儿 凑齐 归到 收在 集结 汇集 围拢
  pack: >
    shoehorn wedge
    pack binpack bin_pack consolidate consolidation fill cram squeeze compact dense density tight top_up
    top_off stuff defragment defrag backfill condense tetris reuse
    装箱 紧凑 塞 塞满 填满 填 装满 压实 整合 合并 密集 密度 塞进 用满 占满 压满 打满 榨干 填充 紧密 打包 见缝插针 复用 排满 堆满 压缩 归并 跑满
    拼车 拼一拼 拼 挤挤 挤一挤 补满 填上 填空 填缝 填坑 塞紧 塞实 压紧 码紧 紧缩 物尽其用 凑合 吃满
  balance: >
    balance rebalance load_balance equalize equalise level_out smooth 均衡 平衡 负载均衡 摊平 拉平 匀一匀
    拉齐 匀给 分担 削峰填谷 找平 忙闲均匀
  idle: >
    unburdened unstressed undersubscribed under_subscribed deserted sparse
    idle quiet empty free light calm unloaded unused underused underutilized underutilised under_utilized
    under_utilised under_used underloaded uncrowded uncontended vacant roomy spacious relaxed cool cold fresh
    untouched sleepy bored unoccupied lazy slow_day peaceful uncongested underworked spare available blank
    空闲 闲 空 清闲 闲置 轻 轻载 空载 宽裕 宽松 轻松 清静 安静 空余 空着 闲着 冷 空旷 低负载 空置 悠闲 清净 新
    宽敞 冷门 冷清 凉快 没事干 低水位 空荡 松快 有空 得闲 低载 轻负载 闲散 不卡
  busy: >
    bustling
    busy loaded hot crowded full heavy overloaded saturated congested stressed occupied utilized utilised
    swamped slammed strained contended overworked maxed hammered overcommitted oversubscribed warm active
    hotspot hot_spot overcrowded struggling overwhelmed jammed taxed populated sweating overburdened
    忙 繁忙 忙碌 满 满载 拥挤 过载 高负载 重 热 热点 紧张 吃紧 饱和 超载 重载 爆满 累 超负荷 满负荷 拥堵 快满
    高水位 飙高 半满 忙不过来 不堪重负 高压 高载 重负载 热闹 爆了 吃力 过热
  load: >
    load utilization utilisation usage pressure contention work stress strain occupancy burden 负载 负荷 压力 利用率 使用率 水位 占用率 负担 分配率 装箱率 活
    忙闲 繁忙度 负载率 使用量 工作量
  room: >
    room headroom capacity slack breathing_room elbow_room resource leeway margin gap leftover 余量 资源 容量 空间 剩余 余力 余地 空位 空隙 可用 剩
    缝 缝隙 边角料 零碎 空档 富余量 剩余量 裕量 空余量
  hardware: cpu memory ram core mem disk drive storage hardware chip processor architecture arch card silicon os compute io 内存 磁盘 硬盘 盘 存储 架构 芯片 处理器 硬件 核 算力 系统 硬碟 卡 平台
  cheap: >
    cheap inexpensive affordable economical economic thrifty frugal bargain low_cost lowcost low_priced cost_effective
    cost_efficient discount cut_price cut_rate budget_friendly wallet_friendly cheapo economy stingy penny_pinch shoestring
    便宜 廉价 低价 实惠 划算 经济 低成本 省钱 性价比 低廉 平价 合算 省 经济型 降本 物美价廉 抠
    白菜价 丐版 打折 折扣 特价 优惠 低档 精打细算 节俭 省着 价廉 便宜货 低费用 最省 抠门 省银子
  costly: >
    splurge splash_out high_end lavish extravagant
    expensive costly pricey pricy premium dear overpriced high_cost high_priced fancy luxury exorbitant top_dollar 贵 昂贵 高价 烧钱 费钱 高成本 高端 奢侈
    天价 高档 高昂 大手大脚 冤枉钱 死贵 高配
  cost: >
    expenditure outlay
    cost price pricing bill spend spent money budget expense dollar penny cash pay wallet finance finops rate fee charge buck cent fortune invoice
    成本 价格 费用 钱 预算 开销 花费 单价 价钱 开支 花钱 支出 价位 经费 花销 花 价 收费 云账单
    银子 资费 租金 报价 造价 售价 费率 资金 耗费 时价
  reduce: >
    reduce minimize minimise cut save saving trim shrink decrease slash economize economise optimize optimise down 降低 减少 节省 节约 压低 控制 降 减 缩减 削减 优化 最小化 省下 压
    压降 砍 节流 缩小 精简 省去
  raise: maximize maximise increase improve boost raise up 提高 提升 增加 最大化 拉高
  replica: >
    replica copy instance pod sibling peer member clone twin shard container
    副本 实例 容器 分片 成员 复本 执行个体 节点副本 兄弟
    主备 主从 主副本 从副本
  service: >
    service app application workload job deployment task thing process svc component statefulset tier layer 服务 应用 任务 工作负载 业务 程序 作业 组件 模块 进程 东西 集群 负载实例
    引擎 工具 小程序 软件 站点 中间件 微服务 玩意儿
  somewhere: >
    somewhere someplace location area domain failure_domain fault_domain pool fleet nodepool 地方 位置 故障域 池 节点池 资源池 机型 机 范围 容错域
    地儿 地盘 地点 拓扑域 去处
  fail: >
    fail failure outage die crash lose loss lost dead kill wipe knock break broke broken blip disaster reboot burn sink doom
    挂 挂掉 挂了 宕机 故障 宕 断电 掉电 崩 崩溃 出事 出问题 坏 坏了 瘫痪 失效 团灭 全军覆没 一锅端 单点 单点故障 停电 中断 完蛋 炸 全挂 倒
    掉线 失联 翻车 断网 断了 趴窝 歇菜 挂机 崩了 跳闸 死机 报错 事故 停线 停机
  survive: >
    survive withstand resilient resilience resiliency redundancy redundant ha availability tolerant tolerance failover
    outlive blast_radius spof dr weather endure
    容灾 高可用 容错 冗余 扛住 扛得住 抗 灾备 存活 可用性 扛 撑住 爆炸半径 顶住 经得起
    双活 热备 冷备 活着 保活 连续性 兜底 顶上
  talk: >
    talk call query read write chat chatty hit depend consume communicate fetch stream connect access poll feed
    调用 访问 通信 读写 交互 查询 读 写 消费 连接 请求 通讯
    直连 对接 拉数据 传数据 订阅 回源
  trouble: >
    noisy flaky unstable unreliable hog greedy hungry interfere interference compete fight starve disturb slow
    reclaim evict interrupt interruption preempt maintenance decommission retire drain issue problem trouble bad degraded
    吵 不稳定 干扰 抢 争抢 影响 回收 维护 下线 检修 抖动 慢 问题 拖累 拖慢 打架 吃 驱逐 退役 割接 裁撤 不靠谱 竞争
    丢包 卡顿 积压 有坑 被坑 冲突 打扰 添乱 退租 搬迁 演练 老化 隐患 毛刺 捣乱
  benefit: >
    latency performance throughput bandwidth traffic speed fast quick hop round_trip egress compliance gdpr residency
    reliability stability safety sla
    延迟 时延 性能 吞吐 带宽 流量 速度 快 网络 合规 稳定 稳定性 可靠性 响应 延时 效率
    毫秒 耗时 体验 实时性 等保 隐私
  # From here on, a cluster's own name of the same spelling wins.
  operate: >
    restart scale upgrade update set enable disable rotate delete remove add mount expose open install configure
    change bump roll rollback rollout backup back_up notify alert page email build rebuild pull push turn switch
    create renew grant print tell show explain translate order remind fix check review merge flush purge clear_out
    inject attach_volume encrypt compress retry resize rename double autoscale ignore reveal execute ping book buy
    重启 扩容 缩容 升级 更新 设置 设为 设成 开启 关闭 打开 启用 删除 删掉 添加 挂载 暴露 安装 配置 修改 改成 改为 调成 调到 调大 调高 调整
    回滚 发布 备份 通知 告警 报警 发 构建 拉取 创建 续期 授权 打印 告诉 翻译 提醒 修复 检查 清理 清空 注入 加密 重试 改 加 订 买 忽略 执行
    扩到 扩 关掉 换成 轮换 导出 开放 开通 加上 加到 设 查
    采购 报销 排错 卸载 停掉 下载 上传 申报 请假 解释 写份 灰度 打补丁 重命名 改名 重置 禁言
  setting: >
    log level debug port image tag version tls certificate cert secret password variable env timeout probe
    liveness readiness volume dns config configmap quota hpa autoscaling cron metric dashboard ticket slack_channel
    permission rbac firewall policy heap flag token header gi gb mi mb minute second hour midnight nightly daily
    日志 级别 端口 镜像 版本 证书 密钥 密码 环境变量 超时 探针 健康检查 卷 域名 配额 定时 指标 权限 防火墙 上限 副本数 分钟 秒 小时 每天 凌晨
    邮件 短信 参数 数量 自动扩缩容 时区
    连接池 索引 公网 补丁 白名单 账号 面板 周报 线程数
  plain: >
    aws cell clause clip convention cure derive deserve evaluate exit forge gate heed master plot rank reference replicaset rise say scrape seed semver spawn strike suite sweep tally timer trail watt width
    able about above abroad absolute accident account achieve act action actual adapt address adjust admin advance advice affect
    afford afraid after afternoon again against age agent ago agree ahead air alive almost alone along alternative amount
    analysis annoy answer anyone anyway appear apply appreciate approach approve archive argue arrange arrive art article ask asset assume
    async attack audit author auto automatic average aware awful back backed background badly bag bake band bank base basic basket batch
    bear beat become bed before begin behave behind believe below bench benchmark beta big binary bit bite black blame block blow blue board
    body bomb boot border boss bottleneck bottom bound brain branch brand brief brown browser bucket buffer bug bulk burst business button
    cable cafe cake calendar came campaign canary candidate cap capable car careful carry case cast cat catch center central certain
    chain chance channel chaos chart checkpoint chew child choice choke chunk churn circle city claim class clean client clock cloud code coffee
    collide color come comfortable command comment commit company compare compatible compile complain complete complex comply
    condition confirm conflict consider consistent constant constraint contain content context continue contract control cook
    coordinate corner correct corrupt count country course cover crazy credit crew crunch cup custom customer cycle damage dance danger dark data
    date day deadline deal decent decide deep default define delay deliver demo department describe design detail detect dev develop
    device dinner disappear discuss disrupt document dog done door doubt downstream downtime draft drag draw dream due dump during duty
    early earn earth ease east easy eat edge effect efficient effort egg embed emergency end energy engine engineer enter environment
    equal equip error especial estimate event eventual everyone evening exact example exceed exception exchange exercise experience experiment
    export extra eye face facing fact factor fair fall fallback false family fault fear feature feel field figure file final finger finish fire fit
    flap flat flexible flight flood floor flow fly focus folk food foot form format forward fragile fragment fragmentation frame frequent friday friend
    front fun function future game garbage general generate gentle glad global goal gone grade graph green ground grow guard guess guest guy
    half hand handle happen happy hard harm head health healthy hear heart heat hello help hide hint history holiday home honest hope horrible house
    huge human hurry hurt idea impact import incident include independent index info infra input intensive interactive interest internal
    internet involve item java joke jitter jump just key kick kind know lab label lag language large last late law lay lead leader leak learn
    lease left legacy legal lend length lesson library license lie life lift line link list listen lock logic long loop loud luck lunch made mail main
    maintain major make manage manager manual map march mark market marketing massive match math mean measure media meet meeting memo mention mess
    message method middle migration millisecond mine minor miss mission mistake mobile mode model moment monday monitor month moon morning
    mostly movie music name narrow native natural necessary network news new night noise noon normal north note notice now number obvious offer office
    offline often old online operation operator option ops orange original output overall overflow overhead overlap overnight owner pace package packet
    pain paint panic paper parallel part particular partition partner party pass past patch path pattern pause peak people percent perform
    person phase phone physical picture piece pipe pipeline pizza plan plane plant platform play poem point poor pop popular portal possible post power
    practice predict prepare present press pretend previous principle private probable produce product production prod profile program project promise
    prompt proper protect prove provide provider proxy public publish purpose quality quarter question quorum race rain random range rare raw reach ready real
    reason receive recent recipe recommend record recover red refresh regard regular regulation relate release relevant reliable rely remember remote render rent repair
    repeat replace replicate replication reply report research reserve resolve respect respond response rest restore result retain return rich rid right ring risk
    road rock role roof root rough round routine row rule rush sad safe sake sale sample sandbox scan scarce scene scheduler science scope score screen script
    search season seat section secure security see seem sell sense sensitive serious serve session settle setup severe shake shape sharp ship shop short shot shut side
    sign signal silent similar simple situation size sky sleep slice slot small smart snapshot social soft software solid solve someone something sometimes song soon sorry
    sort sound source south speak special specific spike spill spin spite sport spring sprint stable staff stage staging stall stand standard standby star state stateful stateless
    static station status steady steal step store storm story straight strange strategy strong structure study stuck style subject subnet succeed suffer suggest suit summer sun
    supply support suppose sure surge surprise swap sync system table tail taste tax tea teach team tech temporary tenant tend term terrible test text theme theory think third thought thrash
    thread throttle through thursday time tiny today together_with tomorrow tonight tool top topic topology total touch tough trace track trade trailer train trainee transaction transfer transient travel treat tree trick
    trigger trip true trust truth tuesday tune type typical ugly under understand unit upload upset upstream uptime urgent useful user usual valid value vanish vendor verify video view visit voice wait
    wake walk wall wander war warn waste watch water wave way weak wear web wednesday week weekend weight well went west wheel white why wide wild win window wine winter wire wise wonder word worker
    world worse worst worth wrap wrong yard year yellow yes yesterday young how
    为什么 省电 关机 回放 播放 存放 发放 投资 听说 好像 社区 园区 上架 下架 框架 货架 骨架 书架 误区 区块 缓冲区 识别 个别 类别 差别 告别 别人 别名 不少 不断 不停 不久 不仅 不但 不止 不足 不够 不好 不如 不到 不了 不起 不住 差不多 对不起
    无状态 有状态 无法 无人 异常 异步 同步 同事 同学 同意 合同 非法 是非 未来 最近 近期 最后 最终 最新 之前 之后 以前 以后 提前 远程 分析 部分 分支 分数 充分 开发 开始 开源 开会 公开
    展开 上线 线上 线下 晚上 早上 马上 下午 上午 下周 上周 下个月 中午 中间 中心 其中 内容 内部 外部 额外 意外 海外 对外 例外 重点 重建 重新 严重 重复 重视 权重 满足 满意 空调 热门
    高峰 高峰期 低峰 大家 大促 大概 大小 多少 一直 一般 一旦 一切 一次 一天 万一有 统一 唯一 第一 主要 只读 必要 摘要 用户 用来 用于 作用 费劲 信用 通用 试用 实用 有用 没用 没事 有些 有时 有关
    能力 功能 智能 可靠 可是说 许可 准备 标准 准确 应对 对应 得到 觉得 值得 获得 得多 因素 行为 作为 成为 认为 以为 并发 并行 和平 参与 及时 同期 时间 时候 实时 临时 暂时 随时 随机 机会 机制 手机 司机
    仓库 代码库 入库 出库 数据 文件 模型 代码 测试 生产 环境 客户 团队 老板 领导 公司 项目 活动 今天 明天 昨天 今晚 本周 本月 本地 本身 本来 基本 脚本 文本 根本 天气 咖啡 午饭 笑话 会议 文档 需求 工单 计划 方案 策略 规则
    离线 在线 批处理 计算 处理 编译 渲染 视频 图片 音频 游戏 直播 广告 评论 积分 会员 优惠券 地图 短视频 审计 审核 搜集 核心 关键 频繁 经常 容易 简单 复杂 安全 法规 政策 法律 监管 交换机 电源 供电 散热
    碎片 浪费 腾出 释放 留给 留出 支持 兼容 情况 事情 办法 感觉 知道 发现 导致 造成 结果 现在 最怕 担心 害怕 怕 鸡蛋 篮子 推荐 调度器 排查 排队 落地 起来 出来 过来 过去 上去 下来 进去 下去 放心 放弃 跑批 省心 省事 宝贵 标签 类型 层面 维度 粒度
    小区 校区 景区 厂区 专区 展区 灾区 区块链 机器人 机器学习 机器翻译 机器视觉 机械臂 题库 知识库 图库 素材库 词库 车库 水库 类库 依赖库
    制品库 镜像库 闭源库 客户端库 标准库 库房 行情 因子 股票 自选股 基金 期货 债券 保单 理赔 信贷 征信 柜台 报单 外汇 台账 税务 工资 发票
    合约 钱包 红包 交易 开盘 大盘 盘点 盘中 复盘 清算 对账 病历 挂号 影像 处方 医保 体检 基因 问诊 课程 考试 选课 论文 图书 校园 产线 车间
    设备 质检 排产 工艺 条码 能耗 组态 物料 仓储 供应商 电表 光伏 气象 灌溉 农户 遥感 卫星 航班 车辆 轨迹 运单 快递 论坛 博客 弹幕 相册
    字幕 语音 音乐 小说 资讯 榜单 匹配 门店 外卖 菜单 团购 秒杀 售后 客服 酒店 门票 机票 简历 考勤 门禁 访客 政务 大屏 埋点 画像 特征 向量
    舆情 短链 验证码 二维码 人脸 图像 转发 挖掘 抓取 采集 归档 清洗 解析 检测 预测 统计 汇总 审批 录入 上报 下发 推送 导入 切片 拼接 拼团
    合成 回测 仿真 标注 打分 排序 去重 校验 脱敏 签名 预热 展示 追溯 巡检 生成 控制台 管理 协同 代理 分发 分页 分类 分词 压测 比价 冷数据
    热数据 重跑 重写 上次 这次 上回 这回 原来 白天 夜里 半夜 周末 工作日 月底 年底 去年 一半 出差 会议室 法务 财务 架构师 运维 外包 厂商
    专线 指令 驱动 内核 到货 整改 投诉 验收 为准 极其 首先 其次 一方面 另一方面 不光 与其 哪怕 凡是 对了 原则 目标 候选
