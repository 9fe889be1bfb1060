"""Curves through one variable: lowess, local regression on a tree of knots, and splines."""

import math
from collections.abc import Callable
from functools import cache

import numpy as np
from numpy.typing import NDArray

from cellkin._kernels.glm import local_lines
from cellkin._parallel import one_blas_thread
from cellkin.normalization.libraries import Floats

_ROBUST_ROUNDS = 3
_ANCHOR_SPACING = 0.01  # as a share of the range
_WEIGHTED_ANCHORS = 200
_WIDEST_CELL = 0.8  # as a share of the bandwidth at its ends


def quantile(values: Floats, share: float) -> float:
    """Several times faster than NumPy's, which selects twice and looks for NaN."""
    place = share * (len(values) - 1)
    upper = math.ceil(place)
    parted, short = np.partition(values, upper), upper - place
    return short * parted[:upper].max() + (1 - short) * parted[upper] if short else parted[upper]


def median(values: Floats) -> float:
    return quantile(values, 0.5)


def rising_order(values: Floats) -> NDArray[np.intp]:
    """`np.argsort` of finite values, in half the time: they are sorted with their positions."""
    last_bits = (1 << len(values).bit_length()) - 1
    tagged = (values.view(np.int64) & ~last_bits) | np.arange(len(values))
    order = np.sort(tagged.view(np.float64)).view(np.int64) & last_bits
    nearly = values[order]  # Only values that differ in those last bits can be out of order.
    return order[np.argsort(nearly, kind="stable")] if (nearly[1:] < nearly[:-1]).any() else order


def _sorted_by(x: Floats, *others: Floats) -> tuple[Floats, ...]:
    order = rising_order(x) if (x[1:] < x[:-1]).any() else slice(None)
    return tuple(np.ascontiguousarray(values[order]) for values in (x, *others))


class _Neighbourhoods:
    """The `size` points of a sorted x that are nearest to any centre."""

    def __init__(self, x: Floats, size: int) -> None:
        self.x, self.size = x, size
        self.turning_points = x[: len(x) - size] + x[size:]

    def around(self, centres: Floats) -> tuple[NDArray[np.intp], NDArray[np.intp], Floats]:
        """Where they begin and end, and the distance to the farthest."""
        first = self.turning_points.searchsorted(2 * centres)
        radius = np.maximum(centres - self.x[first], self.x[first + self.size - 1] - centres)
        return first, np.maximum(first + self.size, self.x.searchsorted(centres, "right")), radius


def adaptive_span(n_points: float, few: int = 50, least: float = 0.3) -> float:
    """The share of the points to smooth over: limma's `chooseLowessSpan`."""
    return min(least + (1 - least) * (few / n_points) ** (1 / 3), 1)


def lowess(x: Floats, y: Floats, span: float) -> tuple[Floats, Floats]:
    """Cleveland's robust smoother with R's defaults, as the corners of a broken line."""
    x, y = _sorted_by(x, y)
    anchors = local_lines.spaced_anchors(x, _ANCHOR_SPACING * (x[-1] - x[0]))
    size = min(max(int(span * len(x) + 1e-7), 2), len(x))
    firsts, ends, radii = _Neighbourhoods(x, size).around(x[anchors])
    fitted = local_lines.fit(x, y, np.ones(len(x)), anchors, radii, firsts, ends)
    for _ in range(_ROBUST_ROUNDS):
        distances = local_lines.distances(x, y, anchors, fitted)
        limit = 6 * median(distances)
        if limit <= 1e-7 * distances.mean():
            break
        weights = local_lines.bisquares(distances, limit)
        fitted = local_lines.fit(x, y, weights, anchors, radii, firsts, ends)
    return x[anchors], fitted


def weighted_lowess(x: Floats, y: Floats, weights: Floats, span: float) -> tuple[Floats, Floats]:
    """As `lowess` without its robust rounds. A neighbourhood holds `span` of the total weight."""
    x, y, weights = _sorted_by(x, y, weights)
    anchors = np.arange(len(x))
    if len(x) > _WEIGHTED_ANCHORS:
        anchors = np.unique(x.searchsorted(np.linspace(x[0], x[-1], _WEIGHTED_ANCHORS)))
    # Of the shortest runs with enough weight, the best is one of the two centred next to a corner.
    corners, lasts = x[anchors], local_lines.reaches(x, weights, span)
    after = (x[: len(lasts)] + lasts).searchsorted(2 * corners)
    runs = np.clip([after - 1, after], 0, len(lasts) - 1)
    radii = np.maximum(corners - x[runs], lasts[runs] - corners).min(axis=0)
    firsts, ends = x.searchsorted(corners - radii), x.searchsorted(corners + radii, "right")
    return corners, local_lines.fit(x, y, weights, anchors, radii, firsts, ends)


def _local_fits(
    x: Floats, span: float, fit: Callable[[Floats, Floats, NDArray[np.intp]], Floats]
) -> tuple[Floats, Floats]:
    """Knots, and `fit(offsets, tricube weights, points)` at each, along the last axis.

    The range is halved until every cell is narrow beside its bandwidths (Loader 1999).
    """
    order = np.argsort(x)
    x = x[order]
    near = _Neighbourhoods(x, max(int(span * len(x) + 1e-12), 1))
    knots = np.unique(x[[0, -1]])
    while True:
        firsts, ends, radii = near.around(knots)
        positive = np.where(radii > 0, radii, np.inf)
        wide = np.diff(knots) > _WIDEST_CELL * np.minimum(positive[:-1], positive[1:])
        # Near a heap of tied values the bandwidth shrinks as fast as the cells do.
        wide &= np.diff(knots) > 1e-6 * (x[-1] - x[0])
        if not wide.any():
            break
        knots = np.sort(np.append(knots, (knots[:-1] + knots[1:])[wide] / 2))
    fits = []
    for knot, first, end, radius in zip(knots, firsts, ends, positive, strict=True):
        offsets = x[first:end] - knot
        distances = np.abs(offsets) / radius
        inside = np.maximum(1 - distances * distances * distances, 0)
        weights = inside * inside * inside if inside.any() else np.ones(len(inside))
        fits.append(fit(offsets, weights, order[first:end]))
    return knots, np.stack(fits, axis=-1)


