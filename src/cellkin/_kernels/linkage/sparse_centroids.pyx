# distutils: define_macros=CELLKIN_FLOAT32
"""The centroids of clusters of sparse rows. A mean has no more non-zeros than its two parts."""

import numpy as np

from libc.stdint cimport int32_t, int64_t
from libc.stdlib cimport calloc, free, malloc

from cellkin._kernels.distance.pairs cimport STRIP_COLUMNS
from cellkin._kernels.linkage.filtered_space cimport FilteredSpace
from cellkin._kernels.linkage.space cimport from_raw
from cellkin._kernels.simd.sparse_tile cimport (
    SPREAD, SparseRow, next_pair, panel_size, sparse_difference, sparse_tiles,
)
from cellkin._kernels.simd.vector cimport real

# A squared distance below this share of a centroid's squared length would show its rounding.
cdef double CLOSE = 1e-8
cdef Py_ssize_t LOPSIDED = 32  # A row with so many times another's non-zeros is searched, not read.


cdef inline double squared_length(SparseRow row) noexcept nogil:
    cdef double length = 0
    cdef Py_ssize_t k
    for k in range(row.size):
        length += row.values[k] * row.values[k]
    return length


cdef double searched_product(SparseRow few, SparseRow many) noexcept nogil:
    cdef double total = 0
    cdef Py_ssize_t k, place = 0, left, half
    for k in range(few.size):
        left = many.size - place
        while left > 1:
            half = left // 2
            place, left = place + half * (many.indices[place + half] <= few.indices[k]), left - half
        if many.indices[place] == few.indices[k]:
            total += few.values[k] * many.values[place]
    return total


cdef inline double next_residue(Centroid* centroid, Py_ssize_t size_before) noexcept nogil:
    """The residue of the value that `next_pair` has just taken from this centroid, if any."""
    if centroid.residues == NULL or centroid.row.size == size_before:
        return 0
    centroid.residues += 1
    return (centroid.residues - 1)[0]


cdef double residue_correction(Centroid a, Centroid b) noexcept nogil:
    """What the residues add to the squared distance."""
    cdef double total = 0, x, y, gap
    cdef Py_ssize_t a_size, b_size
    while a.row.size or b.row.size:
        a_size, b_size = a.row.size, b.row.size
        next_pair(&a.row, &b.row, &x, &y)
        gap = next_residue(&a, a_size) - next_residue(&b, b_size)
        total += gap * (gap + 2 * (x - y - (a.shift - b.shift)))
    return total


