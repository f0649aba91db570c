"""The built-in classifier: layers of bidirectional LSTM over the tokens' features."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cache
from pathlib import Path

import numpy as np

from berth_plugins.hints.language.tags import OF_TEXT, OF_THINGS, Floats
from berth_plugins.hints.language.text import DATA
from berth_plugins.hints.language.tokens import Token, features_of, things_in
from berth_plugins.neural.lstm import lstm

#: The built-in classifier is one network for each.
SEEDS = (0, 1)
VERSION = 2
LAYERS = 2
Weights = dict[str, Floats]


def forward(weights: Mapping[str, Floats], embedded: Floats) -> Floats:
    """The logits. Both have a row for each token.

    Each token is multiplied alone. For a larger product BLAS wakes threads, which then spin.
    """
    context = _both_ways(weights, 0, embedded)
    for layer in range(1, LAYERS):
        context = context + _both_ways(weights, layer, context)
    hidden = np.maximum(context[:, None] @ weights["hidden"] + weights["hidden_bias"], 0)
    logits: Floats = (hidden @ weights["tags"] + weights["tags_bias"])[:, 0]
    return logits


def _both_ways(weights: Mapping[str, Floats], layer: int, inputs: Floats) -> Floats:
    """The first axis of the layer's weights is the direction."""
    paired = np.stack([inputs, inputs[::-1]], axis=1)[:, :, None]
    steps = paired @ weights[f"input{layer}"] + weights[f"bias{layer}"]
    onward, backward = np.concatenate(list(lstm(steps, weights[f"recurrent{layer}"])), axis=1)
    return np.concatenate([onward, backward[::-1]], axis=-1)


@dataclass(frozen=True)
class Network:
    #: The row of `weights["embedding"]` for each feature. Row 0 is empty, for any other.
    rows: dict[str, int]
    weights: Weights
    #: Of the data that it was trained on.
    digest: str

    def __call__(self, tokens: Sequence[Token]) -> Floats:
        rows = [[self.rows.get(each, 0) for each in features] for features in features_of(tokens)]
        logits = forward(self.weights, self.weights["embedding"][np.array(rows)].sum(axis=1))
        return np.asarray(np.tanh(logits / 2) / 2 + 0.5, np.float32)


def save(network: Network, path: Path) -> None:
    """Each row of a matrix is kept as bytes and a scale, in a quarter of the room."""
    arrays = {}
    for name, array in network.weights.items():
        scale = arrays[f"{name}_scale"] = np.abs(array).max(axis=-1, keepdims=True) / 127
        arrays[name] = np.round(array / np.maximum(scale, 1e-12)).astype(np.int8)
    arrays["features"] = np.frombuffer("\n".join(network.rows).encode(), np.uint8)
    np.savez_compressed(path, allow_pickle=False, version=VERSION, digest=network.digest, **arrays)


def load(path: Path) -> Network:
    with np.load(path, allow_pickle=False) as file:
        arrays = dict(file)
    if (version := int(arrays.pop("version"))) != VERSION:
        raise ValueError(f"{path} has weights of version {version}, not {VERSION}. Train again.")
    features = arrays.pop("features").tobytes().decode().split("\n")
    digest = str(arrays.pop("digest"))
    names = [name for name in arrays if f"{name}_scale" in arrays]
    weights = {name: arrays[name] * arrays[f"{name}_scale"] for name in names}
    return Network({feature: row for row, feature in enumerate(features)}, weights, digest)


@dataclass(frozen=True)
class Committee:
    """The mean of several networks. Where they disagree it is unsure, and the hint is refused."""

    members: tuple[Network, ...]

    def __call__(self, tokens: Sequence[Token]) -> Floats:
        votes = np.stack([member(tokens) for member in self.members])
        scores: Floats = votes.mean(axis=0)
        # Each may carry the tag of a thing, or of the text, on another of its tokens.
        pools = [(mentions, OF_THINGS) for mentions in things_in(tokens) if len(mentions) > 1]
        for rows, columns in (*pools, (list(range(len(tokens))), OF_TEXT)):
            is_carrier = np.arange(len(rows))[:, None] == scores[rows, columns].argmax(axis=0)
            scores[rows, columns] = is_carrier * votes[:, rows, columns].max(axis=1).mean(axis=0)
        return scores


def weights_file(seed: int, folder: Path = DATA) -> Path:
    return folder / f"weights-{seed}.npz"


@cache
def built_in() -> Committee:
    return Committee(tuple(load(weights_file(seed)) for seed in SEEDS))
