"""A formula's model matrix on some samples, its compact design, and why one cannot be fitted."""

import math
from itertools import product
from typing import NamedTuple

import numpy as np
import pandas as pd

from cellkin._experiment.labels import Labels
from cellkin._matrix import Matrix
from cellkin.differential.design import DesignMatrix, Term
from cellkin.differential.formula_syntax import ParsedFormula
from cellkin.errors import InputError, Text, option, parameter
from cellkin.normalization.aggregation import combinations
from cellkin.normalization.libraries import Floats

_MOST_COEFFICIENTS = 2000
_FORMULA = parameter("formula")


class ModelMatrix(NamedTuple):
    """Without the intercept, which every design has."""

    values: Floats  # (samples, coefficients)
    names: list[str]
    terms: list[tuple[str, ...]]  # of each coefficient


class SampleTable:
    """The columns that a formula names: floats or categories, and complete."""

    def __init__(self, matrix: Matrix, table: pd.DataFrame) -> None:
        self.table, self.labels = table.copy(), {}
        for name, column in table.items():
            is_labels = isinstance(column.dtype, pd.CategoricalDtype)
            missing = column.isna() if is_labels else ~np.isfinite(column)
            if missing.any():
                sample = matrix.row_label(int(missing.argmax()))
                raise InputError(
                    f"The column {name!r} has no value for sample {sample}.",
                    "Fill it in, or leave that sample out.",
                    parameter="formula",
                )
            if is_labels:
                self.table[name] = column = column.cat.remove_unused_categories()
                codes = column.cat.codes.to_numpy(np.intp)
                self.labels[name] = Labels(codes, column.cat.categories, name)

    def model_matrix(self, parsed: ParsedFormula) -> ModelMatrix:
        from formulaic import SimpleFormula
        from formulaic.parser.types import Factor
        from formulaic.parser.types import Term as FormulaTerm

        widths = {
            term: math.prod(len(self.labels[n].levels) for n in term if n in self.labels)
            for term in parsed.terms
        }
        if sum(widths.values()) > _MOST_COEFFICIENTS:
            widest = max(widths, key=widths.__getitem__)
            raise InputError(
                _FORMULA + f" has over {_MOST_COEFFICIENTS:,} coefficients, of which "
                f"{widths[widest]:,} are for the term {_named(widest)}.",
                "Leave that term out, or give its columns fewer distinct labels.",
            )
        intercept = FormulaTerm([Factor("1", eval_method="literal")])
        formula = SimpleFormula([intercept] * (not parsed.has_intercept) + [*parsed.formula])
        found = formula.get_model_matrix(self.table, context={}, output="numpy", na_action="ignore")
        spec = found.model_spec
        terms = [
            tuple(factor.expr for factor in term.factors)
            for term, positions in spec.term_indices.items()
            for _ in positions
        ]
        if len(terms) == 1:
            raise InputError("Each column of " + _FORMULA + " is the same in every sample.")
        return ModelMatrix(np.array(found, np.float64)[:, 1:], [*spec.column_names[1:]], terms[1:])

    def terms_that_span(self, values: Floats) -> list[Term]:
        """These columns and an intercept, with the largest factor among them ready to absorb."""
        columns = _rescaled(values[:, np.ptp(values, axis=0) > 0])
        terms: list[Term] = [np.zeros(len(values), np.intp), columns]
        if not columns.size:
            return terms[:1]
        rank = DesignMatrix(terms).n_coefficients
        for labels in sorted(self.labels.values(), key=lambda labels: -len(labels.levels)):
            if DesignMatrix([labels.codes, columns]).n_coefficients == rank:
                return [labels.codes, columns]
        return terms

    def design(self, values: Floats, weights: Floats) -> tuple[DesignMatrix, float]:
        """The same model, with the weighted sum of the coefficients as the slope of its first term.

        That term is rescaled; the number returned is what it was divided by.
        """
        pivot = int(np.abs(weights).argmax())
        tested = values[:, [pivot]] * weights[pivot]  # The weights are 0, 1 or -1.
        others = np.delete(values - tested * weights, pivot, axis=1)
        design = DesignMatrix([_rescaled(tested), *self.terms_that_span(others)])
        return design, float(np.ptp(tested))


def _rescaled(columns: Floats) -> Floats:
    spans = np.ptp(columns, axis=0)
    return (columns - columns.min(axis=0)) / np.where(spans > 0, spans, 1)


