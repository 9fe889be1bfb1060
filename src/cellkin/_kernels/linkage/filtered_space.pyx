# distutils: define_macros=CELLKIN_FLOAT32
"""The search for neighbours through the single-precision filter, which stores no distance.

Products of rows in single precision give a proven lower bound on each distance, and whatever that
bound cannot rule out is measured in double precision. Subclasses supply the products.
"""

import numpy as np

from libc.math cimport INFINITY, frexp, ldexp
from libc.stdlib cimport calloc, free

from cellkin._kernels.distance.pairs cimport STRIP_COLUMNS, STRIP_ROWS, strip_end
from cellkin._kernels.linkage.sift cimport (
    COLUMN_ARRAYS, COLUMN_PADDING, columns_in, set_column, sift,
)
from cellkin._kernels.linkage.space cimport (
    SCAN_BLOCK_PAIRS, SCAN_QUERIES, Task, empty_list, second_share,
)
from cellkin._kernels.simd.tile cimport aligned_zeros

# A sum of m products in single precision is off by at most m roundings of the product of the
# lengths. The spare roundings cover the conversion of the inputs and the test in `sift`, and
# UNDERFLOW the products that are too small for single precision.
cdef double ROUNDING = 2.0 ** -24, SPARE_ROUNDINGS = 32, UNDERFLOW = 1e-30


