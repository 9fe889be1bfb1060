"""The final groups of a profile, to label, score and deconvolve new samples with."""

from __future__ import annotations

import os
import warnings
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from numbers import Real
from typing import Any, Self

import numpy as np
import pandas as pd

from cellkin._arguments import check_choice, listed
from cellkin._docstrings import documented, documented_like
from cellkin._experiment.expression import streamed_expression
from cellkin._experiment.labels import ColumnLike, as_labels
from cellkin._matrix import MatrixLike
from cellkin._memory import require_memory
from cellkin._parallel import Progress, scheduling
from cellkin.errors import InputError, InputWarning, option, parameter
from cellkin.io.reference import read_reference, write_reference
from cellkin.references.composition import LEAST_FIT, composition
from cellkin.references.novelty import MAX_NOVELTY, novelty
from cellkin.references.profiles import GroupProfiles, Query
from cellkin.references.transfer import transfer
from cellkin.scores.model import FittedModel
from cellkin.scores.scoring import SCORES, model_name


class Reference:
    """A summary of known types or conditions, with which to label new samples or take them apart.

    It holds the groups that `profile` left after its removals, and none of their samples. Get one
    from `Profile.reference` or `Reference.load`. The table that each method returns says in
    ``attrs["genes"]`` how the genes were matched.

    Examples
    --------
    >>> import cellkin as ck
    >>> cells = ck.simulate(600, 2000, data="cells", n_groups=3)
    >>> reference = ck.profile(cells[::2], "group").reference
    >>> reference.score(cells[1::2]).shape
    (300, 3)
    """

    def __init__(self, profiles: GroupProfiles) -> None:
        self._profiles = profiles

    @property
    def groups(self) -> pd.Index:
        """The groups' names, in the order of the tables' columns."""
        return self._profiles.groups

    @property
    def genes(self) -> pd.Index:
        """The genes that tell the groups apart."""
        return self._profiles.genes.index[self._profiles.selected]

    @property
    def settings(self) -> dict[str, Any]:
        """The settings of the profile that it came from."""
        return dict(self._profiles.settings)

    @documented
    def label(
        self,
        X: MatrixLike,
        *,
        batch: ColumnLike = None,
        max_novelty: float = MAX_NOVELTY,
        gene_key: str | None = None,
        data: str = "auto",
        log_base: float | None = None,
        take_logs: bool | None = None,
        layer: str | None = None,
        use_raw: bool = False,
        rng: int | np.random.Generator | None = 0,
        n_jobs: int | None = None,
        progress: Progress = False,
    ) -> pd.DataFrame:
        """Name the type of each sample or cell, or say that the reference lacks it.

        Parameters
        ----------
        X
            Counts, normalised values or logarithms from any study, samples or cells x genes.
        batch
            The study or protocol of each row, if `X` joins several. Novelty is judged within each.
        max_novelty
            Above it, a row has no label. 1 labels every row.
        gene_key
            Match genes by this `var` column, on each side that has it. By default the names and
            all columns of text are tried, without Ensembl's versions and then in any letter case.

        Returns
        -------
        pandas.DataFrame
            A row for each sample, with these columns:

            - `label`: the best group, or missing if the reference seems to lack the sample's type.
            - `best_group`, `confidence`: the likeliest group and its probability, supposing that
              the type is in the reference. Neither depends on the other rows.
            - `novelty`: the evidence, from 0 to 1, that the type is not in the reference. For cells
              it is judged on pools of similar cells, which `rng` seeds.

        Examples
        --------
        >>> import cellkin as ck
        >>> cells = ck.simulate(600, 2000, data="cells", n_groups=3)
        >>> labels = ck.profile(cells[::2], "group").reference.label(cells[1::2])
        >>> list(labels)
        ['label', 'best_group', 'confidence', 'novelty']
        """
        if not (isinstance(max_novelty, Real) and 0 <= float(max_novelty) <= 1):
            raise InputError(parameter("max_novelty") + f" must be 0 to 1; got {max_novelty!r}.")
        seed = int(np.random.default_rng(rng).integers(1 << 32))
        values = data, log_base, take_logs, layer, use_raw
        with scheduling(n_jobs, progress), self._query(X, gene_key, *values) as query:
            expression, batches = query.samples.expression, np.zeros(len(query.samples), np.intp)
            if batch is not None:
                batches = as_labels(expression.matrix, batch, "batch").codes
            is_bulk = False
            with suppress(InputError):  # In doubt, pooling is the safer choice.
                is_bulk = expression.data == "bulk"
            scores, evidence = transfer(self._profiles, query)
            confidence = scores.max(axis=1)
            best = np.where(np.isnan(confidence), -1, scores.argmax(axis=1))
            del scores
            novel = novelty(query, evidence, best, batches, is_bulk, seed)
        known = np.where(novel > max_novelty, -1, best)
        columns = {
            "label": pd.Categorical.from_codes(known, self.groups),
            "best_group": pd.Categorical.from_codes(best, self.groups),
            "confidence": confidence,
            "novelty": novel,
        }
        return _table(columns, query)

    @documented_like(label)
    def score(
        self,
        X: MatrixLike,
        *,
        score: str | None = None,
        gene_key: str | None = None,
        data: str = "auto",
        log_base: float | None = None,
        take_logs: bool | None = None,
        layer: str | None = None,
        use_raw: bool = False,
        n_jobs: int | None = None,
        progress: Progress = False,
    ) -> pd.DataFrame:
        """Each group's probability for each sample or cell, if its type is one of them.

        Parameters
        ----------
        score
            "silhouette", "nnls" or "posterior" gives that score of the profiling loop instead.
            These hold only for samples that were measured as the reference's were.

        Returns
        -------
        pandas.DataFrame
            Samples x groups, from 0 to 1; NaN for an empty sample. By default a row's highest is
            the `confidence` of `label`, in the column of its `best_group`.

        Examples
        --------
        >>> import cellkin as ck
        >>> cells = ck.simulate(600, 2000, data="cells", n_groups=3)
        >>> scores = ck.profile(cells[::2], "group").reference.score(cells[1::2])
        >>> float(scores.sum(axis=1).mean().round(6))
        1.0
        """
        model = None if score in (None, "auto") else self._model(score)
        values = data, log_base, take_logs, layer, use_raw
        with scheduling(n_jobs, progress), self._query(X, gene_key, *values) as query:
            settings, is_counts = self.settings, query.samples.expression.log_base is None
            is_plain = score == "nnls" and settings["nnls_weights"] is None
            if is_plain and is_counts != (settings["log_base"] is None):
                raise InputError(
                    "This reference regresses values as they are, without weights, so it and the "
                    "new samples must both be counts or both be logarithms.",
                    "Deconvolve them instead, which takes any kind of values.",
                )
            scores = query.score(model) if model else transfer(self._profiles, query).probabilities
        return _table(scores, query, self.groups)

    @documented_like(label)
    def deconvolve(
        self,
        X: MatrixLike,
        *,
        units: str = "rna",
        gene_key: str | None = None,
        data: str = "auto",
        log_base: float | None = None,
        take_logs: bool | None = None,
        layer: str | None = None,
        use_raw: bool = False,
        n_jobs: int | None = None,
        progress: Progress = False,
    ) -> pd.DataFrame:
        """Each group's share of each bulk sample.

        Parameters
        ----------
        X
            Bulk samples x genes: counts, TPM, CPM, array intensities or logarithms.
        units
            Shares of the sample's "rna", or of its "cells": a type whose cells hold twice the
            counts in the reference then counts half.

        Returns
        -------
        pandas.DataFrame
            Samples x groups; rows add up to 1. ``attrs["fit"]`` lists, from 0 to 1, how well the
            reference explains each of ``attrs["samples"]``, which are the rows in order. A sample
            below 0.5 has missing shares, and is named in a warning.

        Examples
        --------
        >>> import cellkin as ck
        >>> cells = ck.simulate(600, 2000, data="cells", n_groups=3)
        >>> bulk = ck.pseudobulk(cells[1::2], ["all"] * 300)
        >>> shares = ck.profile(cells[::2], "group").reference.deconvolve(bulk, units="cells")
        >>> bool((abs(shares - 1 / 3) < 0.05).all(axis=None))
        True
        """
        check_choice("units", units, ("rna", "cells"))
        settings = self._profiles.settings
        if units == "cells" and (settings["log_base"] is not None or settings["data"] != "cells"):
            raise InputError(
                option("units", "cells") + " needs each type's mean counts per cell, and this "
                "reference was not made from counts of single cells.",
                "Make the reference from counts of cells.",
                "Or give " + option("units", "rna") + ".",
            )
        values = data, log_base, take_logs, layer, use_raw
        with scheduling(n_jobs, progress), self._query(X, gene_key, *values) as query:
            amounts, fits = composition(self._profiles, query)
        if units == "cells":
            amounts /= self._profiles.depths
        unexplained = fits < LEAST_FIT
        amounts /= np.where(unexplained, np.nan, amounts.sum(axis=1))[:, None]
        table = _table(amounts, query, self.groups)
        if unexplained.any():
            problem = (
                f"The reference does not explain {unexplained.sum():,} of {len(fits):,} samples, "
                f"which get no shares: {listed(table.index[unexplained])}. Their fit is at most "
                f"{fits[unexplained].max():.2f}, and {LEAST_FIT} is needed."
            )
            remedy = "Use a reference of the same tissue, with all its main cell types."
            warnings.warn(InputWarning(problem, remedy), stacklevel=2)
        table.attrs |= {"fit": fits.tolist(), "samples": table.index.tolist()}
        return table

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the reference as an h5ad file, whole or not at all.

        Parameters
        ----------
        path
            The file to write. One that exists is replaced.
        """
        write_reference(self._profiles, path)

    @classmethod
    def load(cls, path: str | os.PathLike[str]) -> Self:
        """Read a reference that this release or an earlier one saved.

        Parameters
        ----------
        path
            A file from `save`, or the reference.h5ad among a profile's results.

        Returns
        -------
        Reference
        """
        return cls(read_reference(path))

    def __repr__(self) -> str:
        groups = f"{len(self.groups)} groups ({listed(self.groups, 4)})"
        return f"<Reference: {groups}, {len(self.genes):,} genes>"

    @contextmanager
    def _query(self, X: MatrixLike, gene_key: str | None, *values: Any) -> Iterator[Query]:
        options = zip(("data", "log_base", "take_logs", "layer", "use_raw"), values, strict=True)
        with streamed_expression(X, any_units=True, **dict(options)) as expression:
            n_rows, n_groups = expression.matrix.shape[0], len(self.groups)
            job = f"Scoring {n_rows:,} samples against {n_groups:,} groups"
            require_memory(24 * n_rows * n_groups, job, "Score a part of them at a time.")
            yield self._profiles.query(expression, gene_key)

    def _model(self, score: Any) -> FittedModel:
        check_choice("score", score, ("auto", *SCORES))
        name = model_name(score, self._profiles.settings["nnls_weights"])
        if name not in self._profiles.models:
            raise InputError(
                f"This reference was saved without the {score} score.",
                "Leave " + parameter("score") + " out.",
                "Or profile its samples again.",
                parameter="score",
            )
        return self._profiles.models[name]


def _table(values: Any, query: Query, columns: pd.Index | None = None) -> pd.DataFrame:
    table = pd.DataFrame(values, query.samples.expression.matrix.row_names, columns, copy=False)
    table.attrs["genes"] = query.matching
    return table
