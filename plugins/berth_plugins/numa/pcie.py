"""Prefers, for a pod with several DRA devices, devices under one PCIe root."""

from collections import OrderedDict
from functools import partial

import numpy as np

from berth.framework import MAX_SCORE, Attempt, Column, Context, NodeInfo, Pod
from berth_plugins.dynamic_resources.demand import (
    ACROSS_CLAIMS,
    Demand,
    UnsupportedError,
    demand_of,
)
from berth_plugins.dynamic_resources.ledger import Ledger
from berth_plugins.dynamic_resources.model import CLASSES, DeviceClass, DeviceId
from berth_plugins.dynamic_resources.pod_claims import NotReadyError, PodClaims
from berth_plugins.dynamic_resources.preference import prefer_devices
from berth_plugins.dynamic_resources.survey import FITS, Survey

_SAME_ROOT = (ACROSS_CLAIMS, "resource.kubernetes.io/pcieRoot")
_REMEMBERED_DEMANDS = 64


class PcieRoots:
    """It reads the claims, classes and slices that DynamicResources keeps, if that is enabled."""

    def __init__(self, context: Context) -> None:
        self._context = context
        self._ledger = context.cluster.shared(Ledger)
        self._surveys: OrderedDict[Demand, Survey] = OrderedDict()
        #: For the pod that was last appraised.
        self.scores = Column(context.cluster.zeros.store)

    def appraise(self, attempt: Attempt) -> None:
        if (demand := self._demand_of(attempt.pod)) is None:
            self.scores.values[:] = MAX_SCORE
        else:
            # A search that runs out of steps goes on with the next pod. No pod waits for it.
            survey = self._surveys.pop(demand, None) or Survey(
                demand, self._ledger.inventory, self._context, timeout=0
            )
            self._surveys[demand] = survey
            if len(self._surveys) > _REMEMBERED_DEMANDS:
                self._surveys.popitem(last=False)
            scores = np.where(survey.column().values == FITS, MAX_SCORE, 0)
            self.scores.values[:] = scores
            prefer_devices(attempt, partial(self._devices, survey), foremost=True)
        self.scores.void()

    def _devices(self, survey: Survey, node: NodeInfo) -> list[DeviceId]:
        offer = self._ledger.inventory.shelves.offer(node)
        return [offer.locate(pick.device)[1] for pick in survey.picks(node, ()) or ()]

    def _demand_of(self, pod: Pod) -> Demand | None:
        """What the pod has yet to be allocated, all under one root. None for a single device."""
        try:
            claims = PodClaims.of(pod).find(self._ledger.claims)
            demand = demand_of([c for c in claims if c.status.allocation is None], self._class)
        except (NotReadyError, UnsupportedError):
            return None
        requests = [options for claim in demand for options in claim]
        if len(requests) < 2 and all(each.amount == 1 for options in requests for each in options):
            return None
        return tuple(
            tuple(
                tuple(
                    each._replace(constraints=(*each.constraints, _SAME_ROOT)) for each in options
                )
                for options in claim
            )
            for claim in demand
        )

    def _class(self, name: str) -> DeviceClass:
        if (found := self._context.cluster.objects(CLASSES).get(name)) is None:
            raise NotReadyError(name)
        return found
