"""`berth hint parse`."""

import re
from collections.abc import Sequence
from typing import cast

from berth.framework import InputError, Terminal
from berth.framework.commands import ClusterAccess
from berth_plugins.common.printing import print_json, print_notes
from berth_plugins.hints.cli.affinity import print_native
from berth_plugins.hints.language import understand
from berth_plugins.hints.plugin import Hints
from berth_plugins.hints.rules import Understanding, describe
from berth_plugins.hints.vocabulary import Vocabulary
from berth_plugins.hints.wording import shortened
from berth_plugins.hints.written import read_rules

# Python passes on the bytes of an argument that it cannot decode as these.
_UNDECODED = re.compile("[\ud800-\udfff]")
_LABEL_VALUE = re.compile(r"[A-Za-z0-9]([-A-Za-z0-9_.]{0,61}[A-Za-z0-9])?")


def run_parse(
    access: ClusterAccess, texts: Sequence[str], *, written: bool, workload: str | None, output: str
) -> bool:
    """Whether every text was accepted."""
    if workload is not None and not _LABEL_VALUE.fullmatch(workload):
        raise InputError(f"--workload: {workload!r} is no label's value. Give the pods' app label.")
    view = access.read("Hints")
    live = cast(Hints, view.plugin).vocabulary
    out, accepted = Terminal(), True
    for number, given in enumerate(texts):
        found = _read(given, live.of(access.namespace, given), written)
        text = _UNDECODED.sub("\ufffd", given)
        accepted = accepted and bool(found.rules)
        if output == "json":
            print_json({"text": text, "rules": found.rules, "reason": found.reason})
        elif output == "affinity":
            if number:
                out.line("---")
            print_native(text, found, live, access.namespace, workload)
        else:
            out.line(shortened(text) or "(empty)", "bold")
            for rule in found.rules:
                out.line(f"  {describe(rule)}", "green")
            if not found.rules:
                out.line(f"  Refused: {found.reason}", "red")
    notes = list(view.notes)
    if not (accepted or live.of(access.namespace).workloads):
        notes.append(f"The namespace {access.namespace} has no workload to name. Check -n.")
    print_notes(notes)
    return accepted


def _read(text: str, vocabulary: Vocabulary, written: bool) -> Understanding:
    if _UNDECODED.search(text):
        return Understanding(reason="it is not valid UTF-8. Convert it, as with iconv.")
    return read_rules(text, vocabulary) if written else understand(text, vocabulary)
