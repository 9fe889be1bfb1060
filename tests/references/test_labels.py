import pickle

import anndata
import numpy as np
import pandas as pd
import pytest
from threadpoolctl import threadpool_limits

import cellkin as ck
from cellkin._matrix import dense
from cellkin.references.markers import pair_markers


@pytest.fixture(scope="module")
def query(tissue):
    return tissue.cells(protocol=7)


def test_labels_hold_under_another_protocol_and_panel(full, query):
    for cells in (query, query[:, :700]):
        found = full.label(cells)
        assert (found["label"].astype(object) == query.obs["type"]).mean() > 0.99
        assert found["confidence"].median() > 0.9


def test_a_row_scores_the_same_alone_and_agrees_with_its_label(full, query):
    scores, found = full.score(query), full.label(query)
    assert scores.idxmax(axis=1).tolist() == found["best_group"].tolist()
    np.testing.assert_array_equal(scores.max(axis=1), found["confidence"])
    np.testing.assert_allclose(scores.sum(axis=1), 1)
    for rows in ([3], slice(80, 160)):
        np.testing.assert_allclose(full.score(query[rows]), scores.iloc[rows], atol=1e-12)
        assert full.label(query[rows])["label"].tolist() == query[rows].obs["type"].tolist()


def test_confidence_is_not_above_accuracy_in_shallow_cells(tissue, full):
    cells = tissue.cells(size=400, protocol=7, depth=12)
    found = full.label(cells, data="cells").dropna(subset="best_group")
    right = found["best_group"].astype(object) == cells.obs["type"][found.index]
    assert right.mean() < 0.97
    bins = pd.qcut(found["confidence"], 4)
    accuracy, claimed = (
        x.groupby(bins, observed=True).mean() for x in (right, found["confidence"])
    )
    assert (accuracy > claimed - 0.05).all()
    assert accuracy.iloc[0] < accuracy.iloc[-1]


def test_cells_of_the_same_study_get_the_posterior_score(tissue):
    cells = tissue.cells(depth=300, seed=2)
    reference = ck.profile(tissue.cells(depth=300), "type").reference
    gaps = (reference.score(cells) - reference.score(cells, score="posterior")).abs()
    assert gaps.max(axis=1).median() < 0.01


def test_an_absent_type_is_unknown(without_e, query):
    found, absent = without_e.label(query), query.obs["type"] == "e"
    assert found["label"].isna().tolist() == absent.tolist()
    assert found["best_group"].notna().all()
    assert without_e.label(query[absent])["label"].isna().all()
    assert without_e.label(query, max_novelty=1)["label"].notna().all()


def test_a_query_of_one_type_is_judged_against_the_reference(tissue, without_e):
    # A relative of "a" that has lost a quarter of its markers, and has those of "e".
    markers = np.flatnonzero(tissue.levels[0] > 20 * tissue.levels[1])
    rates = np.maximum(tissue.levels[0], tissue.levels[4])
    rates[markers[:6]] = tissue.levels[1, markers[:6]]
    counts = np.random.default_rng(0).poisson(1500 * rates * tissue.biases(7), (200, 1200))
    known = tissue.cells("b", size=10, protocol=7).to_df()
    cells = pd.concat([pd.DataFrame(counts, columns=tissue.genes), known])
    unknown = without_e.label(cells, data="cells")["label"].isna()
    assert unknown.tolist() == [True] * 200 + [False] * 10
    assert without_e.label(cells[:200], data="cells")["label"].isna().all()


def test_another_tissue_is_unknown(full, other_tissue):
    assert full.label(other_tissue.cells())["label"].isna().all()


def test_absent_types_are_unknown_though_one_group_is_best_for_all(tissue, query):
    cells = tissue.cells("ab", seed=0)
    # The group "none" has no markers to lose.
    rates = 1500 * tissue.levels.min(axis=0) / tissue.levels.min(axis=0).sum()
    counts = np.vstack([cells.X.toarray(), np.random.default_rng(0).poisson(rates, (80, 1200))])
    table = pd.DataFrame(counts, columns=tissue.genes)
    reference = ck.profile(table, [*cells.obs["type"], *["none"] * 80], data="cells").reference
    found = reference.label(query[query.obs["type"].isin(list("cde"))])
    assert (found["best_group"] == "none").all()
    assert found["label"].isna().all()


