import anndata
import dask.array as da
import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from sklearn.metrics import average_precision_score
from threadpoolctl import threadpool_limits

import cellkin as ck
from cellkin._matrix.streams import Stream
from cellkin.errors import InputError, InputWarning


def with_doublets(cells, count, kept=0.8):
    """`obs` has `label` (either parent's), `other`, and `made`."""
    rng = np.random.default_rng(1)
    one, other = rng.permutation(cells.n_obs)[: 2 * count].reshape(2, -1)
    made = cells.X[one] + cells.X[other]
    made.data = rng.binomial(made.data, kept)
    labels = cells.obs["group"].to_numpy(str)
    obs = pd.DataFrame({"label": [*labels, *labels[one]], "other": [*labels, *labels[other]]})
    obs["made"] = obs.index >= cells.n_obs
    return anndata.AnnData(sparse.vstack([cells.X, made], "csr"), obs.rename("cell{}".format))


def simulated(n_cells=2000, n_groups=4, rng=0):
    return ck.simulate(n_cells, 800, data="cells", n_groups=n_groups, depth=1500, rng=rng)


def pairs_of(table, columns):
    return np.sort(table[columns].to_numpy(str), axis=1)


@pytest.fixture(scope="module")
def cells():
    return with_doublets(simulated(), 200)


@pytest.fixture(scope="module")
def found(cells):
    return ck.find_doublets(cells, "label")


def test_the_table(cells, found):
    assert list(found) == ["score", "doublet", "first", "second"]
    assert found.index.equals(cells.obs_names)
    assert found["score"].dtype == np.float64
    assert found["score"].between(0, 1).all()
    assert found["doublet"].equals(found["score"] > 0.5)


def test_finds_and_names_doublets_of_two_types(cells, found):
    of_two = cells.obs["label"] != cells.obs["other"]
    assert found["doublet"][of_two].mean() > 0.8
    assert found["doublet"][~cells.obs["made"]].mean() < 0.01
    right = pairs_of(found, ["first", "second"]) == pairs_of(cells.obs, ["label", "other"])
    assert right.all(axis=1)[of_two].mean() > 0.9


@pytest.mark.parametrize("kept", [0.5, 1])
def test_doublets_may_be_as_deep_as_one_cell_or_two(kept):
    cells = with_doublets(simulated(), 200, kept)
    obs = cells.obs[~cells.obs["made"] | (cells.obs["label"] != cells.obs["other"])]
    scores = ck.find_doublets(cells, "label")["score"]
    assert average_precision_score(obs["made"], scores[obs.index]) > 0.9


@pytest.mark.parametrize(("n_groups", "count"), [(4, 40), (6, 40), (4, 100)])
def test_doublets_that_are_all_of_one_pair_of_types(n_groups, count):
    cells = simulated(800, n_groups)
    counts = sparse.vstack([cells.X, cells.X[:count] + cells.X[-count:]])
    found = ck.find_doublets(counts, [*cells.obs["group"], *[None] * count])
    assert found["doublet"][800:].mean() > 0.8
    assert found["doublet"][:800].sum() <= 2
    named = pairs_of(found[800:], ["first", "second"])
    assert (named == ["group1", f"group{n_groups}"]).all(axis=1).mean() > 0.9


@pytest.mark.parametrize(("kept", "own_genes"), [(0.5, 0), (1, 15)])
def test_a_type_between_two_has_a_cells_counts_or_genes_of_its_own(kept, own_genes):
    cells, rng = simulated(800).X.toarray(), np.random.default_rng(0)
    between = rng.binomial(cells[:80] + cells[-80:], kept)
    between[:, :own_genes] += rng.poisson(8, (80, own_genes))
    found = ck.find_doublets(np.vstack([cells, between]), [None] * 880)
    assert found["doublet"].sum() <= 2


def test_the_first_type_gave_more_counts():
    cells = simulated()
    order = np.argsort(np.asarray(cells.X.sum(axis=1)).reshape(4, -1), axis=1)
    large, small = order[0, -80:-60], 1500 + order[3, 60:80]
    counts = sparse.vstack([cells.X, cells.X[large] + cells.X[small]])
    found = ck.find_doublets(counts, [*cells.obs["group"], *[None] * 20]).iloc[2000:]
    assert ((found["first"] == "group1") & (found["second"] == "group4")).mean() > 0.8


def test_without_labels_the_types_are_the_clusters(cells, found):
    unlabelled = ck.find_doublets(cells)
    assert unlabelled["score"].equals(found["score"])
    clusters = ck.find_clusters(cells).labels
    names = cells.obs["label"].groupby(clusters).agg(lambda labels: labels.mode()[0])
    named = unlabelled[["first", "second"]].astype(int).map(names.get)
    same = pairs_of(named, ["first", "second"]) == pairs_of(found, ["first", "second"])
    assert same.all(axis=1)[found["doublet"]].mean() > 0.9


def test_a_label_for_doublets_is_no_type(cells):
    of_two = cells.obs["label"] != cells.obs["other"]
    found = ck.find_doublets(cells, cells.obs["label"].mask(of_two, "odd"))
    assert (found.loc[of_two, ["first", "second"]] == "odd").mean(axis=None) < 0.05


def test_without_any_label_no_type_is_named(cells):
    found = ck.find_doublets(cells, [None] * cells.n_obs)
    assert found["doublet"].any()
    assert found[["first", "second"]].isna().all(axis=None)


