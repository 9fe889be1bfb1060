"""Passes over the non-zero values of a row block, chosen and transformed a row at a time."""

cimport cython
from libc.math cimport INFINITY
from libc.stdint cimport int32_t, int64_t

from cellkin._kernels.lines cimport dot
from cellkin._kernels.row_transforms cimport (
    BATCH, TO_LINEAR, TO_LOG1P, TO_RANKS, TO_ROOT, Source, Transform, gather, index,
    to_unit_variation, transform, transform_counts, working,
)
from cellkin._kernels.tile cimport aligned_zeros
from cellkin._kernels.vector cimport (
    LANES, lane, prefetch, prefetch_far, vabs, vec, vequal, vkeep, vless, vload, vmask, vmax, vmin,
    vselect, vsplat, vstore, vsum,
)

import numpy as np

cpdef enum Curve:
    LINEAR = TO_LINEAR
    LOG1P = TO_LOG1P
    ROOT = TO_ROOT
    RANKS = TO_RANKS

cdef enum:
    FLOAT64, FLOAT32, INT64, INT32

cdef enum:
    MOST_VECTORS = 8  # of sums that stay in registers
    AHEAD = 12  # how many values early a line of the table is fetched
    CACHED = 1 << 15  # doubles
    MOST_FETCHED = 2048  # values of the next row
    STRIP = 16  # columns that are copied side by side out of Fortran order

_STORAGE = {np.dtype(name): code for code, name in enumerate(("f8", "f4", "i8", "i4"))}


cdef size_t address(array):
    return array.ctypes.data


