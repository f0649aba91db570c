"""Fits one network with PyTorch, which nothing else needs."""

from collections.abc import Callable, Sequence
from itertools import chain
from random import Random
from typing import Any

import numpy as np
import torch
from torch import nn
from torch.nn import functional

from berth_plugins.hints.language import tags
from berth_plugins.hints.language.network import LAYERS, Network, Weights
from berth_plugins.hints.language.tags import OF_TEXT, OF_THINGS, OF_TOKENS
from hint_training.batches import Batch, batches, feature_rows
from hint_training.corpus import digest
from hint_training.examples import Example
from hint_training.variations import Variations

EPOCHS = 26
_WIDTH, _UNITS, _HIDDEN = 96, 128, 192
_RATE, _DECAY, _DROPOUT = 0.004, 0.08, 0.2
#: Labels agree least about strength, and tags that every token has would drown the others.
_TAG_WEIGHTS = torch.tensor(
    [0.7 if isinstance(tag, tuple) and tag[0] in tags.STRENGTHS else 1.0 for tag in tags.TAGS]
)
_TAG_WEIGHTS[OF_TOKENS] = 0.3
_NEVER = -1e4
#: In a batch. Dividing by the true number would make a long text count for more than a short one.
_USUAL_TEXTS = 48

Tensor = Any


def train(
    languages: Sequence[Sequence[Example]], seed: int, epochs: int, report: Callable[[str], None]
) -> Network:
    torch.manual_seed(seed)
    torch.set_num_threads(1)
    random, rows = np.random.default_rng(seed), feature_rows(chain(*languages))
    variations = [Variations(each, Random(seed)) for each in languages]
    model = _model(len(rows))
    optimizer = torch.optim.AdamW(model.parameters(), weight_decay=_DECAY, fused=True)
    for epoch in range(epochs):
        upcoming, total = batches(chain(*variations), rows, random), 0.0
        for number, batch in enumerate(upcoming):
            done = (epoch + number / len(upcoming)) / epochs
            # A quick rise, a plateau and a long fall.
            optimizer.param_groups[0]["lr"] = _RATE * min(1, 0.02 + done * 40, (1 - done) / 0.7)
            with torch.autocast("cpu"):
                logits = _forward(model, torch.from_numpy(batch.features))
            loss = _loss(logits.float(), batch) / _USUAL_TEXTS
            optimizer.zero_grad()
            loss.backward()
            nn.utils.clip_grad_norm_(model.parameters(), 2.0, foreach=True)
            optimizer.step()
            total += loss.item()
        report(f"epoch {epoch + 1} of {epochs}: loss {total / len(upcoming):.3f}")
    return Network(rows, _exported(model), digest())


def _model(features: int) -> Any:
    widths = [_WIDTH] + [2 * _UNITS] * (LAYERS - 1)
    model = nn.ModuleDict(
        {
            "embedding": nn.EmbeddingBag(features, _WIDTH, mode="sum", padding_idx=0),
            "lstms": nn.ModuleList(nn.LSTM(n, _UNITS, bidirectional=True) for n in widths),
            "hidden": nn.Linear(2 * _UNITS, _HIDDEN),
            "tags": nn.Linear(_HIDDEN, len(tags.TAGS)),
        }
    )
    with torch.no_grad():
        model["embedding"].weight.mul_(0.1)
        model["tags"].bias.fill_(-4)
    return model


def _forward(model: Any, features: Tensor) -> Tensor:
    """As `network.forward`, with dropout and for many texts."""
    features = features.transpose(0, 1)
    context = model["embedding"](features.flatten(0, 1)).unflatten(0, features.shape[:2])
    for layer, lstm in enumerate(model["lstms"]):
        states, _ = lstm(_dropout(context).bfloat16())
        context = context + states if layer else states
    return model["tags"](torch.relu(model["hidden"](_dropout(context)))).transpose(0, 1)


def _dropout(values: Tensor) -> Tensor:
    """A text loses the same units at each of its tokens."""
    return values * functional.dropout(torch.ones_like(values[:1]), _DROPOUT)


def _loss(logits: Tensor, batch: Batch) -> Tensor:
    """A tag that any of several tokens may carry counts once, by the likeliest of them."""
    targets = torch.from_numpy(batch.targets)
    is_set = targets == 1
    loss = (functional.softplus(logits) * (targets == 0) * _TAG_WEIGHTS).sum()
    offered = logits.masked_fill(~is_set, _NEVER)
    of_things = offered[..., OF_THINGS]
    places = torch.from_numpy(batch.things)[..., None].expand_as(of_things)
    pools = (
        torch.full_like(of_things, _NEVER).scatter_reduce(1, places, of_things, "amax"),
        offered[..., OF_TEXT].amax(dim=1),
        offered[..., OF_TOKENS],
    )
    for best, columns in zip(pools, (OF_THINGS, OF_TEXT, OF_TOKENS), strict=True):
        loss += (functional.softplus(-best) * (best > _NEVER) * _TAG_WEIGHTS[columns]).sum()
    return loss


def _exported(model: Any) -> Weights:
    """In the layout of `berth_plugins.neural.lstm`, whose gates take half the sums."""

    def gates(lstm: Any, name: str) -> Any:
        both = torch.stack([getattr(lstm, f"{name}_l0{way}") for way in ("", "_reverse")])
        let_in, keep, candidate, let_out = both.reshape(2, 4 * _UNITS, -1).mT.chunk(4, dim=-1)
        return torch.cat([let_in / 2, keep / 2, let_out / 2, candidate], dim=-1)

    weights = {"embedding": model["embedding"].weight}
    for layer, lstm in enumerate(model["lstms"]):
        weights[f"input{layer}"] = gates(lstm, "weight_ih")
        weights[f"recurrent{layer}"] = gates(lstm, "weight_hh")
        weights[f"bias{layer}"] = gates(lstm, "bias_ih") + gates(lstm, "bias_hh")
    for name in "hidden", "tags":
        weights[name], weights[f"{name}_bias"] = model[name].weight.T, model[name].bias
    return {name: each.detach().contiguous().numpy() for name, each in weights.items()}
