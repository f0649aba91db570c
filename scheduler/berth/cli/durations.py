"""Durations as the values of flags."""

from berth.model.duration import MAX_SECONDS, parse_duration


def positive_duration(text: str) -> float:
    """Seconds."""
    if not 0 < (seconds := parse_duration(text)) <= MAX_SECONDS:
        raise ValueError(f"{text} is not above 0 and under 300 years. Use one such as 30s or 2m.")
    return seconds
