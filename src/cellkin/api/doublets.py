"""Find the droplets that hold two cells."""

from __future__ import annotations

import warnings

import numpy as np
import pandas as pd

from cellkin._arguments import listed
from cellkin._docstrings import documented
from cellkin._experiment.expression import Expression, as_counts, streamed_expression
from cellkin._experiment.labels import ColumnLike, Labels, as_labels
from cellkin._matrix import MatrixLike
from cellkin._parallel import Progress, scheduling, stage
from cellkin.api.clusters import find_clusters
from cellkin.doublets.calibration import probabilities
from cellkin.doublets.classifier import evidence
from cellkin.doublets.made import space_of
from cellkin.doublets.pairs import likeliest_pairs, populations_of
from cellkin.doublets.surplus import with_surplus_pairs
from cellkin.errors import InputError, InputWarning, option, parameter
from cellkin.reduction.fitting import batch_codes

# Fewer cells do not show what single ones look like.
LEAST_CELLS = 50


@documented
def find_doublets(
    X: MatrixLike,
    groups: ColumnLike = None,
    *,
    batch: ColumnLike = None,
    data: str = "auto",
    take_logs: bool | None = None,
    layer: str | None = None,
    use_raw: bool = False,
    rng: int | np.random.Generator | None = 0,
    n_jobs: int | None = None,
    progress: Progress = False,
) -> pd.DataFrame:
    """Find the rows that are two cells caught together, and name the two types.

    Doublets are made by adding the counts of random pairs of cells, and a classifier learns to tell
    them from the real rows. The share of doublets is estimated, not given. Doublets of one type
    with itself look much like large single cells, so most of them are missed.

    Parameters
    ----------
    X
        Counts, cells x genes, without the empty droplets. A file or a Dask array is streamed.
    groups
        Each cell's type. It only names the two parts of a doublet, and changes no score. By default
        the types are the clusters of `find_clusters`.
    batch
        Each cell's capture (a 10x channel, a plate). Cells of different captures cannot share a
        droplet, so each is searched alone. Samples that were pooled in one capture are one batch.
    data
        "cells" says that the rows are cells, where the counts leave that in doubt.
    take_logs
        False says that fractional values are counts, as after the removal of ambient RNA.

    Returns
    -------
    pandas.DataFrame
        A row for each cell, with these columns:

        - `score`: the estimated probability that it is a doublet. Missing for a cell without
          counts, and in a batch of fewer than 50 cells, which a warning names.
        - `doublet`: whether the score is above 0.5.
        - `first`, `second`: the two types that it is most likely made of, if it is a doublet;
          `first` gave more counts.

    References
    ----------
    Wolock, Lopez and Klein (2019), Cell Systems 8:281-291, and Bais and Kostka (2020),
    Bioinformatics 36:1150-1158, both of which learn from made doublets.

    Examples
    --------
    >>> import cellkin as ck
    >>> import numpy as np
    >>> from scipy import sparse
    >>> cells = ck.simulate(600, 1000, data="cells", n_groups=3, depth=2000)
    >>> deep = cells.X[np.ravel(cells.X.sum(axis=1)) > 2000]
    >>> counts = sparse.vstack([cells.X, deep[:20] + deep[-20:]])
    >>> found = ck.find_doublets(counts, [*cells.obs["group"], *[None] * 20])
    >>> bool(found["doublet"].iloc[600:].all())
    True
    >>> sorted(found.loc[600, ["first", "second"]])
    ['group1', 'group3']
    """
    with (
        scheduling(n_jobs, progress),
        streamed_expression(
            X, data=data, take_logs=take_logs, layer=layer, use_raw=use_raw, warn=False
        ) as expression,
    ):
        _check_cells(as_counts(expression, "Finding doublets"))
        matrix = expression.matrix
        if batch is None:
            batches = Labels(np.zeros(matrix.shape[0], np.intp), pd.Index([""]), "batch")
        else:
            batches = as_labels(matrix, batch, "batch")
            batch_codes(matrix, batches)
        types = _clusters(expression, batches) if groups is None else as_labels(matrix, groups)
        scores, pairs = _search(expression, batches, types.codes, rng)
    first, second = (pd.Categorical.from_codes(codes, types.levels) for codes in pairs.T)
    columns = {"score": scores, "doublet": scores > 0.5, "first": first, "second": second}
    return pd.DataFrame(columns, matrix.row_names)


def _check_cells(expression: Expression) -> None:
    if expression.data != "cells":
        raise InputError(
            "Only cells have doublets, and the rows are taken for bulk samples.",
            "If they are cells, say so with " + option("data", "cells") + ".",
            parameter="data",
        )
    if (count := np.count_nonzero(expression.rows.total)) < LEAST_CELLS:
        raise InputError(
            f"Finding doublets takes at least {LEAST_CELLS} cells with counts, but the matrix has "
            f"{count}.",
            "Give all the cells of the capture.",
        )


def _clusters(expression: Expression, batches: Labels) -> Labels:
    seen = expression.rows.total > 0
    cells = expression if seen.all() else expression.part(np.flatnonzero(seen), None)
    codes, batch = np.full(len(seen), -1), batches.codes[seen]
    codes[seen] = find_clusters(cells, batch=batch if np.ptp(batch) else None).labels
    return Labels(codes, pd.RangeIndex(codes.max() + 1), "cluster")


def _search(
    expression: Expression,
    batches: Labels,
    types: np.ndarray,
    rng: int | np.random.Generator | None,
) -> tuple[np.ndarray, np.ndarray]:
    """Each cell's score and its pair of types."""
    totals, skipped = expression.rows.total, []
    scores, pairs = np.full(len(totals), np.nan), np.full((len(totals), 2), -1)
    # Every batch starts from one seed, so that its result does not depend on the others.
    seed = np.random.default_rng(rng).integers(2**63)
    with stage("Doublets", len(batches.levels)) as report:
        for code, name in enumerate(batches.levels):
            rows = np.flatnonzero((batches.codes == code) & (totals > 0))
            random, space = np.random.default_rng(seed), None
            if len(rows) >= LEAST_CELLS:
                matrix = expression.matrix.part(None if len(rows) == len(totals) else rows)
                space = space_of(matrix, totals[rows], random)
            if space is None:
                skipped.append(name)
            else:
                populations = populations_of(space)
                space = with_surplus_pairs(space, populations)
                scores[rows] = probabilities(space, populations, *evidence(space, random))
                # A cluster of doublets is no type.
                single = np.where(scores[rows] > 0.5, -1, types[rows])
                pairs[rows] = likeliest_pairs(space, single, space.cells)
            report(code + 1)
    if skipped:
        _warn_of_skipped(batches, skipped)
    return scores, pairs


def _warn_of_skipped(batches: Labels, skipped: list[object]) -> None:
    several = len(batches.levels) > 1
    warning = InputWarning(
        "No doublets were looked for"
        + f" in {batches.name} {listed(skipped)}" * several
        + f", as that needs at least {LEAST_CELLS} distinct cells. Their scores are missing.",
        *["Give all the cells of a capture the same " + parameter("batch") + "."] * several,
    )
    warnings.warn(warning, stacklevel=4)
