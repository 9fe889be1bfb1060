"""`read`: from the files that users have to an AnnData."""

import glob
import os
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from anndata import AnnData
from anndata.abc import CSCDataset, CSRDataset
from scipy import sparse

from cellkin._arguments import check_choice, listed
from cellkin._parallel import Progress, scheduling, stage
from cellkin.io.layouts import ESTIMATORS
from cellkin.io.matrices import read_table
from cellkin.io.names import assemble, names_from_paths, repeated, with_gene_names
from cellkin.io.sheets import frame_as_sheet, match_sheet, possible_names, read_sheet
from cellkin.io.single_cell import MTX_FILE, read_hdf5, read_mtx, read_zarr
from cellkin.io.sources import HDF5, reading, starts_with
from cellkin.io.stores import can_stay_on_disk, is_zarr, protect_store, stays_on_disk
from cellkin.io.transcripts import sum_to_genes

PathLike = str | os.PathLike[str]

# What is read from a folder: the files of the first pattern that finds any.
_FOLDER_PATTERNS = (
    "*.mtx*", "filtered_feature_bc_matrix.h5", "filtered_feature_bc_matrix/*.mtx*",
    "outs/filtered_feature_bc_matrix.h5", "*/outs/filtered_feature_bc_matrix.h5", "*/*.mtx*",
    "quant.sf*", "*.sf", "*.sf.gz", "*/quant.sf*", "*/abundance.tsv*",
    "*.genes.results*", "*/*.genes.results*", "*ReadsPerGene.out.tab*", "*/*ReadsPerGene.out.tab*",
    "*",
)  # fmt: skip


def read(
    path_or_paths: PathLike | Iterable[PathLike],
    *,
    samples: PathLike | pd.DataFrame | None = None,
    tx2gene: Any = None,
    gene_names: str | None = None,
    transpose: bool | None = None,
    decimal: str | None = None,
    strand: str = "auto",
    genome: str | None = None,
    backed: bool | str = False,
    progress: Progress = False,
) -> AnnData:
    """Read an expression matrix, and the sample sheet that describes it.

    Parameters
    ----------
    path_or_paths
        A genes x samples table (CSV, TSV or xlsx, gzipped or not), h5ad, Zarr, a 10x folder or
        HDF5 file, featureCounts output, GCT, a GEO series matrix, or Cluster's PCL or CDT. Several
        files, a pattern or a folder are joined: HTSeq, STAR, Salmon, kallisto or RSEM results.
    samples
        A table with a row for each sample, matched by name. Its columns join `obs`.
    tx2gene
        A table or mapping of transcripts to genes, by which the counts are summed.
    gene_names
        A column of the file to name the genes by, such as their symbols. `var["id"]` keeps the ids.
    transpose
        Whether a table has samples in its rows. By default the sample sheet tells.
    decimal
        "." or ",". Needed only if every such mark could also set off thousands.
    strand
        STAR's column: "unstranded", "forward", "reverse", or "auto", which the counts tell.
    genome
        The genome to take from a 10x file that has several.
    backed
        Leave the matrices of one h5ad file or Zarr store on disk, to be streamed. "auto" does so
        where it can, if they take more than 500 MB.

    Returns
    -------
    AnnData, samples x genes. Columns that describe genes are in `var`.

    Examples
    --------
    >>> adata = read("counts.tsv.gz", samples="samples.csv")  # doctest: +SKIP
    """
    check_choice("strand", strand, ("auto", "unstranded", "forward", "reverse"))
    if decimal is not None:
        check_choice("decimal", decimal, (".", ","))
    sheet = None
    if samples is not None:
        is_frame = isinstance(samples, pd.DataFrame)
        sheet = frame_as_sheet(samples) if is_frame else read_sheet(_as_path(samples, "samples"))
    names = set() if sheet is None else possible_names(sheet)
    beside = [_as_path(p, "") for p in (samples, tx2gene) if isinstance(p, str | os.PathLike)]
    paths = files_meant(path_or_paths, beside)
    backed = _checked_backed(backed, paths, tx2gene)

    parts: list[AnnData] = []
    with scheduling(progress=progress), stage("Reading", len(paths)) as report:
        for path in paths:
            report(len(parts))
            with reading(path):
                if MTX_FILE.fullmatch(path.name):
                    part = read_mtx(path, genome)
                elif is_zarr(path):
                    part = read_zarr(path, backed)
                elif starts_with(path, HDF5):
                    part = read_hdf5(path, genome, backed)
                else:
                    genes = parts[0].var_names if parts else None
                    part = read_table(
                        path,
                        names,
                        transpose=transpose,
                        decimal=decimal,
                        strand=strand,
                        genes=genes,
                    )
            parts.append(part)
    adata = parts[0] if len(parts) == 1 else _join(parts, paths)
    if tx2gene is not None:
        adata = sum_to_genes(adata, tx2gene)
    if gene_names is not None:
        adata = with_gene_names(adata, gene_names)
    if is_zarr(paths[0]) and stays_on_disk(paths[0], backed):
        protect_store(adata, paths[0])
    if sheet is not None:
        # Annotations of cells usually leave out those that failed quality control.
        is_sparse = sparse.issparse(adata.X) or isinstance(adata.X, CSRDataset | CSCDataset)
        are_cells = is_sparse or adata.uns.get("cellkin", {}).get("data") == "cells"
        if not adata.obs_names.is_unique:
            raise ValueError(
                f"No sheet can match repeated names: {listed(repeated(adata.obs_names))}."
            )
        rows = match_sheet(sheet, adata.obs_names, from_text=not is_frame, allow_unlisted=are_cells)
        adata.obs = pd.concat([rows, adata.obs.drop(columns=rows.columns, errors="ignore")], axis=1)
        if adata.uns.get("cellkin", {}).get("format") == "table":
            return _without_sheet_columns(adata)
    return adata


