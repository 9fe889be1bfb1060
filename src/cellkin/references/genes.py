"""Matching the genes of a query to a reference's, by whichever names the two have in common."""

import re
from collections.abc import Iterator
from functools import cached_property
from itertools import product
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from cellkin._arguments import listed
from cellkin._experiment.spacing import spaced
from cellkin._matrix import Matrix
from cellkin.errors import InputError, option, python_only

_VERSIONED = re.compile(r"(ENS[A-Z]*G\d+)\.\d+")
_NAMES_EXAMINED = 50


class GeneNames:
    """One way in which one side names its genes: its index, or a `column` of text."""

    def __init__(self, names: Any, column: str | None = None) -> None:
        self._given, self.column = names, column

    @cached_property
    def text(self) -> pd.Index:
        names = pd.Index(self._given)
        if names.dtype.kind == "O" and names.inferred_type == "string":
            return names
        return pd.Index([str(name) for name in names], object)

    @cached_property
    def has_versions(self) -> bool:
        return any(map(_VERSIONED.fullmatch, self.text[spaced(len(self.text), _NAMES_EXAMINED)]))

    @cached_property
    def plain(self) -> pd.Index:
        """Without Ensembl's versions, which change from release to release."""
        if not self.has_versions:
            return self.text
        matches = ((name, _VERSIONED.fullmatch(name)) for name in self.text.tolist())
        return pd.Index([match[1] if match else name for name, match in matches], object)

    @cached_property
    def capitals(self) -> pd.Index:
        """Most genes of mouse and rat have their human orthologue's symbol, in other case."""
        return pd.Index([name.strip().upper() for name in self.plain.tolist()], object)

    def __str__(self) -> str:
        return "names" if self.column is None else f"column {self.column!r}"


class Match(NamedTuple):
    columns: np.ndarray  # for each of the reference's genes, its column in the query or -1
    ours: GeneNames | None = None  # both None if genes go by position
    theirs: GeneNames | None = None
    any_case: bool = False

    @property
    def n_found(self) -> int:
        return int(np.count_nonzero(self.columns >= 0))

    @property
    def method(self) -> str:
        if self.ours is None or self.theirs is None:
            return "by position"
        by = "by name"
        if self.ours.column or self.theirs.column:
            by = f"by the reference's {self.ours} and the matrix's {self.theirs}"
        versions = self.ours.has_versions or self.theirs.has_versions
        return by + ", without versions" * versions + ", in any letter case" * self.any_case


def match_genes(
    genes: pd.DataFrame, named: bool, columns: np.ndarray, width: int, matrix: Matrix, key: Any
) -> Match:
    """The reference's `genes` were these `columns` of a matrix of this `width`."""
    var = pd.DataFrame() if matrix.var is None else matrix.var
    if key is not None and key not in var and key not in genes:
        raise InputError(
            option("gene_key", key) + " is a gene column of neither the matrix "
            f"({listed(var.columns) or 'none'}) nor the reference "
            f"({listed(genes.columns) or 'none'})."
        )
    if key is None and _both_are_numbered(genes.index, matrix, width):
        return _best_match([GeneNames(genes.index)], [GeneNames(matrix.column_names)])
    ours = list(_namings(genes.index if named else None, genes, key))
    theirs = list(_namings(gene_names(matrix), var, key))
    same_width = matrix.shape[1] == width
    if ours and theirs:
        if same_width and theirs[0].text[columns].equals(ours[0].text):
            return Match(columns, ours[0], theirs[0])
        return _best_match(ours, theirs)
    if not same_width:
        raise InputError(
            f"{'The reference' if theirs else 'The matrix'} has no gene names, so the {width:,} "
            f"genes that were profiled are needed, in order, but there are {matrix.shape[1]:,}.",
            python_only("Use DataFrames or AnnData to match genes by name."),
        )
    return Match(columns)


def gene_names(matrix: Matrix) -> pd.Index | None:
    """None also for pandas' default labels, which name nothing."""
    names = matrix.column_names
    is_default = isinstance(names, pd.RangeIndex) and (names.start, names.step) == (0, 1)
    return None if is_default else names


def text_columns(var: pd.DataFrame) -> list[Any]:
    return [name for name, dtype in var.dtypes.items() if dtype.kind == "O"]


def _namings(index: pd.Index | None, var: pd.DataFrame, key: Any) -> Iterator[GeneNames]:
    if key in var:
        yield GeneNames(var[key], str(key))
    elif index is not None:
        # Rows that were never named are numbered, and a number must not pass for a name.
        others = [GeneNames(var[name], str(name)) for name in text_columns(var) if key is None]
        numbered = others and list(index[:3]) == ["0", "1", "2"]
        yield from [*others, GeneNames(index)] if numbered else [GeneNames(index), *others]


def _best_match(ours: list[GeneNames], theirs: list[GeneNames]) -> Match:
    """The first way that matches most of the shorter list of genes, or failing that the best."""
    tried = []
    for any_case, one, other in product((False, True), ours, theirs):
        pair = (one.capitals, other.capitals) if any_case else (one.plain, other.plain)
        tried.append(Match(_places(*pair), one, other, any_case))
        if 2 * tried[-1].n_found > min(map(len, pair)):
            break
    return max(tried, key=lambda match: match.n_found)


def _places(ours: pd.Index, theirs: pd.Index) -> np.ndarray:
    """A name that two genes share could mean either, so it matches none."""
    if theirs.is_unique:
        places = theirs.get_indexer(ours)
    else:
        single = np.flatnonzero(~theirs.duplicated(keep=False))
        places = np.append(single, -1)[theirs[single].get_indexer(ours)]
    return np.where(np.bincount(places + 1)[places + 1] > 1, -1, places)


def _both_are_numbered(ours: pd.Index, matrix: Matrix, width: int) -> bool:
    """Whether genes go by their first positions, which follow them as a DataFrame is sorted."""
    theirs = matrix.column_names if matrix.shape[1] == width else gene_names(matrix)
    return all(
        names is not None and names.dtype.kind in "iu" and names.max() < width
        for names in (ours, theirs)
    )
