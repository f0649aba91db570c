"""The loss and its gradients, written out because an automatic tape takes several times as long."""

import numpy as np
from numpy.typing import NDArray

from berth_plugins.hints.language import tags
from berth_plugins.hints.language.network import LAYERS, Trace, Weights, forward, sigmoid
from berth_plugins.hints.language.tags import COLUMN, Floats

#: Tags that every token has would otherwise drown those that decide the rules.
_WEIGHT = np.ones(len(tags.TAGS), np.float32)
_WEIGHT[[COLUMN[tag] for tag in tags.INTENTS]] = 0.15
_WEIGHT[[COLUMN[tag] for tag in tags.STRENGTHS]] = 0.06


def gradients(
    weights: Weights, embedded: Floats, targets: NDArray[np.int8]
) -> tuple[float, Weights, Floats]:
    """The loss for each text, and its gradients by the weights and by `embedded`."""
    result = forward(weights, embedded)
    loss, by_logits = _loss(result.logits, targets)
    by_logits = by_logits.reshape(len(result.hidden), -1)
    by_hidden = (by_logits @ weights["tags"].T) * (result.hidden > 0)
    found = {
        "tags": result.hidden.T @ by_logits,
        "tags_bias": by_logits.sum(axis=0),
        "hidden": result.context.T @ by_hidden,
        "hidden_bias": by_hidden.sum(axis=0),
    }
    by_context = (by_hidden @ weights["hidden"].T).reshape(*embedded.shape[:2], -1)
    for layer in reversed(range(1, LAYERS)):
        by_context = by_context + _lstm(weights, layer, result.layers[layer], by_context, found)
    return loss, found, _lstm(weights, 0, result.layers[0], by_context, found)


def _loss(logits: Floats, targets: NDArray[np.int8]) -> tuple[float, Floats]:
    """Cross-entropy. A pooled tag counts once for a text: as the chance that any token has it."""
    probabilities, surprise = sigmoid(logits), np.logaddexp(0, logits)
    weight = (targets >= 0) * _WEIGHT
    pooled = targets[..., tags.POOLED] == 1
    weight[..., tags.POOLED] *= ~pooled
    loss = (weight * (surprise - targets * logits)).sum()
    by_logits = weight * (probabilities - targets)
    total = (surprise[..., tags.POOLED] * pooled).sum(axis=0) + 1e-6
    anywhere = -np.expm1(-total)
    loss -= np.log(anywhere[pooled.any(axis=0)]).sum()
    by_logits[..., tags.POOLED] -= pooled * probabilities[..., tags.POOLED] * (1 / anywhere - 1)
    texts = logits.shape[1]
    return float(loss) / texts, by_logits / texts


def _lstm(weights: Weights, layer: int, trace: Trace, by_outputs: Floats, found: Weights) -> Floats:
    _, steps, texts, units = trace.cells[:, 1:].shape
    recurrent = np.ascontiguousarray(weights[f"recurrent{layer}"].transpose(0, 2, 1))
    by_states = np.stack((by_outputs[..., :units], by_outputs[::-1, :, units:]))
    entry, forget, out, candidate = map(np.ascontiguousarray, np.split(trace.gates, 4, axis=-1))
    squashed = np.tanh(trace.cells[:, 1:])
    through = out * (1 - squashed**2)
    by_gates = np.stack(
        (
            2 * entry * (1 - entry) * candidate,
            2 * forget * (1 - forget) * trace.cells[:, :-1],
            2 * out * (1 - out) * squashed,
            entry * (1 - candidate**2),
        ),
        axis=-2,
    )
    by_state, by_cell = np.zeros((2, 2, texts, units), by_outputs.dtype)
    for step in reversed(range(steps)):
        by_state += by_states[:, step]
        by_cell += by_state * through[:, step]
        now = by_gates[:, step]
        now *= np.stack((by_cell, by_cell, by_state, by_cell), axis=-2)
        by_state = now.reshape(2, texts, -1) @ recurrent
        by_cell *= forget[:, step]
    flat = by_gates.reshape(2, steps * texts, -1)
    earlier = trace.states[:, :-1].reshape(2, -1, units)
    found[f"recurrent{layer}"] = earlier.transpose(0, 2, 1) @ flat
    found[f"input{layer}"] = trace.inputs.transpose(0, 2, 1) @ flat
    found[f"bias{layer}"] = flat.sum(axis=1, keepdims=True)
    by_inputs = (flat @ weights[f"input{layer}"].transpose(0, 2, 1)).reshape(2, steps, texts, -1)
    both_ways: Floats = by_inputs[0] + by_inputs[1, ::-1]
    return both_ways
