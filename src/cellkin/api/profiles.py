"""The profiling loop's public function and its result."""

import os
import warnings
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

import cellkin
from cellkin._files import staged_folder
from cellkin._matrix import MatrixLike
from cellkin._matrix.expression import streamed_expression
from cellkin._matrix.labels import ColumnLike, ColumnsLike, Labels, as_labels, row_table
from cellkin._parallel import Progress, scheduling
from cellkin.api.reference import Reference
from cellkin.differential import resolve_method
from cellkin.differential.comparison import contrast_codes
from cellkin.io.reference import check_replaceable, plain_names
from cellkin.io.tables import write_table
from cellkin.profiling import audit
from cellkin.profiling.loop import Outcome, run_loop
from cellkin.profiling.selection import resolve_min_count
from cellkin.profiling.settings import Settings
from cellkin.scores.samples import Members
from cellkin.scores.scoring import model_name, resolve_score, score_table

if TYPE_CHECKING:
    from anndata import AnnData

    from cellkin.plot.canvas import Canvas
    from cellkin.report import Findings


def profile(
    X: MatrixLike,
    groups: ColumnLike,
    *,
    data: str = "auto",
    log_base: float | None = None,
    de: str = "auto",
    score: str = "auto",
    covariates: ColumnsLike = None,
    min_count: float | str = "auto",
    alpha: float = 0.05,
    min_log2_fold_change: float = 0.5,
    top_genes: int | None = None,
    min_score: float | None = None,
    min_group_size: int = 3,
    max_iter: int = 100,
    contrast: tuple[object, object] | None = None,
    nnls_weights: str | None = "auto",
    layer: str | None = None,
    use_raw: bool = False,
    n_jobs: int | None = None,
    progress: Progress = False,
) -> "Profile":
    """Find the rows of `X` (samples or cells, genes) that do not belong to their `groups`.

    Tests every pair of groups, selects the genes that differ, scores each sample on them, removes
    those that fit another group better, and repeats until nobody is removed.

    Parameters
    ----------
    de, covariates
        The method and covariates of `differential_expression`. They shape the choice of genes;
        scores use unadjusted values.
    score, nnls_weights
        As in `membership`.
    min_count
        A gene must reach it in one sample (10 by default), or in three cells (any count).
    alpha, min_log2_fold_change, top_genes
        A gene is selected if, in any pair, its padj is below `alpha` and its absolute log2 fold
        change above the minimum; `top_genes` keeps only each pair's most significant.
    min_score
        Remove the samples whose own score is below this, whatever they score for other groups.
    min_group_size
        No group shrinks below it. One that starts smaller is scored but is no reference.
    contrast
        (test, reference) for the tables `de_first` and `de_final`.

    Examples
    --------
    >>> import cellkin as ck
    >>> experiment = ck.simulate(12, 2000, mislabeled=0.1)
    >>> result = ck.profile(experiment, "group")
    >>> result.status, bool((result.samples["kept"] != experiment.obs["mislabeled"]).all())
    ('converged', True)
    """
    given = streamed_expression(X, data=data, log_base=log_base, layer=layer, use_raw=use_raw)
    with scheduling(n_jobs, progress), given as expression:
        if expression.data == "bulk":  # Its tests and medians go gene by gene.
            expression = expression.loaded()
        labels = as_labels(expression.matrix, groups)
        table = row_table(expression.matrix, covariates, "covariates")
        settings = Settings(
            de=resolve_method(expression, de, "de"),
            score=resolve_score(expression, score),
            score_was_auto=score == "auto",
            min_count=resolve_min_count(expression, min_count),
            alpha=alpha,
            min_log2_fold_change=min_log2_fold_change,
            top_genes=top_genes,
            min_score=min_score,
            min_group_size=min_group_size,
            max_iter=max_iter,
            nnls_weights=nnls_weights,
        )
        model_name(settings.score, nnls_weights)
        members, references = audit.choose_members(expression, labels, settings)
        pair = None if contrast is None else _pair(labels, references, contrast)
        outcome = run_loop(members, references, table, settings)
        record = {
            "groups": labels.name,
            "data": expression.data,
            "log_base": expression.log_base,
            **settings.plain(),
            "score": outcome.score,
            "covariates": list(table.columns),
            "contrast": pair and [str(references.levels[code]) for code in pair],
            "layer": layer,
            "use_raw": bool(use_raw),
            "genes_given": expression.matrix.shape[1],
            "genes_tested": len(members.samples.genes),
            "version": cellkin.__version__,
        }
        result = Profile(members, labels, references, outcome, pair, record)
    _warn_of_unscored(result, members)
    return result