cdef class FilteredSpace(Space):
    """Live clusters fill the first slots. `largest` bounds the values that are multiplied."""

    def __init__(self, shape, double largest, Py_ssize_t work_size, method, double cost, run):
        cdef int exponent
        Space.__init__(self, shape[0], method, not method.centered, cost, run)
        frexp(largest, &exponent)
        self.width, self.scale = shape[1], ldexp(1, -max(exponent, -500))
        self.column_memory = np.zeros(COLUMN_ARRAYS * (self.n + COLUMN_PADDING), np.float32)
        self.columns = columns_in(&self.column_memory[0], self.n, -2)
        self.columns.limit_scale, self.columns.floor = self.scale * self.scale, 0
        self.reserve_work(work_size)
        self.queries, self.tells_distances = np.empty(self.n, np.intp), True

    cdef int reserve_work(self, Py_ssize_t work_size) except -1:
        self.work_size, self.own_memory = work_size, aligned_zeros(STRIP_SIZE + work_size)
        return 0

    cdef void products(
        self, const Py_ssize_t* slots, Py_ssize_t count, Py_ssize_t start, Py_ssize_t stop,
        real* out, real* work,
    ) noexcept nogil:
        """A strip of products of the scaled rows. `start` is a multiple of its width."""

    cdef int average(self, Py_ssize_t a, Py_ssize_t b, double share) except -1 nogil:
        """In a space that merges, move the row of node a by `share` of the way to that of b."""
        raise NotImplementedError

    cdef void place(self, Py_ssize_t slot) noexcept nogil:
        """Make the row of the slot's node ready for `products`, and call `set_length`."""

    cdef void set_length(
        self, Py_ssize_t slot, double length, double unshifted_length, Py_ssize_t terms
    ) noexcept nogil:
        """Both lengths are squared and scaled; rounding errors grow with the second."""
        cdef double spread = self.clusters[self.node_at[slot]].offset * self.columns.limit_scale
        cdef double error = (terms + SPARE_ROUNDINGS) * ROUNDING
        error = error / (1 - error) * (unshifted_length + spread) if error < 1 else INFINITY
        set_column(self, &self.columns, slot, <real>(length + spread - error - UNDERFLOW))

    cdef void set_group(self, Py_ssize_t point, Py_ssize_t group) noexcept nogil:
        self.columns.groups[point] = <real>group

    cdef void start_list(self, Py_ssize_t node) noexcept nogil:
        empty_list(self.clusters + node)
        self.columns.limits[self.clusters[node].slot] = INFINITY

    cdef int merge(self, const Py_ssize_t* pairs, Py_ssize_t count) except -1 nogil:
        cdef Py_ssize_t k, a, b
        for k in range(count):
            a, b = pairs[2 * k], pairs[2 * k + 1]
            self.average(a, b, second_share(self, a, b))
            self.queries[k] = self.join(a, b)
            self.place(self.clusters[a].slot)
            if self.close_slot(self.clusters[b].slot):
                self.place(self.clusters[b].slot)
        if self.scans_unions or not self.rising:
            return self.scan_queued(count)
        return self.inherit_lists(pairs, count)

    cdef int scan(self, const Py_ssize_t* nodes, Py_ssize_t count) except -1 nogil:
        cdef Py_ssize_t k
        for k in range(count):
            self.queries[k] = nodes[k]
        return self.scan_queued(count)

    cdef int scan_queued(self, Py_ssize_t count) except -1 nogil:
        # A block's first query sets where its scans start, and so which ties are met first:
        # the blocks must not depend on the number of threads.
        return self.parallel(
            SCAN_QUERIES, count, self.query_block(count, 2, STRIP_ROWS),
            self.cost * (count + 3) * self.n_slots,
        )

    cdef int work(self, Task task, Py_ssize_t first, Py_ssize_t last, bint alone) except -1 nogil:
        cdef Py_ssize_t[4] limits
        cdef Py_ssize_t index
        cdef real* memory = &self.own_memory[0]
        cdef char* allocated = NULL
        if not alone:
            allocated = <char*>calloc(STRIP_SIZE + self.work_size + 16, sizeof(real))
            if allocated == NULL:
                raise MemoryError()
            memory = <real*>(allocated + (-<size_t>allocated) % 64)
        if task == SCAN_BLOCK_PAIRS:
            for index in range(first, last):
                if self.block_pair(index, limits):
                    self.scan_block(limits, memory)
        else:
            self.scan_queries(first, last, memory)
        free(allocated)
        return 0

    cdef void scan_block(self, const Py_ssize_t* limits, real* memory) noexcept nogil:
        cdef Py_ssize_t[STRIP_ROWS] slots
        cdef Py_ssize_t row = limits[0], count, r
        while row < limits[1]:
            count = min(limits[1] - row, <Py_ssize_t>STRIP_ROWS)
            for r in range(count):
                slots[r] = row + r
            self.scan_strips(
                slots, count, max(limits[2], row - row % STRIP_COLUMNS), limits[3], True, memory
            )
            row += count

    cdef void scan_queries(self, Py_ssize_t first, Py_ssize_t last, real* memory) noexcept nogil:
        cdef Py_ssize_t[STRIP_ROWS] slots
        cdef Py_ssize_t count, r, start
        while first < last:
            count = min(last - first, <Py_ssize_t>STRIP_ROWS)
            for r in range(count):
                self.start_list(self.queries[first + r])
                slots[r] = self.clusters[self.queries[first + r]].slot
            # Sorted data would otherwise offer ever nearer neighbours all the way up to the query.
            start = slots[0] - slots[0] % STRIP_COLUMNS
            self.scan_strips(slots, count, start, self.n_slots, False, memory)
            self.scan_strips(slots, count, 0, start, False, memory)
            first += count

    cdef void scan_strips(
        self, const Py_ssize_t* slots, Py_ssize_t count, Py_ssize_t start, Py_ssize_t stop,
        bint both, real* memory,
    ) noexcept nogil:
        cdef Py_ssize_t end, r
        cdef const real* values
        while start < stop:
            if count == 1 and not both and self.columns.limits[slots[0]] == -INFINITY:
                return
            end = strip_end(start, stop)
            self.products(slots, count, start, end, memory, memory + STRIP_SIZE)
            for r in range(count):
                values = memory + r * STRIP_COLUMNS - start
                if both:
                    sift(self, &self.columns, False, True, slots[r], values, start, end)
                else:
                    sift(self, &self.columns, False, False, slots[r], values, start, end)
            start = end
