"""Differential expression and normalisation beside R."""

import sys
from functools import cache

import anndata
import h5py
import numpy as np
import pandas as pd
import pytest
from anndata.io import sparse_dataset, write_elem

import cellkin as ck
from benchmarks import peers
from benchmarks.cell_tasks import log_normalized
from benchmarks.measuring import command, measure, once
from cellkin._experiment.expression import as_expression
from cellkin._experiment.labels import as_labels
from cellkin.differential.methods import fit_groups
from tests.differential.oracle import r_is_current

GOALS = {"deseq2": 30, "edger": 20, "edger_glm": 20, "voom": 10, "limma_trend": 2}
WITH_COVARIATES = ["deseq2", "edger_glm", "voom"]


@cache
def experiment(n_samples):
    return ck.simulate(n_samples, 20_000, n_batches=3)


def real(data_dir, name):
    folder = data_dir / name
    return ck.read(next(folder.glob("[ce]*[sr].tsv.gz")), samples=folder / "samples.tsv")


def call(adata, method, groups="group", **options):
    return lambda: ck.differential_expression(adata, groups, method=method, **options)


def job(method, detail):
    return f"`differential_expression` {method}, {detail}"


@pytest.mark.parametrize(
    ("method", "n_samples"),
    [*((method, 12) for method in GOALS), ("deseq2", 200), ("edger", 200), ("voom", 200)],
)
def test_groups(race, method, n_samples):
    adata = experiment(n_samples)
    r = {"R": peers.bioconductor(method, adata.X, adata.obs["group"])}
    race(job(method, f"{n_samples} x 20,000"), call(adata, method), r, GOALS[method])


