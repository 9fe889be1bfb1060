"""The design matrix, in the compact form that the kernels solve, and its groups' estimates."""

import copy
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import combinations
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from cellkin._kernels.glm import linear_model
from cellkin._memory import require_memory
from cellkin._parallel import one_blas_thread
from cellkin.normalization.libraries import Floats

Codes = NDArray[np.intp]
Term = Codes | Floats  # a factor's codes 0..k-1, each in use, or numbers of shape (samples, k)

# The kernel gives a variance of 1e16 to what a gene's observed values cannot identify.
_UNKNOWN_VARIANCE = 1e10
# Columns span a range of 1, and the kernel takes one for dependent if it is so within this.
_ROUNDING = 1e-6


class Solution(NamedTuple):
    """A linear model of each gene. The last axis of every field is the genes."""

    fitted: Floats  # for each pattern
    leverage: Floats  # for each pattern, of a sample of weight 1
    effects: Floats  # these three are the fields of Estimates
    own: Floats
    shared: Floats
    residual_squares: Floats
    rank: Floats


@dataclass(frozen=True, eq=False)
class Estimates:
    """Each group's level, up to a constant; their covariance is diag(own) + shared @ shared.T.

    Where the variances are alike for all genes, their last axis has length 1.
    """

    effects: Floats  # (groups, genes)
    own: Floats  # (groups, genes)
    shared: Floats  # (groups, columns, genes)
    weights: Floats  # of each group in the rest

    @cached_property
    def _totals(self) -> list[Floats]:
        weights = self.weights, self.weights**2, self.weights
        parts = zip(weights, (self.effects, self.own, self.shared), strict=True)
        return [np.einsum("g,g...->...", weight, part) for weight, part in parts]

    def contrast(self, a: int, b: int | None) -> tuple[Floats, Floats]:
        """Group a minus group b, or minus the others' weighted mean; and the variance of that."""
        if b is None:
            weight, others = self.weights[a], self.weights.sum() - self.weights[a]
            effect = (self._totals[0] - weight * self.effects[a]) / others
            own = (self._totals[1] - weight**2 * self.own[a]) / others**2
            shared = (self._totals[2] - weight * self.shared[a]) / others
        else:
            effect, own, shared = self.effects[b], self.own[b], self.shared[b]
        variance = self.own[a] + own + ((self.shared[a] - shared) ** 2).sum(0)
        unknown = np.where(variance < _UNKNOWN_VARIANCE, 0, np.nan)
        return self.effects[a] - effect + unknown, variance + unknown


