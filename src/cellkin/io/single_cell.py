"""h5ad files, Zarr stores, and the matrices of 10x Genomics' Cell Ranger."""

import io
import re
import warnings
from collections.abc import Callable
from pathlib import Path
from typing import Any

import anndata
import h5py
import numpy as np
import pandas as pd
from anndata import AnnData
from scipy import sparse

from cellkin._arguments import listed
from cellkin.io.names import assemble, with_unique_genes
from cellkin.io.numbers import narrowed
from cellkin.io.sources import is_gzipped, open_bytes, reading
from cellkin.io.stores import can_stay_on_disk, read_backed, stays_on_disk

MTX_FILE = re.compile(r"(.*?)(?:matrix)?\.mtx(?:\.gz)?", re.IGNORECASE)


def read_hdf5(path: Path, genome: str | None, backed: bool | str) -> AnnData:
    source: Any = path
    if is_gzipped(path):
        with open_bytes(path) as file:
            source = io.BytesIO(file.read())
    try:
        if stays_on_disk(path, backed):
            return _read_anndata(read_backed, path)
        with h5py.File(source) as file:
            if not {"obs", "var"} <= set(file):
                return _read_10x_hdf5(file, genome)
        return _read_anndata(anndata.read_h5ad, source)
    except (OSError, KeyError, TypeError, AttributeError, IndexError) as error:
        raise ValueError(f"this HDF5 file is damaged, cut short or incomplete ({error}).") from None


def read_zarr(path: Path, backed: bool | str) -> AnnData:
    if not can_stay_on_disk(path):
        raise ValueError("this Zarr store holds no AnnData: it lacks obs or var.")
    try:
        return _read_anndata(
            read_backed if stays_on_disk(path, backed) else anndata.read_zarr, path
        )
    except (KeyError, TypeError, RuntimeError) as error:
        raise ValueError(f"this Zarr store is damaged or incomplete ({error}).") from None


def _read_anndata(reader: Callable[[Any], AnnData], source: Any) -> AnnData:
    with warnings.catch_warnings():
        # anndata remarks on each old encoding that it meets, and on the names mended below.
        warnings.filterwarnings("ignore", module="anndata")
        adata = reader(source)
    if adata.X is None and not adata.layers and adata.raw is None:
        raise ValueError("this AnnData holds no matrix: no X, layer or raw.")
    if not adata.var_names.is_unique:
        var = with_unique_genes(adata.var)
        adata.var["original_name"], adata.var_names = var["original_name"].to_numpy(), var.index
    return adata


def _read_10x_hdf5(file: h5py.File, genome: str | None) -> AnnData:
    groups = [
        name for name, item in file.items() if isinstance(item, h5py.Group) and "indptr" in item
    ]
    if not groups:
        raise ValueError("this HDF5 file is neither h5ad nor a Cell Ranger matrix.")
    if "matrix" in groups:  # Cell Ranger 3 and later
        group = file["matrix"]
        fields = {
            "name": "name",
            "id": "gene_ids",
            "feature_type": "feature_types",
            "genome": "genome",
        }
        source = group["features"]
    else:
        source = group = file[_choose_genome(groups, genome)]
        fields, genome = {"gene_names": "name", "genes": "gene_ids"}, None
    var = pd.DataFrame({new: _text(source[old]) for old, new in fields.items() if old in source})
    arrays = tuple(group[name][:] for name in ("data", "indices", "indptr"))
    counts = sparse.csr_matrix(arrays, shape=tuple(group["shape"][:][::-1]))
    counts.check_format()
    return _cells(counts, _text(group["barcodes"]), var, genome, "10x HDF5")


def _text(dataset: h5py.Dataset) -> np.ndarray:
    return dataset.asstr("utf-8")[:]


def _choose_genome(genomes: list[str], genome: str | None) -> str:
    if genome in genomes or (genome is None and len(genomes) == 1):
        return genome or genomes[0]
    raise ValueError(f"choose one of its genomes, {listed(genomes)}, with genome=.")


def read_mtx(path: Path, genome: str | None) -> AnnData:
    """`path` is the matrix; the names are in the files beside it that share its prefix."""
    from scipy.io import mmread

    prefix = MTX_FILE.sub(r"\1", path.name)
    barcodes = _beside(path, prefix, ["barcodes"])[0]
    features = _beside(path, prefix, ["features", "genes"])
    var = features.iloc[:, :3].set_axis(
        ["gene_ids", "name", "feature_types"][: features.shape[1]], axis=1
    )
    if "name" not in var:
        var["name"] = var["gene_ids"]
    with open_bytes(path) as file, warnings.catch_warnings():
        warnings.filterwarnings("ignore", "The default value for `spmatrix`")  # Either will do.
        counts = mmread(file)
    if counts.shape == (len(var), len(barcodes)):
        counts = counts.T
    if counts.shape != (len(barcodes), len(var)):
        raise ValueError(
            f"the matrix is {counts.shape[0]} x {counts.shape[1]}, but the files beside it list "
            f"{len(var)} genes and {len(barcodes)} barcodes."
        )
    return _cells(sparse.csr_matrix(counts), barcodes.to_numpy(), var, genome, "10x MTX")


def _beside(matrix: Path, prefix: str, stems: list[str]) -> pd.DataFrame:
    names = [f"{prefix}{stem}.tsv{ending}" for stem in stems for ending in ("", ".gz")]
    for path in map(matrix.with_name, names):
        if path.is_file():
            with reading(path), open_bytes(path) as file:
                return pd.read_csv(file, sep="\t", header=None, dtype=str, na_filter=False)
    raise ValueError(f"one of {listed(names)} must lie beside it.")


def _cells(
    counts: Any, barcodes: np.ndarray, var: pd.DataFrame, genome: str | None, format: str
) -> AnnData:
    keep = np.ones(len(var), dtype=bool)
    if "feature_types" in var and (genes := var["feature_types"] == "Gene Expression").any():
        keep &= genes.to_numpy()  # Antibody tags and peaks are on other scales.
    if genome is not None and "genome" in var:
        keep &= var["genome"].to_numpy() == _choose_genome(list(var["genome"].unique()), genome)
    if not keep.all():
        counts, var = counts[:, keep], var[keep]
    counts.data = narrowed(counts.data)
    counts.sort_indices()  # Cell Ranger writes them in falling order.
    var = var.set_index("name").rename_axis(None)
    return assemble(counts, pd.DataFrame(index=barcodes), var, format=format, data="cells")
