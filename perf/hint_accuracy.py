"""Scores the hint parser on labelled texts.

    python -m perf.hint_accuracy CLUSTER.yaml HINTS.jsonl... [--errors]

Each line has `text`, `lang` and `rules`, where no rules means that it should be refused. A line
with `other` in place of `rules` is a pair of texts that must not be read alike.
"""

import time
from collections.abc import Iterator, Sequence
from pathlib import Path
from statistics import median
from typing import NamedTuple, cast

import click
import msgspec

from berth.cli.access import Access
from berth_plugins.hints.language import understand
from berth_plugins.hints.live import LiveVocabulary
from berth_plugins.hints.plugin import Hints
from berth_plugins.hints.rules import Rule, Understanding, describe_all
from hint_training.meaning import are_alike

_FILE = click.Path(exists=True, dir_okay=False, path_type=Path)


class Labelled(msgspec.Struct):
    text: str
    lang: str
    rules: list[Rule] = []
    other: str = ""


class ParseOutcome(NamedTuple):
    hint: Labelled
    found: Understanding
    is_right: bool
    seconds: float


def read_cluster(path: Path) -> LiveVocabulary:
    """As `berth hint parse --from` reads it. The hints are those of the namespace `default`."""
    live = cast(Hints, Access(sources=[str(path)]).read("Hints").plugin).vocabulary
    # So that no timing includes loading the dictionary and the weights.
    understand("spread over nodes", live.of("default"))
    return live


def score(hint: Labelled, live: LiveVocabulary) -> ParseOutcome:
    vocabulary, start = live.of("default", hint.text), time.perf_counter()
    found = understand(hint.text, vocabulary)
    seconds = time.perf_counter() - start
    is_right = are_alike(found.rules, hint.rules, vocabulary)
    if hint.other:
        other = understand(hint.other, live.of("default", hint.other)).rules
        is_right = not (other and {*other} == {*found.rules})
    return ParseOutcome(hint, found, is_right, seconds)


def summaries(outcomes: Sequence[ParseOutcome]) -> Iterator[str]:
    """A line for each language, and one for all."""
    for language in sorted({outcome.hint.lang for outcome in outcomes}):
        yield _summary(language, [each for each in outcomes if each.hint.lang == language])
    if outcomes:
        yield _summary("all", outcomes)


def _summary(name: str, outcomes: Sequence[ParseOutcome]) -> str:
    right = sum(outcome.is_right for outcome in outcomes)
    misread = sum(bool(o.found.rules) and not o.is_right for o in outcomes)
    counts = {"right": right, "refused": len(outcomes) - right - misread, "misread": misread}
    shares = "  ".join(f"{n:3} {what} {n / len(outcomes):6.1%}" for what, n in counts.items())
    times = [outcome.seconds * 1000 for outcome in outcomes]
    return (
        f"{name:4}{len(outcomes):4}: {shares}  median {median(times):.1f} ms, most {max(times):.1f}"
    )


@click.command()
@click.argument("cluster", type=_FILE)
@click.argument("files", type=_FILE, nargs=-1, required=True)
@click.option("--errors", is_flag=True, help="List the texts that were not right.")
def main(cluster: Path, files: tuple[Path, ...], errors: bool) -> None:
    """Count the texts that are right, wrongly refused, and misread (accepted but wrong)."""
    live = read_cluster(cluster)
    for path in files:
        lines = filter(str.strip, path.read_text(encoding="utf-8-sig").split("\n"))
        outcomes = [score(msgspec.json.decode(line, type=Labelled), live) for line in lines]
        click.echo(path.name)
        for hint, found, *_ in (o for o in outcomes if errors and not o.is_right):
            wanted = f"unlike {hint.other!r}" if hint.other else describe_all(hint.rules)
            click.echo(f"{hint.text!r}\n  wanted {wanted or 'a refusal'}")
            click.echo(f"  found  {describe_all(found.rules) or found.reason}")
        for line in summaries(outcomes):
            click.echo(line)


if __name__ == "__main__":
    main()