def _pair(labels: Labels, references: Labels, contrast: object) -> tuple[int, int]:
    levels = labels.levels[list(contrast_codes(labels, contrast))]
    test, reference = codes = references.levels.get_indexer(levels)
    if codes.min() < 0:
        small = str(levels[codes.argmin()])
        raise ValueError(
            f"The group {small!r} is smaller than min_group_size, so it is not tested."
        )
    return int(test), int(reference)


def _warn_of_unscored(result: "Profile", members: Members) -> None:
    unscored = members.samples.depths == 0
    if result.status != "no_signal":
        unscored |= result.scores.iloc[:, 0].isna().to_numpy()
    if unscored.any():
        first = result.expression.matrix.row_label(int(unscored.argmax()))
        noun = "cells" if result.settings["data"] == "cells" else "samples"
        warnings.warn(
            f"{unscored.sum():,} of {len(unscored):,} {noun} have no score, as they are empty or "
            f"the same in every selected gene (first: {first}). They are kept.",
            stacklevel=3,
        )


class Profile:
    """What `profile` found.

    Attributes
    ----------
    samples
        A row a sample: group, score_before, score, kept, removed_in, best_group, suspect (scores
        low, removed or not) and outlier (far from its group over all genes, yet nearer no other).
    scores, scores_before
        (samples, groups), against the final groups and against the groups as given.
    genes, genes_first
        The genes selected in the last and the first iteration.
    history
        A row an iteration: how many samples, genes, suspects and removals it had.
    status
        "converged", "at_floor" (suspects remain in a group that cannot shrink), "no_signal" (the
        labels explain too little to check them) or "max_iter".
    settings
        Every setting, as resolved.
    """

    def __init__(
        self,
        members: Members,
        labels: Labels,
        references: Labels,
        outcome: Outcome,
        contrast: tuple[int, int] | None,
        settings: dict[str, Any],
    ) -> None:
        self._members, self._labels, self._references = members, labels, references
        self._outcome, self._contrast = outcome, contrast
        self._tested = audit.tested_names(members.samples)
        self.expression = members.samples.expression
        self.status, self.history, self.settings = outcome.status, outcome.history, settings
        self.samples = audit.sample_table(
            members, labels, references, outcome, settings["min_score"]
        )
        self.scores_before, self.scores = (
            score_table(step.scores, self.samples.index, references.levels)
            for step in (outcome.first, outcome.final)
        )
        self.genes_first = self._tested[outcome.first.genes]
        self.genes = self._tested[outcome.final.genes]
        _, genes, model, _ = outcome.final
        self._profiles = None
        if model is not None:
            self._profiles = audit.group_profiles(members, references, genes, model, dict(settings))

    @cached_property
    def de_first(self) -> pd.DataFrame:
        """The tested genes' table for the labels as given, as from `differential_expression`."""
        return self._outcome.first.fit.table(self._tested, self._contrast)

    @cached_property
    def de_final(self) -> pd.DataFrame:
        """The same for the kept samples. Its p-values are optimistic: these data chose them."""
        return self._outcome.final.fit.table(self._tested, self._contrast)

    def markers(self, a: object, b: object) -> pd.DataFrame:
        """The final table for group `a` against group `b`."""
        pair = _pair(self._labels, self._references, (a, b))
        return self._outcome.final.fit.table(self._tested, pair)

    @cached_property
    def reference(self) -> Reference:
        """The final groups, to score new samples against."""
        if self._profiles is None:
            raise ValueError("No gene was selected, so there is no reference.")
        if not audit.is_unchanged(self.expression):
            return Reference(self._profiles)
        return Reference(audit.with_every_score(self._profiles, self._members))

    def annotate(self, adata: "AnnData", *, key: str = "cellkin") -> None:
        """Write the result into `adata`, which may hold only some of the samples, in any order.

        The columns of `samples` go to `obs` as cellkin_score, cellkin_kept and so on, `scores` to
        `obsm["cellkin_scores"]`, and the rest to `uns["cellkin_profile"]`.
        """
        rows = self._rows_of(adata)
        samples = self.samples.iloc[rows].drop(columns="group").set_axis(adata.obs_names)
        samples["best_group"] = samples["best_group"].cat.rename_categories(
            plain_names(self._labels.levels)
        )
        for name, column in samples.items():
            adata.obs[f"{key}_{name}"] = column.array
        # A group's name may hold a slash, which HDF5 does not allow in the name of a column.
        adata.obsm[f"{key}_scores"] = self.scores.to_numpy()[rows]
        adata.uns[f"{key}_profile"] = {
            "status": self.status,
            "groups": plain_names(self.scores.columns),
            "genes": plain_names(self.genes),
            "history": {name: column.to_numpy() for name, column in self.history.items()},
            "settings": {name: value for name, value in self.settings.items() if value is not None},
        }

    def _rows_of(self, adata: "AnnData") -> np.ndarray:
        if not hasattr(adata, "obs_names"):
            raise TypeError(f"annotate needs an AnnData; got a {type(adata).__name__}.")
        names, wanted = self.samples.index.map(str), adata.obs_names
        unnamed = self.expression.matrix.row_names is None
        if len(names) == len(wanted) and (unnamed or names.equals(wanted)):
            return np.arange(len(names))
        if unnamed or not names.is_unique:
            raise ValueError(
                f"The {len(names):,} profiled samples have no distinct names to match by, so adata "
                "must hold them all, in the same order."
            )
        rows = names.get_indexer(wanted)
        if rows.min(initial=0) < 0:
            raise ValueError(
                f"{(rows < 0).sum():,} samples of adata were not profiled (first: "
                f"{wanted[rows.argmin()]!r}). Annotate only those that were, under the same names."
            )
        return rows

    def plot(self) -> "Canvas":
        """Each sample's score before and after, as a matplotlib figure."""
        from cellkin.plot.scores import score_figure

        return score_figure(self.samples, min_score=self.settings["min_score"])

    def save(self, folder: str | os.PathLike[str]) -> None:
        """Write the tables, the reference, the figures and report.html: all of them, or none."""
        from cellkin.report import write_report

        target = Path(folder).expanduser()
        reference = target / "reference.h5ad"
        check_replaceable(reference)
        heatmap = self._heatmap()
        with staged_folder(folder) as staging:
            write_table(self.samples, staging / "samples.tsv", index_label="sample")
            write_table(self.scores, staging / "scores.tsv", index_label="sample")
            write_table(self.de_first, staging / "de_first.tsv")
            write_table(self.de_final, staging / "de_final.tsv")
            write_table(self.history.set_index("iteration"), staging / "history.tsv")
            if len(self.genes):
                self.reference.save(staging / "reference.h5ad")
            write_report(staging, self._findings(), heatmap=heatmap)
        if not len(self.genes):  # An earlier run's would pass for this one's.
            reference.unlink(missing_ok=True)
        if heatmap is None and (target / "heatmap.png").exists():
            warnings.warn(f"{target / 'heatmap.png'} is not from this profile.", stacklevel=2)

    def to_html(self) -> str:
        """The report as one self-contained page."""
        from cellkin.report import render_report

        return render_report(self._findings(), heatmap=self._heatmap())

    def summary(self) -> str:
        """The findings in a few sentences."""
        from cellkin.report import findings as words

        findings = self._findings()
        told, untold = words.explanations(findings, self.samples["suspect"].to_numpy())
        lines = [f"{words.headline(findings)} Status: {self.status}.", words.outcome(findings)]
        lines.append(
            f"Genes: {len(self._tested):,} tested, {len(self.genes_first):,} selected at first and "
            f"{len(self.genes):,} at last."
        )
        if self.status != "no_signal":
            lines += [f"  {name} {sentence}" for name, sentence in told]
            lines += [f"  ... and {untold:,} more."] if untold else []
        return "\n".join([*lines, *words.remarks(findings)])

    __repr__ = summary

    def _findings(self) -> "Findings":
        from cellkin.report import Findings

        names = "samples scores history settings status de_first de_final"
        return Findings(
            **{name: getattr(self, name) for name in names.split()},
            genes_first=self._outcome.first.genes,
            genes=self._outcome.final.genes,
            var=self.expression.matrix.var,
        )

    def _heatmap(self) -> "Canvas | None":
        from cellkin.api.heatmaps import marker_heatmap

        expression = self.expression
        if not audit.is_unchanged(expression):
            warnings.warn("X has changed since it was profiled: no heat map.", stacklevel=3)
            return None
        tested, selected = self._members.samples.genes, self._outcome.final.genes
        heatmap = marker_heatmap(expression, self.samples, self.de_final, tested, selected)
        return None if heatmap is None else heatmap.figure
