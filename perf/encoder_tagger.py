"""A hint tagger that reads a frozen pretrained encoder's vectors beside the built-in features.

Its heads are the built-in networks with a wider input, trained further.
"""

import hashlib
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from transformers import AutoModel, AutoTokenizer

from berth_plugins.hints.language.lexicon import PLAIN
from berth_plugins.hints.language.network import (
    Committee,
    Network,
    Weights,
    built_in,
    forward,
    sigmoid,
)
from berth_plugins.hints.language.tags import Floats
from berth_plugins.hints.language.text import is_han
from berth_plugins.hints.language.tokens import HAN, Token
from berth_plugins.hints.language.training.examples import Example, examples
from berth_plugins.hints.language.training.fit import digest
from berth_plugins.hints.language.training.gradients import gradients

MODEL = "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2"
#: The first knows the word, the middle its phrase, and the last the whole text.
_LAYERS = (0, 6, 12)
_PROJECTED = 64
_TEXTS_A_PASS, _TOKENS_A_BATCH = 32, 640
_RATE = 0.001
#: More often than for the built-in tagger, or the head would have no need of the encoder.
_FORGET_WORD, _FORGET_CLASS, _DROPOUT = 0.2, 0.04, 0.1

Vectors = NDArray[np.float16]


class Sentence(NamedTuple):
    text: str
    #: Where each of the parser's tokens stands in it.
    spans: list[tuple[int, int]]


def natural(text: str, tokens: Sequence[Token]) -> Sentence:
    """The text as written, with a familiar name in place of each workload and place."""
    written, spans, done = "", [], 0
    for token in tokens:
        words = text[token.start : token.end]
        if token.sort == "workload":
            words = "redis"
        elif token.sort == "value" and token.meaning and token.meaning.level:
            words = f"{token.meaning.level} B"
        written += text[done : token.start] + words
        spans.append((len(written) - len(words), len(written)))
        done = token.end
    return Sentence(written, spans)


class Encoder:
    def __init__(self) -> None:
        torch.set_num_threads(1)
        self._tokenizer = AutoTokenizer.from_pretrained(MODEL)
        self._model = AutoModel.from_pretrained(MODEL).eval()
        self._last: tuple[Sentence, Vectors] | None = None

    def __call__(self, sentences: Sequence[Sentence]) -> Vectors:
        """A row for each token of each sentence in turn."""
        sizes = [len(self._tokenizer.tokenize(sentence.text)) for sentence in sentences]
        order = sorted(range(len(sentences)), key=sizes.__getitem__)
        found: dict[int, Vectors] = {}
        for first in range(0, len(order), _TEXTS_A_PASS):
            chosen = order[first : first + _TEXTS_A_PASS]
            found.update(zip(chosen, self._pass([sentences[at] for at in chosen]), strict=True))
        return np.concatenate([found[at] for at in range(len(sentences))])

    def one(self, sentence: Sentence) -> Vectors:
        """Each head asks in turn, and only the first pays."""
        if self._last is None or self._last[0] != sentence:
            self._last = sentence, next(self._pass([sentence]))
        return self._last[1]

    def cached(self, sentences: Sequence[Sentence], folder: Path) -> Vectors:
        key = hashlib.sha256(repr((MODEL, _LAYERS, sentences)).encode()).hexdigest()
        path = folder / f"{key[:16]}.npy"
        if not path.exists():
            folder.mkdir(parents=True, exist_ok=True)
            np.save(unfinished := path.with_suffix(".part.npy"), self(sentences))
            unfinished.replace(path)
        vectors: Vectors = np.load(path)
        return vectors

    def _pass(self, sentences: list[Sentence]) -> Iterator[Vectors]:
        """A token's vector is the mean of those of the word pieces that overlap it."""
        batch = self._tokenizer(
            [sentence.text for sentence in sentences],
            padding=True,
            truncation=True,
            return_offsets_mapping=True,
            return_tensors="pt",
        )
        offsets = batch.pop("offset_mapping").numpy()
        with torch.inference_mode():
            states = self._model(**batch, output_hidden_states=True).hidden_states
        pieces = np.concatenate([states[layer].numpy() for layer in _LAYERS], axis=-1)
        for sentence, where, vectors in zip(sentences, offsets, pieces, strict=True):
            spans = np.array(sentence.spans)
            overlap = (where[:, 0] < spans[:, 1:]) & (where[:, 1] > spans[:, :1])
            shares = overlap / np.maximum(overlap.sum(axis=1, keepdims=True), 1)
            yield (shares.astype(np.float32) @ vectors).astype(np.float16)


@dataclass(frozen=True)
class _Head(Network):
    encoder: Encoder

    def __call__(self, text: str, tokens: Sequence[Token]) -> Floats:
        vectors = _standard(self.weights, self.encoder.one(natural(text, tokens)))
        embedded = _embed(self.weights, _rows(self, tokens), vectors)
        return sigmoid(forward(self.weights, embedded[:, None]).logits[:, 0])


def tagger_of(encoder: Encoder, heads: Sequence[Network]) -> Committee:
    return Committee(tuple(_Head(h.rows, h.weights, h.digest, encoder) for h in heads))


def _rows(head: Network, tokens: Sequence[Token]) -> NDArray[np.int32]:
    return np.array([[head.rows.get(f, 0) for f in token.features] for token in tokens], np.int32)


def _standard(weights: Weights, vectors: Vectors) -> Floats:
    return (vectors.astype(np.float32) - weights["mean"]) * weights["scale"]


