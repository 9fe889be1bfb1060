"""One experiment from the files of its samples or runs."""

import re
import warnings
from pathlib import Path
from typing import Any

import anndata
import numpy as np
import pandas as pd
from anndata import AnnData

from cellkin._arguments import listed
from cellkin._matrix import is_sparse
from cellkin.errors import InputError, InputWarning
from cellkin.io.layouts import STRANDS, plain_heading
from cellkin.io.names import add_notes, facts_of, names_from_paths, parts_of, repeated, under_names
from cellkin.io.numbers import narrowed

# A library is stranded when one strand has this share of the reads that fall on genes. Its fellows
# may have less, as with DNA in them, but not so little that they could be unstranded.
_STRANDED_SHARE, _LEAST_SHARE = 0.8, 0.6
# So many barcodes do not recur with the same totals by chance.
_FEWEST_COPIES = 20
_ID_HEADING = re.compile(r"\D*(ids?|ensembl|accession)")


def join(parts: list[AnnData], paths: list[Path]) -> AnnData:
    """The samples of all the files, which must have the same genes."""
    first, sources = parts[0], names_from_paths([str(path.absolute()) for path in paths])
    for part, path in zip(parts, paths, strict=True):
        if part.X is None:
            raise InputError(f"{path.name} has no X, so it cannot be joined to other files.")
        if _log_base(part) != _log_base(first):
            raise InputError(f"{paths[0]} and {path} are not both counts, nor logs of one base.")
    obs = _joined_obs(parts, sources)
    aligned = [_aligned(parts[i], first, f"{paths[0]} and {path}") for i, path in enumerate(paths)]
    shared = set.intersection(*map(_elements, parts))
    every = set.union(*map(_elements, parts))
    for part in aligned:
        for key in [*part.obsm]:
            if not any(element[0] == f"obsm[{key!r}]" for element in shared):
                del part.obsm[key]
    with warnings.catch_warnings(action="ignore"):  # It remarks on what is mended or noted here.
        adata = anndata.concat(aligned, merge="same", uns_merge="same", pairwise=True)
    joined = parts_of(adata) | {"obs": obs, "var": first.var}
    joined["obsm"] = under_names(joined["obsm"], obs.index)
    if "raw" in joined:
        joined["raw"]["var"] = first.raw.var
    if first.n_obs == 1 and facts_of(first).get("values"):  # TPM differs from sample to sample.
        joined["var"] = first.var.select_dtypes(exclude="number")
    if "log1p" in first.uns:
        joined["uns"]["log1p"] = first.uns["log1p"]
    if "format" in facts_of(first):
        joined["uns"].setdefault("cellkin", {})["format"] = facts_of(first)["format"]
    adata = AnnData(**joined)
    add_notes(adata, *(note for part in parts for note in facts_of(part).get("notes", ())))
    if lost := sorted({element[0] for element in every - _elements(adata)}):
        add_notes(adata, f"Left out, as the files do not all have them alike: {', '.join(lost)}.")
    return adata


def _log_base(part: AnnData) -> object:
    """As far as the file says."""
    if "log1p" in part.uns:
        return part.uns["log1p"].get("base") or np.e
    return facts_of(part).get("log_base")


def _elements(part: AnnData) -> set[tuple[Any, ...]]:
    """What a file holds beside X, each with what must agree for it to be joined."""
    others = tuple(facts_of(part).get("not_genes", pd.DataFrame()).index)
    found: set[tuple[Any, ...]] = set() if part.raw is None else {("raw",)}
    for kind in ("layers", "varm", "varp"):
        found |= {(f"{kind}[{key!r}]",) for key in getattr(part, kind)}
    for key, one in part.obsm.items():
        found.add((f"obsm[{key!r}]", one.shape[1:], "not_genes" in key and others))
    return found


def _is_plain(kind: object) -> bool:
    return kind == np.dtype(object) or isinstance(kind, pd.StringDtype)


