"""From a formula and a contrast to a design whose first term is what the contrast tests."""

import re
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from cellkin._arguments import listed
from cellkin._experiment.labels import as_labels
from cellkin._experiment.quantities import is_quantity, warn_of_a_guess
from cellkin._matrix import Matrix
from cellkin.differential.design import DesignMatrix
from cellkin.differential.fit import contrast_codes
from cellkin.differential.formula_syntax import ParsedFormula, parse_formula
from cellkin.differential.model_matrix import ModelMatrix, SampleTable, unfit
from cellkin.errors import InputError, parameter
from cellkin.normalization.libraries import Floats

Pair = tuple[str, Any, Any]  # a column, its test label and its reference label


class Hypothesis(NamedTuple):
    design: DesignMatrix
    levels: pd.Index  # what the table calls the reference and the test
    unit: float  # of the design's tested column, in the coefficient's own units
    coefficients: list[str]
    pair: Pair | None
    measured_at: dict[str, Any]


@dataclass(frozen=True, eq=False)
class FormulaModel:
    """What the caller asked, checked as far as it can be without the samples."""

    full: ParsedFormula
    reduced: ParsedFormula | None
    contrast: Any

    @classmethod
    def parse(cls, formula: object, reduced: object, contrast: Any) -> "FormulaModel":
        full = parse_formula(formula, "formula")
        smaller = None if reduced is None else parse_formula(reduced, "reduced")
        if not full.terms:
            raise InputError(
                parameter("formula") + " names no column, so there is nothing to test."
            )
        if not (contrast is None or isinstance(contrast, str)):
            contrast = tuple(contrast) if pd.api.types.is_list_like(contrast, False) else ()
            if len(contrast) != 3:
                raise InputError(
                    "With a formula, " + parameter("contrast") + " must be the name of a "
                    "coefficient, or three values: a column, the test and the reference."
                )
        if not full.has_intercept and not isinstance(contrast, tuple):
            raise InputError(
                parameter("formula")
                + " has no intercept, so its coefficients are not differences.",
                "Name a column and two of its labels with " + parameter("contrast") + ".",
                "Or take the 0 or -1 out of the formula.",
            )
        if smaller and (extra := [t for t in smaller.terms if set(t) not in map(set, full.terms)]):
            raise InputError(
                parameter("reduced") + f" has the term {':'.join(extra[0])!r}, which the full "
                "formula lacks. It must be that formula less some terms."
            )
        return cls(full, smaller, contrast)

    def typed(self, table: pd.DataFrame) -> pd.DataFrame:
        """The columns, as floats if they are quantities, and else as categories."""
        matrix, columns = Matrix(np.empty((len(table), 0))), {}
        forced = self.full.as_labels | (self.reduced.as_labels if self.reduced else set())
        for name, column in table.items():
            if name not in forced:
                warn_of_a_guess(column, stacklevel=3)
            if name not in forced and is_quantity(column):
                columns[name] = column.to_numpy(np.float64, na_value=np.nan)
            else:
                labels = as_labels(matrix, column)
                columns[name] = labels.categorical()
                if name in self.full.references:
                    first = labels.code_of(self.full.references[name])
                    order = np.argsort(np.arange(len(labels.levels)) != first, kind="stable")
                    columns[name] = columns[name].reorder_categories(labels.levels[order])
        return pd.DataFrame(columns)

    def hypothesis(self, matrix: Matrix, table: pd.DataFrame) -> Hypothesis:
        """For the rows of the matrix, whose columns are as from `typed`."""
        samples = SampleTable(matrix, table)
        model = samples.model_matrix(self.full)
        position, pair = self._tested(samples, model)
        weights, groups = np.zeros(len(model.names)), np.full(len(table), -1)
        if pair is None:
            term, levels = model.terms[position], ["zero", model.names[position]]
            weights[position] = 1
        else:
            term, labels, levels = (pair[0],), samples.labels[pair[0]], [pair[2], pair[1]]
            for group, code in enumerate(map(labels.code_of, levels)):
                groups[labels.codes == code] = group
                if code:  # The first level has no coefficient.
                    weights[model.terms.index(term) + code - 1] = 1 if group else -1
        design, unit = samples.design(model.values, weights)
        design.groups = groups
        if not design.can_estimate(1, 0) or design.residual_df < 1:
            raise unfit(samples, model, weights, term, design)
        if self.reduced:
            smaller = _reduced_columns(samples, model, self.reduced)
            design.reduced = DesignMatrix(samples.terms_that_span(smaller))
            if design.reduced.residual_df <= design.residual_df:
                raise InputError(
                    parameter("reduced") + " fits all that the full formula does, so there is "
                    "nothing to test.",
                    "Leave out of it the terms to test, their interactions, and any terms that are "
                    "confounded with them.",
                )
        place = self._measured_at(samples, term)
        return Hypothesis(design, pd.Index(levels), unit, model.names, pair, place)

    def _measured_at(self, samples: SampleTable, term: tuple[str, ...]) -> dict[str, Any]:
        """The first label, or zero, of each other column that the term interacts with."""
        partners = [n for other in self.full.terms if set(term) < set(other) for n in other]
        return {
            name: samples.labels[name].levels.tolist()[0] if name in samples.labels else 0
            for name in partners
            if name not in term
        }

    def resolved(self, matrix: Matrix, table: pd.DataFrame) -> tuple[Any, tuple]:
        """The contrast, spelled out, and each (column, label) on which its meaning depends."""
        samples = SampleTable(matrix, table)
        model = samples.model_matrix(self.full)
        position, pair = self._tested(samples, model)
        term = (pair[0],) if pair else model.terms[position]
        needed = [(pair[0], level) for level in pair[1:]] if pair else []
        # An interaction is also a difference from the first labels of its own columns.
        partners = {*self._measured_at(samples, term), *(() if pair else term)}
        needed += [(n, one.levels[0]) for n, one in samples.labels.items() if n in partners]
        return pair or model.names[position], tuple(needed)

    def _tested(self, samples: SampleTable, model: ModelMatrix) -> tuple[int, Pair | None]:
        """The coefficient's position; or the two labels, if that is what the contrast compares."""
        if isinstance(self.contrast, tuple):
            return -1, _checked_pair(self.contrast, samples, self.full)
        if pair := _pair_named(self.contrast, samples, self.full):
            return -1, pair
        position = self._position(model)
        term = model.terms[position]
        if len(term) > 1 or term[0] not in samples.labels:
            return position, None
        levels = samples.labels[term[0]].levels
        return position, (term[0], levels[position - model.terms.index(term) + 1], levels[0])

    def _position(self, model: ModelMatrix) -> int:
        """Of the named coefficient; by default the last, of those that `reduced` lacks."""
        names, terms = model.names, model.terms
        if self.contrast is None:
            if not self.reduced and (last := self.full.terms[-1]) not in terms:
                raise InputError(
                    f"The term {':'.join(last)!r} cannot be tested: a column of it has one label.",
                    parameter="formula",
                )
            kept = list(map(set, self.reduced.terms)) if self.reduced else []
            return max((i for i, term in enumerate(terms) if set(term) not in kept), default=0)
        if self.contrast in names:
            return names.index(self.contrast)
        for spellings in (names, [":".join(term) for term in terms]):
            known = list(map(_parts, spellings))
            if known.count(wanted := _parts(self.contrast)) == 1:
                return known.index(wanted)
        dotted = [_plain(name).replace(":", ".") for name in names]  # as DESeq2 has interactions
        if dotted.count(self.contrast) == 1:
            return dotted.index(self.contrast)
        raise InputError(
            parameter("contrast") + f" {self.contrast!r} names no single coefficient. "
            f"They are {listed(names, 30)}."
        )


