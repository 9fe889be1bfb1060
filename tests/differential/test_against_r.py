"""R's answers: stored for small seeded experiments, and asked live for real ones."""

import numpy as np
import pandas as pd
import pytest
from scipy import sparse, stats

import cellkin as ck
from cellkin.differential.multiple_testing import filter_independently
from tests.differential.make_fixtures import FOLDER, METHODS, load
from tests.differential.oracle import (
    ask_r,
    assert_agrees,
    needs_r,
    ours,
    r_is_current,
    real_set,
    share_within,
)

pytestmark = pytest.mark.kernels

STORED = {path.stem: load(path.stem) for path in sorted(FOLDER.glob("*.npz"))}
CASES = [(name, job) for name, (_, answers) in STORED.items() for job in answers if job in METHODS]
CASES.remove(("many_zeros", "deseq2"))
CASES.remove(("paired", "edger_ql"))


def tables(name, method):
    (values, samples, contrast, kind), answers = STORED[name]
    return ours(values, samples, contrast, method, kind), answers[method]


@pytest.mark.parametrize(("name", "method"), CASES)
def test_stored_experiments(name, method):
    table, expected = tables(name, method)
    if (name, method) == ("interaction", "edger_ql"):
        # Beside this gene's extreme count, R's null model stalls at a deviance of 408, not 172.7.
        assert table["stat"][8] == pytest.approx(9.02, abs=0.02)
        table, expected = table.drop(8), expected.drop(8)
    assert_agrees(table, expected, method, unequal_df=name == "missing_logs")


def test_quasi_likelihood_with_genes_that_have_no_degrees_of_freedom():
    # R lets two such genes shape its trend, which moves the typical quasi-dispersion by 1%.
    table, expected = tables("paired", "edger_ql")
    assert share_within(table, expected, "log2FoldChange", atol=3e-3) >= 0.99
    assert share_within(table, expected, "pvalue", atol=1e-3, rtol=0.02) >= 0.99


def test_independent_filtering_and_its_fallbacks():
    (pvalues, *_), answers = STORED["filtering"]
    means = np.arange(1.0, pvalues.shape[1] + 1)
    found = [filter_independently(one, means) for one in pvalues]
    np.testing.assert_allclose(found, answers["filtering"])


def test_deseq2_on_many_zeros():
    # With a handful of counts the likelihood is so flat that R's search stalls short of its peak.
    table, expected = tables("many_zeros", "deseq2")
    assert share_within(table, expected, "log2FoldChange", atol=1e-3) >= 0.99
    enough = ~expected["baseMean"].between(0, 0.15, "neither").to_numpy()  # about 10 counts
    np.testing.assert_allclose(table["lfcSE"][enough], expected["lfcSE"][enough], rtol=0.01)


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("name", ["two_groups", "three_groups"])
def test_genes_with_zero_groups_and_extreme_counts_are_each_as_in_r(name, method):
    table, expected = (one.iloc[:9] for one in tables(name, method))
    np.testing.assert_allclose(table["log2FoldChange"], expected["log2FoldChange"], atol=2e-3)
    logs = (np.log(one["pvalue"].astype(float) + 1e-30) for one in (table, expected))
    np.testing.assert_allclose(*logs, rtol=0.02, atol=1e-3)


def test_deseq2_flags_outliers_in_small_groups_and_replaces_them_in_large_ones():
    table, expected = tables("three_groups", "deseq2")
    assert table["pvalue"].iloc[8:9].isna().all()  # in the group of 4
    assert table["pvalue"].iloc[3:7].notna().all()  # in the groups of 7 and 8
    np.testing.assert_allclose(table["baseMean"], expected["baseMean"], rtol=1e-6)
    np.testing.assert_array_equal(table["padj"].isna(), expected["padj"].isna())


@pytest.mark.parametrize("method", METHODS)
def test_null_pvalues_are_as_well_calibrated_as_in_r(method):
    table, expected = tables("null", method)
    for level in (0.01, 0.05, 0.25):
        assert abs((table["pvalue"] < level).sum() - (expected["pvalue"] < level).sum()) <= 1


@pytest.mark.parametrize("method", METHODS)
def test_null_pvalues_of_a_larger_experiment_are_near_uniform(method):
    adata = ck.simulate(24, 4000, n_groups=1)
    adata = adata[:, ck.filter_genes(adata)]
    table = ck.differential_expression(adata, ["a", "b"] * 12, method=method)
    assert 0.035 < (table["pvalue"] < 0.05).mean() < 0.07
    assert (table["padj"] < 0.05).sum() <= 5


@needs_r
@pytest.mark.parametrize(
    ("name", "covariate", "methods"),
    [("bulk/pasilla", "type", METHODS), ("microarray/khan", None, ("limma", "limma_trend"))],
)
def test_real_sets(data_dir, name, covariate, methods):
    values, samples, contrast, kind = real_set(data_dir, name, covariate)
    if not r_is_current():
        if kind == "logs":
            pytest.skip("limma before 3.62 has another prior where values are missing")
        methods = [method for method in methods if method != "edger_ql"]
    for method, expected in ask_r(values, samples, contrast, methods, kind).items():
        table = ours(values, samples, contrast, method, kind)
        assert_agrees(table, expected, method, unequal_df=kind == "logs")


@pytest.mark.parametrize(("name", "covariate"), [("pasilla", "type"), ("bottomly", "batch")])
def test_stored_answers_on_real_sets(data_dir, name, covariate):
    values, samples, _, _ = real_set(data_dir, f"bulk/{name}", covariate)
    answers = pd.read_csv(data_dir / f"r_answers/{name}.tsv.gz", sep="\t")
    question = values, samples, (f"~ {covariate} + group", "last")
    np.testing.assert_allclose(
        ours(*question, "voom")["stat"], answers["voom_t"], rtol=0, atol=1e-6
    )
    expected = pd.DataFrame({"log2FoldChange": answers["ql_logFC"], "pvalue": answers["ql_PValue"]})
    expected["padj"] = stats.false_discovery_control(expected["pvalue"])
    assert_agrees(ours(*question, "edger_ql"), expected, "edger_ql")


def test_vst():
    (values, *_), answers = STORED["two_groups"]
    np.testing.assert_allclose(ck.vst(values), answers["vst"], rtol=0, atol=1e-4)
    np.testing.assert_array_equal(
        ck.vst(sparse.csr_array(values), genes=[5, 2]), ck.vst(values)[:, [5, 2]]
    )
    # Where the trend is a local curve, R anchors the scale elsewhere: the shape is the same.
    (values, *_), answers = STORED["local_trend"]
    assert np.corrcoef(ck.vst(values).ravel(), answers["vst"].to_numpy().ravel())[0, 1] > 0.9999


@needs_r
def test_vst_of_a_real_set_with_a_level_likelihood(data_dir):
    values, samples, contrast, _ = real_set(data_dir, "bulk/psoriasis", "patient")
    expected = ask_r(values, samples, contrast, ["vst"])["vst"]
    np.testing.assert_allclose(ck.vst(values), expected, rtol=0, atol=1e-3)


def test_vitiligo_selects_as_many_genes_as_deseq2(data_dir):
    values, samples, contrast, _ = real_set(data_dir, "bulk/vitiligo")
    for rows, in_r in ((slice(None), 1880), (np.arange(10) != 8, 3944)):  # without P65_NL
        table = ours(values[rows], samples[rows], contrast, "deseq2")
        selected = (table["padj"] < 0.05) & (table["log2FoldChange"].abs() > 0.5)
        assert selected.sum() == pytest.approx(in_r, rel=0.002)
