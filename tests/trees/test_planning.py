import pytest
from hypothesis import given
from hypothesis import strategies as st

from cellkin._kernels.linkage.methods import METHODS
from cellkin.cluster.building import SPACES
from cellkin.cluster.planning import Problem, plan_tree
from tests.trees.plans import every_plan
from tests.trees.test_linkage import JOBS


@pytest.mark.parametrize(
    ("method", "metric", "n", "width", "facts", "expected"),
    [
        ("ward", "euclidean", 1400, 50, {}, "small kernel,"),
        ("ward", "euclidean", 1401, 50, {}, "dense centroids,"),
        ("ward", "euclidean", 100, 50, {"memory": 8e5}, "dense centroids,"),
        ("ward", "euclidean", 3000, 2000, {}, "stored rows (1,693), on the condensed matrix,"),
        ("ward", "euclidean", 12_000, 1000, {"nonzeros": 10**6}, "stored products,"),
        ("ward", "euclidean", 12_000, 1000, {"nonzeros": 10**6, "memory": 4e8}, "rows (2,788), fi"),
        ("ward", "euclidean", 12_000, 1000, {"dense_nonzeros": 4 * 10**6}, "stored products,"),
        ("ward", "euclidean", 12_000, 1000, {"dense_nonzeros": 10**7}, "dense centroids,"),
        ("median", "euclidean", 12_000, 1000, {}, "on the condensed matrix,"),
        ("ward", "euclidean", 30_000, 2000, {"nonzeros": 10**7}, "stored products,"),
        ("ward", "euclidean", 40_000, 2000, {"nonzeros": 10**7}, "stored rows (5,320), first"),
        ("ward", "euclidean", 50_000, 1000, {"nonzeros": 10**6}, "sparse centroids,"),
        ("ward", "euclidean", 9000, 5, {"has_missing": True}, "stored rows (4,693), in"),
        ("average", "euclidean", 2800, 50, {}, "small kernel,"),
        ("average", "pearson", 2800, 50, {}, "dense centroids,"),
        ("average", "precomputed", 5000, 5000**2, {}, "stored rows (2,693), in"),
        ("complete", "manhattan", 5000, 50, {}, "first neighbours from manhattan,"),
        ("single", "manhattan", 5000, 50, {}, "by manhattan,"),
        ("single", "chebyshev", 5000, 50, {}, "by pairs, in"),
        ("composite", "euclidean", 5000, 50, {}, "median linkage by dense centroids,"),
        ("composite", "pearson", 10_000, 50, {}, "directions,"),
        ("composite", "pearson", 10_000, 50, {"memory": 1e8}, "dense profiles,"),
        ("composite", "spearman", 50, 500, {"nonzeros": 900}, "sparse profiles,"),
    ],
)
def test_the_plan_for_a_typical_problem(method, metric, n, width, facts, expected):
    assert expected in str(plan_tree(Problem(METHODS[method], metric, n, width, **facts)))


@given(st.sampled_from(JOBS), st.integers(2, 10**6), st.integers(1, 3000), st.booleans(), st.data())
def test_a_refused_problem_fits_in_the_memory_that_its_plan_names(job, n, width, sparse, data):
    nonzeros = n * width // 10 if sparse else None
    problem = Problem(METHODS[job[0]], job[1], n, width, nonzeros)
    needed = plan_tree(problem._replace(memory=1)).memory
    memory = needed * data.draw(st.sampled_from([1, 1.5, 10, 1000]))
    assert plan_tree(problem._replace(memory=memory)).memory <= memory


def test_the_tests_reach_every_space():
    reached = {plan.space for job in JOBS for plan in every_plan(*job, 100)}
    # Composite linkage has routes of its own, and its own tests.
    assert reached | {"directions", "dense profiles", "sparse profiles"} == {
        *SPACES,
        "small kernel",
    }
