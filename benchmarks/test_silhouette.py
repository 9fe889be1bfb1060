import numpy as np
import pytest
from scipy import sparse
from sklearn import metrics

import cellkin as ck


@pytest.mark.parametrize(
    ("metric", "n", "d", "density", "target"),
    [
        ("correlation", 10_000, 2000, 1, 300),
        ("cosine", 10_000, 2000, 0.08, 2),
        ("euclidean", 100, 50, 1, 2),
        ("euclidean", 20_000, 50, 1, 2),
        ("euclidean", 5000, 2000, 1, 1),  # The peer is BLAS, at the limit of the machine.
        ("euclidean", 5000, 2000, 0.08, 2),
        ("manhattan", 20_000, 50, 1, 2),
        ("manhattan", 3000, 2000, 0.08, 2),
    ],
)
def test_silhouette_samples(race, metric, n, d, density, target):
    rng = np.random.default_rng(0)
    groups = rng.integers(10, size=n)
    X = rng.normal(size=(10, d))[groups] + rng.normal(size=(n, d))
    if density < 1:
        X = sparse.csr_matrix(X * (rng.random((n, d)) < density))
    # Its dense products are on threads already, and more jobs slow them down.
    n_jobs = None if metric == "euclidean" and density == 1 else -1
    race(
        f"`silhouette_samples`, {metric}, {n:,} x {d:,}"
        + f", {density:.0%} non-zero" * (density < 1),
        lambda: ck.silhouette_samples(X, groups, metric),
        {
            "scikit-learn": lambda: metrics.silhouette_samples(
                X, groups, metric=metric, n_jobs=n_jobs
            )
        },
        target,
    )


def test_precomputed(race):
    square = metrics.pairwise_distances(np.random.default_rng(0).normal(size=(5000, 50)))
    groups = np.arange(5000) % 10
    race(
        "`silhouette_samples`, precomputed, n = 5,000",
        lambda: ck.silhouette_samples(square, groups, "precomputed"),
        {"scikit-learn": lambda: metrics.silhouette_samples(square, groups, metric="precomputed")},
    )