def test_bulk_samples_are_labelled_one_by_one(tissue, without_e):
    found = without_e.label(tissue.bulk(np.eye(5), protocol=7))
    assert found["label"].astype(object).fillna("?").tolist() == list("abcd?")


def test_bulk_samples_may_vary_as_the_members_do():
    rng = np.random.default_rng(0)
    logs, groups = rng.normal(8, 1.5, 600) + rng.normal(0, 0.2, (80, 600)), np.arange(80) % 2
    logs[:, :60] += rng.normal(0, 2, (80, 60))
    logs[groups == 1, :30] += 4
    logs[groups == 0, 30:60] += 4
    found = ck.profile(logs[:40], groups[:40], log_base=2).reference.label(logs[40:], log_base=2)
    assert found["label"].tolist() == list(groups[40:])


def test_each_batch_is_judged_by_itself(tissue, without_e, query):
    parts = {"one": query, "two": tissue.cells(protocol=8)}
    found = without_e.label(anndata.concat(parts, label="study"), batch="study")
    alone = pd.concat(without_e.label(part) for part in parts.values())
    pd.testing.assert_frame_equal(found, alone)


def test_empty_and_identical_cells(full, query):
    counts = pd.DataFrame(dense(query.X[[0] * 50]), columns=query.var_names)
    counts.iloc[7] = 0
    found = full.label(counts, data="cells")
    assert found.iloc[7].isna().all()
    assert found["label"].drop(7).tolist() == ["a"] * 49
    assert full.label(counts.iloc[[7]]).isna().all(axis=None)


def test_logarithms_are_labelled_as_counts(without_e, query):
    counts = query.to_df()
    logs = np.log1p(1e4 * counts.div(counts.sum(axis=1), axis=0))
    pd.testing.assert_frame_equal(without_e.label(logs), without_e.label(counts), atol=1e-8)


def test_containers_give_the_same_labels(without_e, query, container):
    found, expected = without_e.label(container(query.X.toarray())), without_e.label(query)
    pd.testing.assert_frame_equal(found.set_axis(expected.index), expected, atol=1e-10)


def test_threads_and_earlier_queries_change_no_bit(tissue, without_e):
    cells, bulk = tissue.cells(size=600, protocol=7), tissue.bulk(np.eye(5)[[0, 1] * 200] + 0.1)
    expected = without_e.label(cells, n_jobs=1), without_e.deconvolve(bulk, n_jobs=1)
    without_e.score(cells[:5, :900])
    with threadpool_limits(2):
        for reference in (without_e, pickle.loads(pickle.dumps(without_e))):
            found = reference.label(cells, n_jobs=3), reference.deconvolve(bulk, n_jobs=3)
            for ours, theirs in zip(found, expected, strict=True):
                pd.testing.assert_frame_equal(ours, theirs, check_exact=True)


@pytest.mark.parametrize("options", [{"max_novelty": 2}, {"batch": "study"}, {"data": "spots"}])
def test_bad_options_are_named(full, query, options):
    with pytest.raises(ValueError, match=next(iter(options))):
        full.label(query, **options)


def test_markers_are_each_pairs_strongest():
    rng = np.random.default_rng(0)
    means, errors = rng.gamma(1, 1, (4, 300)), rng.uniform(0, 0.1, (4, 300))
    expected = set()
    for a, b in np.argwhere(~np.eye(4, dtype=bool)):
        sure = np.maximum(means[a] - means[b] - 2 * np.sqrt(errors[a] + errors[b]), 0)
        expected |= set(np.argsort(sure * np.log(means[a] / means[b]))[-5:])
    assert pair_markers(means, errors, np.log(means), 5).tolist() == sorted(expected)


def test_swapped_axes_are_noticed_by_any_of_the_genes_names(tissue, query):
    cells = tissue.cells(seed=0)
    cells.var["symbol"], cells.var_names = cells.var_names, "id_" + cells.var_names
    with pytest.raises(ValueError, match="seem to be swapped"):
        ck.profile(cells, "type", data="cells").reference.label(query.to_df().T)
