"""Each command from start to finish, beside a script that does its job. Memory is the process's."""

import shutil
import sys

import pytest

import cellkin as ck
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
SINGLER = """
import anndata, singler
cells = anndata.read_h5ad("{0}")
logs, genes = cells.X.astype(float).log1p().T, list(cells.var_names)
options = dict(test_features=genes, ref_features=genes, num_threads=2)
singler.annotate_single(logs, logs, list(cells.obs["label"]), **options)
"""


def cellkin(folder, *arguments):
    return command(sys.executable, "-m", "cellkin.cli", *arguments, cwd=folder)


def python(code):
    return command(sys.executable, "-c", code)


def rscript(folder, code):
    if not shutil.which("Rscript"):
        pytest.skip("Rscript is not installed")
    (folder / "peer.R").write_text(code)
    return command("Rscript", "peer.R", cwd=folder)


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
    imports = {"Python, only importing scanpy and cleanlab": python("import scanpy, cleanlab")}
    race("`cellkin profile`, `pbmc_facs`, with its report", ours, imports, 1)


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


def test_score(race, tmp_path, data_dir):
    pytest.importorskip("singler")
    cells = data_dir / "single_cell/baron_mouse.h5ad"
    ck.profile(ck.read(cells), "label").reference.save(tmp_path / "reference.h5ad")
    ours = cellkin(tmp_path, "score", cells, "--reference", "reference.h5ad", "--out", "out.tsv")
    race("`cellkin score`, `baron_mouse`", ours, {"SingleR": python(SINGLER.format(cells))})
