"""Every plan that can build a tree, so that small inputs reach the routes of large ones."""

from scipy import sparse
from scipy.spatial.distance import squareform

from cellkin._kernels.linkage.methods import METHODS
from cellkin.cluster.building import build_tree
from cellkin.cluster.planning import Plan
from cellkin.cluster.sources import read_source

SQUARES = ("sqeuclidean", "cosine", "pearson", "spearman")


def tree_by(plan, X, metric="euclidean", **options):
    with read_source(X, metric, **options) as source:
        return build_tree(plan, source)


def plans_for_distances(method, n):
    rule = METHODS[method]
    yield Plan(rule, "small kernel")
    if method == "single":
        yield Plan(rule, "pairs")
    else:  # From next to no rows, to one for every merged cluster.
        yield from (Plan(rule, "stored rows", rows=rows) for rows in (8, n // 4 + 4, n + 4))


def every_plan(method, metric, n):
    """For observations with no missing values."""
    rule, plans = METHODS[method], list(plans_for_distances(method, n))
    yield from plans
    yield plans[-1]._replace(matrix=True)
    filtered = ["manhattan"] if metric == "manhattan" else []
    if metric in ("euclidean", *SQUARES):
        filtered = ["dense centroids", "sparse centroids"]
    for space in filtered:
        yield plans[-1]._replace(first_search=space)
        if method == "single" or rule.centered or (metric in SQUARES and method != "complete"):
            yield Plan(rule, space)
            if space == "sparse centroids" and method != "single":
                yield Plan(rule, "stored products")


def trees_by_every_route(X, square, method, metric, **options):
    """From the rows of the array X, from the same as a sparse matrix, and from their distances."""
    for plan in every_plan(method, metric, len(X)):
        yield tree_by(plan, X, metric, **options)
    plans = list(plans_for_distances(method, len(X)))
    yield tree_by(plans[-1], sparse.csr_array(X), metric, **options)
    condensed = squareform(square, checks=False).astype(options.get("dtype", float))
    for plan in plans[:3]:
        yield tree_by(plan, condensed)
