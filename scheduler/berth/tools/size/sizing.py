"""From files and flags to a report."""

from collections.abc import Sequence
from copy import copy
from dataclasses import dataclass, replace
from typing import Literal

import numpy as np

from berth.config.load import Configuration
from berth.engine.cycle.refusals import find_holds
from berth.errors import InputError
from berth.inputs.files.reader import read_inputs
from berth.inputs.item import Item
from berth.inputs.kinds import watched_by
from berth.inputs.progress import Progress
from berth.inputs.workloads.edits import Edits
from berth.model.versions import Version
from berth.phrases import some
from berth.tools.size import catalog
from berth.tools.size.baseline import Baseline
from berth.tools.size.confirmation import confirm, purchases, removals
from berth.tools.size.findings import Findings, report_of
from berth.tools.size.miniature import enlarged, miniature, scale_of
from berth.tools.size.model import Model
from berth.tools.size.node_pools import NODE_POOLS, launched, node_pools
from berth.tools.size.proof import Outcome, Prover, Unplaced
from berth.tools.size.report import Report
from berth.tools.size.rules import RuleFinder
from berth.tools.size.shop import Shop
from berth.tools.size.solver.bound import Bound, Survive
from berth.tools.size.staying import staying
from berth.tools.size.strategy import Found, Strategy
from berth.tools.size.survey import Survey
from berth.tools.size.trial import Trial

_CONFIRMATIONS = 12
# Up to this many pods, the report also gives the price of the best packing.
_FEW_PODS = 2000


@dataclass(frozen=True)
class Question:
    files: Sequence[str]
    catalog: str | None = None
    survive: Survive | None = None
    namespace: str = "default"
    scale: Sequence[tuple[str, int]] = ()
    autoscale: Literal["min", "max"] = "min"
    emulated_version: Version | None = None
    seed: int = 0
    #: Whether pods go where the solver puts them, and not where the scorers would.
    packed: bool = False
    #: Multiplies the work that the search may do.
    effort: float = 1.0


