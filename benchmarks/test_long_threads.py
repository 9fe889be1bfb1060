"""What more cores gain, for a machine that has many: python -m benchmarks long_threads"""

from functools import cache, partial

import numpy as np
import pytest

import cellkin as ck
from benchmarks.inputs import clustered, noise, simulated_atlas
from cellkin._parallel import thread_count

ROUNDS = {"max_iter": 20, "tol": 0}
cells = cache(simulated_atlas)


@cache
def bulk():
    return ck.simulate(200, 20_000)


def tree(method, metric):
    return lambda: partial(ck.linkage, clustered(20_000, 50), method, metric)


def differential(method):
    return lambda: partial(ck.differential_expression, bulk(), "group", method=method)


def on_cells(function, **options):
    return lambda: partial(function, cells(), "group", **options)


def flat(function, clusters, **options):
    return lambda: partial(function, noise(200_000, 50), clusters, **options)


# Each makes its input, and gives a call that takes `n_jobs`.
JOBS = {
    "`pdist` euclidean, 10,000 x 50": lambda: partial(ck.pdist, noise(10_000, 50)),
    "`pdist` pearson, 4,000 x 2,000": lambda: partial(ck.pdist, noise(4000, 2000), "pearson"),
    "`linkage` ward, 20,000 x 50": tree("ward", "euclidean"),
    "`linkage` single, 20,000 x 50": tree("single", "euclidean"),
    "`linkage` average, pearson, 20,000 x 50": tree("average", "pearson"),
    "`linkage` average, euclidean, 20,000 x 50": tree("average", "euclidean"),
    "`linkage` centroid, 20,000 x 50": tree("centroid", "euclidean"),
    "`linkage` ward, 1,000 x 50": lambda: partial(ck.linkage, clustered(1000, 50), "ward"),
    "`silhouette_samples`, 20,000 x 50": lambda: partial(
        ck.silhouette_samples, noise(20_000, 50), np.arange(20_000) % 20
    ),
    "`nnls`, 10,000 problems of 2,000 x 20": lambda: partial(
        ck.nnls, np.abs(noise(2000, 20)), np.abs(noise(2000, 10_000))
    ),
    "`profile`, 100,000 cells x 20,000 genes": on_cells(ck.profile),
    "`profile` silhouette, 100,000 cells x 20,000 genes": on_cells(ck.profile, score="silhouette"),
    "`pseudobulk`, 100,000 cells x 20,000 genes": on_cells(ck.pseudobulk),
    "`differential_expression` deseq2, 200 x 20,000": differential("deseq2"),
    "`differential_expression` edger, 200 x 20,000": differential("edger"),
    "`differential_expression` voom, 200 x 20,000": differential("voom"),
    "`kmeans`, 200,000 x 50, k = 50": flat(ck.kmeans, 50, init=noise(50, 50), **ROUNDS),
    "`kmeans`, 6,000 x 80, k = 12": lambda: partial(ck.kmeans, noise(6000, 80), 12, **ROUNDS),
    "`fuzzy_cmeans`, 200,000 x 50, k = 50": flat(ck.fuzzy_cmeans, 50, init=noise(50, 50), **ROUNDS),
    "`som`, 200,000 x 50, 10 x 10 units": flat(ck.som, (10, 10), epochs=20),
    "`sota`, 200,000 x 50, 64 clusters": flat(ck.sota, 64),
}


@pytest.mark.parametrize("job", JOBS)
def test_all_cores_against_one(race, job):
    call = JOBS[job]()
    race(f"{job}, {thread_count()} threads", call, {"one thread": partial(call, n_jobs=1)}, 1)