cdef void copy_by_strips(const index[:, :] block, index[:, ::1] out) noexcept nogil:
    cdef Py_ssize_t strip, i, j
    for strip in range((block.shape[1] + STRIP - 1) // STRIP):
        for i in range(block.shape[0]):
            for j in range(strip * STRIP, min(strip * STRIP + STRIP, block.shape[1])):
                out[i, j] = block[i, j]


cdef object with_whole_rows(block):
    """The block, or a copy if the values of a row are not adjacent. They take 4 or 8 bytes."""
    cdef const int32_t[:, :] narrow
    cdef const int64_t[:, :] wide
    cdef int32_t[:, ::1] narrow_out
    cdef int64_t[:, ::1] wide_out
    if block.strides[1] == block.itemsize:
        return block
    result = np.empty(block.shape, block.dtype)
    if block.itemsize == 4:
        narrow, narrow_out = block.view(np.int32), result.view(np.int32)
        with nogil:
            copy_by_strips(narrow, narrow_out)
    else:
        wide, wide_out = block.view(np.int64), result.view(np.int64)
        with nogil:
            copy_by_strips(wide, wide_out)
    return result


cdef inline Py_ssize_t gather_stored(
    int storage, const char* data, Source row, working* values, int32_t* columns,
    int32_t* offsets,
) noexcept nogil:
    if storage == FLOAT64:
        return gather(<const double*>data, row, values, columns, offsets)
    if storage == FLOAT32:
        return gather(<const float*>data, row, values, columns, offsets)
    if storage == INT64:
        return gather(<const int64_t*>data, row, values, columns, offsets)
    return gather(<const int32_t*>data, row, values, columns, offsets)


@cython.final
cdef class Reader:
    """Reads x as curve(x * scale[row]), or as curve(expm1(x * undo_log) * scale[row]).

    `places` gives each column of the block its place among `width` features, or -1. RANKS are
    counted from the rank of zero, and scaled so that the centred row has unit length. `counts`
    promises whole numbers from 0 to 2**31 - 1, which are transformed faster.
    """

    cdef object owners
    cdef const char* data
    cdef const char* indices
    cdef const int64_t[::1] starts
    cdef const int32_t[::1] places
    cdef const int32_t* chosen
    cdef const double[::1] scale
    cdef readonly Py_ssize_t count, width
    cdef Py_ssize_t n_columns, row_step, item_size
    cdef int storage
    cdef bint sparse, wide_indices, transforms, by_table
    cdef bint whole  # whether a dense row may be read with its zeros, and no list of columns
    cdef Transform how
    cdef double* values  # the row last read
    cdef const int32_t* columns
    cdef double* large
    cdef int32_t* own_columns
    cdef int32_t* counts
    cdef int32_t* offsets

    def __init__(
        self, block, places=None, width=None, scale=None, Curve curve=LINEAR, double undo_log=0,
        bint counts=False,
    ):
        self.count, self.n_columns = block.shape
        self.sparse = not isinstance(block, np.ndarray)
        data = block.data if self.sparse else block
        dtype = data.dtype if data.dtype in _STORAGE else np.dtype(np.float64)
        data = np.require(data, dtype, ["C", "A"] if self.sparse else ["A"])
        self.storage, self.item_size = _STORAGE[dtype], dtype.itemsize
        indices = None
        if self.sparse:
            indices = np.require(block.indices, None, ["C", "A"])
            self.indices, self.wide_indices = <const char*>address(indices), indices.itemsize == 8
            self.starts = block.indptr.astype(np.int64)
        else:
            data = with_whole_rows(data)
            self.row_step = data.strides[0]
        self.width = self.n_columns if places is None else width
        self.whole = not self.sparse and places is None and curve != RANKS and not counts
        if places is None and (self.wide_indices or not self.sparse):
            places = np.arange(self.n_columns, dtype=np.int32)
        self.places, self.scale = places, scale
        if not self.sparse:
            indices = np.flatnonzero(np.asarray(places) >= 0).astype(np.int32)
            self.chosen, self.n_columns = <const int32_t*>address(indices), len(indices)
        self.transforms = scale is not None or curve == RANKS
        self.by_table = counts and (curve == RANKS or scale is not None and curve != LINEAR)
        cdef Py_ssize_t room = self.width + LANES + BATCH
        doubles, integers = np.empty(6 * room), np.zeros(3 * room, np.int32)
        self.owners, self.data = (data, indices, doubles, integers), <const char*>address(data)
        self.values, self.own_columns = <double*>address(doubles), <int32_t*>address(integers)
        self.counts, self.offsets = self.own_columns + room, self.own_columns + 2 * room
        self.large = self.values + room
        self.how.curve, self.how.undo_log, self.how.width = curve, undo_log, self.width
        self.how.rank_work = self.values + 2 * room

    cdef Py_ssize_t read(self, Py_ssize_t row, bint whole=False) noexcept nogil:
        """Fill `values`, padded with a vector of zeros, and `columns`; return their length."""
        cdef Py_ssize_t n, first = self.starts[row] if self.sparse else 0
        cdef const char* data = self.data + first * self.item_size + row * self.row_step
        cdef Source source
        source.n = self.starts[row + 1] - first if self.sparse else self.n_columns
        source.chosen, source.narrow, source.wide, source.places = NULL, NULL, NULL, NULL
        if self.wide_indices:
            source.wide = <const int64_t*>self.indices + first
        elif self.sparse:
            source.narrow = <const int32_t*>self.indices + first
        else:
            source.chosen = self.chosen
        self.columns = source.narrow
        if self.places is not None and not whole:
            source.places, self.columns = &self.places[0], self.own_columns
        if self.scale is not None:
            self.how.scale = self.scale[row]
        cdef int32_t* columns = self.own_columns
        if self.by_table:
            n = gather_stored(self.storage, data, source, self.counts, columns, self.offsets)
            transform_counts(self.counts, n, self.how, self.values, self.large, self.offsets)
        else:
            n = gather_stored(self.storage, data, source, self.values, columns, self.offsets)
            if self.transforms:
                transform(self.values, n, self.how)
        if self.how.curve == RANKS:
            to_unit_variation(self.values, n, self.width)
        vstore(self.values + n, vsplat(0))
        if self.sparse and row + 1 < self.count:
            self.fetch(self.starts[row + 1], self.starts[row + 2])
        return n

    cdef inline void fetch(self, Py_ssize_t first, Py_ssize_t last) noexcept nogil:
        """Have these stored values arrive while the caller works on the row before them."""
        cdef Py_ssize_t k, index_size = 8 if self.wide_indices else 4
        last = min(last, first + MOST_FETCHED)
        for k in range((last - first) * self.item_size // 64):
            prefetch_far(self.data + first * self.item_size + 64 * k)
        for k in range((last - first) * index_size // 64):
            prefetch_far(self.indices + first * index_size + 64 * k)

    def dense(self):
        result = np.empty((self.count, self.width))
        self.write(result, 1, 0)
        return result

    def write(self, double[:, ::1] out, double factor, double offset):
        """Fill `out` with value * factor + offset."""
        cdef Py_ssize_t i, k, n
        cdef const double* values = self.values
        cdef double* line
        with nogil:
            for i in range(self.count):
                n, line = self.read(i, self.whole), &out[i, 0]
                if self.whole:
                    for k in range(n):
                        line[k] = values[k] * factor + offset
                    continue
                for k in range(self.width):
                    line[k] = offset
                for k in range(n):
                    line[self.columns[k]] = values[k] * factor + offset

    def summaries(self):
        """The fields of `RowSummary`, for each row."""
        result = np.empty((self.count, 7))
        cdef double[:, ::1] out = result
        cdef Py_ssize_t i
        with nogil:
            for i in range(self.count):
                summarize(self.values, self.read(i, self.whole), &out[i, 0])
        return result

    def times_reached(self, const double[::1] least):
        """For each feature, how many rows have a non-zero value of at least `least[row]`."""
        result = np.zeros(self.width, np.int32)
        cdef int32_t[::1] counts = result
        cdef int32_t* reached = self.counts
        cdef Py_ssize_t i, k, n
        cdef double bar
        cdef const double* values = self.values
        cdef const int32_t* columns
        with nogil:
            for i in range(self.count):
                n, bar = self.read(i, self.whole), least[i]
                columns = self.columns
                for k in range(n):
                    reached[k] = (values[k] >= bar) & (values[k] != 0)
                if self.whole:
                    for k in range(n):
                        counts[k] += reached[k]
                    continue
                for k in range(n):
                    counts[columns[k]] += reached[k]
        return result.astype(np.int64)

    def group_moments(self, const Py_ssize_t[::1] codes, Py_ssize_t n_groups):
        """Sums and sums of squares (groups, width, 2), without the rows whose code is -1."""
        result = np.zeros((n_groups, self.width, 2))
        cdef double[:, :, ::1] out = result
        # Going group by group keeps the sums in the cache.
        cdef const Py_ssize_t[::1] order = np.argsort(codes, kind="stable")
        cdef Py_ssize_t i, n
        cdef double* sums
        with nogil:
            for i in range(self.count):
                if codes[order[i]] < 0:
                    continue
                sums = &out[codes[order[i]], 0, 0]
                n = self.read(order[i], self.whole)
                if self.whole:
                    add_moments(sums, self.values, NULL, n, True)
                else:
                    add_moments(sums, self.values, self.columns, n, False)
        return result

    def own_products(self, const Py_ssize_t[::1] codes, const double[:, ::1] profiles):
        """For each row: its sum, its square, and its product with the profile of its code."""
        result = np.zeros((self.count, 3))
        cdef double[:, ::1] out = result
        cdef Py_ssize_t i, n
        with nogil:
            for i in range(self.count):
                if codes[i] >= 0:
                    n = self.read(i)
                    out[i, 0], out[i, 1] = total(self.values, n), dot(self.values, self.values, n)
                    out[i, 2] = weigh(self.values, self.columns, n, &profiles[codes[i], 0], False)
        return result

    def products(self, const double[:, ::1] table, const double[::1] weights):
        """`rows @ table` and `rows**2 @ weights`. The table's rows are whole vectors long."""
        cdef Py_ssize_t i, n, done, length = table.shape[1]
        results = np.empty((self.count, length)), np.empty(self.count)
        cdef double[:, ::1] out = results[0]
        cdef double[::1] squares = results[1]
        with nogil:
            for i in range(self.count):
                n, done = self.read(i), 0
                while done < length:
                    done += LANES * multiply_some(
                        (length - done) // LANES, self.values, self.columns, n, &table[0, done],
                        length, &out[i, done],
                    )
                squares[i] = weigh(self.values, self.columns, n, &weights[0], True)
        return results


def padded(table):
    """An aligned copy of the table whose rows are whole vectors long."""
    height, length = table.shape
    wide = aligned_zeros(height * (length + -length % LANES)).reshape(height, -1)
    wide[:, :length] = table
    return wide


cdef inline void add_moments(
    double* sums, const double* values, const int32_t* columns, Py_ssize_t n, bint whole
) noexcept nogil:
    cdef Py_ssize_t k
    cdef double* pair
    cdef double value
    for k in range(n):
        pair, value = sums + 2 * (k if whole else <Py_ssize_t>columns[k]), values[k]
        pair[0] += value
        pair[1] += value * value


cdef inline double total(const double* values, Py_ssize_t n) noexcept nogil:
    cdef vec sums = vsplat(0)
    cdef Py_ssize_t k
    for k in range((n + LANES - 1) // LANES):
        sums = sums + vload(values + k * LANES)
    return vsum(sums)


cdef inline double weigh(
    const double* values, const int32_t* columns, Py_ssize_t n, const double* weights, bint square
) noexcept nogil:
    """The weighted sum of the values or their squares, in four chains that run side by side."""
    cdef double[4] sums = [0, 0, 0, 0]
    cdef Py_ssize_t k, j
    cdef double value
    for k in range(n // 4):
        for j in range(4):
            value = values[4 * k + j]
            sums[j] += (value * value if square else value) * weights[columns[4 * k + j]]
    for k in range(n - n % 4, n):
        sums[0] += (values[k] * values[k] if square else values[k]) * weights[columns[k]]
    return sums[0] + sums[1] + sums[2] + sums[3]


cdef inline void summarize(const double* values, Py_ssize_t n, double* out) noexcept nogil:
    cdef vec zero = vsplat(0), one = vsplat(1), none = vsplat(INFINITY), least = none, v, size
    cdef vec total = zero, low = zero, high = zero, nonzero = zero, fractional = zero, bad = zero
    cdef double whole = 2.0 ** 52  # adding it rounds to an integer; no larger value is fractional
    cdef vmask finite
    cdef Py_ssize_t k
    for k in range((n + LANES - 1) // LANES):
        v = vload(values + k * LANES)
        finite = vequal(v - v, zero)
        v = vkeep(finite, v)
        size = vmin(vabs(v), vsplat(whole))
        total, low, high = total + v, vmin(v, low), vmax(v, high)
        least = vmin(vselect(vless(zero, v), v, none), least)
        nonzero = nonzero + vkeep(vless(zero, size), one)
        fractional = fractional + vkeep(~vequal((size + whole) - whole, size), one)
        bad = bad + vkeep(~finite, one)
    out[0], out[1], out[2], out[6] = vsum(total), 0, 0, INFINITY
    for k in range(LANES):
        out[1], out[2] = min(out[1], lane(low, k)), max(out[2], lane(high, k))
        out[6] = min(out[6], lane(least, k))
    out[3], out[4], out[5] = vsum(nonzero), vsum(fractional), vsum(bad)


cdef inline int multiply(
    int n_vectors, const double* values, const int32_t* columns, Py_ssize_t n,
    const double* table, Py_ssize_t stride, double* out,
) noexcept nogil:
    cdef vec[MOST_VECTORS] sums
    cdef const double* line
    # A table that the cache holds is better left to the processor.
    cdef Py_ssize_t k, fetch_until = n - AHEAD if n and columns[n - 1] * stride > CACHED else 0
    cdef int j
    for j in range(n_vectors):
        sums[j] = vsplat(0)
    for k in range(n):
        if k < fetch_until:
            for j in range((n_vectors * LANES + 7) // 8):
                prefetch(table + columns[k + AHEAD] * stride + 8 * j)
        line = table + columns[k] * stride
        for j in range(n_vectors):
            sums[j] = sums[j] + vsplat(values[k]) * vload(line + j * LANES)
    for j in range(n_vectors):
        vstore(out + j * LANES, sums[j])
    return n_vectors


cdef int multiply_some(
    Py_ssize_t left, const double* values, const int32_t* columns, Py_ssize_t n,
    const double* table, Py_ssize_t stride, double* out,
) noexcept nogil:
    """Do as many vectors of the product as suit the registers. The counts must be constants."""
    if left >= MOST_VECTORS:
        return multiply(MOST_VECTORS, values, columns, n, table, stride, out)
    if left >= 5:
        return multiply(5, values, columns, n, table, stride, out)
    if left >= 3:
        return multiply(3, values, columns, n, table, stride, out)
    if left == 2:
        return multiply(2, values, columns, n, table, stride, out)
    return multiply(1, values, columns, n, table, stride, out)
