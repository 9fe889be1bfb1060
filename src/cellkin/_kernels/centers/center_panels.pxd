# Centers packed for the tile, and their products with a sparse row.

from cellkin._kernels.centers.point_rows cimport Rows, dense_address, stored
from cellkin._kernels.simd.sparse_tile cimport SparseRow, sparse_tile
from cellkin._kernels.simd.tile cimport PANEL
from cellkin._kernels.simd.vector cimport LANES, prefetch, real


cdef inline real* aligned(void* buffer) noexcept nogil:
    """The first cache line of a buffer that has 16 values to spare."""
    return <real*>((<size_t>buffer + 63) & ~(<size_t>63))


cdef inline Py_ssize_t whole_panels(Py_ssize_t count) noexcept nogil:
    return (count + PANEL - 1) // PANEL * PANEL


cdef inline void prefetch_row(Rows rows, Py_ssize_t i) noexcept nogil:
    """Ask for the start of a dense row; the processor foresees the rest."""
    cdef Py_ssize_t line
    for line in range(min(rows.width * (4 if rows.singles else 8) // 64 + 1, 16)):
        prefetch(dense_address(rows, i) + 64 * line)


cdef inline void pack_centers(
    const double[:, ::1] centers, double factor, real* panels
) noexcept nogil:
    """centers * factor, into zeroed panels."""
    cdef Py_ssize_t p, c, j, count = centers.shape[0], width = centers.shape[1]
    for p in range(whole_panels(count) // PANEL):
        for j in range(width):
            for c in range(min(<Py_ssize_t>PANEL, count - p * PANEL)):
                panels[(p * width + j) * PANEL + c] = <real>(centers[p * PANEL + c, j] * factor)


cdef inline void sparse_products(
    Rows rows, Py_ssize_t i, const real* panel, real* out
) noexcept nogil:
    """The products of the values that row i stores with the centers of one panel."""
    cdef Py_ssize_t first = rows.starts[stored(rows, i)], last = rows.starts[stored(rows, i) + 1]
    cdef SparseRow row
    row.indices, row.values, row.size = rows.columns + first, rows.doubles + first, last - first
    sparse_tile(False, PANEL // LANES, row, 0, rows.width, panel, out)
