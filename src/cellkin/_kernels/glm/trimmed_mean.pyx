"""The doubly trimmed, weighted mean log ratio of one sample to another, in linear time."""

import numpy as np

from libc.math cimport INFINITY, fabs, log2
from libc.stdint cimport int64_t
from libc.string cimport memcpy, memset

from cellkin._kernels.simd.lines cimport vector_count
from cellkin._kernels.simd.special cimport vlog
from cellkin._kernels.simd.vector cimport (
    LANES, first_bit, vbits, vec, vkeep, vless, vload, vlowest, vmask, vmax, vmin, vsplat, vstore,
    vsum,
)

cdef enum:
    BUCKETS = 2048

cdef enum Measure:
    RATIO
    ABUNDANCE


cdef struct Pairs:
    # The genes that both samples have, as shares of their libraries.
    Py_ssize_t n
    double* share
    double* reference
    double* kept  # 1 or 0
    # Room to work.
    double* values
    double* logs
    double* shuffled
    int64_t* near  # to either cut
    int64_t* close  # to one of them


cdef struct Tail:
    int inwards  # 1 for the lower tail, -1 for the upper
    Py_ssize_t edge  # the bucket with the cut
    Py_ssize_t outside  # the pairs beyond it and its neighbour


cdef inline double exact(Pairs* pairs, Measure measure, Py_ssize_t i) noexcept nogil:
    # Which values tie decides the trimming, so these are formed just as the paper writes them.
    if measure == RATIO:
        return log2(pairs.share[i] / pairs.reference[i])
    return log2(pairs.share[i]) + log2(pairs.reference[i])


cdef double nth_smallest(double* values, Py_ssize_t n, Py_ssize_t k) noexcept nogil:
    """Hoare's selection; it reorders the values."""
    cdef Py_ssize_t first = 0, last = n - 1, i, j
    cdef double pivot
    while first < last:
        pivot, i, j = values[k], first, last
        while i <= j:
            while values[i] < pivot:
                i += 1
            while pivot < values[j]:
                j -= 1
            if i <= j:
                values[i], values[j] = values[j], values[i]
                i, j = i + 1, j - 1
        if j < k:
            first = i
        if k < i:
            last = j
    return values[k]


cdef inline int64_t bits_of(double value) noexcept nogil:
    cdef int64_t bits
    memcpy(&bits, &value, sizeof(bits))
    return bits


cdef inline vec start_of(int64_t bucket, int64_t first, int shift) noexcept nogil:
    """The least value in a bucket."""
    cdef int64_t bits = min(max(first + bucket * (<int64_t> 1 << shift), 0), bits_of(INFINITY))
    cdef double value
    memcpy(&value, &bits, sizeof(value))
    return vsplat(value)


cdef Tail find_tail(const Py_ssize_t* sizes, Py_ssize_t cut, int inwards) noexcept nogil:
    cdef Py_ssize_t edge = 0 if inwards == 1 else BUCKETS - 1, outside = 0, previous = 0
    while outside + previous + sizes[edge] <= cut:
        outside, previous, edge = outside + previous, sizes[edge], edge + inwards
    return Tail(inwards, edge, outside)


cdef void trim(Pairs* pairs, Measure measure, double fraction) noexcept nogil:
    """Drop the pairs whose average rank is in either tail.

    The bits of a positive number are a coarse logarithm. They sort the pairs into buckets, and
    only those in the buckets around a cut need their exact value.
    """
    cdef Py_ssize_t n = pairs.n, cut = <Py_ssize_t> (n * fraction), i, n_near = 0
    cdef Py_ssize_t[BUCKETS] sizes
    cdef vec value, lowest = vsplat(INFINITY), highest = vsplat(0)
    cdef int shift = 16  # A bucket must be far wider than rounding.
    for i in range(vector_count(n)):
        value = vload(pairs.share + i * LANES)
        if measure == RATIO:
            value /= vload(pairs.reference + i * LANES)
        else:
            value *= vload(pairs.reference + i * LANES)
        vstore(pairs.values + i * LANES, value)
        lowest, highest = vmin(lowest, value), vmax(highest, value)
    cdef int64_t first = bits_of(vlowest(lowest)), last = bits_of(-vlowest(-highest))
    while (last - first) >> shift >= BUCKETS:
        shift += 1
    memset(sizes, 0, sizeof(sizes))
    for i in range(n):
        sizes[(bits_of(pairs.values[i]) - first) >> shift] += 1

    cdef Tail low = find_tail(sizes, cut, 1), high = find_tail(sizes, cut, -1)
    cdef vec begin = start_of(low.edge - 1, first, shift)
    cdef vec end = start_of(high.edge + 2, first, shift)
    cdef vec clear_from = start_of(low.edge + 2, first, shift)
    cdef vec clear_to = start_of(high.edge - 1, first, shift)
    cdef vmask inside
    cdef unsigned int near
    for i in range(vector_count(n)):
        value = vload(pairs.values + i * LANES)
        inside = ~vless(value, begin) & vless(value, end)
        vstore(pairs.kept + i * LANES, vkeep(inside, vload(pairs.kept + i * LANES)))
        near = vbits(inside & (vless(value, clear_from) | ~vless(value, clear_to)))
        while near:
            pairs.near[n_near] = i * LANES + first_bit(near)
            n_near += pairs.near[n_near] < n
            near &= near - 1
    drop_near(pairs, measure, low, cut, n_near, first, shift)
    drop_near(pairs, measure, high, cut, n_near, first, shift)


