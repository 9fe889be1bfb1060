"""A bulk sample as a non-negative mixture of the groups, across a change of protocol.

A protocol multiplies each gene by an unknown factor, so the error is in the log ratio of observed
to fitted, for abundant and rare markers alike. It is taken as Student's t, with a variance that is
estimated for each sample, plus the counting noise of the sample and of the reference. Within one
protocol that leaves a Poisson fit. Each Gauss-Newton step is a weighted Lawson-Hanson problem.
"""

from functools import partial

import numpy as np

from cellkin._kernels.rows.features import Reader
from cellkin._kernels.scores import lawson_hanson
from cellkin._parallel import one_blas_thread
from cellkin.references.absences import filtered_markers
from cellkin.references.profiles import GroupProfiles, Query
from cellkin.scores.model import products

# A sample with a lower fit gets no shares.
LEAST_FIT = 0.5
_ERROR_AT_LEAST_FIT = np.log(5)
# A marker that was filtered out counts as 25 times too low, which is twice that error.
_FIT_OF_FILTERED = LEAST_FIT**4
_MARKERS_PER_PAIR, _MARKERS_OF_ALL_PAIRS = 40, 3000
_STEPS, _DEGREES_OF_FREEDOM, _LEAST_VARIANCE = 8, 10, 0.01
_BLOCK_VALUES = 1 << 18


def composition(profiles: GroupProfiles, query: Query) -> tuple[np.ndarray, np.ndarray]:
    """Each group's amount of RNA in each row (rows, groups), in no unit; and each row's fit."""
    levels, expression, n_groups = query.levels, query.samples.expression, len(query.levels.sizes)
    n_pairs = n_groups * (n_groups - 1)
    genes = levels.markers(max(_MARKERS_PER_PAIR, _MARKERS_OF_ALL_PAIRS // n_pairs))
    means, noises = levels.shares.take(genes, axis=1), levels.count_shares / levels.sizes
    # Arrays, and logarithms with a prior count, have a background in place of zeros.
    raised = ~query.has_zeros & (expression.log_base is not None)
    fitted = query.samples.shares.take(genes).stack(
        partial(_fit_rows, means, noises), query.count_shares, raised, label="Shares"
    )
    amounts, fits = fitted[:, :n_groups] * levels.scales, fitted[:, -1]
    filtered = filtered_markers(profiles.shares, query.found, amounts)
    fits = fits ** (1 - filtered) * _FIT_OF_FILTERED**filtered
    return amounts, np.where(amounts.any(axis=1), fits, 0)


def _fit_rows(
    means: np.ndarray,
    noises: np.ndarray,
    reader: Reader,
    count_shares: np.ndarray,
    raised: np.ndarray,
) -> np.ndarray:
    observed, step = reader.dense(), max(_BLOCK_VALUES // means.size, 1)
    result = np.zeros((len(observed), len(means) + 1))
    with_background = np.vstack([means, np.full_like(means[0], means.mean())]), np.append(noises, 0)
    with one_blas_thread():
        for model, chosen in (((means, noises), ~raised), (with_background, raised)):
            rows = np.flatnonzero(chosen & observed.any(axis=1))
            for start in range(0, len(rows), step):
                some = rows[start : start + step]
                x, fits = _fit(*model, observed[some], count_shares[some, None])
                result[some] = np.column_stack([x[:, : len(means)], fits])
    return result


def _fit(
    means: np.ndarray, noises: np.ndarray, observed: np.ndarray, count_shares: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """The coefficients of the `means`, whose Poisson variances are `noises` times them; the fit."""
    x = np.repeat(observed.sum(axis=1, keepdims=True) / means.sum(), len(means), axis=1)
    variance = np.ones((len(x), 1))
    for step in range(_STEPS + 1):
        both = np.einsum("nk,kg->ng", np.vstack([x, x * x * noises]), means)
        fitted = both[: len(x)] + 1e-3 * count_shares
        # Below this level, counting noise outweighs the protocol's factors.
        offset = (count_shares + both[len(x) :] / fitted) / variance
        scale = fitted + offset
        errors = np.log((observed + offset) / scale)
        if step == _STEPS:
            break
        precisions = scale / (fitted + 0.3 * count_shares)
        squares = errors * errors * precisions
        trust = (_DEGREES_OF_FREEDOM + 1) / (_DEGREES_OF_FREEDOM + squares / variance)
        variance = np.maximum((trust * squares).mean(axis=1, keepdims=True), _LEAST_VARIANCE)
        solved = _weighted_nnls(means, fitted + scale * errors, trust * precisions / scale**2)
        # A full step overshoots where the fit is far too high, as the logarithm is concave.
        x = solved if step == _STEPS - 1 else np.maximum(solved, 0.2 * x)
    of_groups = (x * means.sum(axis=1))[:, noises > 0].sum(axis=1) / fitted.sum(axis=1)
    return x, _quality(errors, np.log(observed + offset), of_groups)


def _quality(errors: np.ndarray, logs: np.ndarray, of_groups: np.ndarray) -> np.ndarray:
    """LEAST_FIT if markers are typically fivefold off, or as far off as from a constant.

    Only a share of the fitted values is `of_groups`. What the background fits is no credit to them.
    """
    spread = logs.var(axis=1) * of_groups
    tolerance = np.clip(spread, _LEAST_VARIANCE, _ERROR_AT_LEAST_FIT**2)
    return LEAST_FIT ** (np.mean(errors**2, axis=1) / tolerance)


def _weighted_nnls(means: np.ndarray, targets: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Each row has its own weights. A Cholesky factor makes its problem groups x groups."""
    n_rows, k = len(targets), len(means)
    weighted = np.empty((n_rows, k + 1, means.shape[1]))
    np.multiply(means, weights[:, None], out=weighted[:, :k])
    np.multiply(targets, weights, out=weighted[:, k])
    # With the target as one more column, the factor's last row is the reduced target.
    grams = np.zeros((n_rows, k + 1, k + 1))
    grams[:, :, :k] = products(weighted.reshape(-1, means.shape[1]), means).reshape(-1, k + 1, k)
    grams[:, k, k] = 2 * (weighted[:, k] * targets).sum(axis=1) + 1
    # Groups may be alike on these genes, or outnumber them.
    diagonal = np.arange(k)
    grams[:, diagonal, diagonal] = grams[:, diagonal, diagonal] * (1 + 1e-10) + 1e-100
    factors = np.linalg.cholesky(grams)
    return np.array([lawson_hanson.fit_vector(one[:k, :k].T, one[k, :k])[0] for one in factors])