cdef class SparseCentroids(FilteredSpace):
    """Each cluster's centroid is kept, scaled, at the index of its point."""

    def __init__(self, rows, double largest, method, run):
        cdef const int64_t[::1] indptr = rows.indptr
        cdef const double[::1] shifts = rows.shifts
        cdef Py_ssize_t i
        cost = 1 + len(rows.values) / rows.shape[0] / 16
        work_size = MOST_OTHERS * SPREAD + panel_size(rows.shape[1])
        FilteredSpace.__init__(self, rows.shape, largest, work_size, method, cost, run)
        self.lone_scan_cost = 16
        if not method.reducible:
            self.list_length = 3  # A long list spares scans only if unions inherit it.
        self.indices, self.values = rows.indices, np.multiply(rows.values, self.scale)
        self.centroids = <Centroid*>calloc(self.n, sizeof(Centroid))
        if self.centroids == NULL:
            raise MemoryError()
        for i in range(self.n):
            self.centroids[i].shift = shifts[i] * self.scale
            if indptr[i] < indptr[i + 1]:
                self.centroids[i].row = SparseRow(
                    &self.indices[indptr[i]], &self.values[indptr[i]], indptr[i + 1] - indptr[i]
                )
            self.centroids[i].length = squared_length(self.centroids[i].row)
            self.place(i)

    def __dealloc__(self):
        cdef Py_ssize_t i
        if self.centroids != NULL:
            for i in range(self.n):
                free(self.centroids[i].owned)
        free(self.centroids)

    cdef void place(self, Py_ssize_t slot) noexcept nogil:
        cdef Centroid* centroid = centroid_of(self, self.node_at[slot])
        cdef double length = centroid.length
        self.set_length(
            slot, length - self.width * centroid.shift * centroid.shift, length, centroid.row.size
        )

    cdef int average(self, Py_ssize_t a, Py_ssize_t b, double share) except -1 nogil:
        cdef Centroid* first = centroid_of(self, a)
        cdef Centroid* second = centroid_of(self, b)
        cdef Py_ssize_t room = min(first.row.size + second.row.size, self.width), size = 0
        cdef double* values = <double*>malloc(
            1 + room * (sizeof(double) + sizeof(int32_t) + sizeof(real))
        )
        if values == NULL:
            raise MemoryError()
        cdef int32_t* indices = <int32_t*>(values + room)
        cdef real* residues = <real*>(indices + room)
        cdef double x, y, residue, length = 0
        cdef Py_ssize_t a_size, b_size
        while first.row.size or second.row.size:
            a_size, b_size = first.row.size, second.row.size
            indices[size] = next_pair(&first.row, &second.row, &x, &y)
            values[size] = x + share * (y - x)
            residue = next_residue(first, a_size)
            residue += share * ((y - x) + (next_residue(second, b_size) - residue))
            residues[size] = <real>((x - values[size]) + residue)
            length += values[size] * values[size]
            size += 1
        free(first.owned)
        free(second.owned)
        first.row, first.owned, second.owned = SparseRow(indices, values, size), values, NULL
        first.residues, first.length = residues, length
        first.shift += share * (second.shift - first.shift)
        return 0

    cdef double distance(self, Py_ssize_t a, Py_ssize_t b) noexcept nogil:
        cdef Centroid* first = centroid_of(self, a)
        cdef Centroid* second = centroid_of(self, b)
        cdef Centroid* few = first if first.row.size < second.row.size else second
        cdef Centroid* many = second if few == first else first
        cdef double shift = first.shift - second.shift, lengths = first.length + second.length
        cdef double squared
        # A union may tie with every point, and reading it for each would take cubic time.
        if many.row.size > LOPSIDED * few.row.size:
            squared = lengths - 2 * searched_product(few.row, many.row) - self.width * shift * shift
            if squared > lengths / 4:  # No digits were lost.
                return from_raw(self, a, b, squared / self.columns.limit_scale)
        squared = sparse_difference(False, first.row, second.row, 1, shift, self.width)
        if squared < CLOSE * first.length and max(a, b) >= self.n:
            squared = max(squared + residue_correction(first[0], second[0]), 0)
        return from_raw(self, a, b, squared / self.columns.limit_scale)

    cdef void products(
        self, const Py_ssize_t* slots, Py_ssize_t count, Py_ssize_t start, Py_ssize_t stop,
        real* out, real* work,
    ) noexcept nogil:
        cdef Py_ssize_t taken, height, r, c
        while count:
            taken = min(count, <Py_ssize_t>SPREAD)
            height = self.multiply(slots, taken, start, stop, work)
            for r in range(taken):
                for c in range(stop - start):
                    out[r * STRIP_COLUMNS + c] = work[c * height + r]
            slots, out, count = slots + taken, out + taken * STRIP_COLUMNS, count - taken

    cdef Py_ssize_t multiply(
        self, const Py_ssize_t* slots, Py_ssize_t count, Py_ssize_t start, Py_ssize_t stop,
        real* work,
    ) noexcept nogil:
        """The same for at most SPREAD slots, as `sparse_tiles` lays them out."""
        cdef SparseRow[SPREAD] rows
        cdef SparseRow[MOST_OTHERS] others
        cdef real[SPREAD] shifts
        cdef real[MOST_OTHERS] other_shifts
        cdef Py_ssize_t height, r, c
        cdef Centroid* centroid
        for r in range(count):
            centroid = centroid_of(self, self.node_at[slots[r]])
            rows[r], shifts[r] = centroid.row, <real>(self.width * centroid.shift)
        for c in range(stop - start):
            centroid = centroid_of(self, self.node_at[start + c])
            others[c], other_shifts[c] = centroid.row, <real>centroid.shift
        height = sparse_tiles(
            False, rows, count, others, stop - start, self.width, work + MOST_OTHERS * SPREAD, work
        )
        for c in range(stop - start):
            for r in range(count if other_shifts[c] else 0):
                work[c * height + r] -= shifts[r] * other_shifts[c]
        return height
