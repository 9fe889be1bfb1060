"""Carries out a `Plan`: makes its space, finds the first neighbours, and runs the driver."""

from collections.abc import Callable
from contextlib import suppress
from functools import partial

import numpy as np

from cellkin._kernels.dendrogram.trees import label_merges
from cellkin._kernels.distance.pairs import Precomputed
from cellkin._kernels.linkage.closest_first import merge_closest_first
from cellkin._kernels.linkage.dense_centroids import DenseCentroids
from cellkin._kernels.linkage.manhattan_space import ManhattanSpace
from cellkin._kernels.linkage.methods import METHODS
from cellkin._kernels.linkage.pair_space import PairSpace
from cellkin._kernels.linkage.reciprocal import merge_reciprocal
from cellkin._kernels.linkage.small_trees import small_merges
from cellkin._kernels.linkage.space import Space
from cellkin._kernels.linkage.spanning_tree import span
from cellkin._kernels.linkage.sparse_centroids import SparseCentroids
from cellkin._kernels.linkage.stored_products import FilterFailed, StoredProducts
from cellkin._kernels.linkage.stored_rows import StoredRows
from cellkin._parallel import map_blocks, stage, thread_count
from cellkin.cluster.composite import DenseStore, SparseStore, direction_space, profile_space
from cellkin.cluster.planning import Plan
from cellkin.cluster.sources import finite_pairs
from cellkin.distance.comparison import Comparison
from cellkin.distance.metrics import UNIT_METRICS, from_squares
from cellkin.distance.precomputed import Distances
from cellkin.distance.rows import dense_form, origin_among, sparse_form
from cellkin.distance.strips import condensed_matrix

_FLOAT64 = np.dtype(np.float64)


def build_tree(plan: Plan, source: Comparison | Distances) -> np.ndarray:
    """The linkage matrix. A comparison must have been entered."""
    with suppress(FilterFailed):  # Leaving this block frees the space before the next is made.
        return _tree(plan, source)
    assert plan.fallback is not None
    return _tree(plan.fallback, source)


def _tree(plan: Plan, source: Comparison | Distances) -> np.ndarray:
    method, small = plan.method, plan.space == "small kernel"
    metric = source.metric if isinstance(source, Comparison) else None
    # The largest distance has the largest square, so complete linkage can do without the roots.
    squared = method.centered or (method.name == "complete" and metric == "euclidean" and not small)
    if squared and isinstance(source, Comparison):
        source = source.squared()
    merges = _small_merges(plan, source) if small else _merges(plan, source)
    if method.reducible:  # Its merges may have been made in any order.
        merges = merges.take(_rising_order(merges[:, 2].copy()), axis=0)
    merges[:, 2] = _in_metric(plan.space, source, merges[:, 2])
    tree = label_merges(merges, squared)
    if method.centered and metric == "sqeuclidean":  # Composite linkage, built as median.
        tree[:, 2] **= 2
    return tree


def _rising_order(heights: np.ndarray) -> np.ndarray:
    """Equals keep their order. A stable sort is the slower, and only needed if there are any."""
    if len(heights) > 10_000 and np.diff(heights[order := heights.argsort()]).all():
        return order
    return heights.argsort(kind="stable")


def _small_merges(plan: Plan, source: Comparison | Distances) -> np.ndarray:
    if isinstance(source, Distances):
        values = np.asarray(source.values, _FLOAT64)
        return small_merges(values, source.n, plan.method, plan.method.centered)
    pairs = source.pairs(finite=True)
    return small_merges(condensed_matrix(pairs, _FLOAT64), pairs.n_rows, plan.method, False)


def _merges(plan: Plan, source: Comparison | Distances) -> np.ndarray:
    method, space = plan.method, SPACES[plan.space](plan, source)
    space.threads = thread_count()
    if isinstance(space, StoredProducts):
        space.may_give_up = plan.fallback is not None
    first = plan.first_search
    search = SPACES[first](Plan(METHODS["single"], first), source) if first else space
    with stage("Nearest neighbours", space.n) as search.report:
        search.find_neighbors()
    if first:
        space.copy_neighbors(search, partial(_in_metric, first, source))
    driver = merge_reciprocal if method.reducible else merge_closest_first
    with stage("Merging", space.n - 1) as space.report:
        (span if method.name == "single" else driver)(space)
    return space.merges


def _in_metric(space: str, source: Comparison | Distances, distances: np.ndarray) -> np.ndarray:
    """A space's distances under the source's metric. Centroids give squared Euclidean ones."""
    if isinstance(source, Distances) or not space.endswith(("centroids", "products")):
        return distances
    return from_squares(distances, source.metric)


def _pair_space(plan: Plan, source: Comparison | Distances) -> Space:
    pairs = finite_pairs(source)
    if plan.matrix and isinstance(source, Comparison):
        pairs = Precomputed(condensed_matrix(pairs, source.dtype), pairs.n_rows)
    square = plan.method.centered and isinstance(source, Distances)
    if plan.space == "pairs":
        return PairSpace(pairs, plan.method, square, map_blocks)
    return StoredRows(pairs, plan.rows, plan.method, square, map_blocks)


def _filtered_space(kind: type, plan: Plan, source: Comparison) -> Space:
    metric = str(source.metric)
    largest = 1 if metric in UNIT_METRICS else source.largest
    if kind in (SparseCentroids, StoredProducts):
        return kind(sparse_form(source.left, metric), largest, plan.method, map_blocks)
    rows = dense_form(source.left, metric, _FLOAT64)
    return kind(rows, origin_among(rows), largest, plan.method, map_blocks)


# Each is called with the plan and the source. Only the first two take distances.
SPACES: dict[str, Callable[..., Space]] = {
    "pairs": _pair_space,
    "stored rows": _pair_space,
    "dense centroids": partial(_filtered_space, DenseCentroids),
    "sparse centroids": partial(_filtered_space, SparseCentroids),
    "stored products": partial(_filtered_space, StoredProducts),
    "manhattan": partial(_filtered_space, ManhattanSpace),
    "directions": direction_space,
    "dense profiles": partial(profile_space, DenseStore),
    "sparse profiles": partial(profile_space, SparseStore),
}
