"""Two errors that the sanitized build must catch before its verdict on the kernels counts."""

import numpy as np


cdef void write(double[::1] values, Py_ssize_t position, bint by_pointer) noexcept nogil:
    if by_pointer:
        (&values[0])[position] = 1
    else:
        values[position] = 1


def write_past_the_end(bint by_pointer):
    cdef double[::1] values = np.zeros(5)
    with nogil:
        write(values, values.shape[0], by_pointer)
