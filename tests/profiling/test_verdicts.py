"""Labels that are wrong as a whole, and batches."""

import pickle

import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner
from scipy import sparse, special, stats

import cellkin as ck
from cellkin._kernels.rows.features import Reader
from cellkin._kernels.scores import label_model
from cellkin.cli import main
from cellkin.profiling.signal import _fisher_tails


@pytest.fixture(scope="module")
def cells():
    return ck.simulate(1200, 1500, data="cells", n_groups=6, depth=2000)


@pytest.fixture(scope="module")
def studies():
    """Three studies, in each of which every gene is caught more or less easily."""
    cells, rng = (
        ck.simulate(900, 1500, data="cells", n_groups=5, depth=6000),
        np.random.default_rng(0),
    )
    study = np.array([0, 0, 0, 1, 2])[np.arange(900) % 5]
    chances = np.exp(rng.normal(-1.2, 0.8, (3, 1500))).clip(0, 1)
    cells.X = sparse.csr_array(rng.binomial(cells.X.toarray(), chances[study]))
    cells.obs["study"] = pd.Categorical.from_codes(study, ["x", "y", "z"])
    return cells


def labels_of(cells):
    return cells.obs["group"].to_numpy(object).copy()


def notable(result):
    verdicts = result.groups["verdict"]
    return verdicts[verdicts != "distinct"].to_dict()


def test_scattered_errors_leave_the_labels_distinct():
    cells = ck.simulate(1200, 1500, data="cells", n_groups=4, depth=2000, mislabeled=0.1)
    result, obs = ck.profile(cells, "group"), cells.obs
    assert notable(result) == {}
    assert result.groups["size"].to_dict() == obs["group"].value_counts().to_dict()
    removed = obs.groupby("group", observed=True)["mislabeled"].sum()
    assert result.groups["removed"].to_dict() == removed.to_dict()
    np.testing.assert_array_equal(result.confusion, pd.crosstab(obs["group"], obs["true_group"]))
    np.testing.assert_array_equal(result.samples["fit"] < 0.5, obs["mislabeled"])
    assert result.samples["looks_like"].tolist() == obs["true_group"].tolist()


def test_one_type_under_two_names_is_the_same(cells):
    labels = labels_of(cells)
    labels[:200:2] = "twin"
    result = ck.profile(cells, labels)
    assert notable(result) == {"group1": "same", "twin": "same"}
    assert result.groups.loc[["group1", "twin"], "other"].tolist() == ["twin", "group1"]
    assert result.samples["fit"].iloc[:200].median() == pytest.approx(0.5, abs=0.1)
    assert result.summary().count("group1 and twin cannot be told apart") == 1


@pytest.mark.parametrize("hidden", [200, 25])
def test_two_types_under_one_name_are_mixed(cells, hidden):
    labels = labels_of(cells)
    labels[:hidden], labels[hidden:200] = "group2", None
    result = ck.profile(cells, labels)
    assert notable(result) == {"group2": "mixed"}
    apart = np.flatnonzero(result.samples["apart"]).tolist()
    assert apart == list(range(hidden)) or (hidden == 200 and apart == list(range(200, 400)))
    assert f"{hidden} of its {hidden + 200} cells stand apart" in result.summary()
    # The genes of the evidence are markers of the one type or the other.
    changes = cells.varm["log2_fold_change"].loc[result.evidence["gene"]]
    assert len(changes) == 8
    assert (changes["group1"] != changes["group2"]).all()


def test_a_parent_keeps_its_children_and_loses_a_stranger(cells):
    labels = labels_of(cells)
    labels[:400:3] = labels[-1] = "broad"
    labels[1] = "group2"
    result = ck.profile(cells, labels)
    assert notable(result) == {"broad": "parent"}
    assert np.flatnonzero(~result.samples["kept"]).tolist() == [1, 1199]
    assert result.samples["score"].iloc[:400:3].min() > 0.9
    np.testing.assert_allclose(result.scores.sum(axis=1), 1)
    assert result.confusion.loc["broad", ["group1", "group2"]].sum() >= 130


def test_a_rare_label_swamped_by_errors_is_no_parent(cells):
    labels, rng = labels_of(cells), np.random.default_rng(0)
    labels[10:200] = None
    truth, wrong = labels.copy(), 200 + rng.choice(1000, 150, replace=False)
    labels[wrong] = rng.choice(cells.obs["group"].cat.categories, 150)
    result = ck.profile(cells, labels)
    assert notable(result) == {"group1": "mixed"}
    assert (result.samples["kept"] == (labels == truth)).mean() > 0.995


