import pickle

import anndata
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats
from scipy.cluster import hierarchy
from scipy.special import rel_entr
from sklearn.metrics import adjusted_rand_score

import cellkin as ck
from cellkin._experiment.spacing import spaced
from cellkin._kernels.scores.density_gaps import best_gap
from cellkin.errors import InputError, InputTypeError
from cellkin.populations.cloud import Cloud
from cellkin.populations.search import _MOST_SPLITS, _reassigned, _split_at_gaps, find_populations
from cellkin.populations.separation import FITTED_CELLS, held_out_places


@pytest.fixture(scope="module")
def cells():
    return ck.simulate(800, 1000, data="cells", n_groups=4, depth=1000)[50:].copy()


@pytest.fixture(scope="module")
def found(cells):
    return ck.find_clusters(cells)


def of_points(points, **options):
    adata = anndata.AnnData(obs={"row": range(len(points))}, obsm={"points": points})
    return ck.find_clusters(adata, use_rep="points", **options)


def test_types_are_found_and_described(cells, found):
    assert adjusted_rand_score(cells.obs["group"], found.labels) == 1
    assert found.table["size"].tolist() == np.bincount(found.labels).tolist() == [200] * 3 + [150]
    assert (found.table["evidence"] > 4).all()
    assert (found.table["nearest"] != found.table.index).all()
    assert hierarchy.is_valid_linkage(found.linkage)
    assert "750 cells in 4 clusters" in repr(pickle.loads(pickle.dumps(found)))


@pytest.mark.parametrize("seed", range(6))
def test_one_population_is_one_cluster_whatever_its_depths(seed):
    rng = np.random.default_rng(seed)
    X = ck.simulate(500, 1000, data="cells", n_groups=1, depth=2000, rng=seed).X
    kept = rng.choice([0.2, 1], 500) if seed % 2 else rng.uniform(0.2, 1, 500)
    X.data = rng.binomial(X.data, kept.repeat(np.diff(X.indptr)))
    found = ck.find_clusters(X, data="cells")
    assert found.summary() == "500 cells in one cluster."
    assert found.linkage.shape == (0, 4)


@pytest.mark.parametrize("width", [1, 2, 20])
@pytest.mark.parametrize("shape", ["normal", "uniform", "exponential"])
def test_a_log_concave_cloud_is_one_population(shape, width):
    points = getattr(np.random.default_rng(0), shape)(size=(5000, width))
    assert len(find_populations(Cloud(points))) == 1


def test_thirty_distinct_points_are_found_among_thirty_thousand():
    points = np.random.default_rng(0).normal(size=(30_000, 20))
    points[::1000, 0] += 12
    assert_array_equal(np.flatnonzero(of_points(points).labels), np.arange(0, 30_000, 1000))


def test_a_set_of_strays_from_many_types_is_dissolved():
    rng, types = np.random.default_rng(0), np.arange(2000) % 10
    noisy = np.arange(2000) < 100
    points = np.eye(30)[types] + rng.normal(size=(2000, 30)) * np.where(noisy, 0.12, 0.02)[:, None]
    sets = [np.flatnonzero(noisy)] + [np.flatnonzero((types == one) & ~noisy) for one in range(10)]
    assert [set(types[cells]) for cells in _reassigned(Cloud(points), sets)] == [
        {one} for one in range(10)
    ]


def test_whole_counts_of_one_gene_make_no_gap():
    X = ck.simulate(3000, 8, data="cells", n_groups=1, depth=20).X
    assert len(ck.find_clusters(X[X.getnnz(axis=1) > 0], data="cells").table) == 1


def test_copies_of_cells_change_no_cluster(cells, found):
    copied = ck.find_clusters(cells.X[np.tile(np.arange(750), 4)], data="cells")
    assert adjusted_rand_score(np.tile(found.labels, 4), copied.labels) == 1


def test_strays_are_dissolved_if_depth_shrinks_each_type_to_the_middle():
    rng, types = np.random.default_rng(0), np.arange(2000) % 10
    shallow = np.arange(2000) < 100
    points = np.eye(30)[types] * np.where(shallow, 0.4, 1)[:, None]
    points += rng.normal(0, 0.02, points.shape)
    sets = [np.flatnonzero(shallow), *(np.flatnonzero((types == t) & ~shallow) for t in range(10))]
    assert len(_reassigned(Cloud(points, np.eye(31, 30)), sets)) == 10


