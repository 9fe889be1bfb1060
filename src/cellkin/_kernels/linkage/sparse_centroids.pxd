from libc.stdint cimport int32_t

from cellkin._kernels.linkage.filtered_space cimport FilteredSpace
from cellkin._kernels.simd.sparse_tile cimport SparseRow
from cellkin._kernels.simd.vector cimport real

cdef enum:
    MOST_OTHERS = 512  # The more, the less it costs to spread the rows that they meet.

cdef struct Centroid:
    SparseRow row
    const real* residues  # What rounding took from each value of a mean. NULL for a point.
    double shift, length
    void* owned


cdef class SparseCentroids(FilteredSpace):
    cdef const int32_t[::1] indices
    cdef const double[::1] values
    cdef Centroid* centroids

    cdef Py_ssize_t multiply(
        self, const Py_ssize_t* slots, Py_ssize_t count, Py_ssize_t start, Py_ssize_t stop,
        real* work,
    ) noexcept nogil


cdef inline Centroid* centroid_of(SparseCentroids space, Py_ssize_t node) noexcept nogil:
    return space.centroids + space.clusters[node].point