def test_close_types_overlap(cells):
    counts, rng = cells.X.toarray(), np.random.default_rng(0)
    counts[:200] = rng.binomial(counts[:200], 0.1) + rng.poisson(
        0.9 * counts[200:400].mean(0), (200, 1500)
    )
    counts[200:400] = rng.poisson(counts[200:400].mean(axis=0), (200, 1500))
    result = ck.profile(sparse.csr_array(counts), labels_of(cells))
    assert notable(result) == {"group1": "overlaps", "group2": "overlaps"}
    assert result.samples["kept"].all()


def test_batches_are_no_populations_and_make_nobody_suspect(studies):
    assert set(ck.profile(studies, "group").groups["verdict"]) == {"mixed"}
    result = ck.profile(studies, "group", batch="study")
    assert notable(result) == {}
    assert not result.samples["suspect"].any()
    assert result.samples.groupby("batch", observed=True)["outlier"].mean().max() < 0.03


def test_a_type_with_the_wrong_name_in_one_batch(studies, tmp_path):
    labels = labels_of(studies)
    wrong = (labels == "group1") & (studies.obs["study"] == "y").to_numpy()
    labels[wrong] = "group2"
    result = pickle.loads(pickle.dumps(ck.profile(studies, labels, batch="study", n_jobs=1)))
    assert notable(result) == {"group2": "wrong_in_batch"}
    assert result.groups.loc["group2", ["other", "batch", "share"]].tolist() == ["group1", "y", 0.5]
    np.testing.assert_array_equal(~result.samples["kept"], wrong)
    assert "In y, 36 of 72 cells labelled group2 look like group1 (more gene" in repr(result)
    assert "de_first" not in vars(result)

    first = result.evidence.iloc[0]
    shares = studies[:, first["gene"]].X.toarray()[:, 0] / studies.X.sum(axis=1)
    levels = [shares[rows].mean() * 1e6 for rows in (wrong, ~wrong & (labels == "group2"))]
    np.testing.assert_allclose(first[["level", "level_in_group"]].tolist(), levels, rtol=1e-3)

    again = ck.profile(studies, labels, batch="study", n_jobs=3)
    pd.testing.assert_frame_equal(again.samples, result.samples, check_exact=True)
    result.save(tmp_path)
    saved = pd.read_csv(tmp_path / "groups.tsv", sep="\t", index_col=0)
    assert saved.loc["group2", ["verdict", "batch"]].tolist() == ["wrong_in_batch", "y"]
    tests = pd.read_csv(tmp_path / "de_final.tsv", sep="\t", index_col=[0, 1])
    best = result.de_final.loc["group3", "stat"].nlargest(100)
    assert (len(tests), tests.loc["group3"].index.tolist()) == (500, best.index.tolist())


@pytest.mark.parametrize("as_logs", [False, True])
def test_a_batch_of_bulk_samples_hides_no_wrong_label(as_logs):
    samples, rng = ck.simulate(24, 1500), np.random.default_rng(0)
    labels = labels_of(samples)
    batch = np.repeat([0, 1, 0, 1], [9, 3, 3, 9])
    values = np.rint(samples.X * rng.lognormal(0, 1.5, (2, 1500))[batch])
    labels[10] = "group2"  # as nearly all of its batch are
    options = {"log_base": 2} if as_logs else {}
    result = ck.profile(np.log2(values + 1) if as_logs else values, labels, batch=batch, **options)
    assert np.flatnonzero(result.samples["suspect"]).tolist() == [10]
    assert result.settings["covariates"] == ["batch"]


def test_a_batch_that_is_the_label_is_no_covariate():
    samples = ck.simulate(12, 1000)
    result = ck.profile(samples, "group", batch="true_group", de="voom")
    assert (result.settings["covariates"], result.status) == ([], "converged")
    assert result.samples["kept"].all()


def test_every_row_needs_a_batch(cells):
    with pytest.raises(ValueError, match=r"batch is missing for 1 of the rows.*cell0001"):
        ck.profile(cells, "group", batch=[None, *"ab" * 599, "a"])


def test_without_a_signal_nobody_is_named(cells):
    labels = np.random.default_rng(0).permutation(labels_of(cells))
    labels[0] = "rare"
    result = ck.profile(cells, labels, alpha=0.9)
    assert (result.status, result.samples["suspect"].any()) == ("no_signal", False)
    assert result.groups["verdict"].isna().tolist() == [False] * 6 + [True]
    assert "look like" not in result.summary() + result.to_html()


def test_doublets_are_told_of_but_stay(cells):
    # Whether a doublet with a shallow parent is called depends on the seed.
    rng, is_deep = np.random.default_rng(0), np.ravel(cells.X.sum(axis=1)) > 2000
    first = rng.choice(np.flatnonzero(is_deep), 60)
    types = cells.obs["group"].to_numpy()
    second = [rng.choice(np.flatnonzero(is_deep & (types != own))) for own in types[first]]
    counts = sparse.vstack([cells.X, cells.X[first] + cells.X[second]])
    result = ck.profile(counts, [*cells.obs["group"], *[None] * 60], doublets=True)
    assert result.samples["doublet"].iloc[1200:].mean() > 0.9
    assert result.samples["kept"].all()
    assert f"{result.samples['doublet'].sum()} of 1,260 cells, most often group" in repr(result)


