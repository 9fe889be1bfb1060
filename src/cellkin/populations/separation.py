"""Do two sets of cells have a gap between them, or are they parts of one population?

The cells are placed on the line that best tells the sets apart, each by a line that was fitted
without it. Any cut through one population makes sets whose means differ, so the test is not of
the means but of the density between them. Call these under `one_blas_thread`.
"""

from typing import NamedTuple

import numpy as np
from scipy.special import xlogy

from cellkin._experiment.spacing import spaced
from cellkin.populations.cloud import Cloud

# In standard errors. It allows for the many stretches, cuts and pairs that are tried.
ENOUGH_EVIDENCE = 4.0
LEAST_CELLS = 3
FITTED_CELLS = 2000  # of a set; its other cells are held out anyway
_SHRINKAGE = 0.5  # of the mean variance, added to every direction's
# One population may fall to these shares of the density of its lower flank, and of the geometric
# interpolation between its flanks. Log-concave ones never fall below 1; real ones have long tails.
_VALLEY = 0.9
_SHOULDER = 0.55
_FLANK = 1.2  # its half-width about a set's median, in median absolute deviations
_NARROWEST_FLANK = 0.05  # of the distance between the means
_EDGES = np.linspace(0, 1, 21)
_FROM, _TO = np.triu_indices(len(_EDGES), 2)


class Separation(NamedTuple):
    """`evidence` is in standard errors, and 0 where there is none.

    `first` and `second` are the two sets with their border moved to the gap.
    """

    evidence: float
    first: np.ndarray
    second: np.ndarray


def separation(cloud: Cloud, first: np.ndarray, second: np.ndarray) -> Separation:
    if min(len(first), len(second)) < LEAST_CELLS:
        return Separation(0.0, first, second)
    places = held_out_places(cloud, first, second)
    evidence, border = _best_gap(places[: len(first)], places[len(first) :])
    if evidence <= 0:
        return Separation(0.0, first, second)
    cells, beyond = np.concatenate([first, second]), places >= border
    return Separation(evidence, np.sort(cells[~beyond]), np.sort(cells[beyond]))


def held_out_places(cloud: Cloud, first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """The cells of both sets on Fisher's discriminant, where their means are at -0.5 and 0.5."""
    cells = np.concatenate([first, second])
    fitted = spaced(len(first), FITTED_CELLS), len(first) + spaced(len(second), FITTED_CELLS)
    sizes, rows = [len(part) for part in fitted], np.concatenate(fitted)
    residuals, means = cloud.points[cells[rows]], []
    for part in np.split(residuals, sizes[:1]):
        means.append(part.mean(axis=0))
        part -= means[-1]
    middle, difference = (means[0] + means[1]) / 2, means[1] - means[0]
    metric = _metric(cloud, residuals, middle)
    direction = metric @ difference
    distance = difference @ direction
    if not distance > 1e-12:
        return np.zeros(len(cells))
    places = np.empty(len(cells))
    if len(rows) < len(cells):
        places = cloud.along(cells, direction) - middle @ direction
    # Leaving a cell out moves its set's mean, and takes one term from the scatter
    # (Sherman and Morrison). Products are under the metric, and from the new middle.
    side, pull = np.repeat([-1.0, 1.0], sizes), 1 / (np.repeat(sizes, sizes) - 1)
    along, leverage = residuals @ direction, np.einsum("ij,ij->i", residuals @ metric, residuals)
    residual_difference = along - side * pull * leverage
    cell_residual = side * along / 2 + leverage * (1 + pull / 2)
    cell_difference = side * distance / 2 + along * (1 + pull / 2) - side * pull * cell_residual
    inflation = (1 + pull) / np.maximum(1 - (1 + pull) * leverage, 1e-3)
    places[rows] = cell_difference + inflation * cell_residual * residual_difference
    return places / distance


def _metric(cloud: Cloud, residuals: np.ndarray, middle: np.ndarray) -> np.ndarray:
    """The inverse of the shrunken scatter, blind to the direction in which depth moves cells."""
    n_cells, width = residuals.shape
    scatter = residuals.T @ residuals
    added = np.trace(scatter) / width * (_SHRINKAGE + width / n_cells)
    metric = np.linalg.inv(scatter + (added + 1e-10 * (middle @ middle) + 1e-100) * np.eye(width))
    drift = cloud.drift_at(middle)
    image = metric @ drift
    return metric - np.outer(image, image / (drift @ image or 1))


def _best_gap(first: np.ndarray, second: np.ndarray) -> tuple[float, float]:
    """The evidence of the emptiest stretch between the sets' flanks, and its middle."""
    places = np.sort(np.concatenate([first, second]))
    medians = np.array([np.median(first), np.median(second)])
    spreads = [np.median(np.abs(first - medians[0])), np.median(np.abs(second - medians[1]))]
    reach = np.maximum(_FLANK * np.array(spreads), _NARROWEST_FLANK)
    start, stop = medians[0] + reach[0], medians[1] - reach[1]
    if stop <= start:
        return 0.0, 0.0
    flanks = places.searchsorted(medians + reach, "right") - places.searchsorted(medians - reach)
    edges = start + (stop - start) * _EDGES
    below = places.searchsorted(edges)
    counts, widths = below[_TO] - below[_FROM], edges[_TO] - edges[_FROM]
    middles, densities = (edges[_TO] + edges[_FROM]) / 2, flanks / (2 * reach)
    valley = _shortfall(counts, _VALLEY * widths * densities[:, None], flanks[:, None]).min(axis=0)
    share = (middles - medians[0]) / (medians[1] - medians[0])
    between = densities[0] ** (1 - share) * densities[1] ** share
    worth = 1 / ((1 - share) ** 2 / flanks[0] + share**2 / flanks[1])
    evidence = np.maximum(valley, _shortfall(counts, _SHOULDER * widths * between, worth))
    best = evidence.round(9).argmax()
    return float(evidence[best]), float(middles[best])


def _shortfall(count: np.ndarray, expected: np.ndarray, basis: np.ndarray) -> np.ndarray:
    """The signed root of the deviance of a count, whose expectation rests on `basis` cells."""
    ratio = (count + basis) / (expected + basis)
    deviance = 2 * (xlogy(count, count / (expected * ratio)) - basis * np.log(ratio))
    return np.sign(expected - count) * np.sqrt(np.maximum(deviance, 0))
