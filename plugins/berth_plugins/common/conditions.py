"""The standard condition in an object's status."""

from berth.framework.objects import Model


class Condition(Model, frozen=True):
    """It has every field, since a patch replaces the whole list."""

    type: str
    status: str
    reason: str = ""
    message: str = ""
    observed_generation: int = 0
    last_transition_time: str = ""
