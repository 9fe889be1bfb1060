"""`by=`: one comparison within each cell type."""

from functools import partial

import anndata
import numpy as np
import pandas as pd
import pytest
from scipy import sparse

import cellkin as ck
from cellkin._experiment.sums import group_sums
from cellkin._matrix import Matrix, as_matrix
from cellkin.normalization.aggregation import summed_rows

de = ck.differential_expression
NUMBERS = ["baseMean", "log2FoldChange", "lfcSE", "stat", "pvalue", "padj"]
QUESTIONS = [
    {"groups": "condition"},
    {"groups": "condition", "covariates": "donor", "method": "edger_ql", "min_count": 3},
    {"formula": "~ donor + condition", "shrink": True},
]


@pytest.fixture(scope="module")
def cells():
    adata = ck.simulate(720, 200, data="cells", n_groups=3, depth=300)
    adata.obs["donor"] = list("pqr") * 240
    adata.obs["condition"] = ["control", "drug"] * 360
    return adata


@pytest.mark.parametrize("question", QUESTIONS)
def test_each_type_is_tested_as_if_alone(cells, question):
    table = de(cells, replicate="donor", by="group", **question)
    assert table.index.names == ["type", "gene"]
    assert table.attrs["left_out"] == {}
    for name in cells.obs["group"].cat.categories:
        alone = de(cells[cells.obs["group"] == name], replicate="donor", **question)
        pd.testing.assert_frame_equal(table.loc[name], alone, check_categorical=False)


@pytest.mark.parametrize("question", QUESTIONS)
def test_types_with_too_few_cells_or_donors_are_named_and_left_out(cells, question):
    types = cells.obs["group"].astype(object)
    types[:30] = "rare"
    types[(types == "group2") & (cells.obs["donor"] == "p")] = "of one donor"
    types[(types == "group3") & (cells.obs["condition"] == "drug")] = "only treated"
    with pytest.warns(
        UserWarning, match=r"(?s)Left out 4 of.*of one donor: .*has 1.*rare: "
    ) as seen:
        table = de(cells, replicate="donor", by=types, **question)
    assert [warning.filename for warning in seen] == [__file__]
    assert list(table.attrs["left_out"]) == ["group3", "of one donor", "only treated", "rare"]
    assert table.index.unique("type").tolist() == ["group1", "group2"]
    with pytest.warns(UserWarning, match="Left out 3 of"):
        de(cells, replicate="donor", by=types, min_cells=5, **question)


@pytest.mark.parametrize("groups", ["condition", "donor"])
def test_genes_are_filtered_within_each_type(cells, groups):
    other = "donor" if groups == "condition" else "condition"
    table = de(cells, groups, replicate=other, by="group", method="voom").loc["group2"]
    sums = ck.pseudobulk(cells[cells.obs["group"] == "group2"], ["condition", "donor"])
    kept = ck.filter_genes(sums, rule="max")
    assert 0 < kept.sum() < 200
    expected = de(sums[:, kept], groups, method="voom", data="bulk")
    assert table.index.equals(de(sums, groups, data="bulk").index)
    pd.testing.assert_frame_equal(table.dropna(how="all", subset=NUMBERS), expected)


@pytest.mark.parametrize("method", ["voom", "edger_ql"])
def test_unequal_numbers_of_cells_are_no_difference(method):
    null = ck.simulate(1600, 4000, data="cells", n_groups=2, depth=300)
    null.obs["donor"] = np.random.default_rng(0).choice(list("ppppqqqqrrrrsssstuvw"), 1600)
    null.obs["condition"] = null.obs["donor"] > "s"
    table = de(null, "condition", replicate="donor", by="group", method=method)
    assert (table["padj"] < 0.05).sum() <= 1


def test_a_type_that_lacks_the_reference_does_not_answer_another_question(cells):
    some = cells[(cells.obs["group"] != "group1") | (cells.obs["donor"] != "p")]
    with pytest.warns(UserWarning, match="group1: .*'p' has 0"):
        table = de(some, formula="~ donor", replicate="condition", by="group")
    assert set(table["reference"]) == {"p"}


def test_no_type_to_test_is_an_error(cells):
    with pytest.raises(ValueError, match=r"No group can be tested.*Lower min_cells"):
        de(cells, "condition", replicate="donor", by="group", min_cells=500)
    with pytest.raises(ValueError, match=r"No gene reaches 1e\+06 counts.*Lower min_count"):
        de(cells, "condition", replicate="donor", by="group", min_count=1e6)


def test_cells_as_replicates_and_three_groups(cells):
    table = de(cells, "donor", replicate="cells", by="group")
    assert table.index.names == ["type", "group", "gene"]
    alone = de(cells[cells.obs["group"] == "group2"], "donor", replicate="cells")
    np.testing.assert_allclose(table.loc["group2"][NUMBERS], alone[NUMBERS], rtol=1e-9)
    by_formula = de(cells, formula="~ donor + group", replicate="cells")
    expected = de(
        cells, "group", covariates="donor", contrast=("group3", "group1"), replicate="cells"
    )
    pd.testing.assert_frame_equal(by_formula, expected)
    with pytest.raises(ValueError, match="takes no interaction"):
        de(cells, formula="~ donor * group", replicate="cells")


def test_very_many_sums(tmp_path):
    rng = np.random.default_rng(0)
    entries = rng.integers(9000, size=1_500_000), rng.integers(5000, size=1_500_000)
    X = sparse.csr_array((np.ones(1_500_000, np.int32), entries))
    codes = rng.integers(-1, 900, 9000)
    expected = np.zeros((901, 5000))
    np.add.at(expected, (codes[entries[0]], entries[1]), 1)
    np.testing.assert_array_equal(summed_rows(Matrix(X), codes, 900), expected[:-1])
    anndata.AnnData(X).write_h5ad(tmp_path / "cells.h5ad")
    streamed = as_matrix(anndata.read_h5ad(tmp_path / "cells.h5ad", backed="r"), stream=True)
    sums, squares = group_sums(streamed, codes, 900)
    np.testing.assert_array_equal(sums, expected[:-1])
    np.testing.assert_array_equal(squares, X[codes >= 0].power(2).sum(axis=0))


def test_sums_of_rare_genes_do_not_follow_the_number_of_cells():
    rng = np.random.default_rng(0)
    donors = np.repeat(np.arange(8), [300] * 4 + [30] * 4)
    counts = rng.poisson(np.geomspace(1e-5, 3, 1500), (len(donors), 1500))
    test = partial(de, counts, donors < 4, replicate=donors, method="voom")
    assert (test(min_count=0)["padj"] < 0.05).sum() > 100
    assert (test()["padj"] < 0.05).sum() <= 2


def test_from_disk(cells, tmp_path):
    cells.write_h5ad(tmp_path / "cells.h5ad")
    backed = anndata.read_h5ad(tmp_path / "cells.h5ad", backed="r")
    tables = (de(X, "condition", replicate="donor", by="group") for X in (backed, cells))
    pd.testing.assert_frame_equal(*tables)


def test_interferon_raises_its_genes_in_every_type(data_dir):
    adata = anndata.read_h5ad(data_dir / "single_cell/kang.h5ad")
    rows = de(adata, "condition", replicate="donor", by="label").xs("ISG15", level="gene")
    assert len(rows) == 5
    assert ((rows["log2FoldChange"] > 3) & (rows["padj"] < 1e-10)).all()
