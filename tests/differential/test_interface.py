"""Containers, tables, covariates and errors."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from pandas.testing import assert_frame_equal
from scipy import sparse

import cellkin as ck
from cellkin._experiment.expression import as_expression
from cellkin._experiment.labels import Labels
from cellkin.differential.methods import METHODS, fit_groups

de = ck.differential_expression
NUMBERS = ["baseMean", "log2FoldChange", "lfcSE", "stat", "pvalue", "padj"]
COUNTS = ck.simulate(12, 300).X
GROUPS = list("aaaaaabbbbbb")
BATCH = list("xyzxyzxyzxyz")
AGE = [31.0, 45, 52, 28, 66, 39, 41, 58, 35, 49, 61, 25]
every_method = pytest.mark.parametrize("method", METHODS)


def assert_same_numbers(table, expected, rtol=1e-7):
    np.testing.assert_allclose(table[NUMBERS], expected[NUMBERS], rtol=rtol, atol=1e-9)


@every_method
@pytest.mark.parametrize("covariates", [None, {"batch": BATCH, "age": AGE}])
def test_containers_agree_and_are_left_alone(container, method, covariates):
    X = container(COUNTS)
    table = de(X, GROUPS, method=method, covariates=covariates)
    assert_same_numbers(table, de(COUNTS, GROUPS, method=method, covariates=covariates))
    after = getattr(X, "X", X)
    np.testing.assert_array_equal(after.toarray() if sparse.issparse(after) else after, COUNTS)


@every_method
def test_threads_change_no_bit(method):
    adata = ck.simulate(6, 6000, n_groups=3)
    one, three = (de(adata, "group", method=method, n_jobs=n_jobs) for n_jobs in (1, 3))
    assert_frame_equal(one, three, check_exact=True)


@every_method
def test_small_integer_types_do_not_overflow(method):
    small = np.minimum(COUNTS, 255)
    table = de(sparse.csr_array(small.astype(np.uint8)), GROUPS, method=method)
    assert_same_numbers(table, de(small.astype(float), GROUPS, method=method))


@every_method
def test_the_table_shows_the_direction(method):
    counts = pd.DataFrame(COUNTS).add_prefix("g")
    counts["g0"] = [10, 12, 9, 11, 10, 8, 900, 1100, 950, 1000, 990, 1050]
    table = de(counts, GROUPS, method=method)
    assert list(table.columns) == [*NUMBERS, "test", "reference"]
    assert table.index.equals(counts.columns)
    assert tuple(table.loc["g0", ["test", "reference"]]) == ("b", "a")
    assert table.loc["g0", "log2FoldChange"] > 5
    for reverse in (
        de(counts, GROUPS, method=method, contrast=("a", "b")),
        de(counts, pd.Categorical(GROUPS, ["unused", "b", "a"]), method=method),
    ):
        assert tuple(reverse.loc["g0", ["test", "reference"]]) == ("a", "b")
        np.testing.assert_allclose(reverse["log2FoldChange"], -table["log2FoldChange"], atol=1e-6)
        np.testing.assert_allclose(reverse["pvalue"], table["pvalue"], rtol=1e-5)


@every_method
def test_each_of_several_groups_is_compared_with_the_mean_of_the_others(method):
    groups = pd.Categorical(list("ccccaaaabbbb"), list("cab"))
    counts = pd.DataFrame(COUNTS + 1).add_prefix("g")
    table = de(counts, groups, method=method)
    assert table.index.names == ["group", "gene"]
    assert list(table.index.unique("group")) == list("cab")
    assert table.loc["a"].index.equals(counts.columns)
    assert table.loc[("a", "g7"), "reference"] == "rest"
    glm = "edger_glm" if method == "edger" else method
    pairs = [de(counts, groups, method=glm, contrast=("a", other)) for other in "bc"]
    expected = (pairs[0]["log2FoldChange"] + pairs[1]["log2FoldChange"]) / 2
    np.testing.assert_allclose(table.loc["a", "log2FoldChange"], expected, atol=1e-9)


@every_method
def test_rows_without_a_group_are_left_out(method):
    groups, batch = [None, *GROUPS[1:-1], ""], [None, *BATCH[1:]]
    table = de(COUNTS, groups, method=method, covariates={"batch": batch})
    assert_same_numbers(
        table, de(COUNTS[1:-1], GROUPS[1:-1], method=method, covariates=BATCH[1:-1])
    )


def test_auto_follows_the_kind_of_values_and_changes_are_in_base_2():
    assert_frame_equal(de(COUNTS, GROUPS), de(COUNTS, GROUPS, method="deseq2"))
    in_base_2 = de(np.log2(COUNTS + 1), GROUPS, method="limma", log_base=2)
    assert_same_numbers(de(np.log10(COUNTS + 1), GROUPS, log_base=10), in_base_2)
    assert_same_numbers(de(sparse.csr_array(np.log1p(COUNTS)), GROUPS, log_base=np.e), in_base_2)


@pytest.mark.parametrize(
    ("column", "same_as"),
    [
        ({"batch": [4, 6, 7] * 4}, BATCH),
        ({"day_id": [4, 6, 7] * 4}, BATCH),
        ({"age_group": [4, 6, 7] * 4}, BATCH),
        ({"dose": [0, 5, 50] * 4}, [0.0, 5, 50] * 4),
        ({"day_value": [4, 6, 7] * 4}, [4.0, 6, 7] * 4),
        ({"age": np.repeat(AGE[:6], 2).astype(int)}, np.repeat(AGE[:6], 2)),
        ({"patient_age": np.array(AGE, int)}, AGE),
        ({"run_time": np.array(AGE, int)}, AGE),
        ({"age": pd.Series(AGE, dtype=object)}, AGE),
        ({"PatientID": [1, 2, 3, 4, 5, 9, 1, 2, 3, 4, 5, 7]}, list("pqrstupqrstv")),
        ({"age": np.array(AGE, int)}, AGE),
        ({"seconds": np.array(AGE) * 3e7 + 1e9}, AGE),
        ({"treated": [True, False] * 6}, ["yes", "no"] * 6),
        ({"batch": BATCH, "species": ["human"] * 12}, BATCH),
    ],
)
@pytest.mark.filterwarnings("error")
def test_forms_of_covariates(column, same_as):
    table = de(COUNTS, GROUPS, method="voom", covariates=column)
    assert_same_numbers(table, de(COUNTS, GROUPS, method="voom", covariates=same_as))


@pytest.mark.parametrize(
    ("values", "taken", "as_type"),
    [
        ([4, 6, 7] * 8, "labels", str),
        ([*range(1, 13)] * 2, "labels", str),
        ([*range(1, 13), *range(1, 12), 13], "labels", str),
        ([*range(0, 60, 5)] * 2, "quantity", float),
    ],
)
def test_a_guess_about_integers_is_shown(values, taken, as_type):
    counts, groups = ck.simulate(24, 100).X, np.repeat(["a", "b"], 12)
    with pytest.warns(UserWarning, match=f"'visit' are taken as \\S+ {taken}"):
        table = de(counts, groups, method="voom", covariates={"visit": values})
    assert table.attrs["covariates"] == {"visit": taken}
    stated = np.array(values).astype(as_type)
    assert_same_numbers(table, de(counts, groups, method="voom", covariates=stated))


def test_batch_numbers_stay_labels_when_a_sample_that_is_left_out_has_none():
    batch = pd.Series([None, *[2, 3, 1] * 3, 2, 3], name="batch")
    table = de(COUNTS, [None, *GROUPS[1:]], method="voom", covariates=batch)
    assert_same_numbers(table, de(COUNTS[1:], GROUPS[1:], method="voom", covariates=BATCH[1:]))


def test_floats_are_quantities_whatever_their_name():
    doses = [4.0, 6.0, 7.0] * 4
    table = de(np.log2(COUNTS + 1), GROUPS, log_base=2, covariates={"batch": doses})
    design = np.column_stack([np.ones(12), np.repeat([0, 1], 6), doses])
    expected = np.linalg.lstsq(design, np.log2(COUNTS + 1), rcond=None)[0][1]
    np.testing.assert_allclose(table["log2FoldChange"], expected, atol=1e-10)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"covariates": {"site": list("xxxxxxyyyyyy")}}, "'site' is confounded with the groups:"),
        ({"covariates": {"dose": [0.0] * 6 + [2.5] * 6}}, "'dose' is confounded with the groups:"),
        ({"covariates": {"name": list("abcdefghijkl")}}, "'name' has a different value for every"),
        ({"covariates": {"pair": list("abcdefaghijk")}}, "'pair' .* 12 coefficients for 12"),
        ({"covariates": {"age": [np.nan, *AGE[1:]]}}, "'age' has no value for sample 0"),
        ({"covariates": {"batch": [*BATCH[1:], None]}}, "'batch' has no value for sample 11"),
        ({"groups": list("abcdefghijkl")}, "needs replicates"),
        ({"groups": ["a"] * 12}, "two or more groups, but groups has only 'a'"),
        ({"groups": [None] * 12}, "two or more groups"),
        ({"contrast": ("a", "z")}, "no level 'z'"),
        ({"contrast": ("a", "a")}, "two different groups"),
        ({"contrast": "ab"}, r"\(test, reference\)"),
        ({"contrast": ("group", "a", "b")}, r"\(test, reference\)"),
        ({"method": "wilcoxon"}, "method must be one of"),
        ({"X": COUNTS - 0.5}, "log_base="),
        ({"X": np.log1p(COUNTS), "log_base": np.e, "method": "voom"}, "voom method.* needs counts"),
    ],
)
def test_errors(options, message):
    with pytest.raises(ValueError, match=message):
        de(**{"X": COUNTS, "groups": GROUPS, **options})


@every_method
def test_an_empty_sample_is_named_by_its_place_in_the_input(method):
    counts = COUNTS * (np.arange(12) != 7)[:, None]
    with pytest.raises(ValueError, match=r"Sample '?7'? has no counts"):
        de(counts, [None, *GROUPS[1:]], method=method)


@every_method
@pytest.mark.parametrize(
    ("removed", "adjusted"),
    [([0], True), ([0, 6], True), ([0, 1, 2, 9, 10, 11], False), ([0, 1, 2, 9, 10], False)],
    ids=["one sample left", "none left", "no pair left", "one pair left"],
)
def test_a_paired_design_stays_fittable_as_samples_leave(method, removed, adjusted):
    codes, patients = np.repeat([0, 1], 6), np.array(list("pqrstu" * 2))
    codes[removed] = -1
    labels, sheet = (
        Labels(codes, pd.Index(["a", "b"]), "group"),
        pd.DataFrame({"patient": patients}),
    )
    fit = fit_groups(as_expression(COUNTS), labels, sheet, method, drop_unfit=True)
    kept = codes >= 0
    covariates = patients[kept] if adjusted else None
    expected = de(COUNTS[kept], codes[kept], method=method, covariates=covariates)
    assert_same_numbers(fit.table(pd.RangeIndex(300)), expected)


@pytest.mark.kernels
@every_method
@given(
    seed=st.integers(0, 1000),
    n_genes=st.sampled_from([1, 2, 3, 7, 33]),
    n_samples=st.integers(5, 16),
    level=st.sampled_from([0.3, 5, 1e4, 1e9]),
    shape=st.sampled_from([0.05, 1, 1e6]),
    covariate=st.booleans(),
)
def test_odd_counts_give_valid_tables(method, seed, n_genes, n_samples, level, shape, covariate):
    rng = np.random.default_rng(seed)
    counts = rng.poisson(rng.gamma(shape, level / shape, (n_samples, n_genes)))
    counts[:, 0] += 1
    groups = np.arange(n_samples) % (2 + seed % 2)
    table = de(
        counts, groups, method=method, covariates=rng.random(n_samples) if covariate else None
    )
    seen = table[np.resize(counts.any(0), len(table))]
    assert np.isfinite(seen["log2FoldChange"]).all()
    assert seen["pvalue"].dropna().between(0, 1).all()
    # DESeq2 withholds outliers, and a lone gene is the whole library, so it has no variance.
    assert method == "deseq2" or counts.any(0).sum() == 1 or seen["pvalue"].notna().all()
    assert not (seen["padj"] < seen["pvalue"] * (1 - 1e-12)).any()


@pytest.mark.parametrize("method", ["deseq2", "edger_ql", "voom", "limma"])
def test_the_memory_order_changes_no_digit(method):
    adata = ck.simulate(40, 300)
    by_row, by_column = (
        ck.differential_expression(np.array(adata.X, order=order), ["a", "b"] * 20, method=method)
        for order in "CF"
    )
    pd.testing.assert_frame_equal(by_row, by_column, check_exact=True)
