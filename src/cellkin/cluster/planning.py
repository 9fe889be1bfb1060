"""Chooses how a tree is built: `plan_tree` turns a `Problem` into a `Plan`, and touches no data.

A *route* is a function here that returns a plan, or None where it does not apply. To add one, put
it in `ROUTES`, give any new space a line in `building.SPACES`, and add its plan to the tests'
`every_plan`. The spaces and their words are explained in `cellkin._kernels.linkage`.

Examples
--------
>>> print(plan_tree(Problem(METHODS["ward"], "euclidean", n=50_000, width=50)))
ward linkage by dense centroids, in 85.8 MB
>>> print(plan_tree(Problem(METHODS["average"], "euclidean", n=50_000, width=50, memory=2e9)))
average linkage by stored rows (4,568), first neighbours from dense centroids, in 2.0 GB
"""

import math
from typing import NamedTuple

from cellkin._kernels.distance.blocks import WIDEST
from cellkin._kernels.linkage.methods import METHODS, Method
from cellkin._kernels.linkage.space import BYTES_PER_POINT
from cellkin._kernels.linkage.stored_rows import LARGEST_BATCH
from cellkin._memory import format_bytes
from cellkin.distance.metrics import MEASURES, SQUARED_METRICS, UNIT_METRICS

# What a method that needs no stored distances may spend on them for speed.
_MODEST_MEMORY = 256 << 20
_AMPLE_MEMORY = 4 << 30  # The same, where they make it several times as fast.
_WIDE = 200  # From this many columns, a distance is worth storing even if no method needs it.
_MOST_WITHOUT_PRODUCTS = 4096


class Problem(NamedTuple):
    """All that the choice depends on. Threads are not among it, so they cannot change a tree."""

    method: Method
    metric: str  # "precomputed" if the input is distances.
    n: int
    width: int  # For distances, the number of them that the input holds.
    nonzeros: int | None = None  # None unless the rows go to the sparse kernels.
    has_missing: bool = False
    itemsize: int = 8  # Of a distance.
    copied: int = 0  # Bytes that a copy of the input has taken already.
    memory: float = math.inf  # Bytes that the job may take.
    dense_nonzeros: int | None = None  # Of dense rows, if `wants_dense_nonzeros`.


class Plan(NamedTuple):
    """How to build a tree. `building.build_tree` carries it out."""

    method: Method
    space: str  # A key of `building.SPACES`, or "small kernel".
    memory: int = 0  # Bytes that it takes, by the planner's count.
    rows: int = 0  # How many rows of distances "stored rows" has room for.
    matrix: bool = False  # The condensed matrix is computed first, and the space reads that.
    first_search: str | None = None  # A faster space that finds the points' first neighbours.
    fallback: "Plan | None" = None  # Takes over if "stored products" meets too many near ties.

    def __str__(self) -> str:
        steps = [
            f"{self.method.name} linkage by {self.space}" + f" ({self.rows:,})" * bool(self.rows),
            self.matrix and "on the condensed matrix",
            self.first_search and f"first neighbours from {self.first_search}",
            f"in {format_bytes(self.memory)}",
        ]
        return ", ".join(step for step in steps if step)


def plan_tree(problem: Problem) -> Plan:
    """The plan of the first route that applies. It exceeds `problem.memory` only if all would."""
    euclidean = problem.metric in ("euclidean", "sqeuclidean") and not problem.has_missing
    if problem.method.name == "composite" and euclidean:
        problem = problem._replace(method=METHODS["median"])
    return next(plan for route in ROUTES if (plan := route(problem)))


def wants_dense_nonzeros(n: int, width: int) -> bool:
    """Whether the plan for dense rows can depend on their zeros, which take a pass to count."""
    return n > _MOST_WITHOUT_PRODUCTS and width >= _WIDE


