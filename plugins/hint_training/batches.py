"""Turns examples into arrays. Texts of one length are kept together, so none needs padding."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from berth_plugins.hints.language import tags
from berth_plugins.hints.language.lexicon import PLAIN
from berth_plugins.hints.language.tokens import HAN, features_of, things_in
from hint_training.examples import Example, Targets

_TOKENS_A_BATCH = 1024
_RAREST = 2
#: How often a token loses its word, so that the network learns to read words that it has not met:
#: if it has a class, if it has none, if it is in a remark or lost, and if it is a term.
_FORGET_CLASSED, _FORGET_PLAIN, _FORGET_ASIDE, _FORGET_TERM = 0.12, 0.1, 0.15, 0.3
_ASIDE = [tags.COLUMN[tags.REMARK], tags.COLUMN[tags.LOST]]


class Batch(NamedTuple):
    """The first two axes are text and token."""

    features: NDArray[np.int64]
    targets: Targets
    #: The first token of the same thing, or the token itself if it is none.
    things: NDArray[np.int64]


def feature_rows(examples: Iterable[Example]) -> dict[str, int]:
    counts = Counter(f for e in examples for features in features_of(e.tokens) for f in features)
    kept = sorted(feature for feature, count in counts.items() if count >= _RAREST and feature)
    return {feature: row for row, feature in enumerate(["", *kept])}


def batches(
    examples: Iterable[Example], rows: Mapping[str, int], random: np.random.Generator
) -> list[Batch]:
    by_length: defaultdict[int, list[Example]] = defaultdict(list)
    for example in examples:
        by_length[len(example.tokens)].append(example)
    found = []
    for length, group in sorted(by_length.items()):
        whole = _batch(group, rows, random)
        count = -(-len(group) * max(length, 12) // _TOKENS_A_BATCH)
        for chosen in np.array_split(random.permutation(len(group)), count):
            found.append(Batch._make(array[chosen] for array in whole))
    return [found[at] for at in random.permutation(len(found))]


def _batch(group: Sequence[Example], rows: Mapping[str, int], random: np.random.Generator) -> Batch:
    features = np.array(
        [[[rows.get(f, 0) for f in each] for each in features_of(e.tokens)] for e in group]
    )
    targets = np.stack([each.targets for each in group])
    things = np.tile(np.arange(features.shape[1]), (len(group), 1))
    for firsts, example in zip(things, group, strict=True):
        for mentions in things_in(example.tokens):
            firsts[mentions] = mentions[0]

    def has_class(*names: str) -> NDArray[np.bool_]:
        return np.isin(features[..., 1], [rows.get(f"<{name}>", -1) for name in names])

    is_plain = has_class(PLAIN, HAN)
    chance = np.where(is_plain, _FORGET_PLAIN, _FORGET_CLASSED)
    chance += is_plain * _FORGET_ASIDE * (targets[..., _ASIDE] == 1).any(axis=-1)
    chance[has_class("workload", "value", "level")] = _FORGET_TERM
    draws = random.random(chance.shape)
    features[draws < chance, 0] = 0
    features[is_plain & (draws < chance * 0.6), 2:4] = 0
    return Batch(features, targets, things)
