"""What `berth size` found. Its JSON is public. Prices are by the hour."""

from msgspec import Struct

from berth.inputs.inputs import Uncounted
from berth.model.versions import Rules


class Purchase(Struct):
    type: str
    #: Empty for an offering that has none.
    zone: str
    count: int
    #: Of one node.
    hourly_price: float
    #: The name of the Node in the catalog, or of the present node, that these are copies of.
    offering: str
    node_pool: str


class Staying(Struct):
    node: str
    reason: str


class Blocked(Struct):
    """Pods of one workload that no purchase was found to help."""

    #: As `namespace/Kind/name`, or a pod's key if it has no controller.
    workload: str
    pods: list[str]
    reason: str
    #: Such as "zone a", if they lack a node only after any one of these losses.
    losses: list[str]


class SingleType(Struct):
    """The cheapest fleet that was found of one type, beside the nodes that must stay."""

    type: str
    count: int
    #: By type, the nodes for pods that this one cannot take, such as a GPU pool.
    others: dict[str, int]
    hourly_price: float
    #: What the answer costs less.
    saving: float


class Proof(Struct):
    #: Who chose each pod's node: the `scheduler`, or with `--packed` the `solver`.
    chosen_by: str
    #: Those that the engine placed: the pending ones, and those of the nodes to remove.
    pods_placed: int
    #: With which ties between nodes were settled.
    seeds: list[int]
    #: How many nodes or zones were lost, one at a time.
    losses: int
    #: How many fleets were tried in all.
    trials: int


class Report(Struct, kw_only=True):
    buy: list[Purchase]
    remove: list[str]
    #: Of the whole fleet that results, but for the nodes that are `unpriced`.
    hourly_price: float
    #: No fleet that runs the same pods costs less, however they are placed.
    lower_bound: float
    #: How far the price is above the bound, as a fraction of the bound.
    gap: float
    present_hourly_price: float
    nodes: int
    single_type: SingleType | None
    #: Of a cheaper fleet that passes every filter, but that the scorers do not make do with.
    packed_hourly_price: float | None
    survive: str | None
    blocked: list[Blocked]
    staying: list[Staying]
    unpriced: list[str]
    uncounted: list[Uncounted]
    proof: Proof
    #: With `--packed`: by a pod's key, the node that it needs.
    placements: dict[str, str]
    notes: list[str]
    kubernetes: Rules
