"""Exact hierarchical clustering: check the input, plan the tree, build it."""

from __future__ import annotations

from numbers import Real

import numpy as np
from numpy.typing import DTypeLike

from cellkin._arguments import check_choice
from cellkin._docstrings import documented
from cellkin._kernels.linkage.methods import METHODS, Method
from cellkin._matrix import MatrixLike
from cellkin._memory import ALWAYS_AVAILABLE, available_memory, require_memory
from cellkin._parallel import Progress, scheduling
from cellkin.cluster.building import build_tree
from cellkin.cluster.leaf_ordering import order_leaves, require_ordering_memory
from cellkin.cluster.planning import Plan, Problem, plan_tree, wants_dense_nonzeros
from cellkin.cluster.sources import read_source
from cellkin.distance.comparison import Comparison
from cellkin.distance.metrics import Metric, resolve_metric
from cellkin.distance.precomputed import Distances
from cellkin.errors import InputError, option, parameter, python_only

# The filter holds the numbers of points in single precision.
_MOST_ROWS = 1 << 24
_SHARE_OF_FREE_MEMORY = 0.8


@documented
def linkage(
    X: MatrixLike,
    method: str = "average",
    metric: Metric = "euclidean",
    *,
    nan_policy: str = "raise",
    optimal_ordering: bool = False,
    dtype: DTypeLike = np.float64,
    max_memory: float | None = None,
    layer: str | None = None,
    use_raw: bool = False,
    n_jobs: int | None = None,
    progress: Progress = False,
) -> np.ndarray:
    """Build the exact hierarchical tree of the rows of a matrix.

    Parameters
    ----------
    X
        The n rows to cluster, used as they are. Or their distances: a condensed vector, as from
        `pdist`, or a square with ``metric="precomputed"``.
    method
        How far apart two clusters are: "single", "complete", "average", "weighted", "ward",
        "centroid" or "median", as SciPy defines them. The last three need Euclidean distances. Or
        "composite", which replaces the closest two by the mean of their profiles, and measures
        again.
    optimal_ordering
        Flip the branches as `optimal_leaf_ordering` does.
    max_memory
        The bytes that the job may take beyond the input; by default 80% of what is free. The tree
        does not depend on it beyond ties and rounding.

    Returns
    -------
    numpy.ndarray
        SciPy's linkage matrix, of shape (n - 1, 4). Row t makes cluster n + t. It holds the two
        clusters that merge, their distance, and the number of rows in both.

    See Also
    --------
    cut_tree : Turns the tree into labels.
    dendrogram : Draws it.
    heatmap : Normalises counts, and clusters both samples and genes.

    References
    ----------
    Müllner (2011), Modern hierarchical, agglomerative clustering algorithms, arXiv:1109.2378.

    Examples
    --------
    >>> import cellkin as ck
    >>> ck.linkage([[0.0], [1.0], [5.0]])
    array([[0. , 1. , 1. , 2. ],
           [2. , 3. , 4.5, 3. ]])
    """
    check_choice("method", method, METHODS)
    if max_memory is not None and not (isinstance(max_memory, Real) and max_memory > 0):
        raise InputError(
            parameter("max_memory") + f" must be a number of bytes above 0; got {max_memory!r}."
        )
    rule, metric = METHODS[method], resolve_metric(metric)
    if rule.centered and metric not in ("euclidean", "precomputed"):
        raise InputError(
            option("method", method) + f" is defined for Euclidean distances only; got {metric!r}.",
            "Use " + option("method", "average", "composite") + ".",
            "Use " + option("metric", "euclidean") + "; on z-scored rows it follows correlation.",
        )
    with (
        scheduling(n_jobs, progress),
        read_source(X, metric, nan_policy, dtype, layer, use_raw, max_memory) as source,
    ):
        problem = _describe(source, rule)
        if optimal_ordering:
            require_ordering_memory(problem.n, max_memory, problem.copied)
        tree = build_tree(_plan_within(problem, max_memory), source)
        return order_leaves(tree, source) if optimal_ordering else tree


def _describe(source: Comparison | Distances, method: Method) -> Problem:
    """What the planner needs to know. Refuses distances that the method cannot use."""
    if isinstance(source, Comparison):
        n, width = source.left.shape
        metric = source.metric if isinstance(source.metric, str) else "function"
        nonzeros = source.n_nonzero if source.is_sparse else None
        itemsize = source.dtype.itemsize
        problem = Problem(method, metric, n, width, nonzeros, source.has_missing, itemsize)
        if source.is_native and not source.is_sparse and wants_dense_nonzeros(n, width):
            return problem._replace(dense_nonzeros=source.n_nonzero)
        return problem
    if method.name == "composite":
        raise InputError(
            option("method", "composite")
            + " averages profiles, so it needs the observations, not their distances.",
            python_only("Pass the observations."),
            "Use " + option("method", "median") + ".",
        )
    if method.centered and source.any_negative:
        raise InputError(
            option("method", method.name) + " squares the distances, but some are negative.",
            python_only("Pass Euclidean distances."),
            "Use " + option("method", "average") + ".",
        )
    values, copied = source.values, source.copied_bytes
    return Problem(
        method, "precomputed", source.n, values.size, itemsize=values.itemsize, copied=copied
    )


def _plan_within(problem: Problem, max_memory: float | None) -> Plan:
    if problem.n > _MOST_ROWS:
        raise InputError(
            f"A tree takes at most {_MOST_ROWS:,} rows; got {problem.n:,}.",
            "Use fewer rows.",
            python_only("Use sota, which builds a tree of clusters."),
        )
    if max_memory is None and (plan := plan_tree(problem)).memory <= ALWAYS_AVAILABLE:
        return plan
    limit = max_memory or _SHARE_OF_FREE_MEMORY * available_memory()
    plan = plan_tree(problem._replace(memory=limit))
    require_memory(
        plan.memory,
        f"{problem.method.name.capitalize()} linkage of {problem.n:,} rows",
        "Raise " + parameter("max_memory") + "." if max_memory else "Free some memory.",
        "Use fewer rows or columns.",
        "Use " + option("method", "ward", "single") + " on observations with no missing values: "
        "their memory is in proportion to the input."
        if plan.space == "stored rows"
        else "",
        limit=limit,
    )
    return plan
