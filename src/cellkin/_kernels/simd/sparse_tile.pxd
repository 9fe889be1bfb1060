# The register tile for sparse rows: one sparse row against a panel of rows spread out densely,
# panel[k * height + r] being column k of row r.

from libc.stdint cimport INT32_MAX, int32_t
from libc.string cimport memset

from cellkin._kernels.simd.vector cimport LANES, prefetch, real, vabs, vec, vload, vsplat, vstore

cdef enum:
    MOST_VECTORS = 12  # With the two operands, they fill the registers.
    SPREAD = MOST_VECTORS * LANES // (1 + LANES // 16)  # It divides the 96 rows of a strip.
    CACHED_PANEL_BYTES = 30720
    VALUES_PER_VISIT = 16  # With fewer, taking up a row's sums again costs more than its products.
    ROWS_AHEAD = 3
    DENSE_RUN = 1024
    SUMS = 16

cdef struct SparseRow:
    const int32_t* indices
    const double* values
    Py_ssize_t size


cdef inline SparseRow sparse_tile(
    bint manhattan, int n_vectors, SparseRow row, Py_ssize_t first, Py_ssize_t last,
    const real* panel, real* sums,
) noexcept nogil:
    """Dot products, or Manhattan distances less each panel row's own length. Pass two constants.

    The panel holds columns [first, last), and `sums` are continued unless first is 0. Returns the
    rest of the row.
    """
    cdef vec[MOST_VECTORS] totals
    cdef vec value, other
    cdef const real* column
    cdef Py_ssize_t k = 0
    cdef int v
    for v in range(n_vectors):
        totals[v] = vload(sums + v * LANES) if first else vsplat(0)
    while k < row.size and row.indices[k] < last:
        value = vsplat(<real>row.values[k])
        column = panel + (row.indices[k] - first) * n_vectors * LANES
        for v in range(n_vectors):
            other = vload(column + v * LANES)
            if manhattan:
                totals[v] += vabs(other - value) - vabs(other)
            else:
                totals[v] += other * value
        k += 1
    for v in range(n_vectors):
        vstore(sums + v * LANES, totals[v])
    return SparseRow(row.indices + k, row.values + k, row.size - k)


cdef inline void prefetch_span(SparseRow row) noexcept nogil:
    cdef int line
    for line in range(4):
        prefetch(row.values + 8 * line)
    for line in range(2):
        prefetch(row.indices + 16 * line)


