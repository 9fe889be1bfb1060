"""The silhouette score: by Spearman correlation, as a member of each group in turn."""

from dataclasses import dataclass, replace
from typing import ClassVar, Self

import numpy as np

from cellkin.scores.model import Model
from cellkin.scores.samples import Members, Samples
from cellkin.scores.silhouette_sums import means_of_others, silhouettes_in_each_group

_ROUNDING = 1e-12


@dataclass(frozen=True, eq=False)
class CorrelationModel(Model):
    """`sums` adds up the members' ranks, each row centred and of unit length."""

    AXES: ClassVar = {"sizes": "k", "sums": "kg"}
    sizes: np.ndarray
    sums: np.ndarray

    @classmethod
    def fit(cls, members: Members, genes: np.ndarray) -> Self:
        sums = members.moments(members.samples.ranks(genes))[0]
        return cls(members.sizes, sums - sums.mean(axis=1, keepdims=True))

    def score(self, samples: Samples, genes: np.ndarray, codes: np.ndarray) -> np.ndarray:
        # The sums are centred, so the rows need not be. A member's distance to itself is zero.
        def task(correlations: np.ndarray, squares: np.ndarray, codes: np.ndarray) -> np.ndarray:
            distances = means_of_others(sizes - correlations, codes, sizes)
            distances[distances < _ROUNDING] = 0
            distances[squares == 0] = np.nan
            return (silhouettes_in_each_group(distances) + 1) / 2

        sizes = self.sizes
        return samples.ranks(genes).stack_products(self.sums.T, np.ones(len(genes)), task, codes)

    def on_genes(self, present: np.ndarray) -> Self:
        # The members cannot be ranked again, so each sum keeps its direction on the genes that
        # are left, and its length, which says how alike the members are.
        sums = self.sums.compress(present, axis=1)
        sums -= sums.mean(axis=1, keepdims=True)
        before, after = (np.linalg.norm(one, axis=1, keepdims=True) for one in (self.sums, sums))
        return replace(self, sums=sums * before / np.where(after > 0, after, 1))
