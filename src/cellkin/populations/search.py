"""The populations of a set of cells.

The set is halved by planes, again and again, and the parts are joined on the way back unless a gap
lies between them. A log-concave density stays so within any region that planes bound, so the parts
of one population pass the test at every level, as the cells of a k-means partition would not.
Small parts give little evidence, so each result is searched once more for a gap as a whole.
"""

from collections.abc import Callable
from functools import partial
from itertools import accumulate, chain, combinations, pairwise
from typing import Any

import numpy as np
from scipy.linalg import lapack

from cellkin._experiment.spacing import spaced
from cellkin._parallel import map_blocks, one_blas_thread
from cellkin.populations.cloud import Cloud
from cellkin.populations.separation import (
    ENOUGH_EVIDENCE,
    FITTED_CELLS,
    LEAST_CELLS,
    held_out_places,
    separation,
)
from cellkin.reduction.batches import unit_rows

Sets = list[np.ndarray]

# Halving stops at a hundredth of the cells, within these sizes.
_PARTS, _SMALLEST_PART, _LARGEST_PART = 100, 20, 500
_NEIGHBORS = 3  # the nearest sets that a set is tested against, or that a cell may move to
_TRIED_AXES = 3
_STEPS = 4  # of improving a cut
# A rare type is sought from the remotest cells. Each moves to the mean of the clump that lies
# furthest in its direction, and the tail of cells along the best direction is cut in two.
_SEEDS, _CLUMP, _TAIL = 16, 8, 200
# Each split costs a pass over its set, so peeling off clumps without limit takes quadratic time.
_MOST_SPLITS = 16
_TAIL_DEGREES = 5  # of the t distributions that cells are assigned by
_BLOCK_ROWS = 8192


def find_populations(cloud: Cloud, cells: np.ndarray | None = None) -> Sets:
    """Sets with a gap between each and its nearest; one set if the cells are one population."""
    cells = np.arange(len(cloud.points)) if cells is None else cells
    with one_blas_thread():
        originals = cloud.originals(cells)
        sets = _halved_and_joined(cloud, cells[originals == cells])
        sets = [*chain(*_each(partial(_split_at_gaps, cloud), sets, "Clusters"))]
        sets = _joined(cloud, _reassigned(cloud, sets))
        sets = _joined(cloud, sets, move_borders=False)
    labels = np.empty(len(cloud.points), np.intp)
    for key, members in enumerate(sets):
        labels[members] = key
    labels = labels[originals]
    return [np.sort(cells[labels == key]) for key in range(len(sets))]