def test_places_equal_those_from_refitting_without_each_cell():
    points, sides = np.random.default_rng(0).normal(size=(19, 5)), np.arange(19) >= 7
    points[sides] += 1

    def fit(rows, ridge=None):
        means = np.array([points[rows & (sides == side)].mean(axis=0) for side in (0, 1)])
        scatter = (residuals := (points - means[sides * 1])[rows]).T @ residuals
        ridge = ridge or np.trace(scatter) / 5 * (0.5 + 5 / 19)
        direction = np.linalg.solve(scatter + ridge * np.eye(5), means[1] - means[0])
        return (points - means.mean(axis=0)) @ direction, direction @ (means[1] - means[0]), ridge

    _, distance, ridge = fit(np.ones(19, bool))
    expected = [fit(np.arange(19) != row, ridge)[0][row] / distance for row in range(19)]
    assert_allclose(held_out_places(Cloud(points), np.arange(7), np.arange(7, 19)), expected)


@pytest.mark.kernels
@pytest.mark.parametrize(("n", "width"), [(7, 1), (70, 13), (4100, 50)])
def test_places_ignore_the_direction_of_depth(n, width):
    rng = np.random.default_rng(0)
    points, drift = rng.normal(size=(n, 2 * width))[:, ::2], rng.normal(size=(width + 1, width))
    points[: n // 2] += 1
    sets, drift = np.split(np.arange(n), [n // 2]), drift * (width > 1)
    fitted = [cells[spaced(len(cells), FITTED_CELLS)] for cells in sets]

    def line(parts):
        means = [points[part].mean(axis=0) for part in parts]
        residuals = np.vstack(
            [points[part] - mean for part, mean in zip(parts, means, strict=True)]
        )
        return means[1] - means[0], (means[0] + means[1]) / 2, residuals.T @ residuals

    difference, middle, scatter = line(fitted)
    ridge = np.trace(scatter) / width * (0.5 + width / sum(map(len, fitted))) * np.eye(width)
    # Projecting out the drift is the limit of giving it endless variance.
    ridge += 1e6 * n * np.outer(*[np.append(middle, 1) @ drift] * 2)
    distance = difference @ np.linalg.solve(scatter + ridge, difference)
    places = held_out_places(Cloud(points, drift), *sets)
    for row in np.unique([*spaced(n, 40), n - 1]):
        difference, middle, scatter = line([part[part != row] for part in fitted])
        expected = (points[row] - middle) @ np.linalg.solve(scatter + ridge, difference) / distance
        assert places[row] == pytest.approx(expected, abs=1e-5)


@pytest.mark.parametrize("sizes", [(50, 61), (300, 4)])
@pytest.mark.parametrize("spread", [0.08, 0.2, 0.9])
def test_the_best_gap_is_that_of_a_plain_count(sizes, spread):
    rng = np.random.default_rng(0)
    sets = [np.sort(rng.normal(side - 0.5, spread, n)) for side, n in enumerate(sizes)]
    places, medians = np.concatenate(sets), np.array([*map(np.median, sets)])
    reach = np.maximum(1.2 * np.array([*map(stats.median_abs_deviation, sets)]), 0.05)
    flanks = (np.abs(places[:, None] - medians) <= reach).sum(axis=0)
    edges, expected = np.linspace(medians[0] + reach[0], medians[1] - reach[1], 21), [0]

    def shortfall(count, expected, basis):
        shares = np.array([expected, basis]) / (expected + basis)
        deviance = 2 * rel_entr([count, basis], shares * (count + basis)).sum()
        return np.sign(expected - count) * np.sqrt(max(deviance, 0))

    for start, stop in edges[np.transpose(np.triu_indices(21, 2))] if edges[0] < edges[1] else []:
        count, full = (
            np.sum((start <= places) & (places < stop)),
            (stop - start) * flanks / 2 / reach,
        )
        weights = np.abs((start + stop) / 2 - medians[::-1]) / np.ptp(medians)
        expected += [
            min(shortfall(count, 0.9 * full[side], flanks[side]) for side in (0, 1)),
            shortfall(count, 0.55 * np.prod(full**weights), 1 / np.sum(weights**2 / flanks)),
        ]
    assert max(best_gap(*sets)[0], 0) == pytest.approx(max(expected))


def test_batches_are_joined_type_by_type_though_one_lacks_a_type():
    adata = ck.simulate(1200, 1000, data="cells", n_groups=4, n_batches=2, depth=1000)
    adata = adata[(adata.obs["group"] != "group1") | (adata.obs["batch"] == "batch1")]
    assert len(ck.find_clusters(adata).table) == 7
    found = ck.find_clusters(adata, batch="batch")
    assert len(found.table) == 4
    assert adjusted_rand_score(adata.obs["group"], found.labels) > 0.98


def test_tiny_batches_make_no_clusters():
    adata = ck.simulate(700, 1000, data="cells", n_groups=1, depth=1000)
    assert len(ck.find_clusters(adata, batch=np.arange(700) // 5).table) == 1


@pytest.mark.parametrize("count", [1, 2, 7])
def test_a_given_number_joins_or_halves_the_clusters(cells, found, count):
    given = ck.find_clusters(cells, n_clusters=count)
    assert len(given.table) == count
    assert len(set(zip(given.labels, found.labels, strict=True))) == max(count, 4)
    assert ("no gap" in given.summary()) == (count > 4)


def test_repeated_points_form_their_own_clusters():
    points = np.eye(3).repeat([60, 50, 40], axis=0)
    assert_array_equal(of_points(points).labels, points.argmax(axis=1))
    assert not of_points(np.zeros((50, 3))).labels.any()
    with pytest.raises(InputError, match="Only 3 rows are distinct"):
        of_points(points, n_clusters=4)


def test_rounding_does_not_change_the_clusters():
    rng = np.random.default_rng(0)
    points = rng.normal(size=(2000, 12)) + 1.3 * rng.normal(size=(8, 12)).repeat(250, axis=0)
    shaken = points * (1 + 1e-12 * rng.normal(size=points.shape))
    assert_array_equal(of_points(points).labels, of_points(shaken).labels)


def test_a_subset_is_annotated_by_name_and_can_be_written(cells, found, tmp_path):
    subset = cells[::-3].copy()
    found.annotate(subset)
    assert_array_equal(subset.obs["cellkin_cluster"].astype(int), found.labels[::-3])
    assert_array_equal(subset.obsm["X_cellkin_pca"], found.pca.scores[::-3])
    subset.write_h5ad(tmp_path / "cells.h5ad")


def test_a_bad_representation_is_named(cells):
    with pytest.raises(InputError, match="obsm has nothing"):
        ck.find_clusters(cells, use_rep="X_pca")
    with pytest.raises(InputTypeError, match="needs an AnnData"):
        ck.find_clusters(cells.X, use_rep="X_pca")
    with pytest.raises(InputError, match="row '1', column 0"):
        of_points(np.array([[0.0], [np.nan]]))


@pytest.mark.parametrize(
    ("name", "batch", "peers_best"),
    [("pbmc_facs", None, 0.63), ("pancreas_3studies", "batch", 0.84)],
)
def test_real_types_are_found_better_than_by_leiden(data_dir, name, batch, peers_best):
    adata = anndata.read_h5ad(data_dir / f"single_cell/{name}.h5ad")
    labels = ck.find_clusters(adata, batch=batch).labels
    assert adjusted_rand_score(adata.obs["label"], labels) > peers_best


def test_clumps_are_not_peeled_off_without_limit():
    """Each costs a pass over all the cells, and near copies make a clump of every cell."""
    rng = np.random.default_rng(0)
    points = rng.normal(size=(200, 50)).repeat(12, axis=0) + 0.05 * rng.normal(size=(2400, 50))
    sets = _split_at_gaps(Cloud(points), np.arange(2400))
    assert len(sets) == _MOST_SPLITS + 1
    assert_array_equal(np.sort(np.concatenate(sets)), np.arange(2400))
