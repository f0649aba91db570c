"""Durations as Go writes them, such as `90s` or `1h30m`."""

import re

#: About 300 years. Past this, a float cannot tell the engine's shortest pauses apart.
MAX_SECONDS = 1e10

_UNITS = {"ns": 1e-9, "us": 1e-6, "µs": 1e-6, "ms": 1e-3, "s": 1.0, "m": 60.0, "h": 3600.0}
_PART = r"([0-9]+\.?[0-9]*|\.[0-9]+)(ns|us|µs|ms|s|m|h)"


def parse_duration(text: str) -> float:
    """Seconds."""
    if text != "0" and not re.fullmatch(f"(?:{_PART})+", text):
        raise ValueError(f"{text!r} is not a duration. Write it like 500ms, 10s or 1m30s.")
    return sum(float(number) * _UNITS[unit] for number, unit in re.findall(_PART, text))
