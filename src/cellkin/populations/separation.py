"""Do two sets of cells have a gap between them, or are they parts of one population?

The cells are placed on the line that best tells the sets apart, each by a line that was fitted
without it. Any cut through one population makes sets whose means differ, so the test is not of
the means but of the density between them. Call these under `one_blas_thread`.
"""

from typing import NamedTuple

import numpy as np

from cellkin._experiment.spacing import spaced
from cellkin._kernels.scores.density_gaps import best_gap
from cellkin._kernels.scores.discriminant import Discriminant
from cellkin.populations.cloud import Cloud

# In standard errors. It allows for the many stretches, cuts and pairs that are tried.
ENOUGH_EVIDENCE = 4.0
LEAST_CELLS = 3
FITTED_CELLS = 2000  # of a set; its other cells are held out anyway
_SHRINKAGE = 0.5  # of the mean variance, added to every direction's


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
    evidence, border = best_gap(np.sort(places[: len(first)]), np.sort(places[len(first) :]))
    if evidence <= 0:
        return Separation(0.0, first, second)
    cells, beyond = np.concatenate([first, second]), places >= border
    return Separation(evidence, np.sort(cells[~beyond]), np.sort(cells[beyond]))


def held_out_places(cloud: Cloud, first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """The cells of both sets on Fisher's discriminant, where their means are at -0.5 and 0.5."""
    some, others = spaced(len(first), FITTED_CELLS), spaced(len(second), FITTED_CELLS)
    line = Discriminant(cloud.points, first[some], second[others], cloud.drift, _SHRINKAGE)
    if not line.distance > 1e-12:
        return np.zeros(len(first) + len(second))
    if max(len(first), len(second)) <= FITTED_CELLS:
        return line.held_out()
    places = cloud.along(np.concatenate([first, second]), line.direction)
    places = (places - line.middle @ line.direction) / line.distance
    places[np.concatenate([some, len(first) + others])] = line.held_out()
    return places
