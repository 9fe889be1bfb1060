"""Pairs of populations that form more doublets than chance would, as cells that adhere do.

Beside doublets of random pairs, theirs lie so densely that the classifier takes them for a type. So
the made doublets of such a pair are repeated, until they are as common as the real ones suggest.
"""

import math

import numpy as np

from cellkin._experiment.spacing import spaced
from cellkin._parallel import one_blas_thread
from cellkin.doublets.made import DoubletSpace
from cellkin.doublets.pairs import likeliest_pairs

# A surplus is this many standard errors more than random pairs give at this rate of doublets.
_ERRORS, _USUAL_RATE = 3, 0.1
_FEWEST_CELLS, _FEWEST_MADE = 8, 20
_COUNTED_CELLS, _CELLS_FOR_EDGE = 30_000, 1000
_EDGE = 4.5  # median absolute deviations, which are three standard deviations
# The squared distance of the cells' mean from that of the made doublets, over their variance.
_MOST_SHIFT = 0.15


def with_surplus_pairs(space: DoubletSpace, populations: np.ndarray) -> DoubletSpace:
    """The space with the made doublets of those pairs repeated."""
    cells = space.cells[spaced(len(space.cells), _COUNTED_CELLS)]
    likeliest = np.sort(likeliest_pairs(space, populations, cells), axis=1)
    made_of = np.sort(populations[space.parents], axis=1)
    members = (np.flatnonzero(populations == one) for one in range(populations.max() + 1))
    ends = [space.components[rows[spaced(len(rows), _CELLS_FOR_EDGE)]] for rows in members]
    repeats = np.ones(len(space.made), np.intp)
    for pair, count in zip(*np.unique(likeliest, axis=0, return_counts=True), strict=True):
        if pair[0] == pair[1] or count < _FEWEST_CELLS:
            continue
        own, likely = (made_of == pair).all(axis=1), (likeliest == pair).all(axis=1)
        with one_blas_thread():
            gap = _Gap(ends[pair[0]], ends[pair[1]], space.made[own])
            usual = _USUAL_RATE * len(cells) * len(gap.made) / len(space.made)
            fewest = max(usual + _ERRORS * math.sqrt(usual), _FEWEST_CELLS)
            doublets = gap.doublets(cells, likely, fewest)
        if len(doublets):
            # The real ones crowd a part of the made ones' range of depths.
            as_deep = own & (space.made[:, -2] >= np.quantile(doublets[:, -2], 0.1))
            surplus = (len(doublets) / usual - 1) * own.sum()
            repeats[as_deep] += math.ceil(surplus / max(as_deep.sum(), 1))
    return space.with_made(np.repeat(np.arange(len(repeats)), repeats))


class _Gap:
    """The stretch between two populations, on the line that joins them, and their made doublets."""

    def __init__(self, one: np.ndarray, other: np.ndarray, made: np.ndarray) -> None:
        self.line = other.mean(axis=0) - one.mean(axis=0)
        self.start, self.stop = _edge(one @ self.line), -_edge(-other @ self.line)
        self.made = made[self._holds(made)]

    def doublets(self, cells: np.ndarray, likely: np.ndarray, fewest: float) -> np.ndarray:
        """The cells in the gap that lie among the made doublets, or none.

        The `likely` ones decide. There must be at least the `fewest`, and they must not be a type:
        one between two others has genes of its own, or else no more counts than a cell.
        """
        inside = self._holds(cells)
        cells, likely, made = cells[inside], likely[inside], self.made
        if likely.sum() < fewest or len(made) < _FEWEST_MADE:
            return cells[:0]
        slopes = np.linalg.lstsq(self._predictors(made), made[:, :-2], rcond=1e-9)[0]
        residuals, noise = (one[:, :-2] - self._predictors(one) @ slopes for one in (cells, made))
        shift = np.square(residuals[likely].mean(axis=0)).sum()
        is_shallow = np.median(cells[likely, -2]) < np.median(made[:, -2])
        if is_shallow or shift >= _MOST_SHIFT * noise.var(axis=0).sum():
            return cells[:0]
        # Many doublets are a population of their own, whose pairs are likelier for most of them.
        distances = np.square(residuals).sum(axis=1)
        return cells[likely | (distances <= np.quantile(distances[likely], 0.75))]

    def _holds(self, points: np.ndarray) -> np.ndarray:
        places = points[:, :-2] @ self.line
        return (self.start < places) & (places < self.stop)

    def _predictors(self, points: np.ndarray) -> np.ndarray:
        """What a doublet's components depend on: the parts of its two cells, and its depth."""
        parts = (points[:, :-2] @ self.line - self.start) / (self.stop - self.start)
        return np.column_stack([np.ones(len(points)), parts, parts**2, points[:, -2]])


def _edge(places: np.ndarray) -> float:
    middle = np.median(places)
    return float(middle + _EDGE * np.median(abs(places - middle)))
