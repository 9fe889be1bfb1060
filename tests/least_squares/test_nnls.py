import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy import optimize, sparse

import cellkin as ck
from tests.scipy_suite import run_scipy_tests

pytestmark = pytest.mark.kernels


def scipy_nnls(A, B):
    x, norms = zip(*(optimize.nnls(A, b, maxiter=100_000) for b in B.T), strict=True)
    return np.transpose(x), np.array(norms)


def problem(m, n, problems, seed=0):
    rng = np.random.default_rng(seed)
    A = rng.gamma(1.0, size=(m, n))
    return A, A @ rng.normal(0.3, 1, (n, problems)) + rng.normal(size=(m, problems))


def assert_optimal(A, B, x, norms):
    residual = B - A @ x
    gradient = A.T @ residual
    tolerance = 1e-10 * np.linalg.norm(A) * np.linalg.norm(B)
    assert (x >= 0).all()
    assert gradient.max() <= tolerance
    assert np.abs(gradient[x > 0]).max(initial=0) <= tolerance
    assert_allclose(norms, np.linalg.norm(residual, axis=0), atol=1e-10 * np.linalg.norm(B))


@pytest.mark.parametrize("shape", [(1, 1), (7, 1), (300, 20), (131, 7), (30, 30), (12, 40)])
@pytest.mark.parametrize("problems", [1, 3, 77])
def test_agrees_with_scipy(shape, problems):
    if shape[0] < shape[1]:
        pytest.importorskip("scipy", "1.15")  # Earlier ones may not converge on a wide matrix.
    A, B = problem(*shape, problems)
    for ours, theirs in zip(ck.nnls(A, B), scipy_nnls(A, B), strict=True):
        assert_allclose(ours, theirs, rtol=1e-9, atol=1e-9)


def test_a_vector_gives_a_vector_and_a_float():
    x, rnorm = ck.nnls([[1, 0], [0, 1], [0, 0]], [2, -3, 4])
    assert x.tolist() == [2, 0]
    assert isinstance(rnorm, float)
    assert rnorm == pytest.approx(5)


def test_containers(container):
    A, B = (np.maximum(part, 0).round() for part in problem(50, 4, 20))
    for ours, theirs in zip(ck.nnls(container(A), container(B)), scipy_nnls(A, B), strict=True):
        assert_allclose(ours, theirs, rtol=1e-9, atol=1e-9)


def test_small_integers_do_not_overflow():
    rng = np.random.default_rng(0)
    A, B = rng.integers(256, size=(2, 90, 6), dtype=np.uint8)
    assert_allclose(ck.nnls(A, B)[0], scipy_nnls(A * 1.0, B * 1.0)[0], atol=1e-12)


@pytest.mark.parametrize("scale", [1e-300, 1e-21, 1e21, 1e300])
@pytest.mark.parametrize("problems", [1, 9])
def test_scale_does_not_matter(scale, problems):
    A, B = problem(40, 6, problems)
    x, norms = ck.nnls(A * scale, B * scale)
    expected_x, expected_norms = scipy_nnls(A, B)
    assert_allclose(x, expected_x, atol=1e-12)
    assert_allclose(norms / scale, expected_norms, rtol=1e-12)


@pytest.mark.parametrize("problems", [1, 70])
def test_a_close_fit_keeps_the_digits_of_its_residual(problems):
    rng = np.random.default_rng(0)
    A = rng.gamma(1.0, size=(300, 5))
    B = A @ rng.uniform(1, 2, (5, problems)) + 1e-8 * rng.normal(size=(300, problems))
    assert_allclose(ck.nnls(A, B)[1], scipy_nnls(A, B)[1], rtol=1e-6)


@pytest.mark.parametrize("problems", [1, 8])
def test_the_condition_number_is_not_squared(problems):
    A = np.vander(np.linspace(0, 1, 60), 13)
    truth = np.random.default_rng(0).uniform(1, 2, (13, problems))
    assert np.linalg.cond(A) > 1e8
    assert_allclose(ck.nnls(A, A @ truth)[0], truth, atol=1e-5)


@given(st.integers(1, 12), st.integers(1, 12), st.integers(1, 9), st.integers(0, 10_000))
def test_degenerate_problems_reach_the_optimum(m, n, problems, seed):
    rng = np.random.default_rng(seed)
    A = rng.integers(-1, 3, (m, n))[:, rng.integers(n, size=n)] * (rng.random(n) < 0.8)
    B = rng.integers(-2, 4, (m, problems))
    assert_optimal(A, B, *ck.nnls(A, B))