def _by_profiles(problem: Problem) -> Plan | None:
    if problem.method.name != "composite":
        return None
    memory = _pair_bytes(problem) + _matrix_bytes(problem)
    linear = problem.metric in ("cosine", "pearson") and not problem.has_missing
    if linear and problem.itemsize == 8 and memory <= min(problem.memory, _AMPLE_MEMORY):
        return Plan(problem.method, "directions", memory, matrix=True)
    space = "dense profiles" if problem.nonzeros is None else "sparse profiles"
    return Plan(problem.method, space, _list_bytes(problem) + _copy_bytes(problem, 48, 80))


def _by_small_kernel(problem: Problem) -> Plan | None:
    """For few rows, one thread on all the distances is quickest."""
    n, method = problem.n, problem.method
    # The other routes catch up sooner where they need store no distances.
    if n > 1400 and (
        n > 2800
        or method.name == "single"
        or (problem.metric != "precomputed" and (method.centered or _needs_no_rows(problem)))
    ):
        return None
    memory = _pair_bytes(problem) + 8 * (n + 16) ** 2
    if problem.metric == "precomputed" and problem.itemsize == 4:
        memory += 8 * problem.width
    return Plan(method, "small kernel", memory) if memory <= problem.memory else None


def _by_stored_products(problem: Problem) -> Plan | None:
    """Rows that are mostly zero are multiplied once, if the square of their products fits."""
    n, nonzeros = problem.n, problem.nonzeros
    if problem.dense_nonzeros is not None and 2 * problem.dense_nonzeros < n * problem.width:
        nonzeros = problem.dense_nonzeros
    if nonzeros is None or n <= _MOST_WITHOUT_PRODUCTS or problem.method.name == "single":
        return None
    square = 4 * (n + 64) ** 2
    memory = square + _list_bytes(problem) + _copy_bytes(problem._replace(nonzeros=nonzeros), 0, 44)
    if square > _AMPLE_MEMORY or memory > problem.memory or not _needs_no_rows(problem):
        return None
    # Sparse centroids would meet the same ties.
    last_resort = _by_filter if problem.nonzeros is None else _by_distances
    other = _with_room_for_the_matrix(problem) or last_resort(problem)
    if other is None or other.memory > problem.memory:
        return Plan(problem.method, "stored products", memory)
    return Plan(problem.method, "stored products", max(memory, other.memory), fallback=other)


def _with_room_for_the_matrix(problem: Problem) -> Plan | None:
    """If the condensed matrix fits beside half the rows, costly distances are computed once."""
    n, size = problem.n, _matrix_bytes(problem)
    optional = problem.method.name == "single" or _needs_no_rows(problem)
    # Where heights can fall, each merge scans alone, and so reads all the rows from memory.
    lone_scans = not problem.method.reducible and problem.width >= 2 * _WIDE
    allowed = _AMPLE_MEMORY if lone_scans else _MODEST_MEMORY
    if problem.metric == "precomputed" or (optional and (size > allowed or problem.width < _WIDE)):
        return None
    if _pair_bytes(problem) + size + _most_rows(n) // 2 * _row_bytes(n) > problem.memory:
        return None
    return _by_distances(problem, matrix=_is_costly(problem))


