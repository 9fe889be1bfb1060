"""Distances between sparse rows."""

from libc.stdint cimport int32_t, int64_t

from cellkin._kernels.distance.pairs cimport (
    MANHATTAN, STRIP_COLUMNS, Measure, Pairs, cancellation_tolerance, expand_products, finish_sums,
    redo_cancelled,
)
from cellkin._kernels.simd.sparse_tile cimport (
    SPREAD, SparseRow, panel_size, sparse_difference, sparse_tiles,
)
from cellkin._kernels.simd.vector cimport real


cdef class CsrRows:
    """The arrays of a `SparseRows`, for use without the GIL."""

    cdef const int64_t[::1] indptr
    cdef const int32_t[::1] indices
    cdef const double[::1] values, shifts, sizes

    def __init__(self, rows):
        self.indptr, self.indices, self.values = rows.indptr, rows.indices, rows.values
        self.shifts, self.sizes = rows.shifts, rows.sizes

    cdef inline SparseRow row(self, Py_ssize_t i) noexcept nogil:
        cdef int64_t first = self.indptr[i]
        if first == self.indptr[i + 1]:
            return SparseRow(NULL, NULL, 0)
        return SparseRow(&self.indices[first], &self.values[first], self.indptr[i + 1] - first)


cdef class Sparse(Pairs):
    """Distances from the SparseRows `left` to rows `columns` of `right`."""

    cdef CsrRows left, right
    cdef double[::1] right_sizes
    cdef Py_ssize_t width
    cdef tuple sides

    def __init__(self, left, right, columns, Measure measure):
        self.sides, self.left, self.right = (left, right), CsrRows(left), CsrRows(right)
        self.columns, self.measure, self.right_sizes = columns, measure, right.sizes[columns]
        self.n_rows, self.width = left.shape
        self.n_columns = len(columns)
        self.cost = 2 + right.indptr[right.shape[0]] / right.shape[0] / 8.0
        self.work_bytes = (STRIP_COLUMNS * SPREAD + panel_size(self.width)) * sizeof(real)

    def against(self, columns):
        return Sparse(*self.sides, columns, self.measure)

    cdef void assign(self, Py_ssize_t column, Py_ssize_t row) noexcept nogil:
        self.columns[column], self.right_sizes[column] = row, self.right.sizes[row]

    cdef double directly(self, Py_ssize_t row, Py_ssize_t column, double sign) noexcept nogil:
        cdef Py_ssize_t other = self.columns[column]
        return sparse_difference(
            self.measure == MANHATTAN, self.left.row(row), self.right.row(other), sign,
            self.left.shifts[row] - sign * self.right.shifts[other], self.width,
        )

    cdef void fill_sums(
        self, const Py_ssize_t* rows, Py_ssize_t count, Py_ssize_t start, Py_ssize_t stop,
        double* out, real* sums,
    ) noexcept nogil:
        """Dot products or Manhattan distances, for as many rows as one panel holds."""
        cdef Py_ssize_t n = stop - start, height, other, r, c
        cdef SparseRow[SPREAD] spread
        cdef SparseRow[STRIP_COLUMNS] others
        cdef double[STRIP_COLUMNS] factors
        cdef double own
        cdef real* panel = sums + STRIP_COLUMNS * SPREAD
        cdef bint manhattan = self.measure == MANHATTAN
        for r in range(count):
            spread[r] = self.left.row(rows[r])
        for c in range(n):
            other = self.columns[start + c]
            others[c] = self.right.row(other)
            factors[c] = 1 if manhattan else -self.width * self.right.shifts[other]
        if manhattan:
            height = sparse_tiles(True, spread, count, others, n, self.width, panel, sums)
        else:
            height = sparse_tiles(False, spread, count, others, n, self.width, panel, sums)
        for r in range(count):
            own = self.left.sizes[rows[r]] if manhattan else self.left.shifts[rows[r]]
            for c in range(n):
                out[r * STRIP_COLUMNS + c] = sums[c * height + r] + own * factors[c]

    cdef int fill(
        self, const Py_ssize_t* rows, Py_ssize_t count, Py_ssize_t start, Py_ssize_t stop,
        double* out, void* work,
    ) except -1 nogil:
        cdef Py_ssize_t n = stop - start, r = 0
        cdef double tolerance = cancellation_tolerance(sizeof(real)), size
        cdef const double* sizes = &self.right_sizes[start]
        cdef double* target
        while r < count:
            self.fill_sums(
                rows + r, min(count - r, <Py_ssize_t>SPREAD), start, stop,
                out + r * STRIP_COLUMNS, <real*>work,
            )
            r += SPREAD
        for r in range(count):
            target, size = out + r * STRIP_COLUMNS, self.left.sizes[rows[r]]
            if self.measure == MANHATTAN:
                redo_cancelled(self, rows[r], start, n, size, sizes, tolerance, target)
            else:
                expand_products(self, rows[r], start, n, size, sizes, tolerance, target)
            finish_sums(self.measure, target, n)
        return 0