def test_a_target_opposite_to_every_column():
    A, _ = problem(20, 4, 1)
    x, norms = ck.nnls(A, np.column_stack([-A, np.zeros(20)]))
    assert not x.any()
    assert_allclose(norms, [*np.linalg.norm(A, axis=0), 0])


def test_threads_change_no_bit():
    A, B = problem(60, 8, 1500)
    for one, many in zip(ck.nnls(A, B, n_jobs=1), ck.nnls(A, B, n_jobs=3), strict=True):
        assert_array_equal(one, many)


def test_rows_are_matched_by_name():
    A, B = problem(30, 3, 1)
    genes = [f"g{i}" for i in range(30)]
    frame, target = pd.DataFrame(A, genes), pd.Series(B[:, 0], genes)
    assert_allclose(ck.nnls(frame, target[::-1])[0], scipy_nnls(A, B)[0][:, 0])
    with pytest.raises(ValueError, match="same rows"):
        ck.nnls(frame, target.rename({"g0": "other"}))


def test_scipys_own_tests_pass_but_for_the_documented_differences():
    pytest.importorskip("scipy", "1.17")  # Older ones test options that it has since dropped.
    passed, failed = run_scipy_tests("scipy.optimize.tests.test_nnls", ["nnls"])
    differences = ("test_maxiter", "test_atol", "test_2D_", "test_nnls_empty")
    assert not {
        test: why for test, why in failed.items() if not any(d in test for d in differences)
    }
    assert len(passed) >= 6


@pytest.mark.parametrize("bad", [np.nan, np.inf])
@pytest.mark.parametrize("problems", [2, 9])
@pytest.mark.parametrize("wrap", [np.array, sparse.csr_array])
def test_values_that_are_not_finite_are_named(bad, problems, wrap):
    for which, name in enumerate("AB"):
        arguments = problem(10, 3, problems)
        arguments[which][4, 1] = bad
        with pytest.raises(ValueError, match=f"of {name} is .* row 4, column 1"):
            ck.nnls(*map(wrap, arguments))


def test_bad_shapes_and_overflow():
    with pytest.raises(ValueError, match="A has 3 rows but B has 2"):
        ck.nnls(np.eye(3), [1, 2])
    with pytest.raises(ValueError, match="too large"):
        ck.nnls([[1e-300]], [1e300])


def test_real_mixtures(data_dir):
    counts = pd.read_csv(data_dir / "bulk/bottomly/counts.tsv.gz", sep="\t", index_col=0).to_numpy()
    A, B = counts[:, :12] * 1.0, counts[:, 12:] * 1.0
    for ours, theirs in zip(ck.nnls(A, B), scipy_nnls(A, B), strict=True):
        assert_allclose(ours, theirs, rtol=1e-9, atol=1e-9)


def test_loads_numpy_alone():
    script = (
        "import sys, cellkin; cellkin.nnls([[1], [2]], [[1] * 5, [2] * 5]);"
        "assert not {'scipy', 'pandas', 'matplotlib'} & set(sys.modules)"
    )
    subprocess.run([sys.executable, "-c", script], check=True)


@pytest.mark.parametrize("shape", [(1, 1), (20, 5), (5, 20), (131, 37)])
@pytest.mark.parametrize("form", [np.array, np.asfortranarray, np.float32, np.int16, np.flipud])
def test_a_vector_gets_the_bits_of_a_column(shape, form):
    A, B = (form(10 * part) for part in problem(*shape, 1))
    x, rnorm = ck.nnls(A, B[:, 0])
    assert_optimal(A.astype(float), B.astype(float), x[:, None], rnorm)
    general, norms = ck.nnls(A, B, n_jobs=2)
    assert_array_equal(x, general[:, 0])
    assert rnorm == norms[0]


@pytest.mark.parametrize("bad", [np.nan, np.inf])
@pytest.mark.parametrize("which", [0, 1])
def test_a_vector_names_values_that_are_not_finite(bad, which):
    A, B = arguments = problem(10, 3, 1)
    arguments[which][4, 0] = bad
    with pytest.raises(ValueError, match=f"of {'AB'[which]} is .* row 4, column 0"):
        ck.nnls(A, B[:, 0])


@pytest.mark.parametrize("shape", [4, (4, 2), (4, 9)])
def test_a_column_whose_length_overflows_is_refused(shape):
    with pytest.raises(ValueError, match="too large"):
        ck.nnls(np.full((4, 1), 1e308), np.full(shape, 1e10))