class DesignMatrix:
    """An intercept and some terms, the first of which is the one to be tested.

    Samples with the same row share a pattern. The factor with the most levels is absorbed, and is
    held as each pattern's `level`; the other terms are spelled out in `columns`. Those that depend
    on the rest are left out, which changes no contrast that `can_estimate`.

    In "the rest", against which a group may be tested, the other groups count alike, or `by_size`.
    A first term of one numeric column has two groups: a unit of it (1), and none (0).
    """

    reduced: "DesignMatrix | None" = None  # If set, all that it lacks is tested at once.

    def __init__(self, terms: Sequence[Term], by_size: bool = False) -> None:
        self.terms = terms
        n_samples = len(terms[0])
        levels = [term.max() + 1 if term.ndim == 1 else 0 for term in terms]
        absorbed = int(np.argmax(levels)) if any(levels) else None
        level: np.ndarray = np.zeros(n_samples, np.intp) if absorbed is None else terms[absorbed]
        self.n_levels = int(level.max()) + 1

        pattern = np.zeros(n_samples, np.intp)
        for term in terms:
            codes = term if term.ndim == 1 else np.unique(term, False, True, axis=0)[1].ravel()
            _, first, pattern = np.unique(pattern * n_samples + codes, True, True)
        self.pattern, self.level = pattern, level[first]
        self.order = np.argsort(pattern, kind="stable")
        self.replicates = np.bincount(pattern)
        self.starts = np.append(0, np.cumsum(self.replicates))
        spelled = [_columns(term[first]) for i, term in enumerate(terms) if i != absorbed]
        self.columns = np.ascontiguousarray(np.hstack([np.empty((len(first), 0)), *spelled]))

        # A row of the design for each group, alike in the other terms.
        self.absorbs_groups = absorbed == 0
        is_slope = terms[0].shape[1:] == (1,)
        groups = np.arange(2 if is_slope else levels[0])
        self.groups = np.full(n_samples, -1) if is_slope else terms[0]  # of each sample
        self.group_level = groups if self.absorbs_groups else np.zeros_like(groups)
        self.group_columns = np.zeros((len(groups), self.columns.shape[1]))
        if not self.absorbs_groups:
            self.group_columns[groups[1:], groups[:-1]] = 1

        self.n_samples, self.n_groups = n_samples, len(groups)
        self.weights = np.bincount(terms[0]).astype(np.float64) if by_size else np.ones(len(groups))
        self._undetermined = np.empty((len(groups), 0))
        if self.columns.size and self.solve(np.zeros((n_samples, 1))).rank[0] < self.n_coefficients:
            self._drop_dependent_columns()
        self.residual_df = n_samples - self.n_coefficients
        self.is_one_way = len(first) == self.n_coefficients  # each pattern has a free mean

    @property
    def n_coefficients(self) -> int:
        return self.n_levels + self.columns.shape[1]

    @cached_property
    def of_patterns(self) -> "DesignMatrix":
        """For `solve` alone: the design with one sample of each pattern."""
        design = copy.copy(self)
        design.starts = np.arange(len(self.level) + 1)
        design.order = design.pattern = design.starts[:-1]
        return design

    def _centres_and_products(self) -> tuple[Floats, Floats]:
        """Each level's mean of the columns, and the products of the columns less those."""
        centres = np.zeros((self.n_levels, self.columns.shape[1]))
        np.add.at(centres, self.level, self.columns * self.replicates[:, None])
        centres /= np.bincount(self.level, self.replicates)[:, None]
        centred = self.columns - centres[self.level]
        return centres, np.einsum("pi,pj->ij", centred * self.replicates[:, None], centred)

    def _drop_dependent_columns(self) -> None:
        """By Gaussian elimination, which takes the groups' rows along.

        What is left of those rows in a dependent column is a part of each group's level that the
        data cannot determine. An estimable contrast is one in which it cancels.
        """
        centres, products = self._centres_and_products()
        rows = np.vstack([products, self.group_columns - centres[self.group_level]])
        least = _ROUNDING**2 * (self.columns**2 * self.replicates[:, None]).sum(axis=0)
        for k in range(len(least)):
            if rows[k, k] > least[k]:
                rows[k + 1 :, k + 1 :] -= np.outer(rows[k + 1 :, k], rows[k, k + 1 :] / rows[k, k])
        free = rows.diagonal() > least
        self._undetermined = rows[len(free) :, ~free]
        self.columns = self.columns.compress(free, axis=1)
        self.group_columns = self.group_columns.compress(free, axis=1)

    def solve(self, values: Floats, weights: Floats | None = None) -> Solution:
        """Least squares for each column of the (samples, genes) values. Weights may be zero."""
        solution = Solution(*linear_model.fit(self, values, weights))
        if not self.absorbs_groups:
            solution.own[:] = 0  # All groups are then in one level, whose error cancels.
        return solution

    def estimates(self, effects: Floats, own: Floats, shared: Floats) -> Estimates:
        return Estimates(effects, own, shared, self.weights)

    def _rest(self, a: int) -> Floats:
        """Each group's share of the rest of group a."""
        weights = self.weights * (np.arange(self.n_groups) != a)
        return weights / weights.sum()

    def gain_over_reduced(self, values: Floats, weights: Floats | None, full: Solution) -> Floats:
        """(2, genes): the fall in the residual squares, and the coefficients that bring it.

        Without a reduced design it has no rows.
        """
        if self.reduced is None:
            return np.empty((0, values.shape[1]))
        null = self.reduced.solve(values, weights)
        fall = np.maximum(null.residual_squares - full.residual_squares, 0)
        return np.array([fall, full.rank - null.rank])

    def loadings(self, a: int, b: int | None) -> Floats:
        """A number for each pattern; their product with any fitted values is the contrast."""
        unit = np.eye(self.n_groups)
        contrast = unit[a] - (self._rest(a) if b is None else unit[b])
        centres, products = self._centres_and_products()
        of_levels = np.bincount(self.group_level, contrast, self.n_levels)
        of_columns = np.einsum("g,gk->k", contrast, self.group_columns - centres[self.group_level])
        with one_blas_thread():
            slopes = np.linalg.solve(products, of_columns)
        within = np.einsum("pk,k->p", self.columns - centres[self.level], slopes)
        between = of_levels / np.bincount(self.level, self.replicates)
        return self.replicates * (between[self.level] + within)

    def can_estimate(self, a: int, b: int | None) -> bool:
        """Whether the other terms let group a be compared with b, or with the rest."""
        rows = self._undetermined
        other = np.einsum("g,gk->k", self._rest(a), rows) if b is None else rows[b]
        return bool((np.abs(rows[a] - other) < _ROUNDING).all())

    def can_estimate_all(self) -> bool:
        return bool((np.ptp(self._undetermined, axis=0) < _ROUNDING).all())

    def some_estimable_pair(self) -> tuple[int, int] | None:
        pairs = combinations(range(self.n_groups), 2)
        return next((pair for pair in pairs if self.can_estimate(*pair)), None)

    def without_contrast(self, a: int, b: int | None) -> "DesignMatrix":
        """The design in which group a equals group b, or the rest."""
        if self.terms[0].ndim == 2:
            return DesignMatrix(self.terms[1:])
        groups = self.terms[0].astype(np.intp)
        if b is not None:
            merged = np.unique(np.where(groups == a, b, groups), return_inverse=True)[1]
            return DesignMatrix([merged, *self.terms[1:]])
        basis = np.delete(np.eye(self.n_groups), a, axis=1)[:, 1:]
        basis[a] = np.delete(self._rest(a), a)[1:]
        return DesignMatrix([basis[groups], *self.terms[1:]])

    def require_room(self, n_genes: int) -> None:
        """Refuse a design whose estimates and table would not fit."""
        size = 16 * self.n_groups * (8 + self.columns.shape[1]) * n_genes
        job = f"A model of {self.n_groups:,} groups and {self.n_coefficients:,} coefficients"
        require_memory(size, job, "Use fewer groups, covariates or genes.")


def _columns(term: Term) -> Floats:
    if term.ndim == 2:
        return term.astype(np.float64)
    return (term[:, None] == np.arange(1, term.max() + 1)).astype(np.float64)
