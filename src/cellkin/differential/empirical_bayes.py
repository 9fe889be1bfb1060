"""The prior on the genes' variances, and the variances moderated by it (Smyth 2004)."""

import math
from functools import cache

import numpy as np
from scipy import special

from cellkin._kernels.glm import f_distribution, variance_ratios
from cellkin._parallel import map_blocks
from cellkin.differential.smoothing import (
    adaptive_span,
    median,
    natural_spline_basis,
    regress,
    weighted_lowess,
)
from cellkin.normalization.libraries import Floats

_GENES_PER_BLOCK = 5120
_FEWEST_DF = 0.01  # A gene with fewer says nothing of the prior.
_PRIOR_DF = 2, 8134.84  # the range in which the likelihood is searched


def trigamma(x: Floats | float) -> Floats:
    return special.zeta(2, x)


def f_tail(statistic: Floats, n_tested: Floats | int, df: Floats) -> Floats:
    n_tested = np.full(len(df), n_tested, np.float64)

    def tails(start: int, stop: int) -> Floats:
        return f_distribution.tails(statistic[start:stop], n_tested[start:stop], df[start:stop])

    return np.concatenate(map_blocks(tails, len(df), _GENES_PER_BLOCK))


def moderated(
    squares: Floats, df: Floats, covariate: Floats | None = None, equal_df: bool | None = None
) -> tuple[Floats, Floats]:
    """The posterior variances and their degrees of freedom, from residual sums of squares."""
    variances = squares / np.where(df > 0, df, np.inf)
    prior, prior_df = variance_prior(variances, df, covariate, equal_df)
    own_share = df / np.maximum(df + prior_df, 1e-300)
    return own_share * variances + (1 - own_share) * prior, np.minimum(df + prior_df, df.sum())


def variance_prior(
    variances: Floats, df: Floats, covariate: Floats | None = None, equal_df: bool | None = None
) -> tuple[Floats | float, float]:
    """The prior's variance (along the covariate, if given) and its degrees of freedom.

    Like limma, it chooses its method by whether the `df` are equal, unless told.
    """
    known = df > _FEWEST_DF
    if np.count_nonzero(known) < 2:
        return variances[known].sum(), 0.0
    if np.ptp(df[known]) == 0 if equal_df is None else equal_df:
        return _by_moments(variances, df, known, covariate)
    return _by_likelihood(variances, df, known, covariate)


def _by_likelihood(
    variances: Floats, df: Floats, known: np.ndarray, covariate: Floats | None
) -> tuple[Floats | float, float]:
    """The log variances' mean, weighted by their precision; then the most likely prior df."""
    from scipy.optimize import brentq

    used = slice(None) if known.all() else known
    variances, halves = variances[used], df[used] / 2
    positive = variances[variances > 0]
    variances = np.maximum(variances, 1e-12 * (median(positive) if len(positive) else 1))
    biases, noises = variance_ratios.log_moments(halves)
    logs, weights = np.log(variances) - biases, 1 / noises
    if covariate is None:
        centres = np.full(len(df), np.average(logs, weights=weights))
    else:
        span = adaptive_span(len(df), 500)
        centres = np.interp(covariate, *weighted_lowess(covariate[used], logs, weights, span))
    scaled, typical = halves * variances * np.exp(-centres[used]), halves.mean()

    @cache
    def slope(share: float) -> float:
        """Of the scaled F distribution's log-likelihood, whose scale follows the prior df.

        It is nearly straight in the prior's `share` of a typical gene's total df.
        """
        half = typical * share / (1 - share)
        gammas = special.digamma(half), float(trigamma(half))
        return variance_ratios.slopes(scaled, halves, half, *gammas).sum() * half * (half + typical)

    low, high = (bound / (bound + 2 * typical) for bound in _PRIOR_DF)
    peak = high if slope(high) >= 0 else low
    if slope(high) < 0 < slope(low):
        peak = brentq(slope, low, high, xtol=1e-7)
    half = typical * peak / (1 - peak)
    return np.exp(centres + _log_bias(half)), 2 * half


def _by_moments(
    variances: Floats, df: Floats, known: np.ndarray, covariate: Floats | None
) -> tuple[Floats | float, float]:
    """From the mean and the variance of the log variances. The `df` are whole numbers."""
    n_known = np.count_nonzero(known)
    # Exact zeros, from genes that are constant, would have logs of minus infinity.
    variances = np.maximum(variances[known], 1e-5 * (median(variances[known]) or 1))
    whole = df[known].astype(np.intp)
    halves = np.arange(whole.min(), whole.max() + 1) / 2
    which = whole - whole.min()
    logs = np.log(variances) - _log_bias(halves)[which]
    if covariate is None:
        basis = np.ones((1, len(df)))
    else:
        size = 1 + sum(n_known >= least for least in (3, 6, 30))
        distinct = np.count_nonzero(np.diff(np.sort(covariate[known]))) + 1
        basis = natural_spline_basis(covariate, known, int(min(size, distinct)))
    centres = np.einsum("in,i->n", basis, regress(basis.compress(known, axis=1), logs))
    scatter = np.sum((logs - centres[known]) ** 2) / (n_known - len(basis))
    excess = scatter - trigamma(halves)[which].mean()
    if excess <= 0:
        return (variances.mean() if len(basis) == 1 else np.exp(centres)), math.inf
    half = _inverse_trigamma(excess)
    return np.exp(centres + _log_bias(half)), 2 * half


def _log_bias(half_df: Floats | float) -> Floats:
    """The mean of the log of a chi-square variable over its degrees of freedom."""
    return special.digamma(half_df) - np.log(half_df)


def _inverse_trigamma(value: float) -> float:
    # Newton's method on 1 / trigamma, which is convex and nearly straight.
    x = 0.5 + 1 / value
    for _ in range(50):
        now = float(trigamma(x))
        step = now * (now / value - 1) / (2 * special.zeta(3, x))
        x += step
        if abs(step) < 1e-12 * x:
            break
    return x
