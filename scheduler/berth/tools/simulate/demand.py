"""What pods really use over time, which may be far from what they request."""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from berth.inputs.item import Item
from berth.model.pod import Pod
from berth.model.quantity import parse_amount
from berth.tools.simulate.timing import use_step_of

USE = {"cpu": "berth.scheduler/cpu-use", "memory": "berth.scheduler/memory-use"}
#: It follows the name of an evicted pod whose replacement has taken that. No real name has it.
LEAVING = "+"


class _Curve(NamedTuple):
    #: Into the list of all points.
    start: int
    points: int
    step: float


class Demand:
    """Of one resource, by node. A pod that does not say what it uses uses what it requests."""

    def __init__(self, resource: str, nodes: int) -> None:
        self._resource, self._annotation = resource, USE[resource]
        self._steady = np.zeros(nodes)
        self._points: list[int] = []
        self._curves: dict[tuple[str, float], _Curve] = {}
        self._curve_of: dict[str, _Curve] = {}
        # By pod key: its node's row, and its curve.
        self._running: dict[str, tuple[float, ...]] = {}
        self._point_array = np.zeros(0)
        self._running_array: NDArray[np.float64] | None = None

    @property
    def is_modelled(self) -> bool:
        return bool(self._curves)

    def learn(self, pod: Pod, item: Item) -> None:
        """Raises `InputError` if the pod's annotations cannot be read."""
        if (text := pod.annotations.get(self._annotation)) is None:
            return
        identity = text, use_step_of(pod, item)
        if identity not in self._curves:
            self._add(identity, [self._amount(each, item) for each in text.split(",")])
        self._curve_of[pod.key] = self._curves[identity]

    def learn_reading(self, key: str, amount: int) -> None:
        """The pod goes on using that much, unless it says otherwise."""
        if (identity := (str(amount), math.inf)) not in self._curves:
            self._add(identity, [amount])
        self._curve_of[key] = self._curves[identity]

    def add_steady(self, amounts: NDArray[np.float64]) -> None:
        self._steady += amounts

    def of(self, pod: Pod, time: float) -> float:
        if (curve := self._curve(pod)) is None:
            return pod.requests.get(self._resource, 0)
        whole, part = divmod(time / curve.step, 1)
        before, after = (self._points[curve.start + int(whole + n) % curve.points] for n in (0, 1))
        return before + part * (after - before)

    def count(self, pod: Pod, row: int, sign: int) -> None:
        if (curve := self._curve(pod)) is None:
            self._steady[row] += sign * pod.requests.get(self._resource, 0)
            return
        self._running_array = None
        if sign > 0:
            self._running[pod.key] = (row, *curve)
        else:
            del self._running[pod.key]

    def at(self, time: float) -> NDArray[np.float64]:
        if not self._running:
            return self._steady.copy()
        if len(self._point_array) != len(self._points):
            self._point_array = np.array(self._points, float)
        if self._running_array is None:
            self._running_array = np.array(list(self._running.values())).T
        points, (rows, starts, lengths, steps) = self._point_array, self._running_array
        whole, part = np.divmod(time / steps, 1)
        before, after = (points[(starts + (whole + n) % lengths).astype(int)] for n in (0, 1))
        used = before + part * (after - before)
        return self._steady + np.bincount(rows.astype(int), used, len(self._steady))

    def _curve(self, pod: Pod) -> _Curve | None:
        return self._curve_of.get(pod.key.partition(LEAVING)[0]) if self._curve_of else None

    def _add(self, identity: tuple[str, float], points: list[int]) -> None:
        self._curves[identity] = _Curve(len(self._points), len(points), identity[1])
        self._points += points

    def _amount(self, text: str, item: Item) -> int:
        try:
            if (amount := parse_amount(self._resource, text)) < 0:
                raise ValueError(f"{text!r} is below 0. Write it like 2, 500m or 1.5Gi")
        except ValueError as error:
            problem = f"{error}, with commas between the points of a series."
            raise item.error(f"metadata.annotations[{self._annotation}]: {problem}") from error
        return amount
