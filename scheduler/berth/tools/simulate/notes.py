"""What the daemon would put in its log or in Warning Events, for commands that have neither."""

from collections.abc import Iterator

from berth.model.pod import PODS
from berth.phrases import some
from berth.tools.simulate.host import MemoryHost


def plugin_notes(host: MemoryHost) -> list[str]:
    """Each warning and failure once, with the objects that it is about."""
    warned: dict[tuple[str, str], dict[str, None]] = {}
    for event in host.events:
        if event.type == "Warning":
            kind = "" if event.resource.kind == PODS.kind else f"{event.resource.kind} "
            warned.setdefault((kind, event.note), {})[event.regarding.key] = None
    logged = list(host.warnings())
    return [
        *logged,
        *(
            f"{kind}{some(keys, 2)}: {note}"
            for (kind, note), keys in warned.items()
            # A plugin may say one thing both ways.
            if not any(note in line for line in logged)
        ),
        *dict.fromkeys(f"A plugin failed: {error}" for error in host.errors),
    ]


def scheduler_notes(host: MemoryHost, asked: set[str], seen: set[str]) -> Iterator[str]:
    """New pods have `asked` for schedulers, of which a misspelt one leaves them pending."""
    if seen and (unknown := asked - seen - {"default-scheduler", *host.engine.profiles}):
        yield (
            f"No profile or running pod has the schedulerName {some(sorted(unknown))}. The first "
            "profile placed its pods, but they stay pending unless such a scheduler runs."
        )
