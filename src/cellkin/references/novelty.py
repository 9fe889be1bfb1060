"""How strongly a query's samples suggest a type that the reference lacks.

Another protocol or condition adds genes to a type, or dims them all alike. Another *type* swaps
them: it has lost genes that set its best group apart in the reference, and is set apart in the
query by genes that the group lacks. Novelty is the mean of those two losses and gains, as shares.
"""

from dataclasses import replace

import numpy as np

from cellkin.references.pools import Pools, first_pools, refined
from cellkin.references.profiles import Query
from cellkin.references.swaps import LEAST_LEVEL, Swaps, robust_shares

# Above this, a sample is unknown. Between studies, some 3% of the cells of known types are.
MAX_NOVELTY = 0.15
_CELLS_PER_POOL, _FEWEST_POOLS, _POOLS_PER_GROUP, _MOST_BULK_POOLS = 10, 24, 2, 500
# The most of a pool's novelty that the fit of other pools can put down to the study.
_MOST_EXCUSED = 0.15
# A query with less variety is of one type. No other shows the study's effect, so this is assumed.
_ONE_TYPE, _ASSUMED_EFFECT = 0.3, _MOST_EXCUSED / 2


def novelty(
    query: Query,
    evidence: np.ndarray,
    best: np.ndarray,
    batches: np.ndarray,
    is_bulk: bool,
    seed: int,
) -> np.ndarray:
    """For each row, from 0 to 1; NaN if it has no `best` group. Each batch is judged by itself."""
    result, everyone = np.full(len(best), np.nan), query.samples.roots
    most = _MOST_BULK_POOLS if is_bulk else max(_FEWEST_POOLS, _POOLS_PER_GROUP * evidence.shape[1])
    known = robust_shares(query.levels.roots, query.levels.count_shares)
    for batch in np.unique(batches[best >= 0]):
        rows, roots = np.flatnonzero((batches == batch) & (best >= 0)), everyone
        if len(rows) < len(best):
            roots = replace(roots, matrix=roots.matrix.part(rows), scale=np.take(roots.scale, rows))  # type: ignore[arg-type]
        count_shares = query.count_shares[rows]
        # A pool of several types would look like none of them, so few cells get smaller pools.
        n_pools = len(rows) // (1 if is_bulk else _CELLS_PER_POOL)
        n_pools = min(max(n_pools, len(np.unique(best[rows]))), most)
        pools = Pools.of(roots, first_pools(evidence[rows], n_pools, seed), count_shares)

        genes = _abundant(known, pools)
        roots, pools = roots.take(genes), replace(pools, roots=pools.roots[:, genes])
        if (codes := refined(pools, roots)) is not pools.codes:
            pools = Pools.of(roots, codes, count_shares)

        votes = np.zeros((len(pools.sizes), evidence.shape[1]))
        np.add.at(votes, (pools.codes, best[rows]), 1)
        groups = votes.argmax(axis=1)
        swaps = Swaps(pools, groups, known[:, genes], query.levels, genes)
        novel = swaps.by_contrast()
        novel -= _usual(novel, groups)
        if swaps.variety() < _ONE_TYPE:
            novel = np.maximum(novel, swaps.as_one_type() - _ASSUMED_EFFECT)
        result[rows] = np.maximum(novel, 0)[pools.codes]
    return result


def _abundant(known: np.ndarray, pools: Pools) -> np.ndarray:
    noise = pools.count_shares[:, None]
    bar = np.sqrt((np.hypot(noise, 2 * LEAST_LEVEL) - noise) / 2)  # the root of that level
    return np.flatnonzero((known.max(axis=0) > LEAST_LEVEL) | (pools.roots > bar).any(axis=0))


def _usual(swaps: np.ndarray, groups: np.ndarray) -> np.ndarray:
    """What the change of study alone brings: as much as in the best pool of a typical group.

    If another pool fits the pool's own group better still, that one shows it.
    """
    best = np.full(groups.max() + 1, np.inf)
    np.minimum.at(best, groups, swaps)
    typical = np.median(best[np.isfinite(best)])
    # Past what studies differ by, the query is rather of another tissue, and the excuse fades.
    return np.minimum(best[groups], max(min(typical, 2 * _MOST_EXCUSED - typical), 0))