def _named(term: tuple[str, ...]) -> str:
    return repr(":".join(term))


def unfit(
    samples: SampleTable,
    model: ModelMatrix,
    weights: Floats,
    tested: tuple[str, ...],
    design: DesignMatrix,
) -> InputError:
    """The error for a `design` that leaves no replicates, or cannot estimate its contrast."""
    if not design.can_estimate(1, 0) and (absent := _absent_combination(samples, tested)):
        return InputError(
            f"The term {_named(tested)} cannot be estimated: no sample has {absent}.",
            "Compare other labels with " + parameter("contrast") + ".",
            "Or join its columns into one, and compare two of the combinations that exist.",
            parameter="formula",
        )

    def fits_without(term: tuple[str, ...]) -> bool:
        kept = [other == tested or not set(term) <= set(other) for other in model.terms]
        smaller = samples.design(model.values[:, kept], weights[kept])[0]
        return smaller.can_estimate(1, 0) and smaller.residual_df > 0

    others = [term for term in dict.fromkeys(model.terms[::-1]) if not set(term) <= set(tested)]
    culprit = next(filter(fits_without, others), None)
    remedies: list[str | Text] = []
    if design.can_estimate(1, 0):
        problem = (
            f"With the term {_named(culprit or tested)}, the model has {design.n_coefficients} "
            f"coefficients for {design.n_samples} samples, which leaves no replicates."
        )
    elif culprit is None:
        problem = f"The term {_named(tested)} is constant, or confounded with the other terms."
    else:
        problem = (
            f"The term {_named(tested)} is confounded with {_named(culprit)}: "
            "their effects cannot be told apart."
        )
        if _repeats_within(samples, culprit, tested):
            # Dropping it alone would count the samples of one patient as independent.
            return InputError(
                problem + f" Each {culprit[0]} has only one {':'.join(tested)}.",
                "Add up the samples of each with " + option("replicate", culprit[0])
                + f", and leave {culprit[0]!r} out of " + _FORMULA + ".",
                f"If {culprit[0]!r} is a batch, no analysis can separate the two.",
                parameter="formula",
            )  # fmt: skip
        if _repeats_within(samples, tested, culprit):
            remedies.append(
                f"If {_named(culprit)} is what you want to test, name it with "
                + parameter("contrast") + "."
            )  # fmt: skip
    if not design.can_estimate(1, 0) and (pair := _estimable_pair(samples, model, tested)):
        remedies.insert(
            0,
            "Set " + parameter("contrast") + f" to {tested[0]!r} and two of its labels that can be "
            f"compared, such as {pair[0]!r} and {pair[1]!r}.",
        )  # fmt: skip
    if culprit:
        remedies.append(f"Leave {_named(culprit)} out of " + _FORMULA + ".")
    else:
        remedies.append("Add samples, or adjust for fewer columns.")
    return InputError(problem, *remedies, parameter="formula")


def _estimable_pair(samples: SampleTable, model: ModelMatrix, term: tuple[str, ...]) -> list[str]:
    if len(term) > 1 or term[0] not in samples.labels:
        return []
    labels, others = samples.labels[term[0]], [other != term for other in model.terms]
    design = DesignMatrix([labels.codes, *samples.terms_that_span(model.values[:, others])])
    pair = design.some_estimable_pair() if design.residual_df > 0 else None
    return [str(labels.levels[code]) for code in pair or ()]


def _absent_combination(samples: SampleTable, term: tuple[str, ...]) -> str:
    labels = [samples.labels[name] for name in term if name in samples.labels]
    present = set(zip(*(one.codes.tolist() for one in labels), strict=True))
    for codes in product(*(range(len(one.levels)) for one in labels)):
        if labels and codes not in present:
            pairs = zip(labels, codes, strict=True)
            return " and ".join(f"{one.name} {str(one.levels[code])!r}" for one, code in pairs)
    return ""


def _repeats_within(samples: SampleTable, unit: tuple[str, ...], tested: tuple[str, ...]) -> bool:
    """Whether `unit` is a column, such as the patient, with several labels for each tested one."""
    if len(unit) > 1 or not {*unit, *tested} <= set(samples.labels):
        return False
    units, groups = samples.labels[unit[0]], [samples.labels[name].codes for name in tested]
    n_units, n_groups = len(units.levels), len(combinations(groups)[1])
    return len(combinations([units.codes, *groups])[1]) == n_units > n_groups and (
        n_units < len(units.codes)
    )
