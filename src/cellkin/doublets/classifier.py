"""A classifier that tells made doublets from cells, some of which are doublets too.

Let q(x) be the probability that a cell at x is a doublet, and `rate` the share of doublets among
the cells. Made doublets are then q / rate times as dense at x as cells are. So of equally many of
both, a point at x is a made one with probability q / (q + rate). That is the likelihood which is
fitted. Unlike a plain classifier's, it expects some real cells among the made doublets.
"""

import numpy as np
from scipy.special import expit, logit

from cellkin._parallel import one_blas_thread, stack_blocks
from cellkin.doublets.made import DoubletSpace

# The network has one layer of rectified units, and is trained by Adam (Kingma and Ba 2015).
_UNITS, _STEPS, _DRAWN = 64, 800, 256
_STEP_SIZE, _DECAY = 0.02, 0.002
_JITTER = 0.5  # at most, on each coordinate; it keeps the network from learning cells by heart
_JITTERS = 4096
_TRAINING_RATE = 0.2  # a generous one: the true rate is estimated afterwards
_BLOCK_ROWS = 8192


def evidence(space: DoubletSpace, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    """The logit of q at the training rate: for the cells, and for the made doublets."""

    def of(points: np.ndarray) -> np.ndarray:
        def of_block(start: int, stop: int) -> np.ndarray:
            return np.maximum(points[start:stop] @ hidden[:-1] + hidden[-1], 0) @ output + bias

        return stack_blocks(of_block, len(points), _BLOCK_ROWS)

    with one_blas_thread():
        hidden, output, bias = _trained(space, rng)
        return of(space.cells), of(space.made)


def _trained(space: DoubletSpace, rng: np.random.Generator) -> tuple[np.ndarray, ...]:
    """The weights of the units, with their biases last; then the output's weights and its bias."""
    width = space.cells.shape[1] + 1
    weights = rng.normal(size=(width + 1) * _UNITS + 1) / np.sqrt(width)
    gradient, optimizer = np.empty_like(weights), _Adam(weights)
    (hidden, output, bias), (by_hidden, by_output, by_bias) = map(_layers, (weights, gradient))
    output[:], bias[:] = 0.1 * output, logit(_TRAINING_RATE)
    cells, made = (rng.integers(len(of), size=(_STEPS, _DRAWN)) for of in (space.cells, space.made))
    is_made = np.arange(2 * _DRAWN) >= _DRAWN
    # Each step takes a run of these, as new ones would take a fifth of its time.
    jitters = rng.uniform(-_JITTER, _JITTER, (_JITTERS + 2 * _DRAWN, width))
    jitters[:, -1] = 1
    for step, first in enumerate(rng.integers(_JITTERS, size=_STEPS)):
        points = jitters[first : first + 2 * _DRAWN].copy()
        points[:_DRAWN, :-1] += space.cells.take(cells[step], axis=0)
        points[_DRAWN:, :-1] += space.made.take(made[step], axis=0)
        units = points @ hidden
        active = (units > 0).astype(np.float64)
        units *= active
        q = expit(units @ output + bias)
        errors = (q / (q + _TRAINING_RATE) - is_made) * (1 - q) / len(points)
        points *= errors[:, None]
        by_hidden[:] = points.T @ active * output
        by_output[:], by_bias[:] = errors @ units, errors.sum()
        gradient[:-1] += _DECAY * weights[:-1]
        optimizer.step(gradient, _STEP_SIZE * (1 - step / _STEPS))
    return hidden, output, bias


def _layers(weights: np.ndarray) -> tuple[np.ndarray, ...]:
    return weights[: -1 - _UNITS].reshape(-1, _UNITS), weights[-1 - _UNITS : -1], weights[-1:]


class _Adam:
    """Moves `values` in place."""

    def __init__(self, values: np.ndarray) -> None:
        self.values, self.steps = values, 0
        self.mean, self.square = np.zeros_like(values), np.zeros_like(values)

    def step(self, gradient: np.ndarray, size: float) -> None:
        self.steps += 1
        self.mean += 0.1 * (gradient - self.mean)
        self.square += 0.01 * (gradient**2 - self.square)
        spread = np.sqrt(self.square / (1 - 0.99**self.steps)) + 1e-8
        self.values -= size / (1 - 0.9**self.steps) * self.mean / spread
