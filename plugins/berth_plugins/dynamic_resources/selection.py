"""Which of a node's devices an option could use, if nothing were taken from them."""

from collections.abc import Generator, Sequence
from dataclasses import dataclass, field
from typing import TypeVar

from berth_plugins.dynamic_resources.demand import Option
from berth_plugins.dynamic_resources.selectors import selector
from berth_plugins.dynamic_resources.traits import Traits

T = TypeVar("T")
Steps = Generator[None, None, T]

_STEPS_PER_EVALUATION = 15


@dataclass(slots=True)
class Meter:
    """Steps left before a pause. A step takes a microsecond or two."""

    left: int = 0


@dataclass(slots=True)
class Selection:
    """Sets of devices are bit masks."""

    selected: int = 0
    #: An error counts only once the search would have to consider that device.
    failed: int = 0
    errors: dict[int, str] = field(default_factory=dict)
    #: What the option would consume of each selected device that can be shared.
    shares: dict[int, tuple[int, ...]] = field(default_factory=dict)


def select(option: Option, devices: Sequence[Traits], meter: Meter) -> Steps[Selection]:
    owners = (
        (f"class {option.class_name}", option.class_selectors),
        ("claim <claim>", option.selectors),
    )
    checks = [
        (owner, number, selector(expression))
        for owner, expressions in owners
        for number, expression in enumerate(expressions)
    ]
    selection = Selection()
    for index, device in enumerate(devices):
        for owner, number, check in checks:
            meter.left -= 1
            if (answer := check.remembered(device)) is None:
                meter.left -= _STEPS_PER_EVALUATION
                answer = check.evaluate(device)
            if isinstance(answer, str):
                selection.failed |= 1 << index
                selection.errors[index] = f"{owner}: selector #{number}: {answer}"
            if answer is not True:
                break
        else:
            capacities = device.capacities
            if not (option.capacity or capacities.shareable):
                selection.selected |= 1 << index
            elif (amounts := capacities.consumed_by(option.capacity)) is not None:
                meter.left -= 1
                selection.selected |= 1 << index
                if capacities.shareable:
                    selection.shares[index] = amounts
        if meter.left <= 0:
            yield
    return selection