def _embed(weights: Weights, rows: NDArray[np.int32], vectors: Floats) -> Floats:
    return np.hstack((weights["embedding"][rows].sum(axis=1), vectors @ weights["projection"]))


@dataclass(frozen=True)
class Recipe:
    seed: int
    texts: int
    epochs: int
    #: A control: the same training, with the encoder's vectors set to zero.
    blind: bool


class _Data(NamedTuple):
    """A row for each token of each text in turn."""

    rows: NDArray[np.int32]
    #: The rows that it would have as a word that the lexicon lacks. A term keeps its own.
    unknown: NDArray[np.int32]
    vectors: Vectors
    targets: NDArray[np.int8]


def train(
    encoder: Encoder, recipe: Recipe, cache: Path | None, report: Callable[[str], None]
) -> list[Network]:
    """One head for each of the built-in tagger's networks."""
    random = np.random.default_rng(recipe.seed)
    drawn = list(islice(examples(recipe.seed), recipe.texts))
    sentences = [natural(example.text, example.tokens) for example in drawn]
    vectors = encoder.cached(sentences, cache) if cache else encoder(sentences)
    report(f"encoded {len(drawn)} texts, {len(vectors)} tokens")
    heads = [_widened(member, vectors, recipe.blind, random) for member in built_in().members]
    for head in heads:
        for epoch, loss in enumerate(_fit(head, drawn, vectors, recipe.epochs, random), 1):
            report(f"epoch {epoch}: loss {loss:.3f}")
    return heads


def _fit(
    head: Network, drawn: list[Example], vectors: Vectors, epochs: int, random: np.random.Generator
) -> Iterator[float]:
    """Changes the head's weights, and gives each epoch's loss."""
    tokens = [token for example in drawn for token in example.tokens]
    rows = _rows(head, tokens)
    unknown = rows.copy()
    for at, token in enumerate(tokens):
        if token.word:
            unknown[at] = 0, head.rows[f"<{HAN if is_han(token.word.lemma) else PLAIN}>"], 0, 0
    data = _Data(rows, unknown, vectors, np.concatenate([example.targets for example in drawn]))
    # These share their memory with the head's arrays.
    tensors = {name: torch.from_numpy(array) for name, array in head.weights.items()}
    optimiser = torch.optim.AdamW(tensors.values(), betas=(0.9, 0.99), weight_decay=0.03)
    for epoch in range(epochs):
        batches, losses = list(_batches(drawn, random)), []
        for done, at in enumerate(random.permutation(len(batches))):
            progress = (epoch + done / len(batches)) / epochs
            rate = _RATE * min(1, 0.02 + progress * 20, (1 - progress) / 0.7)
            loss, found = _gradients(head.weights, data, batches[at], random)
            for name, gradient in found.items():
                tensors[name].grad = torch.from_numpy(np.ascontiguousarray(gradient, np.float32))
            torch.nn.utils.clip_grad_norm_(tensors.values(), 2)
            optimiser.param_groups[0]["lr"] = rate
            optimiser.step()
            losses.append(loss)
        yield float(np.mean(losses))


def _widened(start: Network, vectors: Vectors, blind: bool, random: np.random.Generator) -> Network:
    weights = {name: array.copy() for name, array in start.weights.items()}
    # With zeros here, the head starts by giving the answers of the network that it widens.
    weights["input0"] = np.pad(weights["input0"], ((0, 0), (0, _PROJECTED), (0, 0)))
    sample, width = vectors[:20_000].astype(np.float32), vectors.shape[1]
    weights["mean"] = sample.mean(axis=0)
    # Scaled to a length of about 4, so that one rate of learning suits the projection too.
    weights["scale"] = (0 if blind else 4) / (sample.std(axis=0) * width**0.5)
    weights["projection"] = random.standard_normal((width, _PROJECTED), np.float32) * 0.05
    return Network(start.rows, weights, digest())


def _batches(drawn: list[Example], random: np.random.Generator) -> Iterator[NDArray[np.intp]]:
    """Tokens' numbers by time and text. The texts of a batch have one length."""
    lengths = np.array([len(example.tokens) for example in drawn])
    starts = lengths.cumsum() - lengths
    for length in np.unique(lengths):
        alike = random.permutation(starts[lengths == length])
        for chosen in np.array_split(alike, -(-len(alike) * max(length, 8) // _TOKENS_A_BATCH)):
            yield np.arange(length)[:, None] + chosen


def _gradients(
    weights: Weights, data: _Data, batch: NDArray[np.intp], random: np.random.Generator
) -> tuple[float, Weights]:
    at = batch.ravel()
    chance = random.random(len(at))
    rows = np.where(chance[:, None] < _FORGET_CLASS, data.unknown[at], data.rows[at])
    rows[chance < _FORGET_WORD, 0] = 0
    vectors = _standard(weights, data.vectors[at])
    embedded = _embed(weights, rows, vectors)
    kept = (random.random(embedded.shape) > _DROPOUT).astype(np.float32)
    kept /= 1 - _DROPOUT
    inputs = (embedded * kept).reshape(*batch.shape, -1)
    loss, found, by_inputs = gradients(weights, inputs, data.targets[batch])
    by_features, by_projected = np.hsplit(by_inputs.reshape(kept.shape) * kept, [-_PROJECTED])
    found["projection"] = vectors.T @ by_projected
    found["embedding"] = np.zeros_like(weights["embedding"])
    np.add.at(found["embedding"], rows, by_features[:, None])
    found["embedding"][0] = 0
    return loss, found
