"""A user's program for `mypy --strict`, which must see cellkin's types and the two mistakes."""

from typing import assert_type

import numpy as np

import cellkin as ck

X = np.random.default_rng(0).random((30, 4))
tree = ck.linkage(X, "ward", n_jobs=2)
assert_type(ck.to_newick(tree), str)
assert_type(ck.kmeans(X, 3), ck.KMeansResult)
assert_type(ck.kmeans(X, 3).inertia, float)
assert_type(ck.heatmap(X), ck.Heatmap)
assert_type(ck.profile(ck.simulate(12, 2000), "group").reference, ck.Reference)

ck.cut_tree(tree, n_clusters="3")  # type: ignore[arg-type]
ck.linkge(X)  # type: ignore[attr-defined]
