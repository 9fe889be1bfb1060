import io
import itertools

import numpy as np
import pytest
from Bio import Phylo
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy.cluster import hierarchy
from scipy.spatial.distance import pdist, squareform

import cellkin as ck

INVERTED = [[0, 1, 1, 2], [2, 3, 0.9, 3]]


def random_tree(n, method="average", seed=0):
    X = np.random.default_rng(seed).normal(size=(n, 3))
    return X, hierarchy.linkage(X, method)


def chain(n):
    steps = np.arange(n - 1)
    return np.column_stack([steps + 1, np.append(0, steps[:-1] + n), steps + 1.0, steps + 2])


def path_length(Z, square):
    order = hierarchy.leaves_list(Z)
    return square[order[:-1], order[1:]].sum()


@given(st.integers(2, 60), st.sampled_from(["single", "average", "centroid"]), st.integers(0, 99))
def test_tools_agree_with_scipy(n, method, seed):
    _, Z = random_tree(n, method, seed)
    assert_array_equal(ck.leaf_order(Z), hierarchy.leaves_list(Z))
    assert_array_equal(ck.cophenetic(Z), hierarchy.cophenet(Z))
    height = Z[seed % (n - 1), 2]
    ours, theirs = ck.cut_tree(Z, height=height), hierarchy.fcluster(Z, height, "distance")
    assert_array_equal(ours[:, None] == ours, theirs[:, None] == theirs)
    if method != "centroid":
        k = 1 + seed % (n - 1)
        assert_array_equal(ck.cut_tree(Z, n_clusters=k), hierarchy.cut_tree(Z, k)[:, 0])


@pytest.mark.parametrize("k", [1, 2, 3, 4])
def test_tied_heights_still_give_k_clusters(k):
    assert set(ck.cut_tree(ck.linkage([[0], [1], [2], [3]], "single"), n_clusters=k)) == set(
        range(k)
    )


def test_an_inverted_tree():
    assert_array_equal(ck.cut_tree(INVERTED, n_clusters=2), [0, 0, 1])
    assert_array_equal(ck.cut_tree(INVERTED, height=0.95), [0, 1, 2])
    tree = Phylo.read(io.StringIO(ck.to_newick(INVERTED)), "newick")
    assert_allclose([tree.distance(leaf) for leaf in tree.get_terminals()], 0.9)


def test_newick_keeps_names_and_distances():
    names = ["a b", "it's", "x,y", "(z)", "[w]", "a_b", "1:2;", '"q"', "é", "007"]
    _, Z = random_tree(len(names))
    tree = Phylo.read(io.StringIO(ck.to_newick(Z, names)), "newick")
    leaves = {leaf.name: leaf for leaf in tree.get_terminals()}
    assert list(leaves) == [names[i] for i in ck.leaf_order(Z)]
    apart = [tree.distance(leaves[a], leaves[b]) for a, b in itertools.combinations(names, 2)]
    assert_allclose(apart, 2 * hierarchy.cophenet(Z))


def test_a_chain_needs_no_recursion():
    Z = chain(50_000)
    assert_array_equal(ck.leaf_order(Z), np.arange(50_000)[::-1])
    assert ck.to_newick(Z).endswith("(1:1.0,0:1.0)" + ":1.0)" * 49_998 + ";")
    assert ck.cut_tree(Z, n_clusters=3).sum() == 3
    ordered = ck.optimal_leaf_ordering(chain(1500), np.arange(1500)[:, None])
    assert set(np.abs(np.diff(ck.leaf_order(ordered)))) == {1}


@pytest.mark.kernels
@given(st.integers(2, 9), st.sampled_from(["single", "complete"]), st.integers(0, 999))
def test_no_flip_beats_the_optimal_order(n, method, seed):
    condensed = np.random.default_rng(seed).random(n * (n - 1) // 2)
    Z, square = ck.linkage(condensed, method, optimal_ordering=True), squareform(condensed)
    lengths = []
    for flips in itertools.product([False, True], repeat=n - 1):
        flipped = Z.copy()
        flipped[list(flips), :2] = Z[list(flips), 1::-1]
        lengths.append(path_length(flipped, square))
    assert path_length(Z, square) == pytest.approx(min(lengths), rel=1e-12)
    assert_array_equal(ck.cophenetic(Z), ck.cophenetic(ck.linkage(condensed, method)))


@pytest.mark.kernels
@pytest.mark.parametrize("method", ["single", "ward"])
def test_a_larger_order_is_as_short_as_a_naive_search_finds(method):
    X, Z = random_tree(130, method)
    square = squareform(pdist(X))
    # For each subtree: its leaves, and the shortest path through them between each two.
    best = {i: ([i], np.zeros((1, 1))) for i in range(len(X))}
    for node, (a, b) in enumerate(Z[:, :2], len(X)):
        (left, within_left), (right, within_right) = best[a], best[b]
        reach = (within_left[:, :, None] + square[np.ix_(left, right)]).min(axis=1)
        across = (reach[:, :, None] + within_right).min(axis=1)
        best[node] = (
            left + right,
            np.block([[within_left + np.inf, across], [across.T, within_right + np.inf]]),
        )
    assert path_length(ck.optimal_leaf_ordering(Z, X), square) == pytest.approx(
        across.min(), rel=1e-12
    )


def test_an_order_that_scipy_misses():
    condensed = [0.46680166, 0.7747411, 0.79942054, 0.28626558, 0.68441929, 0.74692541]
    Z = ck.linkage(condensed, "complete", optimal_ordering=True)
    assert path_length(Z, squareform(condensed)) == pytest.approx(1.500, abs=1e-3)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: ck.leaf_order([[0, 1, 1]]), "shape"),
        (lambda: ck.leaf_order([[0, 1, 1, 2], [2, 4, 2, 3]]), "Row 1"),
        (lambda: ck.leaf_order([[0, 1, 1, 2], [0, 3, 2, 3]]), "Row 1"),
        (lambda: ck.cut_tree(INVERTED), "either"),
        (lambda: ck.cut_tree(INVERTED, n_clusters=4), "between 1 and 3"),
        (lambda: ck.cut_tree(INVERTED, height=np.nan), "height"),
        (lambda: ck.to_newick(INVERTED, ["a"]), "3 leaves"),
        (lambda: ck.optimal_leaf_ordering(INVERTED, np.eye(4)), "3 leaves"),
    ],
)
def test_bad_input(call, message):
    with pytest.raises(ValueError, match=message):
        call()