cdef inline Py_ssize_t panel_size(Py_ssize_t width) noexcept nogil:
    """How many zeros `sparse_tiles` needs for rows of this width. It leaves them zero."""
    return max(CACHED_PANEL_BYTES // <Py_ssize_t>sizeof(real), 4 * LANES * width)


cdef inline Py_ssize_t sparse_tiles(
    bint manhattan, SparseRow* rows, Py_ssize_t count, SparseRow* others, Py_ssize_t n_others,
    Py_ssize_t width, real* panel, real* sums,
) noexcept nogil:
    """Up to SPREAD rows against any number of others, into sums[other * height + row].

    Returns that height, and uses up both arrays of rows. Pass a constant for `manhattan`.
    """
    if count <= LANES:
        return by_spans(manhattan, 1, rows, count, others, n_others, width, panel, sums)
    if count <= 3 * LANES:
        return by_spans(manhattan, 3, rows, count, others, n_others, width, panel, sums)
    if count <= 6 * LANES:
        return by_spans(manhattan, 6, rows, count, others, n_others, width, panel, sums)
    return by_spans(manhattan, SPREAD // LANES, rows, count, others, n_others, width, panel, sums)


cdef inline Py_ssize_t by_spans(
    bint manhattan, int n_vectors, SparseRow* rows, Py_ssize_t count, SparseRow* others,
    Py_ssize_t n_others, Py_ssize_t width, real* panel, real* sums,
) noexcept nogil:
    """The rows are spread a span of columns at a time, so that the panel stays in the first cache.

    Every pair still sums its columns in order, so the spans do not change a result.
    """
    cdef Py_ssize_t height = n_vectors * LANES, first = 0, n_values = 1, last, span, r, c, k
    cdef Py_ssize_t[SPREAD] taken
    for c in range(n_others):
        n_values += others[c].size
    span = CACHED_PANEL_BYTES // (height * <Py_ssize_t>sizeof(real))
    span = max(span, VALUES_PER_VISIT * width * n_others // n_values)
    span = min(span, panel_size(width) // height)
    cdef bint wipe = 4 * count * n_values > width * n_vectors * n_others
    while first < width:
        last = min(first + span, width)
        for r in range(count):
            prefetch_span(rows[min(r + ROWS_AHEAD, count - 1)])
            k = 0
            while k < rows[r].size and rows[r].indices[k] < last:
                panel[(rows[r].indices[k] - first) * height + r] = <real>rows[r].values[k]
                k += 1
            taken[r] = k
        for c in range(n_others):
            prefetch_span(others[min(c + ROWS_AHEAD, n_others - 1)])
            others[c] = sparse_tile(
                manhattan, n_vectors, others[c], first, last, panel, sums + c * height
            )
        if wipe:
            memset(panel, 0, (last - first) * height * sizeof(real))
        for r in range(count):
            for k in range(0 if wipe else taken[r]):
                panel[(rows[r].indices[k] - first) * height + r] = 0
            k = taken[r]
            rows[r] = SparseRow(rows[r].indices + k, rows[r].values + k, rows[r].size - k)
        first = last
    return height


cdef inline int32_t next_pair(SparseRow* a, SparseRow* b, double* x, double* y) noexcept nogil:
    """Take the next column off two rows, not both empty; x and y get their values in it."""
    cdef int32_t a_column = a.indices[0] if a.size else INT32_MAX
    cdef int32_t b_column = b.indices[0] if b.size else INT32_MAX
    cdef bint from_a = a_column <= b_column, from_b = b_column <= a_column
    # Multiplying instead of branching: which row comes next cannot be predicted.
    x[0] = a.values[0] * from_a if a.size else 0
    y[0] = b.values[0] * from_b if b.size else 0
    a.indices, a.values, a.size = a.indices + from_a, a.values + from_a, a.size - from_a
    b.indices, b.values, b.size = b.indices + from_b, b.values + from_b, b.size - from_b
    return min(a_column, b_column)


cdef inline double filled_difference(
    SparseRow a, SparseRow b, double sign, double shift, Py_ssize_t n_columns
) noexcept nogil:
    """The sum of squares for rows with many values, which are quicker to spread than to merge."""
    cdef double[DENSE_RUN] run
    cdef double[SUMS] sums
    cdef double total = 0
    cdef Py_ssize_t first = 0, i = 0, j = 0, size, group, k
    memset(sums, 0, sizeof(sums))
    while first < n_columns:
        size = min(n_columns - first, <Py_ssize_t>DENSE_RUN)
        memset(run, 0, size * sizeof(double))
        while i < a.size and a.indices[i] < first + size:
            run[a.indices[i] - first], i = a.values[i], i + 1
        while j < b.size and b.indices[j] < first + size:
            run[b.indices[j] - first] -= sign * b.values[j]
            j += 1
        for group in range(size // SUMS):
            for k in range(SUMS):
                sums[k] += (run[group * SUMS + k] - shift) * (run[group * SUMS + k] - shift)
        for k in range(size - size % SUMS, size):
            total += (run[k] - shift) * (run[k] - shift)
        first += size
    for k in range(SUMS):
        total += sums[k]
    return total


cdef inline double sparse_difference(
    bint manhattan, SparseRow a, SparseRow b, double sign, double shift, Py_ssize_t n_columns
) noexcept nogil:
    """The sum over all columns of the square, or the size, of a - sign * b - shift."""
    cdef double total = 0, difference, x, y
    if not manhattan and n_columns < 16 * (a.size + b.size):
        return filled_difference(a, b, sign, shift, n_columns)
    while a.size or b.size:
        next_pair(&a, &b, &x, &y)
        difference = x - sign * y - shift
        total += abs(difference) if manhattan else difference * difference
        n_columns -= 1
    return total + n_columns * shift * shift
