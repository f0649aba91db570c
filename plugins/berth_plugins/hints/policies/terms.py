"""Keeps the vocabulary's terms in step with their ConfigMap."""

import re
from base64 import b64decode
from collections.abc import Mapping
from typing import Any

import msgspec

from berth.framework import (
    Cluster,
    Context,
    Event,
    FieldError,
    InputError,
    KubeObject,
    Model,
    Resource,
    decode_text,
)
from berth_plugins.hints.live import LiveVocabulary
from berth_plugins.hints.policies.terms_format import read_terms
from berth_plugins.hints.vocabulary import Term

DEFAULT_CONFIG_MAP = "kube-system/berth-hint-terms"
KEY = "terms.yaml"
_ADDRESS = re.compile(r"([a-z0-9][-a-z0-9]{0,62})/([a-z0-9][-a-z0-9.]{0,252})")


class _Data(Model, frozen=True):
    """Only this key is read, so a snapshot keeps no other."""

    terms: str | None = msgspec.field(default=None, name=KEY)


class TermsConfigMap(KubeObject, frozen=True):
    data: _Data = _Data()
    #: Where kubectl puts a file that is not UTF-8.
    binary_data: _Data = _Data()

    def text(self) -> str:
        if self.data.terms is not None:
            return self.data.terms.removeprefix("\ufeff")
        if self.binary_data.terms is None:
            raise InputError(f"there is no such key. Put the terms under {KEY}.")
        try:
            return decode_text(b64decode(self.binary_data.terms))
        except ValueError:
            raise InputError("binaryData is not base64. Put the text under data.") from None


_CONFIG_MAPS = Resource("v1", "ConfigMap", "configmaps", TermsConfigMap, optional=True)

# A reload builds new plugins, and must not lose these to a bad edit. By name: a UID, and its terms.
_LAST_GOOD: dict[str, tuple[str, Mapping[str, Term]]] = {}


def terms_resources(address: str) -> tuple[Resource[Any], ...]:
    """What to watch for `NAMESPACE/NAME`, or for "". Raises `FieldError`."""
    if not address:
        return ()
    if not (found := _ADDRESS.fullmatch(address)):
        fix = f'Write one such as {DEFAULT_CONFIG_MAP}, or "" for none.'
        raise FieldError("termsConfigMap", f"{address!r} is not NAMESPACE/NAME. {fix}")
    return (_CONFIG_MAPS.named(found[1], found[2]),)


class OperatorTerms:
    """Get it from `cluster.shared`. Profiles have one vocabulary, so their terms are pooled."""

    def __init__(self, cluster: Cluster) -> None:
        self._vocabulary = cluster.shared(LiveVocabulary)
        self._seen: dict[str, tuple[str, _Data, _Data]] = {}
        self._terms: dict[str, Mapping[str, Term]] = {}

    def observe(self, event: Event[TermsConfigMap], context: Context) -> None:
        item, key = event.new, event.versions[0].key
        last_good = _LAST_GOOD if context.is_live else {}
        if item is None:
            for table in self._seen, self._terms, last_good:
                table.pop(key, None)
        elif self._seen.get(key) != (content := (item.uid, item.data, item.binary_data)):
            self._seen[key] = content
            try:
                terms = self._terms[key] = read_terms(item.text())
            except InputError as error:
                uid, inherited = last_good.get(key, ("", {}))
                kept = self._terms.setdefault(key, inherited if uid == item.uid else {})
                self._refuse(event, item, context, f"{KEY}: {error}", len(kept))
            else:
                last_good[key] = item.uid, terms
                context.log("terms applied", f"ConfigMap {key} was read.", terms=len(terms))
        by_name = [terms for _, terms in sorted(self._terms.items(), reverse=True)]
        self._vocabulary.set_terms({words: t for terms in by_name for words, t in terms.items()})

    def _refuse(
        self, event: Event[Any], item: TermsConfigMap, context: Context, problem: str, kept: int
    ) -> None:
        outcome = "The last good terms stay in force" if kept else "No terms are in force"
        note, content = f"{outcome}. {problem}", self._seen[item.key]
        context.log("terms refused", f"ConfigMap {item.key}: {note}", warning=True)

        async def announce() -> None:
            # A standby gets here only when it takes over, and the text may be mended by then.
            if self._seen.get(item.key) is content:
                context.warn(event.resource, item, "TermsRefused", note)

        context.spawn(announce())
