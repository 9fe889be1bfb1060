"""What the genes that a query lacks say about it.

A gene may be absent because of a panel or of its name, which says nothing. Or it was filtered out
as unexpressed, and then it is a marker that the samples do not have. Only a filter spares the genes
that all groups express, so their share of absences is that of the other causes.
"""

import numpy as np

from cellkin._parallel import stack_blocks

# No filter of unexpressed genes removes one with this share of the RNA.
_EXPRESSED = 5e-5
# A gene's highest level over its background: at most the first if it is common to all groups, and
# at least the second if it is a marker.
_COMMON, _SPECIFIC = 3, 10
_ERRORS, _FEWEST_GENES = 2, 40
_BLOCK_VALUES = 1 << 18


def background(types: np.ndarray) -> np.ndarray:
    """Each gene's lower quartile: related types share markers, and may be the majority."""
    return np.sort(types, axis=0)[len(types) // 4]


def filtered_markers(shares: np.ndarray, found: np.ndarray, mixtures: np.ndarray) -> np.ndarray:
    """For each mixture (rows, groups) of the groups, the share of its markers that a filter took.

    `shares` (groups, genes) has all the reference's genes, of which the query's are `found`.
    """
    expressed = shares.max(axis=0) > _EXPRESSED
    shares, absent = shares[:, expressed], ~found[expressed]
    highest, usual = shares.max(axis=0), background(shares)
    common, specific = highest < _COMMON * usual, highest > _SPECIFIC * usual
    if common.sum() < _FEWEST_GENES or not absent[specific].any():
        return np.zeros(len(mixtures))
    chance, markers, absent = absent[common].mean(), shares[:, specific], absent[specific]

    def of_block(start: int, stop: int) -> np.ndarray:
        some = mixtures[start:stop]
        levels = np.einsum("nk,kg->ng", some / (some.sum(axis=1)[:, None] + 1e-300), markers)
        # The higher a marker should be, the more its absence says.
        weights = np.log(np.maximum(levels / _EXPRESSED, 1))
        error = np.sqrt(chance * (1 - chance) * np.square(weights).sum(axis=1))
        excess = np.maximum((weights * (absent - chance)).sum(axis=1) - _ERRORS * error, 0)
        # A panel lacks the common genes too, and may have been chosen for anything.
        return (1 - chance) * excess / np.maximum(weights.sum(axis=1), _FEWEST_GENES)

    return stack_blocks(of_block, len(mixtures), max(_BLOCK_VALUES // len(absent), 1))
