"""Garbage collector settings."""

import gc


def settle_heap() -> None:
    """Call once the cluster is loaded: most of that lives on, and each collection would walk it."""
    gc.freeze()
    gc.set_threshold(20_000, 20, 20)