def race_with_a_batch(race, method, n_samples):
    adata = experiment(n_samples)
    r = {"R": peers.bioconductor(method, adata.X, adata.obs[["group", "batch"]])}
    ours = call(adata, method, covariates="batch")
    race(job(method, f"with a batch, {n_samples} x 20,000"), ours, r, GOALS[method] // 2)


@pytest.mark.parametrize("method", WITH_COVARIATES)
def test_covariates(race, method):
    race_with_a_batch(race, method, 12)


@pytest.mark.parametrize(
    ("name", "method", "options"),
    [
        ("bulk/pasilla", "edger", {}),
        ("bulk/pickrell", "voom", {}),
        ("microarray/golub", "limma", {"log_base": 2}),
    ],
)
def test_real_data(race, data_dir, name, method, options):
    adata = real(data_dir, name)
    r = {"R": peers.bioconductor(method, adata.X, adata.obs["condition"])}
    detail = f"`{name.partition('/')[2]}`, {adata.n_obs} x {adata.n_vars:,}"
    race(job(method, detail), call(adata, method, "condition", **options), r)


# job: (ours, the job in R, goal)
NORMALISATIONS = {
    "`size_factors`": (ck.size_factors, "size_factors", 2),
    "`tmm_factors`": (ck.tmm_factors, "tmm", 10),
    "`tmm_factors` tmmwsp": (lambda X: ck.tmm_factors(X, method="tmmwsp"), "tmmwsp", 2),
    "`filter_genes` expr": (lambda X: ck.filter_genes(X, "group", rule="expr"), "filter", 2),
    "`vst`": (ck.vst, "vst", 2),
    "`log_cpm`": (ck.log_cpm, "log_cpm", 2),
    "`normalize`": (ck.normalize, "normalize", 2),
}


@pytest.mark.parametrize(
    ("name", "n_samples"),
    [*((name, 12) for name in NORMALISATIONS), ("`tmm_factors`", 200), ("`vst`", 200)],
)
def test_normalisation(race, name, n_samples):
    (ours, theirs, goal), adata = NORMALISATIONS[name], experiment(n_samples)
    r = {"R": peers.bioconductor(theirs, adata.X, adata.obs["group"])}
    race(f"{name}, {n_samples} x 20,000", lambda: ours(adata), r, goal)


@pytest.mark.parametrize("shape", [(12, 500), (12, 20_000), (20_000, 2000)])
def test_zscore(race, shape):
    X = np.random.default_rng(0).normal(size=shape)
    numpy = {"NumPy": lambda: peers.zscores(X)}
    race("`zscore`, {:,} x {:,}".format(*shape), lambda: ck.zscore(X), numpy)


@pytest.mark.parametrize("method", ["deseq2", "edger", "voom"])
def test_time_is_linear_in_the_samples(race, method):
    large, small = experiment(2000), experiment(200)
    tenths = {"ten runs on 200 samples": 10 * measure(call(small, method)).seconds}
    race(job(method, "2,000 x 20,000"), call(large, method), tenths, 1)


@pytest.mark.parametrize("method", ["t-test", "wilcoxon"])
def test_markers(race, method):
    """scanpy is given normalised logarithms, and we the counts."""
    sc = pytest.importorskip("scanpy")
    cells = ck.simulate(25_000, 20_000, data="cells", n_groups=20)
    logs = log_normalized(cells)
    peer = {
        f"scanpy's {method} †": lambda: sc.tl.rank_genes_groups(
            logs, "group", method=method, pts=True
        )
    }
    sc.tl.rank_genes_groups(logs[::50].copy(), "group", method=method)  # compiles on first use
    name = f"`find_markers` beside {method}, 25,000 cells x 20,000 genes in 20 types"
    race(name, lambda: ck.find_markers(cells, "group"), peer)


def edgepython_ql(adata, columns=("group",)):
    """The test of the last column."""
    ep = pytest.importorskip("edgepython")
    parts = [pd.get_dummies(adata.obs[name], drop_first=True) for name in columns]
    design = np.column_stack([np.ones(adata.n_obs), *parts])
    tested = list(range(design.shape[1]))[-parts[-1].shape[1] :]

    def run():
        counts = ep.calc_norm_factors(ep.make_dgelist(adata.X.T))
        return ep.glm_ql_ftest(ep.glm_ql_fit(counts, design), coef=tested)

    run()  # compiles on first use
    return run


@pytest.mark.parametrize("n_samples", [12, 200])
def test_quasi_likelihood(race, n_samples):
    adata = experiment(n_samples)
    others = {"edgepython": edgepython_ql(adata)}
    if r_is_current():  # Before release 4, edgeR's test of that name is another method.
        others["R"] = peers.bioconductor("edger_ql", adata.X, adata.obs["group"])
    race(job("edger_ql", f"{n_samples} x 20,000"), call(adata, "edger_ql"), others, 20)


@pytest.mark.parametrize("n_samples", [12, 200])
def test_quasi_likelihood_with_a_formula(race, n_samples):
    adata = experiment(n_samples)
    peer = {"edgepython": edgepython_ql(adata, ["group", "batch"])}
    ours = call(adata, "edger_ql", None, formula="~ group + batch", reduced="~ group")
    race(job("edger_ql", f"`reduced`, {n_samples} x 20,000"), ours, peer, 20)


# job in R: (method, its name here, options)
FORMULAS = {
    "deseq2_interaction": ("deseq2", "an interaction", {"formula": "~ batch * group"}),
    "deseq2_lrt": ("deseq2", "`reduced`", {"formula": "~ batch + group", "reduced": "~ batch"}),
    "voom_f": ("voom", "`reduced`", {"formula": "~ group + batch", "reduced": "~ group"}),
}


@pytest.mark.parametrize("n_samples", [12, 200])
@pytest.mark.parametrize("in_r", FORMULAS)
def test_formulas(race, in_r, n_samples):
    (method, name, options), adata = FORMULAS[in_r], experiment(n_samples)
    r = {"R": peers.bioconductor(in_r, adata.X, adata.obs[["group", "batch"]])}
    race(job(method, f"{name}, {n_samples} x 20,000"), call(adata, method, None, **options), r, 20)


@pytest.mark.parametrize("n_samples", [12, 200])
def test_shrinkage(race, n_samples):
    """Each side has its fit already. Our time includes the Wald test and its filter."""
    pytest.importorskip("pydeseq2")
    from pydeseq2.dds import DeseqDataSet
    from pydeseq2.ds import DeseqStats

    adata = experiment(n_samples)
    theirs = DeseqDataSet(counts=adata.to_df(), metadata=adata.obs, design="~group", quiet=True)
    theirs.deseq2()
    tests = DeseqStats(theirs, contrast=["group", "group2", "group1"], quiet=True)
    tests.summary()
    peer = {"PyDESeq2's `lfc_shrink`": lambda: tests.lfc_shrink("group[T.group2]")}
    expression = as_expression(adata)
    fit = fit_groups(expression, as_labels(expression.matrix, "group"), None, "deseq2", shrink=True)
    race(f"`shrink=True`, after the fit, {n_samples} x 20,000", lambda: fit._test(1, 0), peer, 50)


BY_TYPE = """
import sys, cellkin as ck
cells = ck.read(sys.argv[1], backed=True)
assert len(ck.differential_expression(cells, "condition", replicate="donor", by="group")) == 600_000
"""


def test_by_type(race, tmp_path):
    """Fifty copies of 20,000 cells, dealt out to 40 donors. The file takes about 6 GB."""
    part, rng = ck.simulate(20_000, 20_000, data="cells", n_groups=30), np.random.default_rng(0)
    obs = pd.concat([part.obs[["group"]]] * 50, ignore_index=True).rename("cell{}".format)
    donors = rng.integers(40, size=len(obs))
    obs = obs.assign(donor=pd.Categorical(donors), condition=pd.Categorical(donors % 2))
    anndata.AnnData(obs=obs, var=part.var).write_h5ad(path := tmp_path / "cells.h5ad")
    with h5py.File(path, "r+") as file:
        write_elem(file, "X", part.X)
        for _ in range(49):
            sparse_dataset(file["X"]).append(part.X)
    ours = once(command(sys.executable, "-c", BY_TYPE, path))
    path.unlink()
    name = job("deseq2", "`by` 30 types, 1,000,000 cells of 40 donors from h5ad, whole process")
    race(name, ours, {}, None, 2e9)