def _halved_and_joined(cloud: Cloud, cells: np.ndarray) -> Sets:
    """A level of the tree of halves at a time, so that threads share out its parts."""
    part_size = min(max(len(cells) // _PARTS, _SMALLEST_PART), _LARGEST_PART)

    def halve(part: np.ndarray) -> Sets:
        return halves(cloud, part) if len(part) > part_size else []

    def join(sides: list[Sets]) -> Sets:
        return _joined(cloud, [*chain(*sides)], tested=tuple(map(len, sides)))

    levels, parts = [], [cells]
    while parts:
        halved = _each(halve, parts, "Halving")
        levels.append([None if both else part for part, both in zip(parts, halved, strict=True)])
        parts = [*chain(*halved)]
    joined: list[Sets] = []
    for level in reversed(levels):  # None stands for a part whose halves are on the level below.
        below = iter(joined)
        sides = [[next(below), next(below)] if part is None else [[part]] for part in level]
        joined = _each(join, sides, "Joining")
    return joined[0]


def _each(task: Callable[[Any], Sets], items: list[Any], label: str) -> list[Sets]:
    return map_blocks(lambda start, _: task(items[start]), len(items), 1, label=label)


def halves(cloud: Cloud, cells: np.ndarray) -> Sets:
    """Two-means from a cut across the widest direction; nothing if the cells coincide."""
    points = cloud.points[cells[spaced(len(cells), 2 * FITTED_CELLS)]]
    points -= (center := points.mean(axis=0))
    beyond = best_cut(points @ _widest(points, 1)[0])
    for _ in range(_STEPS + 1):
        if not 0 < (count := np.count_nonzero(beyond)) < len(points):
            return []
        far, near = beyond @ points / count, ~beyond @ points / (len(points) - count)
        level = (far @ far - near @ near) / 2
        before, beyond = beyond, points @ (far - near) > level
        if np.array_equal(before, beyond):
            break
    beyond = cloud.along(cells, far - near) > level + center @ (far - near)
    return [cells[~beyond], cells[beyond]] if 0 < beyond.sum() < len(cells) else []


def squared_distances(means: np.ndarray) -> np.ndarray:
    """Between every two rows; infinite from a row to itself."""
    centered = means - means[0]
    lengths = np.einsum("ij,ij->i", centered, centered)
    squares = lengths[:, None] + lengths - 2 * centered @ centered.T
    np.fill_diagonal(squares, np.inf)
    return squares


def _widest(centered: np.ndarray, count: int) -> np.ndarray:
    """Directions of widest spread, with signs that do not depend on LAPACK."""
    width = centered.shape[1]
    scatter, first = centered.T @ centered, max(width - count, 0) + 1
    axes = lapack.dsyevr(scatter, range="I", il=first, iu=width)[1].T[::-1]
    return axes * np.where(axes.sum(axis=1) < 0, -1, 1)[:, None]


def best_cut(places: np.ndarray) -> np.ndarray:
    """Which places lie beyond the cut that leaves the least variance."""
    centered = places - places.mean()
    ordered, before = np.sort(centered), np.arange(1, len(places))
    gains = np.cumsum(ordered)[:-1] ** 2 / (before * before[::-1])
    return centered > ordered[gains.argmax()]


def _joined(
    cloud: Cloud, given: Sets, tested: tuple[int, ...] = (), move_borders: bool = True
) -> Sets:
    """Join neighbours that have no gap, the nearest first.

    `tested` has the lengths of runs of sets that are known to have gaps among them.
    """
    if len(given) == 1:
        return given
    sets = dict(enumerate(given))
    means = {key: cloud.mean(cells) for key, cells in sets.items()}
    runs = pairwise(accumulate(tested, initial=0))
    apart = {pair for run in runs for pair in combinations(range(*run), 2)}
    while pairs := [pair for pair in _neighbors(means) if pair not in apart]:
        for one, other in pairs:
            found = separation(cloud, sets[one], sets[other])
            if found.evidence < ENOUGH_EVIDENCE:
                key = max(sets) + 1
                sets[key] = np.sort(np.concatenate([sets.pop(one), sets.pop(other)]))
                means[key] = cloud.mean(sets[key])
                del means[one], means[other]
                break
            apart.add((one, other))
            if move_borders:
                sets[one], sets[other] = found.first, found.second
    return list(sets.values())


def _neighbors(means: dict[int, np.ndarray]) -> list[tuple[int, int]]:
    """Each key with its nearest few, the nearest pair first."""
    if len(means) <= 2:
        return list(combinations(means, 2))
    keys, squares = list(means), squared_distances(np.array(list(means.values())))
    nearest = np.argsort(squares, axis=1, kind="stable")[:, : min(_NEIGHBORS, len(keys) - 1)]
    pairs = {(min(i, j), max(i, j)) for i, row in enumerate(nearest.tolist()) for j in row}
    return [(keys[i], keys[j]) for i, j in sorted(pairs, key=lambda pair: (squares[pair], pair))]


def _split_at_gaps(cloud: Cloud, cells: np.ndarray) -> Sets:
    whole: Sets = []
    waiting = [cells]
    while waiting and len(whole) + len(waiting) <= _MOST_SPLITS:
        cells = waiting.pop()
        tries = [separation(cloud, *cut) for cut in _cuts(cloud, cells)]
        best = max(tries, key=lambda found: found.evidence, default=None)
        if best is None or best.evidence < ENOUGH_EVIDENCE:
            whole.append(cells)
        else:
            waiting += [best.first, best.second]
    return whole + waiting


def _cuts(cloud: Cloud, cells: np.ndarray) -> list[Sets]:
    """One round outliers; and across the widest directions, turned towards the discriminant."""
    if len(cells) < _SMALLEST_PART:
        return []
    points = cloud.points[cells[spaced(len(cells), 2 * FITTED_CELLS)]]
    cuts = [_outlying_cut(cloud, cells, points)]
    for direction in _widest(points - points.mean(axis=0), _TRIED_AXES):
        ordered, beyond = cells, best_cut(cloud.along(cells, direction))
        for _ in range(_STEPS):
            if not LEAST_CELLS <= beyond.sum() <= len(cells) - LEAST_CELLS:
                break
            sides = ordered[~beyond], ordered[beyond]
            ordered, beyond = np.concatenate(sides), best_cut(held_out_places(cloud, *sides))
        else:
            cuts.append([ordered[~beyond], ordered[beyond]])
    return cuts


def _outlying_cut(cloud: Cloud, cells: np.ndarray, some: np.ndarray) -> Sets:
    """The rest, and the clump that lies furthest out. A rare type widens no direction enough."""
    center, scatter = some.mean(axis=0), np.atleast_2d(np.cov(some.T))
    ridge = np.trace(scatter) / len(scatter) + 1e-100
    metric = np.linalg.inv(scatter + ridge * np.eye(len(scatter)))
    seeds = np.argsort(-cloud.remoteness(cells), kind="stable")[:_SEEDS]
    means = cloud.points[cells[seeds]]
    for _ in range(_STEPS - 1):
        places = cloud.along(cells, metric @ (means - center).T).T
        clumps = np.sort(np.argpartition(places, -_CLUMP)[:, -_CLUMP:])
        means = cloud.points[cells[clumps]].mean(axis=1)
    directions = (means - center) @ metric
    places = cloud.along(cells, directions[(directions * (means - center)).sum(axis=1).argmax()])
    furthest = np.argsort(-places, kind="stable")[: min(_TAIL, len(cells) // 2)]
    outlying = np.zeros(len(cells), bool)
    outlying[furthest] = best_cut(places[furthest])
    return [cells[~outlying], cells[outlying]]


def _are_strays(cloud: Cloud, sets: Sets, means: np.ndarray) -> np.ndarray:
    """Which sets have most of their cells nearer to other sets than to their own.

    The shallowest cells of many types gather in such a set, a few at a time. So a set stands for
    the line along which depth moves its mean.
    """
    at_home, drifts = np.empty(len(sets)), unit_rows(np.array([*map(cloud.drift_at, means)]))
    for key, cells in enumerate(sets):
        points = cloud.points[cells[spaced(len(cells), FITTED_CELLS)]]
        by_depth = points @ drifts.T - (means * drifts).sum(axis=1)
        squares = (means**2).sum(axis=1) - 2 * points @ means.T - by_depth**2
        at_home[key] = np.mean(squares.argmin(axis=1) == key)
    return at_home < min(0.5, at_home.max())


def _reassigned(cloud: Cloud, sets: Sets) -> Sets:
    """Each cell in its likeliest set, as a plane may have cut a few from their population."""
    if len(sets) == 1:
        return sets
    means, width = np.array([cloud.mean(cells) for cells in sets]), cloud.points.shape[1]
    strays = _are_strays(cloud, sets, means)
    sizes, scatters = np.array([len(cells) for cells in sets]), []
    for cells, mean in zip(sets, means, strict=True):
        residuals = cloud.points[cells[spaced(len(cells), FITTED_CELLS)]] - mean
        scatters.append(residuals.T @ residuals * (len(cells) / len(residuals)))
    pooled = sum(scatters) / sizes.sum() + 1e-10 * means.var(axis=0).sum() * np.eye(width)
    factors = np.linalg.cholesky((scatters + width * pooled) / (sizes + width)[:, None, None])
    whiteners = np.linalg.inv(factors)
    priors = np.log(sizes) - np.log(np.diagonal(factors, axis1=1, axis2=2)).sum(axis=1)
    priors[strays] = -np.inf
    cells, own = np.concatenate(sets), np.repeat(np.arange(len(sets)), sizes)

    def assign(start: int, stop: int) -> np.ndarray:
        points = cloud.points[cells[start:stop]]
        squares = (means**2).sum(axis=1) - 2 * points @ means.T
        squares[:, strays] = np.inf
        near = squares <= np.sort(squares, axis=1)[:, :_NEIGHBORS][:, -1:]
        near[np.arange(len(points)), own[start:stop]] = True
        likelihoods = np.full(squares.shape, -np.inf)
        for key in np.flatnonzero(near.any(axis=0)):
            white = (points[near[:, key]] - means[key]) @ whiteners[key].T
            tails = np.log1p(np.einsum("ij,ij->i", white, white) / _TAIL_DEGREES)
            likelihoods[near[:, key], key] = priors[key] - (_TAIL_DEGREES + width) / 2 * tails
        return likelihoods.argmax(axis=1)

    labels = np.concatenate(map_blocks(assign, len(cells), _BLOCK_ROWS))
    return [np.sort(cells[labels == key]) for key in np.unique(labels)]
