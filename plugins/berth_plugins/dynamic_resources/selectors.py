"""CEL selectors, compiled once and remembered by what they read of a device."""

import re
from collections.abc import Callable, Hashable, Mapping
from functools import lru_cache
from typing import Any

from berth_plugins.dynamic_resources.cel_library import environment, quantity, semver
from berth_plugins.dynamic_resources.model import Attribute
from berth_plugins.dynamic_resources.traits import Traits

_REMEMBERED_ANSWERS = 50_000

_DOMAIN = re.compile(r"""(?<=["'])[\w.-]+(?=["'])""")
_LOOK_UP = re.compile(r"\bdevice\s*\.\s*(attributes|capacity)(?=\s*\[)")
_PLAIN_READ = re.compile(
    r"""\bdevice\.(?:driver\b|(attributes|capacity)\[["']([\w.-]+)["']\]\.\??(\w+)\b(?!\s*\())"""
)
_STATUS_CODE = re.compile(r"^[A-Z_]+: (ERROR: )?")
_MISSING_KEY = re.compile(r'Key not found in map : "(.*)"')


class Selector:
    def __init__(self, expression: str) -> None:
        self._domains = _DOMAIN.findall(expression)
        self._reads = _plain_reads(expression)
        self._answers: dict[Hashable, bool | str] = {}
        self._program: Any = None
        self._compile_error = ""
        # An unknown domain must give an empty map, and yet not be `in` the device. The library's
        # maps have no default, so look-ups go to a copy padded with the domains that are named.
        padded = _LOOK_UP.sub(r"device.padded_\1", expression)
        try:
            self._program = environment().compile(padded)
        except RuntimeError as error:
            self._compile_error = f"CEL compile error: {_tidy(str(error))}"

    def accepts(self, device: Traits) -> bool:
        """An error counts as no."""
        answer = self.remembered(device)
        return (self.evaluate(device) if answer is None else answer) is True

    def remembered(self, device: Traits) -> bool | str | None:
        return self._answers.get(self._key(device))

    def evaluate(self, device: Traits) -> bool | str:
        """Whether the device is selected, or what went wrong."""
        if len(self._answers) >= _REMEMBERED_ANSWERS:
            self._answers.clear()
        answer = self._answers[self._key(device)] = self._compile_error or self._run(device)
        return answer

    def _key(self, device: Traits) -> Hashable:
        """Real devices differ in a serial number that few selectors read."""
        if self._reads is None:
            return device
        return device.driver, *[getattr(device, table).get(name) for table, name in self._reads]

    def _run(self, device: Traits) -> bool | str:
        try:
            result = self._program.eval(data={"device": self._variable(device)})
        except (RuntimeError, ValueError) as error:
            return f"CEL runtime error: {_tidy(str(error))}"
        kind = result.type().name()
        if kind == "BOOL":
            return bool(result.value())
        if kind == "ERROR":
            return f"CEL runtime error: {_tidy(result.value())}"
        return (
            f"CEL runtime error: CEL result of type {kind.lower()} could not be converted to bool"
        )

    def _variable(self, device: Traits) -> dict[str, object]:
        attributes = _by_domain(device.attributes, _attribute_value)
        capacity = _by_domain(device.capacity, lambda each: quantity(each.value))
        padding: dict[str, object] = {domain: {} for domain in self._domains}
        return {
            "driver": device.driver,
            "allowMultipleAllocations": device.capacities.shareable,
            "attributes": attributes,
            "capacity": capacity,
            "padded_attributes": padding | attributes,
            "padded_capacity": padding | capacity,
        }


@lru_cache(maxsize=256)
def selector(expression: str) -> Selector:
    return Selector(expression)


def _plain_reads(expression: str) -> list[tuple[str, str]] | None:
    """The attributes and capacities that it reads, or None if its text does not tell."""
    if "//" in expression or re.search(r"\bdevice\b", _PLAIN_READ.sub(" ", expression)):
        return None
    reads = _PLAIN_READ.findall(expression)
    return [(table, f"{domain}/{name}") for table, domain, name in reads if table]


def _by_domain(values: Mapping[str, Any], convert: Callable[[Any], object]) -> dict[str, Any]:
    domains: dict[str, dict[str, object]] = {}
    for qualified, value in values.items():
        domain, _, name = qualified.partition("/")
        domains.setdefault(domain, {})[name] = convert(value)
    return domains


def _attribute_value(attribute: Attribute) -> object:
    if attribute.version is not None:
        return semver(attribute.version)
    if attribute.string is not None:
        return attribute.string
    return attribute.bool_value if attribute.int_value is None else attribute.int_value


def _tidy(message: str) -> str:
    return _MISSING_KEY.sub(r"no such key: \1", _STATUS_CODE.sub("", message.partition("\n")[0]))
