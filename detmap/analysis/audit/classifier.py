"""A small neural network, which learns in a fraction of a second to tell planted errors from the rest."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from detmap.support.dtypes import Array, Floats2D, Ints

_HIDDEN, _BATCH, _STEPS = 48, 256, 1200
_RATE, _DECAY = 0.02, 1e-3
_LEAST_SPREAD = 0.1  # a feature that hardly varies is not magnified


class Classifier(NamedTuple):
    centre: Array
    spread: Array
    weights: list[Array]

    @classmethod
    def fit(cls, features: Floats2D, answer: Ints, rng: np.random.Generator) -> Classifier:
        """Answer 0 is "sound". Half of each batch is sound, and the result allows for that."""
        centre, spread = features.mean(axis=0), np.maximum(features.std(axis=0), _LEAST_SPREAD)
        width, kinds = features.shape[1], int(answer.max()) + 1
        first = rng.normal(0, width**-0.5, (width, _HIDDEN))
        rest = np.zeros(_HIDDEN), np.zeros((_HIDDEN, kinds)), np.zeros(kinds)
        weights: list[Array] = [own.astype(np.float32) for own in (first, *rest)]
        model = cls(centre, spread, weights)
        inputs, wanted = model._scaled(features), np.eye(kinds, dtype=np.float32)[answer]
        sound, wrong = np.flatnonzero(answer == 0), np.flatnonzero(answer)
        batches = np.hstack([rng.choice(rows, (_STEPS, _BATCH // 2)) for rows in (sound, wrong)])
        means, squares = ([np.zeros_like(own) for own in weights] for _ in range(2))
        for step, rows in enumerate(batches):  # Adam, with a rate that falls to 0
            rate = _RATE * (1 - step / _STEPS) * (1 - 0.99 ** (step + 1)) ** 0.5
            slopes = model._slopes(inputs[rows], wanted[rows])
            for weight, slope, mean, square in zip(weights, slopes, means, squares, strict=True):
                mean += 0.1 * (slope - mean)
                square += 0.01 * (slope * slope - square)
                weight -= rate * mean / (np.sqrt(square) + 1e-8)
        weights[-1][1:] += np.log(len(wrong) / len(sound))
        return model

    def log_odds(self, features: Floats2D) -> Floats2D:
        """Of each answer from 1 up, against "sound"."""
        logits = self._layers(self._scaled(features))[1].astype(np.float64)
        return logits[:, 1:] - logits[:, :1]

    def _scaled(self, features: Floats2D) -> Array:
        return np.asarray(np.clip((features - self.centre) / self.spread, -6, 6), np.float32)

    def _layers(self, inputs: Array) -> tuple[Array, Array]:
        first, first_bias, second, second_bias = self.weights
        hidden = np.maximum(inputs @ first + first_bias, 0)
        return hidden, hidden @ second + second_bias

    def _slopes(self, inputs: Array, wanted: Array) -> list[Array]:
        """Of the cross-entropy, with a penalty on large weights."""
        first, _, second, _ = self.weights
        hidden, logits = self._layers(inputs)
        chances = np.exp(logits - logits.max(axis=1, keepdims=True))
        error = (chances / chances.sum(axis=1, keepdims=True) - wanted) / len(inputs)
        inner = (error @ second.T) * (hidden > 0)
        return [
            inputs.T @ inner + _DECAY * first,
            inner.sum(axis=0),
            hidden.T @ error + _DECAY * second,
            error.sum(axis=0),
        ]
