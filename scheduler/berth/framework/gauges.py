"""What a package may add to the map of `berth ui`."""

from collections.abc import Mapping, Sequence
from typing import Any, ClassVar, NamedTuple, Protocol

from berth.framework.plugin import Args
from berth.model.meta import ObjectT, Resource
from berth.state.cluster import Cluster


class GaugedCluster(Protocol):
    """What a `NodeGauge` sees."""

    @property
    def cluster(self) -> Cluster:
        """It has the nodes, and nothing else."""

    @property
    def is_live(self) -> bool: ...

    def args(self, plugin: str) -> Args | None:
        """Those of the first profile that has the plugin."""

    async def list(self, resource: Resource[ObjectT]) -> Sequence[ObjectT]:
        """Raises `ApiError`."""


class NodeFigure(NamedTuple):
    #: By node. One that is left out is drawn as unknown.
    values: Mapping[str, float]
    #: Why some or all are missing, and the fix.
    problem: str = ""


class NodeGauge:
    """A figure by which `berth ui` can shade nodes. An entry point in `berth.gauges` names it."""

    label: ClassVar[str]
    #: Whether its values are from 0 to 1. Others are drawn against the largest.
    is_share: ClassVar[bool] = False
    #: What it lists, so that files are read for them.
    kinds: ClassVar[Sequence[Resource[Any]]] = ()

    def __init__(self, source: GaugedCluster) -> None:
        self.source = source

    async def read(self) -> NodeFigure:
        raise NotImplementedError
