"""What every method's fit offers: the test of any contrast, and the table that users get."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy import special

from cellkin._experiment.labels import Labels
from cellkin._parallel import map_blocks
from cellkin.differential.design import Codes
from cellkin.errors import InputError, parameter
from cellkin.normalization.libraries import Floats

SMALLEST_P = 1e-300


class Test(NamedTuple):
    """One value a gene; NaN where there is none."""

    log2_fold_change: Floats
    standard_error: Floats
    statistic: Floats
    pvalue: Floats
    padj: Floats


def signed_strength(change: Floats, statistic: Floats, pvalue: Floats) -> Floats:
    """What ranks the tests, with the sign of the change. P-values underflow, so statistics do it.

    The exact test has no statistic. A gene that was not tested gets 0.
    """
    if np.isnan(statistic).all():
        statistic = -np.log10(np.maximum(pvalue, SMALLEST_P))
    return np.copysign(np.nan_to_num(statistic), change)


def chi_square_tail(statistic: Floats, df: int) -> Floats:
    return special.erfc(np.sqrt(statistic / 2)) if df == 1 else special.chdtrc(df, statistic)


def spread(values: np.ndarray, genes: np.ndarray, others: float = np.nan) -> Floats:
    """Put the values of some genes, a mask, in their places among all."""
    result = np.full(len(genes), others, np.float64)
    result[genes] = values
    return result


def contrast_codes(labels: Labels, contrast: Any) -> tuple[int, int]:
    if not pd.api.types.is_list_like(contrast, allow_sets=False) or len(contrast) != 2:
        raise InputError(
            parameter("contrast") + f" must be two groups, (test, reference); got {contrast!r}."
        )
    test, reference = map(labels.code_of, contrast)
    if test == reference:
        raise InputError(
            parameter("contrast") + f" must be two different groups; got {contrast!r}."
        )
    return test, reference


def groups_to_compare(labels: Labels) -> Codes:
    """The codes of the levels that have rows; an error unless there are two."""
    groups = np.flatnonzero(labels.sizes)
    if len(groups) < 2:
        found = f"only {str(labels.levels[groups[0]])!r}" if len(groups) else "none"
        raise InputError(
            f"A test needs two or more groups, but {labels.name} has {found}.", parameter="groups"
        )
    return groups


class DifferentialFit(ABC):
    """A model of every gene. Its groups are the codes `groups` among the names `levels`."""

    def __init__(self, levels: pd.Index, groups: Codes, base_mean: Floats) -> None:
        self.levels, self.groups, self.base_mean = levels, groups, base_mean
        self._pair_test: dict[tuple[int, int], Test] = {}

    @abstractmethod
    def _test(self, a: int, b: int | None) -> Test:
        """As `test`, but with positions in `groups`."""

    def test(self, a: int, b: int | None = None) -> Test:
        """Group a against group b, or against the rest."""
        position = self.groups.tolist().index
        if len(self.groups) > 2:
            return self._test(position(a), None if b is None else position(b))
        # With two groups, a profile's selection, heat map and table all ask for the same test.
        pair = position(a), 1 - position(a)
        if pair not in self._pair_test:
            self._pair_test[pair] = self._test(*pair)
        return self._pair_test[pair]

    def significant(self, a: int, b: int, alpha: float) -> tuple[np.ndarray, Floats, Floats]:
        """The genes with a padj below `alpha`, their log2 fold changes, and keys for lexsort."""
        change, _, statistic, pvalue, padj = self.test(a, b)
        genes = np.flatnonzero(padj < alpha)
        return (
            genes,
            change[genes],
            np.array([-np.nan_to_num(abs(statistic[genes])), pvalue[genes]]),
        )

    def strengths(self, contrast: tuple[int, int] | None = None) -> Floats:
        """The `signed_strength` of the rows of `table`, as (comparisons, genes)."""
        pair = self._pair(contrast)
        tests = self._each_against_rest() if pair is None else [self.test(*pair)]
        return np.array([signed_strength(t.log2_fold_change, t.statistic, t.pvalue) for t in tests])

    def _pair(self, contrast: tuple[int, int] | None) -> tuple[int, int] | None:
        two = contrast is None and len(self.groups) == 2
        return (self.groups[1], self.groups[0]) if two else contrast

    def _comparisons(self, contrast: tuple[int, int] | None) -> list[tuple[int, int | None]]:
        """Those of `table`, as positions in `groups`."""
        if (pair := self._pair(contrast)) is None:
            return [(a, None) for a in range(len(self.groups))]
        return [tuple(self.groups.searchsorted(pair))]

    def _each_against_rest(self) -> list[Test]:
        return map_blocks(lambda position, _: self._test(position, None), len(self.groups), 1)

    def table(self, gene_names: pd.Index, contrast: tuple[int, int] | None = None) -> pd.DataFrame:
        """One pair of groups; by default the second of two, or each of more against the rest."""
        contrast, index = self._pair(contrast), gene_names.rename("gene")
        if contrast is None:
            tested, reference = self.levels[self.groups], pd.Index(["rest"])
            tests = self._each_against_rest()
            index = product_index(tested, index)
        else:
            tested, reference = (self.levels[[code]] for code in contrast)
            tests = [self.test(*contrast)]
        columns = {"baseMean": np.tile(self.base_mean, len(tests))}
        for field, name in enumerate(("log2FoldChange", "lfcSE", "stat", "pvalue", "padj")):
            columns[name] = np.concatenate([test[field] for test in tests])
        for name, names in (("test", tested), ("reference", reference)):
            codes = np.repeat(np.arange(len(names)), len(index) // len(names))
            columns[name] = pd.Categorical.from_codes(codes, names, validate=False)
        return pd.DataFrame(columns, index, copy=False)


class PartlyAdjustedFit(DifferentialFit):
    """The `adjusted` fit for the contrasts that its design can estimate, else the `plain` one."""

    def __init__(
        self,
        can_estimate: Callable[[int, int | None], bool],
        adjusted: DifferentialFit,
        plain: DifferentialFit,
    ) -> None:
        super().__init__(adjusted.levels, adjusted.groups, adjusted.base_mean)
        self.can_estimate, self.adjusted, self.plain = can_estimate, adjusted, plain

    def _test(self, a: int, b: int | None) -> Test:
        return (self.adjusted if self.can_estimate(a, b) else self.plain)._test(a, b)


def product_index(groups: pd.Index, genes: pd.Index) -> pd.MultiIndex:
    # Levels in the order of the rows: pandas then takes the index for sorted, and looks up fast.
    gene_codes, distinct = genes.factorize()
    codes = [np.repeat(np.arange(len(groups)), len(genes)), np.tile(gene_codes, len(groups))]
    return pd.MultiIndex([groups, distinct], codes, names=["group", "gene"], verify_integrity=False)