def _checked_backed(backed: object, paths: list[Path], tx2gene: object) -> bool | str:
    alone = len(paths) == 1 and tx2gene is None
    if not isinstance(backed, bool | np.bool_):
        if backed != "auto":
            raise ValueError(f'backed must be True, False or "auto"; got {backed!r}.')
        return alone and "auto"
    with reading(paths[0]):
        if backed and not (alone and can_stay_on_disk(paths[0])):
            raise ValueError(
                "backed=True takes one h5ad file (not gzipped; from anndata 0.7 on) or Zarr "
                "store, and no tx2gene. Leave it out to read this whole."
            )
    return bool(backed)


def _without_sheet_columns(adata: AnnData) -> AnnData:
    """A table may repeat the sheet's age or batch. A column on TP53 leaves that gene alone."""
    copies = [
        name
        for name in adata.obs.columns.intersection(adata.var_names)
        if adata.obs[name].tolist() == adata.X[:, adata.var_names.get_loc(name)].tolist()
    ]
    return adata[:, ~adata.var_names.isin(copies)].copy() if copies else adata


def _as_path(value: Any, argument: str) -> Path:
    if not isinstance(value, str | os.PathLike):
        raise TypeError(f"{argument} must be a path; got a {type(value).__name__}.")
    return Path(value).expanduser()


def files_meant(path_or_paths: Any, beside: list[Path]) -> list[Path]:
    """Folders and patterns as files. `beside` are the sheet and the like, which are left out."""
    several = isinstance(path_or_paths, Iterable) and not isinstance(path_or_paths, str)
    skipped = {path.resolve() for path in beside}

    def data_files(found: Iterable[Path]) -> list[Path]:
        return sorted(
            path
            for path in found
            if not path.name.startswith((".", "~$"))
            and path.suffix != ".summary"
            and path.resolve() not in skipped
        )

    files: list[Path] = []
    for given in path_or_paths if several else [path_or_paths]:
        path = _as_path(given, "What is read")
        matches = [] if path.exists() else data_files(map(Path, glob.glob(str(path))))  # noqa: PTH207
        for match in matches or [path]:
            if not match.is_dir() or is_zarr(match):
                files.append(match)
                continue
            found = (data_files(filter(Path.is_file, match.glob(p))) for p in _FOLDER_PATTERNS)
            if not (inside := next(filter(None, found), None)):
                raise ValueError(f"The folder {str(match)!r} holds no file to read.")
            files += inside
    if not files:
        raise ValueError("There is no file to read: the list of paths is empty.")
    if twice := repeated(pd.Index([str(file.absolute()) for file in files])):
        raise ValueError(f"Files are given more than once: {listed(twice)}.")
    return files


def _log_base(part: AnnData) -> object:
    """As far as the file says."""
    if "log1p" in part.uns:
        return part.uns["log1p"].get("base") or np.e
    return part.uns.get("cellkin", {}).get("log_base")


def _join(parts: list[AnnData], paths: list[Path]) -> AnnData:
    """The samples of all the files, which must have the same genes."""
    genes = parts[0].var_names
    sources = names_from_paths([str(path.absolute()) for path in paths])
    facts = dict(parts[0].uns.get("cellkin", {}))
    blocks, tables = [], []
    for part, path, source in zip(parts, paths, sources, strict=True):
        if part.X is None:
            raise ValueError(f"{path.name} has no X, so it cannot be joined to other files.")
        if _log_base(part) != _log_base(parts[0]):
            raise ValueError(f"{paths[0]} and {path} are not both counts, nor logs of one base.")
        same_order = part.var_names.equals(genes)
        if not same_order and (odd := genes.symmetric_difference(part.var_names)).size:
            raise ValueError(
                f"{paths[0]} and {path} do not list the same genes: only one has {listed(odd, 4)}. "
                "Count all samples against one annotation."
            )
        blocks.append(part.X if same_order else part.X[:, part.var_names.get_indexer(genes)])
        tables.append(part.obs if part.n_obs == 1 else part.obs.assign(source=source))
    obs = pd.concat(tables)
    if not obs.index.is_unique:
        if len(obs) == len(parts):  # Each file has one column, headed "count" or the like.
            obs.index = pd.Index(sources)
        elif any(map(sparse.issparse, blocks)):  # Barcodes recur from run to run.
            obs.index = pd.Index(np.repeat(sources, [len(t) for t in tables])) + "_" + obs.index
        else:
            raise ValueError(f"Samples are in more than one file: {listed(repeated(obs.index))}.")
    if any(map(sparse.issparse, blocks)):
        values = sparse.vstack([sparse.csr_matrix(block) for block in blocks], format="csr")
    else:
        values = np.concatenate(blocks)
    var = parts[0].var
    if facts.get("format") in ESTIMATORS:  # Lengths and TPM differ from sample to sample.
        var = var.select_dtypes(exclude="number")
    adata = assemble(values, obs, var, **facts)
    if "log1p" in parts[0].uns:
        adata.uns["log1p"] = parts[0].uns["log1p"]
    return adata
