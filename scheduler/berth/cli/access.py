"""The cluster, for the commands that plugins add."""

import asyncio
import re
import time
from collections.abc import AsyncIterator, Mapping, Sequence
from contextlib import asynccontextmanager
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import click

from berth.cli import options
from berth.config.load import Configuration, load_configuration
from berth.config.shorthand import Shorthand
from berth.engine.rehearsal import Rehearsal
from berth.errors import InputError
from berth.framework.api import ApiError
from berth.framework.commands import ClusterView, RehearsedCluster
from berth.inputs.admission.quotas import Quotas
from berth.inputs.files.reader import read_inputs
from berth.inputs.kinds import NODE, POD, watched_by
from berth.inputs.live.partial import Part, read_part, scope_of
from berth.inputs.live.whole import REQUEST_SECONDS, failure, read_cluster
from berth.inputs.node_selection import select_nodes
from berth.inputs.progress import Progress, terminal_progress
from berth.kube.answers import decode_answer
from berth.kube.client import JSON, MERGE_PATCH, KubeClient
from berth.kube.credentials import Endpoint
from berth.kube.kubeconfig import current_namespace
from berth.kube.reader import Reader
from berth.model.meta import ObjectT, Resource
from berth.tools.explain.subject import load_cluster
from berth.tools.simulate.notes import plugin_notes

_NAMESPACE = re.compile(r"[a-z0-9]([-a-z0-9]{0,61}[a-z0-9])?")
_NAME = re.compile(r"(?!\.\.?$)[^/%\s]+")