def _reduced_columns(samples: SampleTable, full: ModelMatrix, reduced: ParsedFormula) -> Floats:
    kept = np.array([set(term) in map(set, reduced.terms) for term in full.terms])
    dropped = {term for term, stays in zip(full.terms, kept, strict=True) if not stays}
    if any(set(term) < set(other) for term in dropped for other in reduced.terms):
        # As in R, an interaction takes over the columns of a margin that is left out.
        return samples.model_matrix(reduced).values
    return full.values[:, kept]


def _plain(name: str) -> str:
    return re.sub(r"\[(T\.)?|[]`\s]", "", name)


def _parts(name: str) -> set[str]:
    """Alike for formulaic's `a[T.x]:b[T.y]` and R's `by:ax`."""
    return set(_plain(name).split(":"))


def _pair_named(name: str | None, samples: SampleTable, formula: ParsedFormula) -> Pair | None:
    """From a name such as DESeq2's `condition_treated_vs_control`."""
    for column, labels in samples.labels.items():
        if name and name.startswith(f"{column}_") and (column,) in formula.terms:
            sides = name.removeprefix(f"{column}_").split("_vs_")
            if len(sides) == 2 and set(sides) <= set(labels.levels.map(str)):
                return _checked_pair((column, *sides), samples, formula)
    return None


def _checked_pair(contrast: tuple[Any, ...], samples: SampleTable, formula: ParsedFormula) -> Pair:
    column, *levels = contrast
    if (column,) not in formula.terms or column not in samples.labels:
        known = [term[0] for term in formula.terms if len(term) == 1 and term[0] in samples.labels]
        raise InputError(
            parameter("contrast") + f" starts with {column!r}, which is not a term of labels in "
            f"the formula. Those are: {listed(known) or 'none'}.",
            "To test a quantity or an interaction, give the name of its coefficient alone.",
        )
    labels = samples.labels[column]
    test, reference = labels.levels[list(contrast_codes(labels, levels))]
    return column, test, reference
