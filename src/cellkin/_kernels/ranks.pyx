"""Average ranks of rows, counted from the rank of zero so that zeros need no work."""

import numpy as np

from libc.stdint cimport int64_t
from libc.string cimport memset

cdef struct Entry:
    double value
    Py_ssize_t position


cdef Entry* merge_sorted(Entry* entries, Entry* spare, Py_ssize_t n) noexcept nogil:
    """Sort by value; the result is in one of the two buffers. The inner step has no branch."""
    cdef Py_ssize_t width = 1, start, left, middle, right, stop, out
    cdef bint take_right
    while width < n:
        start = 0
        while start < n:
            left = out = start
            right = middle = min(start + width, n)
            stop = min(middle + width, n)
            while left < middle and right < stop:
                take_right = entries[right].value < entries[left].value
                spare[out] = entries[left + take_right * (right - left)]
                right += take_right
                left += 1 - take_right
                out += 1
            if left == middle:
                left = right
            while out < stop:
                spare[out] = entries[left]
                left += 1
                out += 1
            start = stop
        entries, spare = spare, entries
        width *= 2
    return entries


cdef void rank_by_sorting(
    double* row, Entry* entries, Py_ssize_t n, Py_ssize_t zeros, Entry* spare
) noexcept nogil:
    cdef Py_ssize_t first = 0, last, negatives = 0, k
    cdef double rank
    entries = merge_sorted(entries, spare, n)
    while negatives < n and entries[negatives].value < 0:
        negatives += 1
    while first < n:
        last = first
        while last + 1 < n and entries[last + 1].value == entries[first].value:
            last += 1
        rank = (first + last + 1 + (zeros if first >= negatives else -zeros)) / 2.0 - negatives
        for k in range(first, last + 1):
            row[entries[k].position] = rank
        first = last + 1


cdef void rank_by_counting(
    double* row, Entry* entries, Py_ssize_t n, Py_ssize_t zeros, double* tally, Py_ssize_t largest
) noexcept nogil:
    cdef Py_ssize_t k
    cdef double below = zeros / 2.0, count
    memset(tally, 0, (largest + 1) * sizeof(double))
    for k in range(n):
        tally[<Py_ssize_t>entries[k].value] += 1
    for k in range(1, largest + 1):
        count = tally[k]
        tally[k] = below + count / 2
        below += count
    for k in range(n):
        row[entries[k].position] = tally[<Py_ssize_t>entries[k].value]


cdef void rank_row(
    double* row, Py_ssize_t stored, Py_ssize_t n_columns, double* work
) noexcept nogil:
    """Rank a row's stored values in place. `work` has room for 4 * n_columns + 4 doubles."""
    cdef Entry* entries = <Entry*>work
    cdef Entry* spare = entries + n_columns
    cdef Py_ssize_t k, n = 0, missing = 0
    cdef double value, largest = 0, tally_size = 2 * n_columns
    for k in range(stored):
        entries[n].value, entries[n].position = row[k], k
        missing += row[k] != row[k]
        n += (row[k] < 0) | (row[k] > 0)
    for k in range(n):
        value = entries[k].value
        if not (0 < value < tally_size and value == <Py_ssize_t>value):
            rank_by_sorting(row, entries, n, n_columns - missing - n, spare)
            return
        largest = max(largest, value)
    rank_by_counting(row, entries, n, n_columns - missing - n, <double*>spare, <Py_ssize_t>largest)


def rank_rows(double[::1] values, const int64_t[::1] indptr, Py_ssize_t n_columns):
    """Replace each row's values, given as in CSR, by their ranks. NaN stays and is not counted."""
    cdef double[::1] work = np.empty(4 * n_columns + 4)
    cdef Py_ssize_t i
    with nogil:
        for i in range(indptr.shape[0] - 1):
            if indptr[i] < indptr[i + 1]:
                rank_row(&values[indptr[i]], indptr[i + 1] - indptr[i], n_columns, &work[0])
