"""Trees too large for any peer, raced against quadratic growth: python -m benchmarks long_trees"""

import pytest

import cellkin as ck
from benchmarks.inputs import clustered
from benchmarks.measuring import measure


@pytest.mark.parametrize(
    ("method", "metric", "n", "max_memory"),
    [
        ("ward", "euclidean", 200_000, None),
        ("single", "euclidean", 200_000, None),
        ("average", "pearson", 200_000, None),
        ("average", "euclidean", 100_000, 8e9),
        ("complete", "euclidean", 100_000, 8e9),
    ],
)
def test_beyond_the_peers(race, method, metric, n, max_memory):
    X, tenth = clustered(n, 50), clustered(n // 10, 50)
    # The same share of the matrix is allowed, so that the two take the same route.
    share = max_memory and max_memory / 100
    small = measure(lambda: ck.linkage(tenth, method, metric, max_memory=share))
    race(
        f"`linkage` {method}, {metric}, {n:,} x 50" + ", `max_memory=8e9`" * bool(max_memory),
        lambda: ck.linkage(X, method, metric, max_memory=max_memory),
        {"100 runs on a tenth of the rows": 100 * small.seconds},
        target=1,
        memory_limit=max_memory or 1e9,
    )
