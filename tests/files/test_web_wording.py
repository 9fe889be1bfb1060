"""The library's refusals, as the web page words them."""

import numpy as np
import pytest

import cellkin as ck

pytest.importorskip("shiny")
from cellkin.web.wording import in_page_words

LOGS = np.random.default_rng(0).normal(size=(6, 40))
SHARES = np.exp(LOGS) / np.exp(LOGS).sum(axis=1, keepdims=True)


@pytest.mark.parametrize(
    ("call", "field"),
    [
        (lambda: ck.normalize(LOGS), "choose their base under “The values are”"),
        (lambda: ck.normalize(np.abs(LOGS)), "under “Matrix of the file”"),
        (lambda: ck.normalize(1e6 * SHARES), "Choose “TPM or intensities”"),
        (lambda: ck.linkage(LOGS, "ward", "pearson"), "the distance “euclidean” only"),
        (lambda: ck.pdist(np.ones((3, 4)), "pearson"), "use the distance “euclidean”"),
    ],
)
def test_messages_name_fields_and_no_python(call, field):
    with pytest.raises(ValueError, match="=") as error:
        call()
    message = in_page_words(str(error.value))
    assert field in message
    assert "=" not in message
    assert "np." not in message


def test_names_in_a_message_stay():
    message = "The value is nan for sample 'genes=3', gene 'my_layer=2'."
    assert in_page_words(message) == message
