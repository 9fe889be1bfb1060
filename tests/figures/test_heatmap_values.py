import shutil
import subprocess
from pathlib import Path

import anndata
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from scipy.cluster import hierarchy

import cellkin as ck

HERE = Path(__file__).parent


def read_table(path):
    return pd.read_csv(path, sep="\t", index_col=0)


def cophenetic_in_r(path):
    tree = read_table(path)
    merges = tree[["left", "right"]].to_numpy()
    children = np.where(merges < 0, -merges - 1, merges + len(tree))
    sizes = [1] * (len(tree) + 1)
    for left, right in children:
        sizes.append(sizes[left] + sizes[right])
    return hierarchy.cophenet(np.column_stack([children, tree["height"], sizes[len(tree) + 1 :]]))


def assert_as_in_r(heatmap, folder):
    assert_allclose(heatmap.values, read_table(folder / "values.tsv").T, rtol=0, atol=1e-9)
    for Z, name in ((heatmap.sample_linkage, "sample"), (heatmap.gene_linkage, "gene")):
        expected = cophenetic_in_r(folder / f"{name}_tree.tsv")
        assert_allclose(hierarchy.cophenet(Z), expected, rtol=0, atol=1e-9)


def test_values_and_trees_are_those_of_edger_scale_and_hclust(container):
    counts = read_table(HERE / "fixtures/counts.tsv").to_numpy().T
    assert_as_in_r(ck.heatmap(container(counts), genes=30), HERE / "fixtures")


@pytest.mark.skipif(not shutil.which("Rscript"), reason="needs R")
@pytest.mark.parametrize(
    ("table", "kind"),
    [("bulk/psoriasis/counts.tsv.gz", "counts"), ("microarray/eisen_yeast/expr.tsv.gz", "logs")],
)
def test_real_data_match_r(data_dir, tmp_path, table, kind):
    command = ["Rscript", HERE / "oracle.R", data_dir / table, kind, "2000", tmp_path]
    subprocess.run(command, check=True)
    heatmap = ck.heatmap(read_table(data_dir / table).T, log_base=2 if kind == "logs" else None)
    assert list(heatmap.values.columns) == list(read_table(tmp_path / "values.tsv").index)
    assert_as_in_r(heatmap, tmp_path)


def test_named_genes_keep_the_library_sizes_of_all(bulk):
    names = list(bulk.var_names[[200, 3, 50]])
    drawn = ck.heatmap(bulk, genes=names, scale=False).values
    pd.testing.assert_frame_equal(drawn, ck.log_cpm(bulk, prior_count=1)[names])


def test_how_many_genes_are_drawn():
    logs = np.random.default_rng(0).normal(8, 1, size=(4, 2100))
    shapes = [
        ck.heatmap(logs, log_base=2, genes=genes, method=None).values.shape
        for genes in ("auto", "all", 7, 5000)
    ]
    assert shapes == [(4, 2000), (4, 2100), (4, 7), (4, 2100)]
    seven = ck.heatmap(logs, log_base=2, genes=7, method=None).values.columns
    assert set(seven) == set(np.argsort(logs.var(axis=0))[-7:])


def test_log_ratios_are_left_as_they_are_and_other_logs_are_scaled(ratios):
    pd.testing.assert_frame_equal(ck.heatmap(ratios, log_base=2).values, ratios)
    scores = (ratios - ratios.mean()) / ratios.std()
    assert_allclose(ck.heatmap(ratios, log_base=2, scale=True).values, scores)
    for offsets in (8, np.linspace(-4, 4, 25)):
        assert_allclose(ck.heatmap(ratios + offsets, log_base=2).values, scores)


def test_sparse_log_counts_are_no_ratios():
    logs = sparse.random_array((40, 30), density=0.2, random_state=0)
    assert ck.heatmap(logs, log_base=2).settings["scale"]


def test_a_few_genes_are_on_the_scale_of_all(ratios):
    ratios["g0"] = np.linspace(3, 3.1, 10)
    assert_allclose(ck.heatmap(ratios, log_base=2, genes=["g0"]).values, ratios[["g0"]])


def adjusted(logs, design):
    """Each gene's residuals plus its mean, fitted on the samples that have it."""
    result = logs.copy()
    design = np.column_stack([np.ones(len(logs)), design])
    for gene, column in logs.items():
        has = column.notna().to_numpy()
        fit = design[has] @ np.linalg.lstsq(design[has], column[has], rcond=None)[0]
        result.loc[has, gene] = column[has] - fit + column.mean()
    return result


