"""The built-in classifier: two layers of bidirectional LSTM over the tokens' features."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import NamedTuple

import numpy as np

from berth_plugins.hints.language.tags import POOLED, Floats
from berth_plugins.hints.language.text import DATA
from berth_plugins.hints.language.tokens import Token

#: The built-in classifier is one network for each.
SEEDS = (0, 1, 2, 3)
VERSION = 1
LAYERS = 2
Weights = dict[str, Floats]


class Trace(NamedTuple):
    """One layer's pass. The axes are direction, time, text and unit."""

    inputs: Floats
    #: The input, forget and output gates, and the candidate.
    gates: Floats
    #: These two start with the state before the first token.
    cells: Floats
    states: Floats

    @property
    def outputs(self) -> Floats:
        return np.concatenate((self.states[0, 1:], self.states[1, :0:-1]), axis=-1)


class Pass(NamedTuple):
    layers: list[Trace]
    context: Floats
    hidden: Floats
    logits: Floats


def forward(weights: Weights, embedded: Floats) -> Pass:
    """The axes of `embedded` are time, text and unit."""
    layers = [_lstm(weights, 0, embedded)]
    context = layers[0].outputs
    for layer in range(1, LAYERS):
        layers.append(_lstm(weights, layer, context))
        context = context + layers[-1].outputs
    context = context.reshape(-1, context.shape[-1])
    hidden = np.maximum(context @ weights["hidden"] + weights["hidden_bias"], 0)
    logits = hidden @ weights["tags"] + weights["tags_bias"]
    return Pass(layers, context, hidden, logits.reshape(*embedded.shape[:2], -1))


def _lstm(weights: Weights, layer: int, inputs: Floats) -> Trace:
    steps, texts, width = inputs.shape
    recurrent = weights[f"recurrent{layer}"]
    units = recurrent.shape[1]
    both_ways = np.stack((inputs, inputs[::-1])).reshape(2, -1, width)
    gates = both_ways @ weights[f"input{layer}"]
    gates += weights[f"bias{layer}"]
    gates = gates.reshape(2, steps, texts, 4 * units)
    cells = np.zeros((2, steps + 1, texts, units), inputs.dtype)
    states = np.zeros_like(cells)
    # (tanh + 1) / 2 is a sigmoid, so one call serves the gates and the candidate.
    scale = np.repeat(np.array([0.5, 0.5, 0.5, 1], inputs.dtype), units)
    shift = 1 - scale
    for step in range(steps):
        now = states[:, step] @ recurrent
        now += gates[:, step]
        np.tanh(now, out=now)
        now *= scale
        now += shift
        gates[:, step] = now
        cell = now[..., units : 2 * units] * cells[:, step]
        cell += now[..., :units] * now[..., 3 * units :]
        cells[:, step + 1] = cell
        np.multiply(now[..., 2 * units : 3 * units], np.tanh(cell), out=states[:, step + 1])
    return Trace(both_ways, gates, cells, states)


def sigmoid(logits: Floats) -> Floats:
    return np.asarray(np.tanh(logits / 2) / 2 + 0.5, logits.dtype)


@dataclass(frozen=True)
class Network:
    #: The row of `weights["embedding"]` for each feature. Row 0 is empty, for any other.
    rows: dict[str, int]
    weights: Weights
    #: Of the data that it was trained on.
    digest: str

    def __call__(self, text: str, tokens: Sequence[Token]) -> Floats:
        rows = [[self.rows.get(feature, 0) for feature in token.features] for token in tokens]
        embedded = self.weights["embedding"][np.array(rows)].sum(axis=1)
        return sigmoid(forward(self.weights, embedded[:, None]).logits[:, 0])

    def save(self, path: Path) -> None:
        arrays = {name: array.astype(np.float16) for name, array in self.weights.items()}
        features = np.frombuffer("\n".join(self.rows).encode(), np.uint8)
        with path.open("wb") as file:
            np.savez_compressed(
                file,
                allow_pickle=False,
                version=VERSION,
                digest=self.digest,
                features=features,
                **arrays,
            )


def load(path: Path) -> Network:
    with np.load(path, allow_pickle=False) as file:
        arrays = dict(file)
    if (version := int(arrays.pop("version"))) != VERSION:
        raise ValueError(f"{path} has weights of version {version}, not {VERSION}. Train again.")
    features = arrays.pop("features").tobytes().decode().split("\n")
    digest = str(arrays.pop("digest"))
    weights = {name: array.astype(np.float32) for name, array in arrays.items()}
    return Network({feature: row for row, feature in enumerate(features)}, weights, digest)


@dataclass(frozen=True)
class Committee:
    """The mean of several networks. Where they disagree it is unsure, and the hint is refused."""

    members: tuple[Network, ...]

    def __call__(self, text: str, tokens: Sequence[Token]) -> Floats:
        votes = np.stack([member(text, tokens) for member in self.members])
        scores: Floats = votes.mean(axis=0)
        # Each may carry a pooled tag on another token, so those are averaged for the whole text.
        anywhere = 1 - np.prod(1 - votes[..., POOLED], axis=1).mean(axis=0)
        carriers = scores[:, POOLED].argmax(axis=0)
        scores[:, POOLED] = (np.arange(len(tokens))[:, None] == carriers) * anywhere
        return scores


def weights_file(seed: int, folder: Path = DATA) -> Path:
    return folder / f"weights-{seed}.npz"


@cache
def built_in() -> Committee:
    return Committee(tuple(load(weights_file(seed)) for seed in SEEDS))