class Access:
    """A `ClusterAccess`."""

    def __init__(
        self,
        *,
        sources: Sequence[str] = (),
        config: Path | None = None,
        kubeconfig: str = "",
        context: str = "",
        master: str = "",
        namespace: str = "",
        emulated_version: str = "",
    ) -> None:
        try:
            self._emulated = options.emulated_version(emulated_version)
        except ValueError as error:
            raise InputError(f"--emulated-version: {error}") from error
        self._sources, self._config = sources, config
        self._endpoint = Endpoint(kubeconfig, master, context)
        self.is_live = not sources
        if self.is_live and not namespace:
            namespace = current_namespace(self._endpoint.files(), context)
        self.namespace = namespace or "default"
        if not _NAMESPACE.fullmatch(self.namespace):
            raise InputError(f"{namespace!r} is not a namespace's name. Check -n.")

    def read(
        self,
        plugin: str,
        *,
        also: Sequence[Resource[Any]] = (),
        whole: bool = False,
        beside: Sequence[str] = (),
    ) -> ClusterView:
        configuration = load_configuration(self._config)
        if not (profiles := [each for each in configuration.profiles if plugin in each.plugins]):
            raise InputError(f"no profile has the plugin {plugin}. Enable it, or drop --config.")
        plugin_type, args = profiles[0].plugins[plugin]
        kinds = [*plugin_type.watches_with(args), *also]
        with terminal_progress() as progress:
            part = self._part(configuration, kinds, whole, beside, progress)
            configuration = replace(configuration, features=part.rules.features())
            host = load_cluster(configuration, part.items, progress)
        # Plugins may spawn work for as long as they are questioned. None of it is to run.
        click.get_current_context().call_on_close(lambda: asyncio.run(host.close()))
        engine = host.engine
        for resource in (each for each in also if each not in engine.events.watched):
            for item in part.items:
                if item.kind_id == (resource.api_version, resource.kind):
                    engine.cluster.objects(resource).put(item.decode(resource.model))
        return ClusterView(
            engine.cluster,
            engine.profiles[profiles[0].name].plugins[plugin],
            [each.name for each in profiles],
            [entry.pod for entry in engine.queue.entries.values()],
            part.is_whole,
            [*part.notes, *plugin_notes(host)],
        )

    @asynccontextmanager
    async def rehearse(self, plugin: str) -> AsyncIterator[RehearsedCluster]:
        configuration = load_configuration(self._config, shorthands=[Shorthand(plugin, {}, 0)])
        # Whoever may explain a pod may plan, with no right to the plugin's own resources.
        own, args = next(p.plugins[plugin] for p in configuration.profiles if plugin in p.plugins)
        kinds = [
            replace(each, auxiliary=True)
            if each.optional and each in own.watches_with(args)
            else each
            for each in watched_by(configuration)
        ]
        with terminal_progress() as progress:
            if self.is_live:
                inputs = await read_cluster(self._endpoint, kinds, progress, self._emulated)
            else:
                inputs = read_inputs(self._sources, kinds, progress, self._emulated)
            configuration = replace(configuration, features=inputs.rules.features())
            items = [*inputs.items, *inputs.succeeded, *Quotas(inputs.items).with_status()]
            host = load_cluster(configuration, items, progress)
        host.is_live, engine = self.is_live, host.engine
        host.epoch = time.time() if self.is_live else max(host.epoch, inputs.taken_at)
        profiles = [each for each in engine.profiles.values() if plugin in each.plugins]
        try:
            await engine.periodic.run_due(host.now())
            yield RehearsedCluster(
                Rehearsal(engine, host.now),
                profiles[0].plugins[plugin],
                [each.name for each in profiles],
                partial(select_nodes, [each.node for each in engine.cluster.nodes.values()]),
                lambda: [*inputs.notes, *configuration.warnings, *plugin_notes(host)],
            )
        finally:
            await host.close()

    def create(self, resource: Resource[ObjectT], manifest: Mapping[str, Any]) -> ObjectT:
        path = resource.path(manifest["metadata"].get("namespace", ""))
        body = {**manifest, "apiVersion": resource.api_version, "kind": resource.kind}
        return self._write(resource, f"create a {resource.kind}", "POST", path, body, JSON)

    def get(self, resource: Resource[ObjectT], name: str) -> ObjectT | None:
        if not (_NAME.fullmatch(name) and name.isprintable()):
            raise InputError(f"{name!r} is not the name of a {resource.kind}.")
        scope = scope_of(resource, self.namespace)
        if self.is_live:
            return asyncio.run(self._get(resource, scope, name))
        wanted = resource.api_version, resource.kind, scope, name
        items = read_inputs(self._sources, [resource]).items
        return next((i.decode(resource.model) for i in items if i.identity == wanted), None)

    def patch(
        self,
        resource: Resource[ObjectT],
        item: ObjectT,
        patch: Mapping[str, Any],
        *,
        subresource: str = "",
    ) -> ObjectT:
        path = resource.path(item.namespace, item.name) + (subresource and f"/{subresource}")
        deed = f"change {resource.kind} {item.key}"
        return self._write(resource, deed, "PATCH", path, patch, MERGE_PATCH)

    def _write(
        self,
        resource: Resource[ObjectT],
        deed: str,
        method: str,
        path: str,
        body: object,
        form: str,
    ) -> ObjectT:
        if not self.is_live:
            raise InputError("this command changes the cluster, so it cannot use --from.")

        async def send() -> ObjectT:
            async with KubeClient.connect(self._endpoint) as client:
                client.versions.follow(resource)
                try:
                    answer = await client.request(method, path, body, content_type=form)
                    return decode_answer(answer, resource.model)
                except ApiError as error:
                    raise failure(deed, client, error) from error

        return asyncio.run(send())

    async def _get(self, resource: Resource[ObjectT], scope: str, name: str) -> ObjectT | None:
        async with KubeClient.connect(self._endpoint) as client:
            try:
                return await Reader(client, REQUEST_SECONDS).find(resource, scope, name)
            except ApiError as error:
                raise failure(f"get {resource.kind} {name}", client, error) from error

    def _part(
        self,
        configuration: Configuration,
        kinds: Sequence[Resource[Any]],
        whole: bool,
        beside: Sequence[str],
        progress: Progress | None,
    ) -> Part:
        if self.is_live:
            try:
                return asyncio.run(
                    read_part(
                        self._endpoint,
                        kinds,
                        self.namespace,
                        whole=whole,
                        beside=[each for each in beside if _NAMESPACE.fullmatch(each)],
                        progress=progress,
                        emulated=self._emulated,
                    )
                )
            except InputError as error:
                raise InputError(f"{error} To read files instead, pass --from FILE.") from error
        # With fewer kinds, the notes would say that scheduling does not read the others.
        inputs = read_inputs(
            self._sources, [*watched_by(configuration), *kinds], progress, self._emulated
        )
        kept = {NODE, POD, *((each.api_version, each.kind) for each in kinds)}
        items = [item for item in inputs.items if item.kind_id in kept]
        return Part([*items, *inputs.succeeded], True, inputs.notes, inputs.rules)