def test_genes_are_chosen_after_covariates_are_removed(bulk, container):
    covariates = {"batch": np.tile([4, 6, 7], 4), "age": np.linspace(20, 70, 12) ** 1.1}
    logs = ck.log_cpm(bulk[:, bulk.X.sum(axis=0) > 0], prior_count=1)
    expected = adjusted(
        logs, np.column_stack([pd.get_dummies(covariates["batch"]), covariates["age"]])
    )
    top = expected.columns.isin(expected.var().nlargest(40).index)
    assert set(expected.columns[top]) != set(logs.var().nlargest(40).index)
    heatmap = ck.heatmap(container(bulk.X), genes=40, remove=covariates, scale=False)
    assert_allclose(heatmap.values, expected.loc[:, top], atol=1e-10)


def test_a_guess_about_an_integer_covariate_is_told(bulk):
    with pytest.warns(UserWarning, match="'day' are taken as 3 labels"):
        ck.heatmap(bulk, genes=40, remove={"day": np.tile([1, 3, 7], 4)})


def test_covariates_are_removed_around_missing_values(ratios):
    batch = pd.Series(list("aabbbaabab"), ratios.index)
    expected = adjusted(ratios, batch == "a")
    top = expected.columns.isin(expected.var().nlargest(20).index)
    heatmap = ck.heatmap(
        ratios, log_base=2, genes=20, annotations={"batch": batch[::-1]}, remove="batch"
    )
    assert_allclose(heatmap.values, expected.loc[:, top], atol=1e-12)


def test_results_do_not_depend_on_threads_and_leave_the_input_alone():
    cells = ck.simulate(400, 1500, data="cells", n_batches=2)
    before = cells.X.copy()
    one, two = (ck.heatmap(cells, genes=150, remove="batch", n_jobs=n) for n in (1, 3))
    assert_array_equal(one.values, two.values)
    assert_array_equal(one.sample_linkage, two.sample_linkage)
    assert (before != cells.X).nnz == 0
    assert one.settings["data"] == "cells"


def test_a_layer_is_drawn(bulk):
    other = anndata.AnnData(np.ones(bulk.shape), bulk.obs, bulk.var, layers={"counts": bulk.X})
    assert_array_equal(ck.heatmap(other, layer="counts").values, ck.heatmap(bulk).values)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"scale": "row"}, "scale must be"),
        ({"genes": 0}, "genes must be at least 1"),
        ({"genes": ["nope"]}, "nope"),
        ({"method": ("ward",)}, "method must be one value or a .* pair"),
        ({"method": "nearest"}, "method must be one of"),
        ({"metric": "precomputed"}, "measures distances itself"),
        ({"remove": "plate"}, "no sample column 'plate'"),
        ({"remove": {"id": list("abcdefghijkl")}}, "'id' would leave nothing"),
        ({"remove": {"day": [None, *"abababababa"]}}, "day.*sample01"),
        ({"annotations": "tissue"}, "no sample column 'tissue'"),
        ({"gene_annotations": "pathway"}, "no gene column 'pathway'"),
        ({"mark": ["nope"]}, "Cannot mark.*nope"),
        ({"genes": [0, 1], "mark": ["gene003"]}, "not among those drawn.*gene003"),
        ({"limits": (2, 1)}, "limits must be"),
        ({"cmap": "sunset"}, "cmap must be"),
        ({"figsize": 5}, "figsize must be"),
        ({"annotations": "group", "colors": {"grup": {}}}, "colors.*'grup'"),
        ({"split_samples": 13}, "split_samples must be between 1 and 12"),
        ({"split_samples": 2, "method": None}, "not clustered"),
        ({"split_genes": [1, 2, 3]}, "split_genes needs a value for each"),
    ],
)
def test_bad_options_are_named(bulk, options, message):
    with pytest.raises(ValueError, match=message):
        ck.heatmap(bulk, **options)


def test_bad_values_are_named(bulk, ratios):
    with pytest.raises(ValueError, match="log_base"):
        ck.heatmap(ratios)
    bulk.X[4] = 0
    with pytest.raises(ValueError, match="sample05"):
        ck.heatmap(bulk)
