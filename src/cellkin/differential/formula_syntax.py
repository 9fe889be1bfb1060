"""Reading a formula such as "~ batch + genotype * treatment". Nothing in one is ever run."""

import math
import re
from typing import TYPE_CHECKING, NamedTuple

from cellkin.errors import InputError, InputTypeError, parameter

if TYPE_CHECKING:
    from formulaic import SimpleFormula

_NAME = r"`[^`]*`|[\w.]+"
_AS_LABELS = re.compile(rf"(`[^`]*`)|(?<![\w.])(?:C|factor|as\.factor)\(\s*({_NAME})\s*\)")
_RELEVEL = re.compile(
    rf"""(`[^`]*`)|(?<![\w.])relevel\(\s*({_NAME})\s*,\s*(?:ref\s*=\s*)?("[^"]*"|'[^']*')\s*\)"""
)
_OPERATOR = re.compile(r"%in%|[\s~+\-*/:^()]")
_LONGEST, _MOST_TERMS = 2000, 2000


class ParsedFormula(NamedTuple):
    formula: "SimpleFormula"
    terms: list[tuple[str, ...]]  # the columns of each, without the intercept
    has_intercept: bool
    as_labels: set[str]  # the columns written as factor(name) or C(name)
    references: dict[str, str]  # from relevel(name, "label")

    @property
    def columns(self) -> list[str]:
        return list(dict.fromkeys(name for term in self.terms for name in term))


def parse_formula(text: object, argument: str) -> ParsedFormula:
    """Only names of columns and operators reach formulaic, which would evaluate anything else."""
    from formulaic import Formula, SimpleFormula
    from formulaic.errors import FormulaicError

    subject = parameter(argument)
    if not isinstance(text, str):
        raise InputTypeError(subject + f' must be text, such as "~ batch + group"; got {text!r}.')
    if len(text) > _LONGEST:
        raise InputError(subject + f" is longer than {_LONGEST:,} characters.")
    as_labels = {name.strip("`") for _, name in _AS_LABELS.findall(text) if name}
    text = _AS_LABELS.sub(lambda match: match[1] or f" {match[2]} ", text)
    references = {name.strip("`"): label[1:-1] for _, name, label in _RELEVEL.findall(text) if name}
    text = _RELEVEL.sub(lambda match: match[1] or f" {match[2]} ", text)
    outline = re.sub(r"`[^`]*`", "x", text)
    if odd := re.search(r"[\w.]+\s*\(", outline) or re.search(
        r"[^\w.]", _OPERATOR.sub("", outline)
    ):
        raise InputError(
            subject + f" can hold only names of columns and + - * : / ^ ( ), but has {odd[0]!r}.",
            "For a transformed column, such as a logarithm, add a column that holds it.",
            'To choose a column\'s reference, write relevel(column, "label").',
            "Put a name with spaces or punctuation between `backticks`.",
        )
    if _bound_on_terms(outline) > _MOST_TERMS:
        raise InputError(subject + " expands to too many terms.", "Write out those that you need.")
    try:
        formula = Formula(text)
    except (FormulaicError, SyntaxError, ValueError, TypeError, StopIteration) as error:
        has_dot = re.search(r"(?<![\w.])\.(?![\w.])", outline)
        reason = "Name each column." if has_dot else str(error).partition("\n")[0]
        raise InputError(subject + f" cannot be read as a formula. {reason}") from None
    if not isinstance(formula, SimpleFormula):
        raise InputError(subject + " takes nothing before the ~: the genes are the response.")
    terms = [term for term in formula if str(term) != "1"]
    for factor in (factor for term in terms for factor in term.factors):
        if factor.eval_method.value != "lookup":
            raise InputError(subject + f" has {factor.expr!r}, which is not the name of a column.")
    names = [tuple(factor.expr for factor in term.factors) for term in terms]
    return ParsedFormula(
        formula, names, len(terms) < len(formula), as_labels | set(references), references
    )


def _bound_on_terms(outline: str) -> float:
    """Products and powers grow exponentially, so they are sized before they are expanded."""
    summands, depth = [""], 0
    for character in outline:
        depth += (character == "(") - (character == ")")
        if character in "+-" and depth == 0:
            summands.append("")
        else:
            summands[-1] += character
    bound = 0.0
    for summand in summands:
        power = math.prod(min(float(n), 99) for n in re.findall(r"(?:\^|\*\*)[\s(]*(\d+)", summand))
        summand = re.sub(r"(?:\^|\*\*)[\s(]*\d+", "", summand)
        names, products = len(re.findall(r"[\w.]+", summand)), len(re.findall(r"[*:/%]", summand))
        terms = min(2.0 ** min(names, 99), float(names + 1) ** min(products + 1, 50))
        bound += terms ** min(power, 10)
    return bound