def local_means(x: Floats, y: Floats, span: float) -> Callable[[Floats], Floats]:
    """Smooth each row of y by local weighted means, joined by straight lines."""
    by_point = np.ascontiguousarray(y.T)

    def mean(offsets: Floats, weights: Floats, points: NDArray[np.intp]) -> Floats:
        return np.einsum("i,ij->j", weights, by_point.take(points, axis=0)) / weights.sum()

    knots, means = _local_fits(x, span, mean)
    rises = np.diff(means, append=0)

    def at(points: Floats) -> Floats:
        places = np.interp(points, knots, np.arange(len(knots)))
        cells = places.astype(np.intp)
        return means.take(cells, axis=1) + rises.take(cells, axis=1) * (places - cells)

    return at


def local_parabolas(
    x: Floats, y: Floats, weights: Floats, span: float
) -> Callable[[Floats], Floats]:
    """Smooth y by local weighted parabolas, joined by cubics that keep their heights and slopes."""

    def parabola(offsets: Floats, nearness: Floats, points: NDArray[np.intp]) -> Floats:
        powers = np.vander(offsets, 3, increasing=True).T
        return regress(powers, y[points], nearness * weights[points])

    knots, (heights, slopes, _) = _local_fits(x, span, parabola)

    def at(points: Floats) -> Floats:
        points = np.clip(points, knots[0], knots[-1])
        left = np.minimum(knots.searchsorted(points, "right"), len(knots) - 1) - 1
        width, rise = np.diff(knots)[left], np.diff(heights)[left]
        t = (points - knots[left]) / width
        bulge = (1 - t) * (slopes[left] * width - rise) - t * (slopes[left + 1] * width - rise)
        return heights[left] + t * (rise + (1 - t) * bulge)

    return at


def regress(basis: Floats, y: Floats, weights: Floats | float = 1.0) -> Floats:
    """The coefficients of a few well-scaled rows. Not by BLAS, whose bits vary with its threads."""
    weighted = basis * weights
    products = np.einsum("in,jn->ij", weighted, basis)
    return np.linalg.lstsq(products, np.einsum("in,n->i", weighted, y), rcond=1e-13)[0]


def natural_spline_basis(x: Floats, known: NDArray[np.bool_], size: int) -> Floats:
    """Up to `size` rows that span the natural cubic splines with knots at quantiles of x[known]."""
    knots = np.unique(np.quantile(np.sort(x[known]), np.linspace(0, 1, size)))
    if len(knots) < 2:
        return np.ones((1, len(x)))
    x, knots = ((values - knots[0]) / (knots[-1] - knots[0]) for values in (x, knots))
    beyond = np.maximum(x - knots[:, None], 0)
    cubes = beyond * beyond * beyond
    ramps = (cubes[:-1] - cubes[-1]) / (1 - knots[:-1, None])
    return np.vstack([np.ones(len(x)), x, ramps[:-1] - ramps[-1]])


@cache
def _second_derivatives(n_points: int) -> Floats:
    """The matrix from values at 0, 1, 2... to their spline's second derivatives there.

    At each end the third derivative is that of the cubic through the last four points
    (Forsythe, Malcolm and Moler 1977).
    """
    identity = np.eye(n_points)
    steps, bends, twists = (np.diff(identity, order, axis=0) for order in (1, 2, 3))
    equations = np.vstack([steps[0], bends + 6 * identity[1:-1], steps[-1]])
    with one_blas_thread():
        return np.linalg.solve(equations, np.vstack([twists[0], 6 * bends, twists[-1]]))


def refined(values: Floats, times: int) -> Floats:
    """The spline through each column, with `times` rows for each one given; without the last."""
    curvatures = np.einsum("ij,jn->in", _second_derivatives(len(values)), values)
    t = np.arange(times) / times
    basis = np.array([1 - t, t, ((1 - t) ** 3 - (1 - t)) / 6, (t**3 - t) / 6])
    ends = np.array([values[:-1].T, values[1:].T, curvatures[:-1].T, curvatures[1:].T])
    return np.einsum("kni,kt->nit", ends, basis).reshape(values.shape[1], -1).T


def spline_peaks(values: Floats) -> Floats:
    """Where the spline through each column peaks next to its highest point, counted in rows."""
    curvatures = np.einsum("ij,jn->in", _second_derivatives(len(values)), values)
    columns, best = np.arange(values.shape[1]), values.argmax(0)
    peaks, heights = best.astype(np.float64), values[best, columns]
    for left in (np.maximum(best - 1, 0), np.minimum(best, len(values) - 2)):
        start, end = curvatures[left, columns], curvatures[left + 1, columns]
        a = values[left, columns]
        b, c, d = (
            values[left + 1, columns] - a - (2 * start + end) / 6,
            start / 2,
            (end - start) / 6,
        )
        with np.errstate(divide="ignore", invalid="ignore"):
            t = b / (np.sqrt(c * c - 3 * b * d) - c)
            height = a + t * (b + t * (c + t * d))
        higher = (t > 0) & (t < 1) & (height > heights)
        peaks, heights = np.where(higher, left + t, peaks), np.where(higher, height, heights)
    return peaks
