from cellkin._kernels.distance.pairs cimport STRIP_COLUMNS, STRIP_ROWS
from cellkin._kernels.linkage.sift cimport COLUMN_PADDING, Columns
from cellkin._kernels.linkage.space cimport Space
from cellkin._kernels.simd.vector cimport real

cdef enum:
    # A thread's memory is a strip, and then `work_size` zeros.
    STRIP_SIZE = STRIP_ROWS * STRIP_COLUMNS + COLUMN_PADDING


cdef class FilteredSpace(Space):
    cdef real[::1] column_memory, own_memory
    cdef Py_ssize_t[::1] queries
    cdef Columns columns
    cdef Py_ssize_t width, work_size
    cdef double scale
    cdef bint scans_unions  # Where a scan costs less than measuring an inherited list.

    cdef int reserve_work(self, Py_ssize_t work_size) except -1

    cdef void products(
        self, const Py_ssize_t* slots, Py_ssize_t count, Py_ssize_t start, Py_ssize_t stop,
        real* out, real* work,
    ) noexcept nogil
    cdef int average(self, Py_ssize_t a, Py_ssize_t b, double share) except -1 nogil
    cdef void place(self, Py_ssize_t slot) noexcept nogil

    cdef void set_length(
        self, Py_ssize_t slot, double length, double unshifted_length, Py_ssize_t terms
    ) noexcept nogil
    cdef void scan_strips(
        self, const Py_ssize_t* slots, Py_ssize_t count, Py_ssize_t start, Py_ssize_t stop,
        bint both, real* memory,
    ) noexcept nogil
    cdef void scan_queries(self, Py_ssize_t first, Py_ssize_t last, real* memory) noexcept nogil
    cdef void scan_block(self, const Py_ssize_t* limits, real* memory) noexcept nogil
    cdef int scan_queued(self, Py_ssize_t count) except -1 nogil