@pytest.mark.parametrize(("n_cells", "n_groups"), [(1000, 1), (1000, 5), (60, 2)])
def test_few_calls_without_doublets(n_cells, n_groups):
    assert ck.find_doublets(simulated(n_cells, n_groups), "group")["doublet"].sum() <= 2


def test_each_batch_is_searched_alone(cells, found):
    clean = simulated(300, rng=5)
    order = np.argsort(np.r_[np.linspace(0, 1, cells.n_obs), np.linspace(0, 1, 300)], kind="stable")
    counts = sparse.vstack([cells.X, clean.X], "csr")[order]
    labels = np.r_[cells.obs["label"], clean.obs["group"].astype(str)][order]
    first = order < cells.n_obs
    both = ck.find_doublets(counts, labels, batch=np.where(first, "b", "a"))
    pd.testing.assert_frame_equal(both[first].set_axis(found.index), found, check_exact=True)
    assert both["doublet"][~first].sum() <= 1


def test_small_batches_and_empty_cells_get_no_score(cells, found):
    counts = sparse.vstack([cells.X, cells.X[:10], sparse.csr_matrix((1, 800))])
    with pytest.warns(InputWarning, match="in batch 'tiny'.*50 distinct cells") as caught:
        both = ck.find_doublets(counts, batch=["big"] * 2200 + ["tiny"] * 10 + ["big"])
    assert caught[0].filename == __file__
    np.testing.assert_array_equal(both["score"][:2200], found["score"])
    assert both[2200:][["score", "first", "second"]].isna().all(axis=None)
    assert not both["doublet"][2200:].any()


def test_identical_cells_get_no_score(cells):
    with pytest.warns(InputWarning, match="distinct cells"):
        assert ck.find_doublets(cells.X[[0] * 120], ["a"] * 120)["score"].isna().all()


@pytest.mark.parametrize("n_genes", [1, 3, 40])
def test_a_few_genes(n_genes):
    counts = np.random.default_rng(0).poisson(3, (200, n_genes))
    counts = np.column_stack([counts, 300 - counts.sum(axis=1)])  # All have one depth.
    found = ck.find_doublets(counts, ["a"] * 200, data="cells")
    assert found["score"].between(0, 0.5).all()


def test_the_same_bits_on_any_threads(cells, found):
    before = cells.X.copy()
    for threads in (1, 3):
        with threadpool_limits(threads):
            assert ck.find_doublets(cells, "label", n_jobs=threads).equals(found)
    assert (before != cells.X).nnz == 0


def test_another_seed_gives_nearly_the_same(cells, found):
    other = ck.find_doublets(cells, "label", rng=1)
    assert not other["score"].equals(found["score"])
    assert (other["doublet"] != found["doublet"]).mean() < 0.01


@pytest.mark.parametrize("hold", [np.float32, lambda dense: da.from_array(dense, (200, -1))])
def test_other_containers(cells, found, hold):
    other = ck.find_doublets(hold(cells.X.toarray()), cells.obs["label"].to_numpy())
    np.testing.assert_allclose(other["score"], found["score"], atol=1e-6)


def test_a_file_is_streamed(cells, tmp_path, monkeypatch):
    monkeypatch.setattr("cellkin.doublets.made._FEWEST_MADE", 300)
    monkeypatch.setattr("cellkin.doublets.made._MOST_MADE", 300)
    expected, load = ck.find_doublets(cells, "label"), Stream.load

    def load_some(stream):
        assert stream.shape[0] <= 300
        return load(stream)

    monkeypatch.setattr(Stream, "load", load_some)
    cells.copy().write_h5ad(tmp_path / "cells.h5ad")
    backed = anndata.read_h5ad(tmp_path / "cells.h5ad", backed="r")
    streamed = ck.find_doublets(backed, "label")
    backed.file.close()
    np.testing.assert_allclose(streamed["score"], expected["score"], atol=1e-6)


def test_fractional_counts(cells):
    counts = cells.X.astype(float)
    counts.data *= np.random.default_rng(0).uniform(0.9, 1, counts.nnz)
    found = ck.find_doublets(counts, cells.obs["label"].to_numpy(), take_logs=False)
    assert found["doublet"].to_numpy()[cells.obs["label"] != cells.obs["other"]].mean() > 0.8


def test_logs_are_refused_with_the_way_to_the_counts(cells, found):
    logs = anndata.AnnData(cells.X.log1p(), cells.obs, layers={"counts": cells.X})
    with pytest.raises(InputError, match=r"(?s)needs counts.*layer=.counts"):
        ck.find_doublets(logs, "label")
    assert ck.find_doublets(logs, "label", layer="counts").equals(found)


def test_other_bad_input(cells):
    with pytest.raises(InputError, match="bulk samples"):
        ck.find_doublets(ck.simulate(60, 500))
    with pytest.raises(InputError, match=r"at least 50 cells.*has 49"):
        ck.find_doublets(cells.X[:49], data="cells")
    with pytest.raises(InputError, match="cell2199"):
        ck.find_doublets(cells, batch=["a"] * 2199 + [None])


def test_doublets_known_from_hashtags(data_dir):
    cells = anndata.read_h5ad(data_dir / "single_cell/hashing_cell_lines.h5ad")
    found, truth = ck.find_doublets(cells, "label"), cells.obs["doublet"].astype(bool)
    assert average_precision_score(truth, found["score"]) > 0.38
    assert found["doublet"].sum() >= 25
    assert truth[found["doublet"]].mean() > 0.9
