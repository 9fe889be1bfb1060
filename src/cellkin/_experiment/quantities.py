"""Whether a column of numbers measures something, or only names batches or patients."""

import re
import warnings
from typing import NamedTuple

import numpy as np
import pandas as pd

from cellkin.errors import InputWarning

# Only the last word says what is numbered: `patient_age` is an age, and `age_group` a group.
_NAME_OF_LABELS = re.compile(
    r"\b(animal|batch|block|cage|class|cluster|condition|donor|flowcell|genotype|group|id"
    r"|individual|label|lane|leiden|litter|louvain|mouse|pair|patient|plate|pool|rep|replicate|run"
    r"|sex|site|subject|type)(e?s)? ?(id|no|nr|num|number)?$"
)
_NAME_OF_A_QUANTITY = re.compile(
    r"\b(age|bmi|concentration|count|depth|dosage|dose|height|length|n|percent|pmi|rin|score|size"
    r"|temperature|value|weight)s?\b"
)
_MOST_NUMBERED_LABELS = 10
_FOR_LABELS = "For labels, give it as text or end its name in _id."
FOR_A_QUANTITY = "For a quantity, give it as floats or end its name in _value."


class _Reading(NamedTuple):
    is_quantity: bool
    is_guess: bool = False  # The name does not tell, and the other reading gives another model.


def is_quantity(column: pd.Series) -> bool:
    return _reading_of(column).is_quantity


def names_labels(name: object) -> bool:
    return bool(_NAME_OF_LABELS.search(_words(name)))


def stray_word(column: pd.Series) -> int | None:
    """The first row with a word, such as ">89", in a column that is otherwise a quantity."""
    codes, distinct = pd.factorize(column)
    texts = pd.Series([str(cell).strip().replace(",", ".") for cell in distinct], dtype=object)
    numbers = pd.to_numeric(texts, errors="coerce").to_numpy(np.float64)
    is_word = np.isnan(numbers) & (texts != "").to_numpy()
    n_numbers = np.count_nonzero(~np.isnan(numbers))
    if not is_word.any() or n_numbers < max(2, is_word.sum()) or names_labels(column.name):
        return None
    rest = pd.Series(np.append(numbers, np.nan)[codes], name=column.name)
    return int(np.append(is_word, False)[codes].argmax()) if is_quantity(rest) else None


def warn_of_a_guess(covariate: pd.Series, stacklevel: int) -> None:
    reading = _reading_of(covariate)
    if not reading.is_guess:
        return
    taken = f"a quantity, with one slope. {_FOR_LABELS}"
    if not reading.is_quantity:
        taken = f"{covariate.nunique()} labels, where R would fit one slope. {FOR_A_QUANTITY}"
    message = f"The integers of the covariate {str(covariate.name)!r} are taken as {taken}"
    warnings.warn(InputWarning(message), stacklevel=stacklevel + 1)


def _reading_of(column: pd.Series) -> _Reading:
    """Floats are quantities. For integers the name decides, or failing that, how they repeat."""
    if isinstance(column.dtype, pd.CategoricalDtype):
        return _Reading(False)
    known = column.dropna().infer_objects()
    if known.dtype.kind not in "iuf":
        return _Reading(False)
    # pandas turns integers into floats when one is missing.
    if known.dtype.kind == "f" and not (column.hasnans and (known == np.trunc(known)).all()):
        return _Reading(True)
    if names_labels(column.name):
        return _Reading(False)
    repeats = known.value_counts()
    if _NAME_OF_A_QUANTITY.search(_words(column.name)) or len(repeats) == len(known):
        return _Reading(True)
    few = len(repeats) <= _MOST_NUMBERED_LABELS and repeats.min() > 1
    numbered = known.min() in (0, 1) and known.max() - known.min() == len(repeats) - 1
    return _Reading(not (few or numbered), is_guess=len(repeats) > 2)


def _words(name: object) -> str:
    spaced = re.sub("(?<=[a-z])(?=[A-Z])", " ", str(name))
    return " ".join(re.findall("[a-z]+", spaced.lower()))