class Sizing:
    def __init__(
        self, question: Question, configuration: Configuration, progress: Progress | None = None
    ) -> None:
        """Reads the files. Raises `InputError`."""
        self._question, self._progress = question, progress
        kinds = [*watched_by(configuration), NODE_POOLS]
        edits = Edits(question.scale, autoscale=question.autoscale)
        inputs = read_inputs(
            question.files,
            kinds,
            progress,
            question.emulated_version,
            namespace=question.namespace,
            edits=edits,
        )
        self._baseline = baseline = Baseline(configuration, inputs, progress)
        notes, listed = [*inputs.notes, *configuration.warnings], []
        if configuration.file.extenders:
            notes.append("The configuration's extenders were not asked: they need a real cluster.")
        if question.catalog is None:
            prices = catalog.present_prices(baseline, ())
            offerings = catalog.from_cluster(baseline, prices)
        else:
            read = read_inputs([question.catalog], kinds, None, Version.of(inputs.rules.version))
            notes += [f"In the catalog: {each}" for each in read.notes if each not in notes]
            offerings = catalog.from_catalog(question.catalog, listed := read.items, baseline)
            prices = catalog.present_prices(baseline, offerings)
        self._pools = node_pools([*baseline.objects, *listed])
        offerings = launched(offerings, self._pools, notes, is_catalog=bool(question.catalog))
        if question.survive == "zone":
            offerings = _in_zones(offerings, baseline, notes)
        blocked = [Unplaced(pod, reason) for pod, reason in baseline.refused]
        self._findings = Findings(offerings, prices, staying(baseline, prices), blocked, notes)
        self._shop = Shop(baseline, offerings)
        #: Once it has run: the nodes to buy, with their own objects and their daemons.
        self.manifests: list[Item] = []

    async def run(self) -> Report:
        question, baseline, findings = self._question, self._baseline, self._findings
        while True:
            model = await self.model()
            strategy = self.strategy(model, is_packed=question.packed)
            hint = None if question.packed else await self._hint(model)
            best, single = await strategy.run(question.effort * (0.6 if hint else 1), hint)
            findings.untried = findings.untried if hint else strategy.untried
            best = await strategy.finish(best) if best.holds else best
            if best.holds or not await self._give_up_on(best, model):
                break
        packed = None
        if not question.packed:
            best = await self._confirmed(model, strategy, best)
            if best.price > strategy.bound.price * 1.01 and model.problem.demand.sum() <= _FEW_PODS:
                await self._note_a_reshuffle(model, strategy, best)
                packed = await self.strategy(model, is_packed=True).cheapest(0.2)
        self.manifests = purchases(baseline, model, best.fleet)
        return report_of(baseline, model, findings, strategy, Found(best, single), packed)

    def strategy(self, model: Model, *, is_packed: bool, is_rough: bool = False) -> Strategy:
        survive, progress = self._question.survive, self._progress
        if progress:
            progress("Solving", int(model.problem.demand.sum()))
        prover = Prover(
            self._baseline, model, survive, self._question.seed, progress, is_packed=is_packed
        )
        bound = Bound(model.problem, survive, prover.survivors(), is_rough=is_rough)
        bound.tighten()
        prover.patterns = bound.patterns
        return Strategy(model, bound, prover, self._findings.offerings)

    async def _note_a_reshuffle(self, model: Model, strategy: Strategy, best: Outcome) -> None:
        if cheaper := await strategy.reshuffled(best):
            kept = removals(self._baseline, model, model.unreplaced(cheaper.fleet))
            names = [n for n in removals(self._baseline, model, cheaper.fleet) if n not in kept]
            self._findings.notes.append(
                f"No node is replaced by its equal, but {cheaper.price:,.4g} an hour would do if "
                f"these were emptied of their pods: {some(names)}."
            )

    async def _hint(self, model: Model) -> Found | None:
        if (scale := scale_of(self._baseline)) == 1:
            return None
        # What is learnt of the miniature is no finding about the whole.
        sizing, findings = copy(self), self._findings
        sizing._baseline = miniature(self._baseline, scale)
        sizing._findings = replace(findings, staying=dict(findings.staying), blocked=[], notes=[])
        small = await sizing.model()
        strategy = sizing.strategy(small, is_packed=False, is_rough=True)
        found = await strategy.run(self._question.effort / 5)
        self._findings.untried = strategy.untried
        return enlarged(found, small, model, scale)

    async def model(self) -> Model:
        """It sets aside the pods that no node could take, and keeps the nodes that pods need."""
        baseline, findings, shop = self._baseline, self._findings, self._shop
        nodes = [*baseline.nodes.values(), *shop.samples]
        async with Trial(baseline, nodes, self._question.seed, vacated=baseline.nodes) as trial:
            # The transaction ends with the engine, so it need not be rolled back.
            survey = Survey(baseline, shop, trial, trial.rehearsal())
            await survey.run(self._progress)
            for each in survey.too_small:
                name = findings.offerings[each].type
                findings.notes.append(f"The offering {name} has no room for its DaemonSets' pods.")
            await self._keep_needed_nodes(survey)
            await self._set_aside_the_hopeless(survey)
            kept = [n for n, name in enumerate(baseline.nodes) if name in findings.staying]
            # If any node may be lost, no domain is sure to count for a spread.
            rules = await RuleFinder(survey, [] if self._question.survive else kept).find()
            return Model(
                baseline, shop, survey, rules, findings.prices, findings.staying, self._pools
            )

    async def _keep_needed_nodes(self, survey: Survey) -> None:
        confined = {p.key: g for g in survey.groups if g.fits.sum() <= 1 for p in g.pods}
        for number, (name, node) in enumerate(self._baseline.nodes.items()):
            for _, pod in node.residents:
                group = confined.get(pod.key)
                if (
                    group
                    and name not in self._findings.staying
                    and not np.delete(group.fits, number).any()
                ):
                    reason = await survey.why_not(group.pods[0], without=[name])
                    self._findings.staying[name] = f"pod {pod.key} fits on no other node: {reason}"

    async def _set_aside_the_hopeless(self, survey: Survey) -> None:
        pending, hopeless = {each.pod.key for each in self._baseline.pending}, []
        for group in survey.groups:
            pod = group.pods[0]
            holds = (
                [] if pod.key not in pending else find_holds(pod, survey.rehearsal.profile_of(pod))
            )
            if holds or not group.fits.any():
                reason = holds[0].status.message if holds else await survey.why_not(pod)
                hopeless += [Unplaced(each, reason) for each in group.pods if each.key in pending]
                group.pods = [each for each in group.pods if each.key not in pending]
        survey.groups = [each for each in survey.groups if each.pods]
        self._set_aside(hopeless)

    async def _give_up_on(self, best: Outcome, model: Model) -> bool:
        """On the pods that the best fleet left over. Returns whether the question has changed."""
        pending = {each.pod.key for each in self._baseline.pending}
        homes = {p.key: name for name, n in self._baseline.nodes.items() for _, p in n.residents}
        limits = model.limits_in_the_way(best.fleet)
        suffix = f" No more can be bought within {some(limits)}." if limits else ""
        # Pods that run today keep their nodes before any pending pod is given up.
        moved = [each for each in best.unplaced if each.pod.key not in pending]
        for pod, reason, _ in moved:
            self._findings.staying.setdefault(
                homes[pod.key], f"no other node was found for pod {pod.key}: {reason}"
            )
        given_up = []
        for pod, reason, _ in () if moved else best.unplaced:
            rule = await model.why_no_offering(g) if (g := model.group_of.get(pod.key)) else ""
            given_up.append(Unplaced(pod, reason + (rule or suffix)))
        self._set_aside(given_up)
        return bool(best.unplaced)

    def _set_aside(self, pods: list[Unplaced]) -> None:
        self._findings.blocked += pods
        self._baseline.set_aside({each.pod.key for each in pods})

    async def _confirmed(self, model: Model, strategy: Strategy, best: Outcome) -> Outcome:
        search, first = strategy.search, best
        for turn in range(_CONFIRMATIONS + 1):
            pending, grown = await confirm(
                self._baseline,
                model,
                search.growth,
                best.fleet,
                set_aside={each.pod.key for each in self._findings.blocked},
                notes=self._findings.notes,
                seed=self._question.seed,
                progress=self._progress,
            )
            if not pending or turn == _CONFIRMATIONS or (grown == best.fleet).all():
                self._findings.blocked += pending
                break
            best = await search.repair(model.problem, grown)
        if best.price > first.price and self._baseline.inputs.outdated:
            extra = f"{best.price - first.price:,.4g} an hour"
            self._findings.notes.append(
                f"Of the price, {extra} is room for the rollouts to finish."
            )
        return best


def _in_zones(
    offerings: list[catalog.Offering], baseline: Baseline, notes: list[str]
) -> list[catalog.Offering]:
    """Nodes in no zone would be the cheapest way to survive any."""
    nowhere = [name for name, each in baseline.nodes.items() if not catalog.zone_of(each.node)]
    if nowhere:
        notes.append(f"These nodes have no zone, so no loss takes them: {some(nowhere)}.")
    if lacking := [each.item.name for each in offerings if not each.zone]:
        fix = "Give them the label topology.kubernetes.io/zone."
        raise InputError(f"--survive zone: these offerings have no zone: {some(lacking)}. {fix}")
    return offerings
