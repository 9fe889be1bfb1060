"""SciPy's own tests of its hierarchy module, with our linkage in the place of its own."""

import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.cluster import hierarchy
from scipy.spatial.distance import squareform

import cellkin as ck
from tests.scipy_suite import run_scipy_tests
from tests.trees.test_tree_tools import path_length

# Each is listed in docs/trees.md under "Differences from SciPy".
DIFFERENCES = {
    "TestLinkage::test_optimal_leaf_ordering": "Not equal to tolerance",  # Relies on the default.
    "test_optimal_leaf_ordering": "Not equal to tolerance",
    "TestLinkage::test_unsupported_uncondensed_distance_matrix_linkage_warning": "precomputed",
}


def test_only_the_documented_differences_fail():
    pytest.importorskip("scipy", "1.17")  # Older ones have too few tests of it to count.
    passed, failed = run_scipy_tests("scipy.cluster.tests.test_hierarchy", ["linkage"])
    assert sum(test.startswith("TestLinkage::") for test in passed) >= 10
    errors = {test.partition("[")[0]: error for test, error in failed.items()}
    assert errors.keys() == DIFFERENCES.keys()
    assert all(DIFFERENCES[test] in error for test, error in errors.items())


def test_given_scipys_default_method_its_ordering_cases_hold():
    data = pytest.importorskip("scipy.cluster.tests.hierarchy_test_data")
    assert_allclose(ck.linkage(data.ytdist, "single"), data.linkage_ytdist_single)
    Z, expected = (
        ck.linkage(data.ytdist, "single", optimal_ordering=True),
        data.linkage_ytdist_single_olo,
    )
    assert_array_equal(hierarchy.cophenet(Z), hierarchy.cophenet(expected))
    square = squareform(data.ytdist)
    assert path_length(Z, square) <= path_length(expected, square)
