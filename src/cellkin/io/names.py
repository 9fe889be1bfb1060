"""The names of samples and genes, and the AnnData that carries them."""

import re
import warnings
from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
from anndata import AnnData

from cellkin._arguments import listed

# What pipelines add to a sample's name, in any combination, to name its files.
_FILE_ENDING = re.compile(
    r"(?:(?:^|[._-])(?:[bs]am|cram|gz|txt|tsv|csv|tab|xlsx|h5|h5ad|sf|out|gbgout|results|genes"
    r"|isoforms|quant|abundance|htseq|counts?|sorted|markdup|dedup|sortedByCoord|accepted_hits"
    r"|mtx|matrix|outs|(?:filtered|raw)_(?:feature|gene)_bc_matri(?:x|ces))"
    r"|[._-]?(?:Aligned|ReadsPerGene))$",
    re.IGNORECASE,
)
ALIGNMENT_FILE = re.compile(r".*\.([bs]am|cram)", re.IGNORECASE)
_DATE = re.compile(r"\d\d?-(?:Mar|Sep|Dec|Oct|Nov|Feb|Apr)|\d{4}-\d\d-\d\d 00:00:00")


def _stem(name: str) -> str:
    while (shorter := _FILE_ENDING.sub("", name)) != name:
        name = shorter
    return name


def names_from_paths(paths: Sequence[str]) -> list[str]:
    """The stems of the files; where these tell nothing (s1/quant.sf), those of their folders."""
    parts = [[*filter(None, map(_stem, re.split(r"[/\\]", path)))][::-1] for path in paths]
    for depth in range(min(map(len, parts), default=0)):
        names = [stems[depth] for stems in parts]
        if len(set(names)) == len(names):
            return names
    return list(paths)


def repeated(names: pd.Index) -> list[str]:
    return list(names[names.duplicated()].unique())


def with_unique_genes(var: pd.DataFrame) -> pd.DataFrame:
    """Repeats become NAME-1, NAME-2, as in scanpy; `original_name` keeps what the file said."""
    if var.index.is_unique:
        return var
    taken, last, names = set(var.index), dict[str, int](), var.index.tolist()
    for position in var.index.duplicated().nonzero()[0]:
        original = names[position]
        while names[position] in taken:
            last[original] = last.get(original, 0) + 1
            names[position] = f"{original}-{last[original]}"
        taken.add(names[position])
    return var.assign(original_name=var.index).set_axis(names)


def with_gene_names(adata: AnnData, column: str) -> AnnData:
    """Over the same arrays. A gene that has no name in `column` keeps its own."""
    if column not in adata.var:
        raise ValueError(
            f"For gene_names=, the genes have no column {column!r}; "
            f"they have {listed(adata.var.columns) or 'none'}."
        )

    def renamed(var: pd.DataFrame) -> pd.DataFrame:
        names = var[column].astype(object).fillna("").astype(str) if column in var else ""
        index = pd.Index(np.where(names == "", var.index, names))
        return with_unique_genes(var.assign(id=var.index).set_axis(index))

    raw = None if adata.raw is None else {"X": adata.raw.X, "var": renamed(adata.raw.var)}
    parts = {"uns": adata.uns, "obsm": adata.obsm, "layers": adata.layers, "raw": raw}
    return AnnData(adata.X, adata.obs, renamed(adata.var), **parts)


def assemble(values: Any, obs: pd.DataFrame, var: pd.DataFrame, **facts: object) -> AnnData:
    """`facts` are what the format tells: `format`, and perhaps `data` and `log_base`."""
    if not obs.index.is_unique:
        raise ValueError(f"sample names are repeated: {listed(repeated(obs.index))}. Rename them.")
    names = var.index.tolist()
    if "-" in "".join(names) and (dates := [*filter(_DATE.fullmatch, names)]):
        warnings.warn(
            f"Genes like SEPT2 seem to have become dates in a spreadsheet: {listed(dates)}.",
            stacklevel=2,
        )
    return AnnData(values, obs, with_unique_genes(var), uns={"cellkin": facts})
