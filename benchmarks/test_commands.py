"""Each command from start to finish, beside a script that does its job. Memory is the process's."""

import compileall
import shutil
import sys
from pathlib import Path

import joblib
import pytest
from sklearn.linear_model import LogisticRegression

import cellkin as ck
from benchmarks.cell_tasks import log_normalized
from benchmarks.measuring import command, measure

R_TABLES = """
x <- as.matrix(read.delim("{0}/counts.tsv.gz", row.names = 1)); x <- x[apply(x, 1, max) >= 10, ]
m <- model.matrix(~condition, read.delim("{0}/samples.tsv"))
library(edgeR); y <- calcNormFactors(DGEList(x))
"""
R_VOOM = 'write.table(topTable(eBayes(lmFit(voom(y, m), m)), 2, Inf), "de.tsv", sep = "\\t")'
R_HEATMAP = """
logs <- cpm(y, log = TRUE); logs <- logs[order(-apply(logs, 1, var))[1:2000], ]
pheatmap::pheatmap(logs, scale = "row", clustering_method = "average", filename = "heatmap.png")
"""
CLASSIFY = """
import joblib, pandas, scanpy
cells = scanpy.read_h5ad("{0}")
scanpy.pp.normalize_total(cells, target_sum=1e4); scanpy.pp.log1p(cells)
pandas.DataFrame(joblib.load("model").predict_proba(cells.X), cells.obs_names).to_csv("peer.csv")
"""
CLEANLAB = """
import anndata
from benchmarks.cell_tasks import cleanlab_flags, principal_components
cells = anndata.read_h5ad("{0}")
cleanlab_flags(principal_components(cells), cells.obs["label"].cat.codes.to_numpy(int))
"""
LEIDEN = """
import anndata
from benchmarks.scanpy_clusters import leiden, with_neighbors
leiden(with_neighbors(anndata.read_h5ad("{0}")))
"""


def cellkin(folder, *arguments):
    return command(sys.executable, "-m", "cellkin.cli", *arguments, cwd=folder)


def python(code, **options):
    return command(sys.executable, "-c", code, **options)


def rscript(folder, code):
    if not shutil.which("Rscript"):
        pytest.skip("Rscript is not installed")
    (folder / "peer.R").write_text(code)
    return command("Rscript", "peer.R", cwd=folder)


@pytest.fixture(autouse=True, scope="module")
def bytecode():
    """As pip leaves it, whatever PYTHONDONTWRITEBYTECODE says."""
    compileall.compile_dir(Path(ck.__file__).parent, quiet=1)


@pytest.fixture
def vitiligo(data_dir):
    folder = data_dir / "bulk" / "vitiligo"
    return [folder / "counts.tsv.gz", "--samples", folder / "samples.tsv"]


@pytest.fixture(scope="module")
def loading_deseq2(tmp_path_factory):
    return {
        "R, only loading DESeq2": measure(rscript(tmp_path_factory.mktemp("r"), "library(DESeq2)"))
    }


def test_info(race, tmp_path):
    peers = {"Python, only importing scipy.cluster": python("import scipy.cluster.hierarchy")}
    race("`cellkin info`", cellkin(tmp_path, "info"), peers)


def test_demo(race, tmp_path, loading_deseq2):
    race("`cellkin demo`", cellkin(tmp_path, "demo"), loading_deseq2, 1)


def test_profile(race, tmp_path, vitiligo, loading_deseq2):
    ours = cellkin(tmp_path, "profile", *vitiligo, "--groups", "condition", "--out", "out")
    race("`cellkin profile`, `vitiligo`, with its report", ours, loading_deseq2, 1)


def test_profile_of_cells(race, tmp_path, data_dir):
    cells = data_dir / "single_cell/pbmc_facs.h5ad"
    ours = cellkin(tmp_path, "profile", cells, "--groups", "label", "--out", "out")
    script = python(CLEANLAB.format(cells), cwd=Path(__file__).parents[1])
    race("`cellkin profile`, `pbmc_facs`, with its report", ours, {"scanpy and cleanlab": script})


@pytest.mark.parametrize("method", ["deseq2", "voom"])
def test_de(race, tmp_path, vitiligo, loading_deseq2, method):
    options = ["--groups", "condition", "--method", method, "--out", "de.tsv"]
    voom = {"R": rscript(tmp_path, R_TABLES.format(vitiligo[0].parent) + R_VOOM)}
    ours = cellkin(tmp_path, "de", *vitiligo, *options)
    race(f"`cellkin de` {method}, `vitiligo`", ours, voom if method == "voom" else loading_deseq2)


def test_cluster(race, tmp_path, vitiligo):
    pheatmap = rscript(tmp_path, R_TABLES.format(vitiligo[0].parent) + R_HEATMAP)
    ours = cellkin(tmp_path, "cluster", *vitiligo, "--out", "out")
    race("`cellkin cluster`, `vitiligo`", ours, {"R with pheatmap, PNG only": pheatmap})


@pytest.mark.parametrize("n", [500, 50_000])
def test_cluster_cells(race, tmp_path, n):
    cells = tmp_path / "cells.h5ad"
    ck.simulate(n, 20_000, data="cells", n_groups=10).write_h5ad(cells)
    script = python(LEIDEN.format(cells), cwd=Path(__file__).parents[1])
    ours = cellkin(tmp_path, "cluster", cells, "--out", "out")
    race(
        f"`cellkin cluster`, {n:,} cells, with its report", ours, {"scanpy, labels only †": script}
    )


def test_score(race, tmp_path, data_dir):
    cells = data_dir / "single_cell/baron_mouse.h5ad"
    adata = ck.read(cells)
    ck.profile(adata, "label").reference.save(tmp_path / "reference.h5ad")
    model = LogisticRegression(tol=0.1).fit(log_normalized(adata).X, adata.obs["label"])
    joblib.dump(model, tmp_path / "model")
    ours = cellkin(tmp_path, "score", cells, "--reference", "reference.h5ad", "--out", "out.tsv")
    peers = {"scanpy and a saved logistic regression": python(CLASSIFY.format(cells), cwd=tmp_path)}
    race("`cellkin score`, `baron_mouse`", ours, peers)
