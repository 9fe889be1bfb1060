"""False discovery rates."""

import numpy as np

from cellkin.differential.smoothing import lowess, rising_order
from cellkin.normalization.libraries import Floats

_TARGET_RATE, _CUTOFFS, _FEW_DISCOVERIES = 0.1, 50, 10


def benjamini_hochberg(pvalues: Floats) -> Floats:
    """Adjusted p-values. NaN stays NaN, and does not count as a test.

    SciPy's `false_discovery_control` agrees, but `scipy.stats` takes longer to import than most
    tests take to run.
    """
    tested = np.flatnonzero(~np.isnan(pvalues))
    order = tested[rising_order(pvalues[tested])]
    scaled = pvalues[order] * (len(order) / np.arange(1, len(order) + 1))
    adjusted = np.full(len(pvalues), np.nan)
    adjusted[order] = np.minimum.accumulate(scaled[::-1])[::-1]
    return adjusted


def filter_independently(pvalues: Floats, means: Floats) -> Floats:
    """Adjusted p-values, with NaN for the genes of low mean whose removal gains discoveries.

    As in DESeq2 (after Bourgon et al. 2010), the cutoff is the lowest at which the discoveries
    come within one standard deviation of the peak of their smooth curve; failing that, to 90% of
    the peak, or to 80%.
    """
    ordered = np.sort(means)
    lowest = np.mean(means == 0)
    shares = np.linspace(lowest, 0.95 if lowest < 0.95 else 1, _CUTOFFS)
    cutoffs = np.interp(shares * (len(means) - 1), np.arange(len(means)), ordered)
    untested = np.sort(means[np.isnan(pvalues)])
    tests = len(means) - ordered.searchsorted(cutoffs)
    tests -= len(untested) - untested.searchsorted(cutoffs)

    candidates = np.flatnonzero(pvalues < _TARGET_RATE)
    candidates = candidates[np.argsort(pvalues[candidates])]
    small, their_means = pvalues[candidates], means[candidates]
    lines = _TARGET_RATE * np.arange(1, len(small) + 1)
    discoveries = np.zeros(_CUTOFFS)
    for i, cutoff in enumerate(cutoffs):
        kept = their_means >= cutoff
        small, their_means = small[kept], their_means[kept]
        below = np.flatnonzero(small * tests[i] < lines[: len(small)])
        discoveries[i] = below[-1] + 1 if len(below) else 0

    chosen = 0
    if discoveries.max() > _FEW_DISCOVERIES:
        curve = np.interp(shares, *lowess(shares, discoveries, 0.2))
        deviation = np.sqrt(np.mean((discoveries - curve) ** 2))
        bars = curve.max() - deviation, 0.9 * curve.max(), 0.8 * curve.max()
        reached = [discoveries > bar for bar in bars if (discoveries > bar).any()]
        chosen = int(reached[0].argmax()) if reached else 0
    return benjamini_hochberg(np.where(means >= cutoffs[chosen], pvalues, np.nan))
