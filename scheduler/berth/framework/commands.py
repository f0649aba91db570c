"""What a plugin's command needs: the cluster, files, the terminal and errors."""

from collections.abc import Callable, Mapping, Sequence
from contextlib import AbstractAsyncContextManager
from pathlib import Path
from typing import Any, NamedTuple, Protocol

from berth.errors import InputError, RunError
from berth.framework.plugin import Plugin
from berth.framework.rehearsal import Rehearsal
from berth.model.meta import ObjectT, Resource
from berth.model.pod import Pod
from berth.state.cluster import Cluster
from berth.terminal import Terminal
from berth.text_files import decode_text, read_text
from berth.yaml_files import is_null, parse_yaml, read_yaml, to_yaml, yaml_tree

__all__ = [
    "ClusterAccess",
    "ClusterView",
    "InputError",
    "OpenCluster",
    "RehearsedCluster",
    "RunError",
    "Terminal",
    "decode_text",
    "is_null",
    "parse_yaml",
    "read_text",
    "read_yaml",
    "to_yaml",
    "yaml_tree",
]


class ClusterView(NamedTuple):
    """An engine that was loaded with the cluster, and has placed nothing."""

    cluster: Cluster
    #: From the first profile that has it.
    plugin: Plugin
    #: The names of all those that have it.
    profiles: Sequence[str]
    #: The pods that have no node, whichever scheduler they name.
    pending: Sequence[Pod]
    #: False if only some namespaces were read.
    is_whole: bool
    #: Sentences on what was skipped or assumed.
    notes: Sequence[str]


class RehearsedCluster(NamedTuple):
    """An engine that was loaded with all that its profiles read, to plan on."""

    rehearsal: Rehearsal
    #: From the first profile that has it.
    plugin: Plugin
    #: The names of all those that have it.
    profiles: Sequence[str]
    #: The nodes that a name or a label selector stands for. Raises `InputError` for none.
    select_nodes: Callable[[str], list[str]]
    #: Sentences on what was skipped or assumed, so far.
    notes: Callable[[], list[str]]


class ClusterAccess(Protocol):
    """Files or an API server. Methods raise `InputError` or `RunError`, and need no event loop."""

    @property
    def is_live(self) -> bool: ...

    @property
    def namespace(self) -> str:
        """The one that was asked for, or else the context's, or else `default`."""

    def read(
        self,
        plugin: str,
        *,
        also: Sequence[Resource[Any]] = (),
        whole: bool = False,
        beside: Sequence[str] = (),
    ) -> ClusterView:
        """Nodes, pods, the kinds that the plugin of this name watches, and `also`.

        An API server is asked about `namespace` alone, unless `whole` is set and the user may list
        every pod. Kinds that the user may not list, nodes and pods aside, cost only a note.
        It adds the pods of those namespaces in `beside` whose pods the user may list.
        """

    def rehearse(self, plugin: str) -> AbstractAsyncContextManager[RehearsedCluster]:
        """Unlike the other methods, it needs an event loop. Periodic work has had its first turn.

        If no profile has the plugin of this name, all get it.
        """

    def create(self, resource: Resource[ObjectT], manifest: Mapping[str, Any]) -> ObjectT:
        """On the API server. Its `apiVersion` and `kind` are filled in."""

    def get(self, resource: Resource[ObjectT], name: str) -> ObjectT | None:
        """One object, in `namespace` if its kind lives in one."""

    def patch(
        self,
        resource: Resource[ObjectT],
        item: ObjectT,
        patch: Mapping[str, Any],
        *,
        subresource: str = "",
    ) -> ObjectT:
        """Apply a merge patch on the API server, and return the result.

        With `metadata.resourceVersion` in the patch, it fails if the object has changed.
        """


class OpenCluster(Protocol):
    """What `click.pass_obj` gives a command. The arguments are the flags of `berth explain`."""

    def __call__(
        self,
        *,
        sources: Sequence[str] = (),
        config: Path | None = None,
        kubeconfig: str = "",
        context: str = "",
        master: str = "",
        namespace: str = "",
        emulated_version: str = "",
    ) -> ClusterAccess: ...
