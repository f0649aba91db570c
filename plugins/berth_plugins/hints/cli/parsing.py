"""`berth hint parse`."""

import re
from collections.abc import Sequence
from typing import cast

from berth.framework import InputError, Terminal
from berth.framework.commands import ClusterAccess, ClusterView
from berth_plugins.common.printing import print_json, print_notes
from berth_plugins.hints.cli.affinity import print_native
from berth_plugins.hints.cli.ranking import Ranking, print_scores, rank_nodes
from berth_plugins.hints.cli.reading import out_of_sight, possible_namespaces
from berth_plugins.hints.language import understand
from berth_plugins.hints.plugin import Hints
from berth_plugins.hints.rules import Understanding, describe
from berth_plugins.hints.vocabulary import Vocabulary
from berth_plugins.hints.wishes import Wish
from berth_plugins.hints.wording import shortened
from berth_plugins.hints.written import read_rules

# Python passes on the bytes of an argument that it cannot decode as these.
_UNDECODED = re.compile("[\ud800-\udfff]")
_LABEL_VALUE = re.compile(r"[A-Za-z0-9]([-A-Za-z0-9_.]{0,61}[A-Za-z0-9])?")


def run_parse(
    access: ClusterAccess,
    texts: Sequence[str],
    output: str,
    *,
    written: bool,
    workload: str | None,
    scores: bool,
) -> bool:
    """Whether every text was accepted."""
    if workload is not None and not _LABEL_VALUE.fullmatch(workload):
        raise InputError(f"--workload: {workload!r} is no label's value. Give the pods' app label.")
    view = access.read("Hints", whole=scores)
    answers = _answers(view, access.namespace, texts, written)
    wishes = [Wish("", written=text) if written else Wish("", text=text) for text in texts]
    refused = [wish for wish, found in zip(wishes, answers, strict=True) if not found.rules]
    if not view.is_whole and (names := possible_namespaces(refused)):
        view = access.read("Hints", beside=names)
        answers = _answers(view, access.namespace, texts, written)
    plugin, out, notes = cast(Hints, view.plugin), Terminal(), list(view.notes)
    accepted = all(each.rules for each in answers)
    for number, (given, found) in enumerate(zip(texts, answers, strict=True)):
        text = _UNDECODED.sub("\ufffd", given)
        if not (found.rules or view.is_whole):
            for pod in out_of_sight(plugin, access.namespace, wishes[number]):
                notes.append(f"No pod of the namespace {pod.namespace} could be listed.")
        ranking = Ranking({}, [])
        if scores and found.rules:
            ranking = rank_nodes(view, access.namespace, workload, found.rules)
            notes += ranking.notes
        if output == "json":
            read = {"text": text, "rules": found.rules, "reason": found.reason}
            scored = {"descriptions": [*map(describe, found.rules)], "scores": ranking.scores}
            print_json(read | scored if scores else read)
        elif output == "affinity":
            if number:
                out.line("---")
            print_native(text, found, view.cluster, access.namespace, workload)
        else:
            out.line(shortened(text) or "(empty)", "bold")
            for rule in found.rules:
                out.line(f"  {describe(rule)}", "green")
            if not found.rules:
                out.line(f"  Refused: {found.reason}", "red")
            print_scores(out, ranking.scores)
    if not (accepted or plugin.vocabulary.of(access.namespace).workloads):
        notes.append(f"The namespace {access.namespace} has no workload to name. Check -n.")
    print_notes(list(dict.fromkeys(notes)))
    return accepted


def _answers(
    view: ClusterView, namespace: str, texts: Sequence[str], written: bool
) -> list[Understanding]:
    live = cast(Hints, view.plugin).vocabulary
    return [_read(text, live.of(namespace, text), written) for text in texts]


def _read(text: str, vocabulary: Vocabulary, written: bool) -> Understanding:
    if _UNDECODED.search(text):
        return Understanding(reason="it is not valid UTF-8. Convert it, as with iconv.")
    return read_rules(text, vocabulary) if written else understand(text, vocabulary)
