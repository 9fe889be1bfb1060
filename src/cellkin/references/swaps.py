"""Pools beside their best groups: the markers that each has lost, and those that it has gained."""

from typing import NamedTuple

import numpy as np

from cellkin.references.absences import background
from cellkin.references.pools import Pools
from cellkin.references.profiles import ROOT_VARIANCE, Levels

# Shares below the first are as good as zero. A gene is looked at if it reaches the second anywhere.
_FLOOR, LEAST_LEVEL = 5e-5, 2e-4
# A gene may change by this log ratio and this many standard errors, and be neither lost nor gained.
_FREE_CHANGE, _ERRORS = np.log(2), 2
_TELLING_GENES = 100


def robust_shares(roots: np.ndarray, count_shares: np.ndarray) -> np.ndarray:
    """The shares at which Poisson counts have these mean roots. A stray cell hardly moves them."""
    return roots * np.sqrt(roots**2 + count_shares[:, None])


class Unmatched(NamedTuple):
    """For each pool, how much of one side's markers the other lacks, and how much there is."""

    part: np.ndarray
    whole: np.ndarray

    @property
    def share(self) -> np.ndarray:
        return self.part / self.whole


class Swaps:
    """`groups` has each pool's best. The pools and `known`, the groups' shares, are on `genes`."""

    def __init__(
        self, pools: Pools, groups: np.ndarray, known: np.ndarray, levels: Levels, genes: np.ndarray
    ) -> None:
        self._sizes, self._groups, self._known = pools.sizes, groups, known
        self._seen = seen = robust_shares(pools.roots, pools.count_shares)
        seen *= (known.sum(axis=1)[groups] / np.maximum(seen.sum(axis=1), _FLOOR))[:, None]
        one_count = pools.count_shares / pools.sizes + (levels.count_shares / levels.sizes)[groups]
        self._floor = _FLOOR + 0.5 * one_count[:, None]
        self._ours, self._theirs = known[groups] + self._floor, seen + self._floor
        noise = ROOT_VARIANCE * levels.count_shares[:, None]
        self._variances = np.maximum(levels.variances(genes) - noise, 0)
        self._lost = self._unmatched(self._ours, self._theirs, background(known))

    def by_contrast(self) -> np.ndarray:
        """The mean of the shares lost and gained. A pool's markers set it apart in the query."""
        seen, sizes, lost = self._seen, self._sizes, self._lost
        members = (np.flatnonzero(self._groups == group) for group in np.unique(self._groups))
        types = np.array([_mean(seen[pools], sizes[pools]) for pools in members])
        # By groups, a common type is not the background. By pools, types that share a group differ.
        usual = np.minimum(background(types), background(seen))
        gained = self._unmatched(self._theirs, self._ours, usual)
        # Where nothing sets a pool apart, the losses must speak for both.
        gains = (gained.part + 0.1 * lost.part) / (gained.whole + 0.1 * lost.whole)
        return (lost.share + gains) / 2

    def as_one_type(self) -> np.ndarray:
        """The whole query's, where its markers are the genes that set it apart from the reference.

        A protocol or a condition brings such genes too, so only a geometric mean will do: it needs
        losses as well. A pool that fits far better than the rest keeps a figure of its own.
        """
        gained = self._unmatched(self._theirs, self._ours, background(self._known))
        shares = np.column_stack([self._lost.share, gained.share])
        whole = np.sqrt(_mean(shares, self._sizes).prod())
        return np.minimum(whole, 2 * np.sqrt(shares.prod(axis=1)))

    def variety(self) -> float:
        """The pools' variance over the groups', on the genes in which the groups differ most."""
        among_groups = np.log(self._known + LEAST_LEVEL).var(axis=0)
        genes = np.argsort(-among_groups, kind="stable")[:_TELLING_GENES]
        logs = np.log(self._seen[:, genes] + LEAST_LEVEL)
        among_pools = _mean((logs - _mean(logs, self._sizes)) ** 2, self._sizes)
        return float(among_pools.sum() / (among_groups[genes].sum() + 1e-12))

    def _unmatched(self, one: np.ndarray, other: np.ndarray, usual: np.ndarray) -> Unmatched:
        """Of the `one` side's log heights over the `usual` levels.

        Cubed heights as weights leave a type's dozen best markers to decide.
        """
        heights = np.log(np.maximum(one / (usual + self._floor), 1))
        weights = heights * heights * heights
        pool, gene = at = np.nonzero(heights > _FREE_CHANGE)
        # Members differ too, and the mean of a small pool keeps some of that.
        variances = self._variances[self._groups[pool], gene]
        errors = 2 * np.sqrt(variances / self._ours[at] / self._sizes[pool])
        lacking = np.minimum(np.log(one[at] / other[at]), heights[at])
        beyond = np.maximum(lacking - _FREE_CHANGE - _ERRORS * errors, 0)
        whole = np.einsum("pg,pg->p", weights, heights) + 1e-12
        return Unmatched(np.bincount(pool, weights[at] * beyond, len(one)), whole)


def _mean(by_pool: np.ndarray, sizes: np.ndarray) -> np.ndarray:
    return np.einsum("p,pg->g", sizes / sizes.sum(), by_pool)
