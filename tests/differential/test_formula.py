"""Formulas, their contrasts and their errors. R's answers to them are in test_against_r.py."""

import numpy as np
import pandas as pd
import pytest
from scipy import sparse

import cellkin as ck
from cellkin.differential.methods import METHODS

de = ck.differential_expression
NUMBERS = ["baseMean", "log2FoldChange", "lfcSE", "stat", "pvalue", "padj"]


@pytest.fixture(scope="module")
def adata():
    adata = ck.simulate(18, 300, n_groups=3)
    adata.obs["drug"] = ["no", "yes"] * 9
    adata.obs["patient"] = np.arange(18) // 2
    adata.obs["body mass"] = np.sin(np.arange(18.0))
    return adata


def assert_same(table, expected, tolerance=1e-6):
    np.testing.assert_allclose(table[NUMBERS], expected[NUMBERS], tolerance, tolerance)


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize(
    "formula", ["~ drug + `body mass` + group", "~ 0 + group + drug + `body mass`"]
)
def test_an_additive_formula_is_groups_with_covariates(adata, method, formula):
    table = de(adata, formula=formula, contrast=("group", "group2", "group3"), method=method)
    expected = de(
        adata,
        "group",
        covariates=["drug", "body mass"],
        contrast=("group2", "group3"),
        method=method,
    )
    assert_same(table, expected)
    assert (table["test"].iloc[0], table["reference"].iloc[0]) == ("group2", "group3")


def test_one_factor_gets_the_exact_test_and_numbered_patients_are_labels(adata):
    assert_same(de(adata, formula="~ drug", method="edger"), de(adata, "drug", method="edger"))
    assert_same(de(adata, formula="~ patient + drug"), de(adata, "drug", covariates="patient"))
    sheet = adata.obs.assign(age=adata.obs["patient"])
    table = de(adata.to_df(), formula="~ factor(age) + drug", covariates=sheet)
    assert_same(table, de(adata, "drug", covariates="patient"))


def least_squares(adata, *columns):
    logs, X = ck.log_cpm(adata).to_numpy(), np.column_stack([np.ones(18), *columns]).astype(float)
    coefficients = np.linalg.lstsq(X, logs)[0]
    return coefficients[-1], ((logs - X @ coefficients) ** 2).sum(axis=0)


@pytest.mark.parametrize(
    "name", ["group[T.group2]:drug[T.yes]", "groupgroup2.drugyes", "drugyes:groupgroup2"]
)
def test_an_interaction_is_a_difference_of_differences(adata, name):
    means = ck.log_cpm(adata).groupby([adata.obs["group"], adata.obs["drug"]], observed=True).mean()
    effects = means.xs("yes", level=1) - means.xs("no", level=1)
    table = de(adata, formula="~ group * drug", contrast=name, method="limma")
    np.testing.assert_allclose(
        table["log2FoldChange"], effects.iloc[1] - effects.iloc[0], atol=1e-9
    )
    main = de(adata, formula="~ group * drug", contrast="drug", method="limma")
    np.testing.assert_allclose(main["log2FoldChange"], effects.iloc[0], atol=1e-9)
    assert (table.attrs["measured_at"], main.attrs["measured_at"]) == ({}, {"group": "group1"})


@pytest.mark.parametrize(
    "term", ['relevel(group, "group3")', "relevel(factor(group), ref='group3')"]
)
def test_relevel_chooses_the_reference(adata, term):
    means = ck.log_cpm(adata)[adata.obs["group"] == "group3"].groupby(adata.obs["drug"]).mean()
    table = de(adata, formula=f"~ {term} * drug", contrast="drug_yes_vs_no", method="limma")
    assert table.attrs["measured_at"] == {"group": "group3"}
    np.testing.assert_allclose(table["log2FoldChange"], means.diff().iloc[1], atol=1e-9)


@pytest.mark.parametrize("unit", [1, 1e-9, 1e9])
def test_a_slope_is_in_the_units_of_its_column(adata, unit):
    dose, drug = adata.obs["body mass"] * unit, adata.obs["drug"]
    sheet = pd.DataFrame({"dose": dose, "drug": drug})
    table = de(adata.to_df(), formula="~ drug + dose", covariates=sheet, method="limma")
    expected = least_squares(adata, drug == "yes", dose / unit)[0] / unit
    np.testing.assert_allclose(table["log2FoldChange"], expected, rtol=1e-7)


def test_one_term_left_out_gives_the_square_of_t(adata):
    for method in ("voom", "limma"):
        t = de(adata, formula="~ group + drug", method=method)
        f = de(adata, formula="~ drug + group", reduced="~ group", method=method)
        np.testing.assert_allclose(f["stat"], t["stat"] ** 2, rtol=1e-6, atol=1e-9)
        np.testing.assert_allclose(
            f[["log2FoldChange", "pvalue"]], t[["log2FoldChange", "pvalue"]], 1e-6
        )


def test_patients_within_groups_still_allow_the_interaction(adata):
    table = de(adata, formula="~ patient + group * drug", method="limma")
    logs = ck.log_cpm(adata).to_numpy()
    effects = (
        pd.DataFrame(logs[1::2] - logs[::2]).groupby(adata.obs["group"].to_numpy()[::2]).mean()
    )
    np.testing.assert_allclose(
        table["log2FoldChange"], effects.iloc[2] - effects.iloc[0], atol=1e-9
    )


