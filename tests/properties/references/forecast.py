"""The forecasts for one series, written plainly and in double precision."""

from itertools import pairwise

import numpy as np


def smoother(samples, steps_ahead, memory, sharpness, reach):
    levels, errors = [], []
    for gain in (1, 1 / 2, 1 / 4, 1 / 8, 1 / 16):
        averages = [samples[0]]
        for sample in samples[1:]:
            averages.append((1 - gain) * averages[-1] + gain * sample)
        misses = np.abs(np.subtract(samples[steps_ahead:], averages[:-steps_ahead]))[::-1]
        fading = memory ** np.arange(len(misses))
        levels.append(averages[-1])
        errors.append(misses @ fading)
    weights = [((min(errors) + 1e-9) / (error + 1e-9)) ** sharpness for error in errors]
    limit = reach * min(errors) / max(fading.sum(), 1)
    return np.clip(np.average(levels, weights=weights), samples[-1] - limit, samples[-1] + limit)


def lstm(samples, steps_ahead, gates, head):
    steps = [0, *(after - before for before, after in pairwise(samples))]
    unit = sum(map(abs, steps)) / 59 + 1e-5
    pairs = [(sample - samples[-1], step) for sample, step in zip(samples, steps, strict=True)]
    hidden = cell = np.zeros(len(head) - 1)
    for inputs in np.arcsinh(np.array(pairs) / unit).reshape(15, 8):
        *others, candidate = np.split(np.array([*inputs, 1, *hidden]) @ gates, 4)
        let_in, keep, let_out = 1 / (1 + np.exp(-np.array(others)))
        cell = keep * cell + let_in * np.tanh(candidate)
        hidden = let_out * np.tanh(cell)
    answer = (np.array([*hidden, 1]) @ head)[steps_ahead - 1]
    return np.clip(samples[-1] + unit * np.sinh(np.clip(answer, -8, 8)), 0, 1)
