import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_array_equal

from cellkin._kernels.widening import widen

pytestmark = pytest.mark.kernels
DTYPES = ["f8", "f4", "i8", "i4", "u2", "?", ">f8"]


@given(
    st.integers(1, 40), st.integers(1, 40), st.sampled_from(DTYPES), st.sampled_from("CF"),
    st.sampled_from([1, 2, -1]), st.sampled_from([1, 3, -1]),
)  # fmt: skip
def test_any_layout_gives_the_values_by_row(height, width, dtype, order, down, across):
    whole = np.arange((height + 1) * width).reshape(-1, width).astype(dtype, order=order)
    whole.flags.writeable = False
    block = whole[1:][::down, ::across]
    for result in (widen(block), widen(block, np.full(block.shape, np.nan))):
        assert result.dtype == np.float64
        assert result.flags.c_contiguous
        assert_array_equal(result, block)