def test_patients_confounded_with_the_groups_have_a_way_out_that_works(adata):
    with pytest.raises(
        ValueError, match=r"'group' is confounded with 'patient'.*replicate=.patient"
    ):
        de(adata, formula="~ patient + group")
    sums = ck.pseudobulk(adata, "patient")
    assert_same(de(adata, formula="~ group", replicate="patient"), de(sums, formula="~ group"))


def test_unpaired_controls_leave_the_paired_test_as_the_way_out(adata):
    sheet = pd.DataFrame({"skin": ["healthy"] * 6 + ["lesion", "normal"] * 6})
    sheet["patient"] = [*"abcdef", *"gghhiijjkkll"]
    options = {"formula": "~ patient + skin", "covariates": sheet}
    with pytest.raises(ValueError, match=r"Set contrast to 'skin'.*'lesion' and 'normal'"):
        de(adata.X, **options)
    assert de(adata.X, **options, contrast=("skin", "lesion", "normal"))["pvalue"].notna().any()


def test_a_combination_without_samples_is_named(adata):
    some = adata[(adata.obs["group"] != "group3") | (adata.obs["drug"] == "no")]
    with pytest.raises(ValueError, match=r"'group:drug'.*group 'group3' and drug 'yes'.*contrast"):
        de(some, formula="~ group * drug")
    assert (
        de(some, formula="~ group * drug", contrast="groupgroup2:drugyes")["pvalue"].notna().any()
    )


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({}, "either groups or formula"),
        ({"formula": "~ drug", "groups": "drug"}, "takes the place of groups"),
        ({"formula": "~ drug", "covariates": "group"}, "takes the place of covariates"),
        ({"groups": "drug", "reduced": "~ 1"}, "needs that formula"),
        ({"formula": "~ 1"}, "names no column"),
        ({"formula": "~ drugs"}, "no sample column 'drugs'"),
        ({"formula": "y ~ drug"}, "nothing before the ~"),
        ({"formula": "~ drug +"}, "cannot be read"),
        ({"formula": "~ (drug"}, "cannot be read"),
        ({"formula": "~."}, "Name each column"),
        ({"formula": "~ relevel(drug, 'maybe')"}, "no level 'maybe'"),
        ({"formula": "~ group * drug", "reduced": "~ group:drug"}, "nothing to test"),
        ({"formula": "~ group + patient"}, "If 'group' is what you want to test"),
        ({"formula": "~ 2:drug"}, "not the name of a column"),
        ({"formula": "~ 0 + drug"}, "no intercept"),
        ({"formula": "~ drug", "contrast": ("yes", "no")}, "three values"),
        ({"formula": "~ drug", "contrast": ("group", "a", "b")}, "Those are: 'drug'"),
        ({"formula": "~ drug", "contrast": ("drug", "a", "no")}, "no level 'a'"),
        ({"formula": "~ group", "contrast": "group"}, r"no single coefficient.*T\.group3"),
        ({"formula": "~ drug", "reduced": "~ group"}, "the full formula lacks"),
        ({"formula": "~ drug", "reduced": "~ drug"}, "nothing to test"),
        ({"formula": "~ patient * drug", "contrast": "drug"}, "'patient:drug'.*no replicates"),
        ({"formula": "~ (a + b + c + d + e + f)^99"}, "too many terms"),
        ({"formula": "*".join("abcdefghijklmnopqrstuvwxyz")}, "too many terms"),
        ({"groups": "drug", "shrink": True, "method": "voom"}, 'method="deseq2"'),
    ],
)
def test_errors(adata, options, message):
    with pytest.raises(ValueError, match=message):
        de(adata, **options)


@pytest.mark.parametrize(
    "formula",
    [
        "~ open('ran', 'w')",
        "~ {open('ran', 'w')}",
        "~ C(open('ran', 'w'))",
        "~ drug + I(1)",
        "~ a[0]",
        "~ relevel(drug, open('ran', 'w'))",
        "~ `open('ran', 'w')`",
        "~ np",
    ],
)
def test_a_formula_runs_no_code(adata, formula, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for options in ({"formula": formula}, {"formula": "~ drug", "reduced": formula}):
        with pytest.raises(
            ValueError, match=r"only names of columns|no sample column|formula lacks"
        ):
            de(adata, **options)
    assert not list(tmp_path.iterdir())


def test_a_missing_value_is_named(adata):
    sheet = adata.obs.assign(drug=[None, *adata.obs["drug"][1:]])
    with pytest.raises(ValueError, match="'drug' has no value for sample 'sample"):
        de(adata.to_df(), formula="~ drug", covariates=sheet)


@pytest.mark.parametrize("method", ["deseq2", "edger_ql", "limma"])
def test_sparse_counts_and_threads_change_nothing(adata, method):
    options = {"formula": "~ group * drug", "reduced": "~ group", "method": method}
    options["covariates"] = adata.obs.reset_index(drop=True)
    expected = de(adata.X, **options, n_jobs=1)
    assert_same(de(sparse.csr_array(adata.X), **options), expected, 1e-9)
    assert_same(de(adata.X, **options, n_jobs=3), expected, 0)
