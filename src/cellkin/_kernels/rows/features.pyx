"""Passes over the non-zero values of a row block, chosen and transformed a row at a time."""

cimport cython
from libc.math cimport INFINITY
from libc.stdint cimport int32_t, int64_t

from cellkin._kernels.rows.row_tallies cimport MOMENTS, REACHED, SUMMARY, Tally, tally
from cellkin._kernels.rows.row_transforms cimport (
    BATCH, TO_LINEAR, TO_LOG1P, TO_RANKS, TO_ROOT, Source, Transform, gather, to_unit_variation,
    transform, transform_counts, working,
)
from cellkin._kernels.simd.allocation cimport reserve
from cellkin._kernels.simd.lines cimport dot
from cellkin._kernels.simd.tile cimport aligned_zeros
from cellkin._kernels.simd.vector cimport (
    LANES, prefetch, prefetch_far, vec, vload, vsplat, vstore, vsum,
)

import numpy as np

from cellkin._kernels.rows.widening import STORED_DTYPES, widen

cpdef enum Curve:
    LINEAR = TO_LINEAR
    LOG1P = TO_LOG1P
    ROOT = TO_ROOT
    RANKS = TO_RANKS

cdef enum:
    FLOAT64, FLOAT32, INT64, INT32  # in the order of STORED_DTYPES

cdef enum:
    MOST_VECTORS = 8  # of sums that stay in registers
    AHEAD = 12  # how many values early a line of the table is fetched
    CACHED = 1 << 15  # doubles
    MOST_FETCHED = 2048  # values of the next row

_STORAGE = {dtype: code for code, dtype in enumerate(STORED_DTYPES)}


cdef size_t address(array):
    return array.ctypes.data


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

    cdef list owners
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
        readable = data.dtype in _STORAGE and data.flags.aligned
        if not (readable and data.strides[data.ndim - 1] == data.itemsize):
            if not self.sparse and places is not None and 2 * width < self.n_columns:
                chosen = np.flatnonzero(np.asarray(places) >= 0)  # Only these need be copied.
                data, places = data[:, chosen], np.asarray(places)[chosen]
            data = data.astype(np.float64) if self.sparse else widen(data)
        self.storage, self.item_size = _STORAGE[data.dtype], data.itemsize
        indices = None
        if self.sparse:
            indices = np.require(block.indices, None, ["C", "A"])
            self.indices, self.wide_indices = <const char*>address(indices), indices.itemsize == 8
            self.starts = block.indptr.astype(np.int64)
        else:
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
        cdef Py_ssize_t room = (self.width + LANES + BATCH + 15) // 16 * 16
        integers = np.zeros(3 * room, np.int32)
        self.owners, self.data = [data, indices, integers], <const char*>address(data)
        self.values = <double*>reserve(self.owners, 6 * room * sizeof(double))
        self.own_columns = <int32_t*>address(integers)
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

    def compressed(self):
        """The rows as CSR arrays (values, columns, starts), with their columns in stored order."""
        cdef Py_ssize_t i, k, n, most = self.count * self.width
        if self.sparse:
            most = min(most, self.starts[self.count] - self.starts[0])
        arrays = np.empty(most), np.empty(most, np.int32), np.zeros(self.count + 1, np.int64)
        cdef double[::1] values = arrays[0]
        cdef int32_t[::1] columns = arrays[1]
        cdef int64_t[::1] starts = arrays[2]
        cdef Py_ssize_t filled = 0
        with nogil:
            for i in range(self.count):
                n = self.read(i)
                for k in range(n):
                    values[filled + k], columns[filled + k] = self.values[k], self.columns[k]
                filled += n
                starts[i + 1] = filled
        return arrays[0][:filled], arrays[1][:filled], arrays[2]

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

    cdef void tally_row(self, Tally kind, Py_ssize_t row, double bar, void* out) noexcept nogil:
        cdef Py_ssize_t n = self.n_columns
        cdef const char* data = self.data + row * self.row_step
        if not self.whole:
            n = self.read(row)
            tally(kind, self.values, self.columns, n, bar, out)
        elif self.transforms:
            tally(kind, self.values, NULL, self.read(row, True), bar, out)
        elif self.storage == FLOAT64:
            tally(kind, <const double*>data, NULL, n, bar, out)
        elif self.storage == FLOAT32:
            tally(kind, <const float*>data, NULL, n, bar, out)
        elif self.storage == INT64:
            tally(kind, <const int64_t*>data, NULL, n, bar, out)
        else:
            tally(kind, <const int32_t*>data, NULL, n, bar, out)

    def summaries(self):
        """The fields of `RowSummary`, for each row."""
        result = np.empty((self.count, 7))
        cdef double[:, ::1] out = result
        cdef Py_ssize_t i
        with nogil:
            for i in range(self.count):
                self.tally_row(SUMMARY, i, 0, &out[i, 0])
        return result

    def times_reached(self, const double[::1] least):
        """For each feature, how many rows have a non-zero value of at least `least[row]`."""
        result = np.zeros(self.width + 1, np.int32)  # It needs an address even without features.
        cdef int32_t[::1] counts = result
        cdef Py_ssize_t i
        with nogil:
            for i in range(self.count):
                self.tally_row(REACHED, i, least[i], &counts[0])
        return result[:self.width].astype(np.int64)

    def group_moments(self, const Py_ssize_t[::1] codes, Py_ssize_t n_groups):
        """Sums and sums of squares (groups, width, 2), without the rows whose code is -1."""
        result = np.zeros((n_groups, self.width, 2))
        cdef double[:, :, ::1] out = result
        # Going group by group keeps the sums in the cache.
        cdef const Py_ssize_t[::1] order = np.argsort(codes, kind="stable")
        cdef Py_ssize_t i
        with nogil:
            for i in range(self.count):
                if codes[order[i]] >= 0:
                    self.tally_row(MOMENTS, order[i], 0, &out[codes[order[i]], 0, 0])
        return result

    def group_detections(self, const Py_ssize_t[::1] codes, Py_ssize_t n_groups):
        """`group_moments`, and how many of each group's values are not zero (groups, width)."""
        results = np.zeros((n_groups, self.width, 2)), np.zeros((n_groups, self.width), np.int32)
        cdef double[:, :, ::1] moments = results[0]
        cdef int32_t[:, ::1] detections = results[1]
        cdef const Py_ssize_t[::1] order = np.argsort(codes, kind="stable")
        cdef Py_ssize_t i, n, code
        with nogil:
            for i in range(self.count):
                code = codes[order[i]]
                if code >= 0:
                    n = self.read(order[i])
                    tally(MOMENTS, self.values, self.columns, n, 0, &moments[code, 0, 0])
                    tally(REACHED, self.values, self.columns, n, -INFINITY, &detections[code, 0])
        return results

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

    def own_features(
        self, const Py_ssize_t[::1] codes, const unsigned char[:, ::1] places, Py_ssize_t width
    ):
        """(rows, width), in single precision: feature j of a row goes to `places[code, j]`.

        A place of `width` leaves the feature out. Rows whose code is -1 are zero.
        """
        result = np.zeros((self.count, width + 1), np.float32)
        cdef float[:, ::1] out = result
        cdef Py_ssize_t i, k
        cdef const unsigned char* own
        with nogil:
            for i in range(self.count):
                if codes[i] >= 0:
                    own = &places[codes[i], 0]
                    for k in range(self.read(i)):
                        out[i, own[self.columns[k]]] = self.values[k]
        return result[:, :width]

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
