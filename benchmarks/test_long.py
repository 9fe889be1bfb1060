"""Rows whose peers take minutes in all, and so run only when named: python -m benchmarks long"""

import warnings

import numpy as np
import pandas as pd
import pytest

from benchmarks.test_differential import WITH_COVARIATES, call, experiment, job, race_with_a_batch
from benchmarks.test_figures import race_fifty_thousand_cells


@pytest.mark.parametrize("method", WITH_COVARIATES)
def test_covariates(race, method):
    race_with_a_batch(race, method, 200)


def pydeseq2(adata):
    pytest.importorskip("pydeseq2")
    from pydeseq2.dds import DeseqDataSet
    from pydeseq2.ds import DeseqStats

    dataset = DeseqDataSet(counts=adata.to_df(), metadata=adata.obs, design="~group", quiet=True)
    dataset.deseq2()
    DeseqStats(dataset, contrast=["group", "group2", "group1"], quiet=True).summary()


def normalized(adata):
    edge = pytest.importorskip("edgepython")
    groups = adata.obs["group"].cat.codes.to_numpy()
    counts = edge.calc_norm_factors(edge.make_dgelist(adata.X.T, group=groups))
    return edge, counts, np.column_stack([np.ones(len(groups)), groups])


def edgepython_exact(adata):
    edge, counts, design = normalized(adata)
    edge.exact_test(edge.estimate_disp(counts, design))


def edgepython_glm(adata):
    edge, counts, design = normalized(adata)
    edge.glm_lrt(edge.glm_fit(edge.estimate_disp(counts, design), design), coef=1)


def pylimma_voom(adata):
    limma = pytest.importorskip("pylimma")
    _, counts, design = normalized(adata)
    libraries = pd.DataFrame(counts["samples"])[["lib.size", "norm.factors"]].prod(axis=1)
    logs = limma.voom(adata.X.T.astype(float), design, lib_size=libraries.to_numpy())
    limma.top_table(limma.e_bayes(limma.lm_fit(logs, design)), coef=1, number=adata.n_vars)


PORTS = {
    "deseq2": ("PyDESeq2", pydeseq2),
    "edger": ("edgepython", edgepython_exact),
    "edger_glm": ("edgepython", edgepython_glm),
    "voom": ("pylimma", pylimma_voom),
}


@pytest.mark.parametrize("n_samples", [12, 200])
@pytest.mark.parametrize("method", PORTS)
def test_ports(race, method, n_samples):
    adata, (name, port) = experiment(n_samples), PORTS[method]
    with warnings.catch_warnings(action="ignore"):
        port(experiment(12)[:, :3000].copy())  # Imports and compilation are not timed.
        race(job(method, f"{n_samples} x 20,000"), call(adata, method), {name: lambda: port(adata)})


def test_one_tree_over_fifty_thousand_cells(race, tmp_path):
    race_fifty_thousand_cells(race, tmp_path, "one average-linkage tree")