cdef void drop_near(
    Pairs* pairs, Measure measure, Tail tail, Py_ssize_t cut, Py_ssize_t n_near, int64_t first,
    int shift,
) noexcept nogil:
    """Drop those of the pairs `near` a cut that belong to this tail."""
    cdef Py_ssize_t n = 0, beyond = 0, ties = 0, i, pair
    for i in range(n_near):
        pair = pairs.near[i]
        if -1 <= ((bits_of(pairs.values[pair]) - first) >> shift) - tail.edge <= 1:
            pairs.close[n] = pair
            pairs.logs[n] = pairs.shuffled[n] = tail.inwards * exact(pairs, measure, pair)
            n += 1
    cdef double limit = nth_smallest(pairs.shuffled, n, cut - tail.outside)
    for i in range(n):
        beyond += pairs.logs[i] < limit
        ties += pairs.logs[i] == limit
    cdef bint ties_stay = 2 * (tail.outside + beyond) + ties - 1 >= 2 * cut
    for i in range(n):
        if pairs.logs[i] < limit or (pairs.logs[i] == limit and not ties_stay):
            pairs.kept[pairs.close[i]] = 0


def log2_factor(
    const double[::1] counts, const double[::1] reference, double total, double reference_total,
    double ratio_trim, double abundance_trim,
):
    """Of one sample's counts to the reference's for the same genes, given the library sizes."""
    cdef Py_ssize_t room = counts.shape[0] + LANES, i, n = 0
    cdef double[:, ::1] floats = np.empty((6, room))
    cdef int64_t[:, ::1] integers = np.empty((2, room), np.int64)
    cdef Pairs pairs = Pairs(
        0, &floats[0, 0], &floats[1, 0], &floats[2, 0], &floats[3, 0], &floats[4, 0], &floats[5, 0],
        &integers[0, 0], &integers[1, 0],
    )
    cdef vec weights = vsplat(0), logs = vsplat(0), share, other, weight
    cdef bint differ = False
    with nogil:
        for i in range(counts.shape[0]):
            pairs.share[n], pairs.reference[n] = counts[i], reference[i]
            n += (counts[i] > 0) & (reference[i] > 0)
        for i in range(vector_count(n) * LANES - n):  # Spare lanes repeat a pair.
            pairs.share[n + i], pairs.reference[n + i] = pairs.share[0], pairs.reference[0]
        for i in range(vector_count(n)):
            share, other = vload(pairs.share + i * LANES), vload(pairs.reference + i * LANES)
            vstore(pairs.share + i * LANES, share / vsplat(total))
            vstore(pairs.reference + i * LANES, other / vsplat(reference_total))
            vstore(pairs.kept + i * LANES, vsplat(1))
        memset(pairs.kept + n, 0, LANES * sizeof(double))
        pairs.n = n
        for i in range(n):
            differ = fabs(exact(&pairs, RATIO, i)) >= 1e-6
            if differ:
                break
        if differ:
            trim(&pairs, RATIO, ratio_trim)
            trim(&pairs, ABUNDANCE, abundance_trim)
            for i in range(vector_count(n)):
                share, other = vload(pairs.share + i * LANES), vload(pairs.reference + i * LANES)
                # The inverse of (1 - share) / count, summed over both samples.
                weight = (1.0 - share) * other * reference_total + (1.0 - other) * share * total
                weight = vload(pairs.kept + i * LANES) * share * other / weight
                weights += weight
                logs += weight * vlog(share / other)
    return vsum(logs) / vsum(weights) * 1.4426950408889634 if vsum(weights) > 0 else 0.0