def _joined_obs(parts: list[AnnData], sources: list[str]) -> pd.DataFrame:
    obs = pd.concat([part.obs for part in parts])
    # Different categories, or a column that some files lack, leave plain objects or text.
    typed = {
        name for part in parts for name, kind in part.obs.dtypes.items() if not _is_plain(kind)
    }
    obs = obs.astype({name: "category" for name in typed if _is_plain(obs[name].dtype)})
    origins = pd.Index(np.repeat(sources, [part.n_obs for part in parts]))
    if len(obs) > len(parts):
        obs["file_source" if "source" in obs else "source"] = origins
    if obs.index.is_unique:
        return obs
    are_cells = any(is_sparse(part.X) or facts_of(part).get("data") == "cells" for part in parts)
    if len(obs) == len(parts):  # Each file has one column, headed "count" or the like.
        return obs.set_axis(origins)
    if not are_cells:
        raise InputError(f"Samples are in more than one file: {listed(repeated(obs.index))}.")
    totals = np.concatenate([np.ravel(part.X.sum(axis=1)) for part in parts])
    copies = pd.MultiIndex.from_arrays([obs.index, totals]).duplicated(keep=False) & (totals > 100)
    shares = pd.Series(copies, origins).groupby(level=0).agg(["sum", "mean"])
    if ((shares["sum"] >= _FEWEST_COPIES) & (shares["mean"] > 0.5)).any():
        problem = (
            f"The same cells, with the same counts, are in {listed(origins[copies].unique())}."
        )
        if not copies.all():
            raise InputError(problem, "Give only the files that hold each cell once.")
        warnings.warn(InputWarning(problem), stacklevel=2)
    return obs.set_axis(origins + "_" + obs.index)  # Barcodes recur from run to run.


def _aligned(part: AnnData, first: AnnData, files: str) -> AnnData:
    """With the genes of the `first` file, in its order and under its names."""
    parts = parts_of(part)
    pairs = [(parts, first)]
    if part.raw is not None and first.raw is not None:
        pairs.append((parts["raw"], first.raw))
    for owner, model in pairs:
        if (order := _order(owner["var"], model.var, files)) is not None:
            # As an AnnData, all that goes with the genes is put in order too.
            owner.update(parts_of(AnnData(**owner | {"raw": None})[:, order].copy()))
        owner["var"], owner["varm"] = model.var[[]], under_names(owner["varm"], model.var.index)
    if part.raw is not None:
        parts["raw"] = {name: parts["raw"][name] for name in ("X", "var", "varm")}
    return AnnData(**parts)


def _order(var: pd.DataFrame, model: pd.DataFrame, files: str) -> np.ndarray | None:
    """Where the `model`'s genes are in `var`, or None if in the same place. Ids overrule names."""
    ours, theirs = var.index, model.index
    has_repeats = "original_name" in model and "original_name" in var
    if ours.equals(theirs) and not has_repeats:
        return None
    for heading in model.columns.intersection(var.columns):
        if _ID_HEADING.fullmatch(plain_heading(heading)):
            ids, wanted = pd.Index(var[heading]), pd.Index(model[heading])
            if ids.is_unique and wanted.is_unique and ids.symmetric_difference(wanted).empty:
                return None if ids.equals(wanted) else ids.get_indexer(wanted)
    if (odd := theirs.symmetric_difference(ours)).size:
        raise InputError(
            f"{files} do not list the same genes: only one has {listed(odd, 4)}.",
            "Count all samples against one annotation.",
        )
    if has_repeats and not ours.equals(theirs):
        twice = repeated(pd.Index(model["original_name"]))
        raise InputError(
            f"{files} list their genes in different orders, and repeat {listed(twice, 4)}.",
            "Give each gene a name of its own, or a column headed gene_id.",
        )
    return None if ours.equals(theirs) else ours.get_indexer(theirs)


def choose_strand(adata: AnnData, strand: str) -> None:
    """Keep one of STAR's three columns for the whole experiment, in place."""
    columns = dict(zip(STRANDS, [adata.X, *map(adata.layers.pop, STRANDS[1:])], strict=True))
    if strand == "auto":
        reads = {name: np.nansum(columns[name], axis=1, dtype=float) for name in STRANDS[1:]}
        strand = max(reads, key=lambda name: reads[name].sum())
        both = reads["forward"] + reads["reverse"]
        shares = reads[strand][both > 0] / both[both > 0]
        if not shares.size or np.median(shares) <= _STRANDED_SHARE or shares.min() < _LEAST_SHARE:
            strand = "unstranded"
        spread = f"{shares.min():.0%} to {shares.max():.0%}" if shares.size else "none"
        add_notes(adata, f"Took the {strand} counts, as one strand has {spread} of the reads.")
    adata.X = None
    adata.X, adata.obs["strand"] = narrowed(columns[strand]), strand