def _by_sparse_rows(problem: Problem) -> Plan | None:
    """Sparse centroids are slow to scan: stored rows beat them, given one for every 16 points."""
    if problem.nonzeros is None or problem.method.name == "single" or not _needs_no_rows(problem):
        return None
    n = problem.n
    wanted = _fewest_rows(n) + n // 16
    allowed = max(_MODEST_MEMORY, 20 * problem.nonzeros) // _row_bytes(n)
    if _is_costly(problem):
        allowed = max(allowed, min(2 * wanted, _AMPLE_MEMORY // _row_bytes(n)))
    if wanted > allowed or _pair_bytes(problem) + wanted * _row_bytes(n) > problem.memory:
        return None
    return _by_distances(problem, wanted=wanted, allowed=allowed)


def _by_filter(problem: Problem) -> Plan | None:
    if (space := _filtered_space(problem)) and _needs_no_rows(problem):
        return Plan(problem.method, space, _list_bytes(problem) + _copy_bytes(problem, 24, 36))
    return None


def _by_distances(
    problem: Problem, *, matrix: bool = False, wanted: int = 0, allowed: float = math.inf
) -> Plan:
    """The route for any metric. It stores as many rows as fit, up to those `allowed`."""
    n, single = problem.n, problem.method.name == "single"
    memory = _pair_bytes(problem) + matrix * _matrix_bytes(problem)
    fewest = 0 if single else _fewest_rows(n)
    # The filter finds first neighbours twice as fast, but must not crowd out the rows `wanted`.
    search = _copy_bytes(problem, 24, 32) + n * BYTES_PER_POINT
    room = memory + max(wanted, fewest) * _row_bytes(n) + 4 * search <= problem.memory
    pays = n >= 2000 and problem.itemsize == 8 and not matrix
    first_search = _filtered_space(problem) if pays and room else None
    memory += search if first_search else 0
    if single:
        return Plan(problem.method, "pairs", memory, 0, matrix, first_search)
    rows = max(int(min(_most_rows(n), allowed, (problem.memory - memory) / _row_bytes(n))), fewest)
    memory += rows * _row_bytes(n)
    return Plan(problem.method, "stored rows", memory, rows, matrix, first_search)


# In order of preference. The last always applies.
ROUTES = (
    _by_profiles,
    _by_small_kernel,
    _by_stored_products,
    _with_room_for_the_matrix,
    _by_sparse_rows,
    _by_filter,
    _by_distances,
)


def _filtered_space(problem: Problem) -> str | None:
    """The space that can search these points through the single-precision filter, if any."""
    if problem.has_missing or (problem.nonzeros is None and problem.width > WIDEST):
        return None
    if problem.metric in SQUARED_METRICS:
        return "dense centroids" if problem.nonzeros is None else "sparse centroids"
    return "manhattan" if problem.metric == "manhattan" and problem.nonzeros is None else None


def _needs_no_rows(problem: Problem) -> bool:
    """Whether the filtered space can build the whole tree.

    Single linkage measures only points. A mean of squared distances follows from two clusters'
    centroids and spreads.
    """
    method = problem.method
    if not _filtered_space(problem) or method.name == "complete":
        return False
    squares = method.centered or problem.metric in ("sqeuclidean", *UNIT_METRICS)
    return method.name == "single" or squares


def _is_costly(problem: Problem) -> bool:
    """Whether computing a distance takes longer than reading a stored one, about 5 ns."""
    if problem.metric not in MEASURES:
        return True
    if problem.has_missing:
        return problem.width > 9 or problem.metric == "spearman"
    if problem.nonzeros is None:
        return problem.width * problem.itemsize > 640
    return problem.nonzeros > 24 * problem.n


def _list_bytes(problem: Problem) -> int:
    """What every route takes: the clusters with their lists, and any copy of the input."""
    return problem.n * BYTES_PER_POINT + problem.copied


def _pair_bytes(problem: Problem) -> int:
    """The same, and what the distance kernel holds."""
    size = 0 if problem.metric == "precomputed" else _copy_bytes(problem, 24, 12)
    if problem.metric not in MEASURES:  # SciPy gets only the 96 + 256 rows of a strip.
        size = size * min(problem.n, 96 + 256) // problem.n
    return _list_bytes(problem) + size


def _copy_bytes(problem: Problem, per_dense_value: int, per_nonzero: int) -> int:
    """A kernel's copies of the rows, and the strips and panels of two threads."""
    strips = 2 * 300_000
    if problem.nonzeros is None:
        return problem.n * problem.width * (per_dense_value + 16 * problem.has_missing) + strips
    return problem.nonzeros * per_nonzero + strips + 2 * (256 * problem.width + 230_000)


def _matrix_bytes(problem: Problem) -> int:
    return problem.n * (problem.n - 1) // 2 * problem.itemsize


def _row_bytes(n: int) -> int:
    return 8 * (n + 32)


def _most_rows(n: int) -> int:
    """Enough to store every merged cluster, beside a batch of rows being built."""
    return min(n * 2 // 3 + 3, n // 2 + 1 + LARGEST_BATCH)


def _fewest_rows(n: int) -> int:
    """With fewer, the time stops being quadratic."""
    return n // 256 + 4