def test_the_command_takes_batches_and_looks_for_doublets(studies, tmp_path):
    studies.write_h5ad(tmp_path / "cells.h5ad")
    command = ["profile", str(tmp_path / "cells.h5ad"), "--groups", "group", "--batch", "study"]
    for extra in ([], ["--no-doublets"]):
        done = CliRunner().invoke(main, [*command, *extra, "--out", str(tmp_path / "out")])
        assert done.exit_code == 0, done.output
        assert ("<h2>Doublets" in (tmp_path / "out/report.html").read_text()) != bool(extra)
    groups = pd.read_csv(tmp_path / "out/groups.tsv", sep="\t")
    assert groups["verdict"].tolist() == ["distinct"] * 5


def test_more_types_than_genes():
    panel = ck.simulate(1500, 100, data="cells", n_groups=150, depth=1500)
    assert (~ck.profile(panel, "group").samples["kept"]).sum() <= 5


@pytest.mark.kernels
def test_support_against_its_definition():
    rng = np.random.default_rng(0)
    evidence, labels = rng.normal(0, 2, (40, 5)), rng.integers(-1, 5, 40)
    codes = np.where(np.arange(40) % 3, labels, -1)
    bias, chances = rng.normal(size=5), rng.random((5, 5))
    fit, suggested = np.empty(40), np.empty(40, np.intp)
    sums = label_model.support(evidence, labels, codes, 0.5, bias, chances, fit, suggested)
    p, rows = special.softmax(0.5 * evidence + bias, axis=1), np.arange(40)
    np.testing.assert_allclose(fit, np.where(labels >= 0, p[rows, labels], np.nan))
    np.testing.assert_array_equal(suggested, p.argmax(axis=1))
    by_label, by_code = (1.0 * (one == np.arange(5)[:, None]) for one in (labels, codes))
    expected = [
        by_label @ special.softmax(0.5 * evidence, axis=1),
        by_code @ (evidence > evidence[rows, labels][:, None]),
        by_label @ np.eye(5)[(p * chances[labels]).argmax(axis=1)],
    ]
    np.testing.assert_allclose(sums, expected)


@pytest.mark.kernels
@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
def test_each_row_is_read_on_the_genes_of_its_group(form):
    counts, codes = np.random.default_rng(0).poisson(1, (3, 4)), np.array([1, -1, 0])
    places = np.array([[0, 2, 1, 2], [2, 1, 2, 0]], np.uint8)
    found = Reader(form(counts)).own_features(codes, places, 2)
    np.testing.assert_array_equal(found, [counts[0, [3, 1]], [0, 0], counts[2, [0, 2]]])


@pytest.mark.parametrize(("size", "drawn", "marked"), [(6, 3, 3), (20, 9, 10), (500, 40, 200)])
def test_fisher_tails_bound_the_exact_ones_closely(size, drawn, marked):
    hits, law = np.arange(drawn + 1), stats.hypergeom(size, marked, drawn)
    exact = np.minimum(law.cdf(hits), law.sf(hits - 1))
    ratios = _fisher_tails(hits, np.array(drawn), np.array(marked), size) / exact
    assert ratios.min() > 1 - 1e-9
    assert ratios[exact < 0.06].max() < 1.2


@pytest.mark.parametrize("share", [0.5, 1])
@pytest.mark.parametrize(("n_groups", "n_genes"), [(3, 1000), (6, 2000)])
def test_a_large_batch_does_not_hide_its_wrong_label(n_groups, n_genes, share):
    """The wrong cells are up to a quarter of the label, enough to pull its mean and its spread."""
    cells = ck.simulate(300 * n_groups, n_genes, data="cells", n_groups=n_groups, n_batches=3)
    labels = cells.obs["group"].copy()
    wrong = np.flatnonzero((labels == "group1") & (cells.obs["batch"] == "batch3"))
    labels.iloc[wrong := wrong[: int(share * len(wrong))]] = "group2"
    result = ck.profile(cells, labels, batch="batch")
    found = result.groups.loc["group2", ["verdict", "other", "batch"]].tolist()
    assert found == ["wrong_in_batch", "group1", "batch3"]
    removed = ~result.samples["kept"]
    assert removed.iloc[wrong].all()
    # These types are 5 to 6 standard deviations apart, so about 1 cell in 1,000 looks wrong.
    assert removed.sum() <= len(wrong) + 2
