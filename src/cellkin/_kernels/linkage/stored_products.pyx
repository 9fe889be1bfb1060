# distutils: define_macros=CELLKIN_FLOAT32
"""Sparse centroids whose filter multiplies each pair of points once, and keeps the square.

The product of two centroids is a mean of their points' products, so a union's row of the square
is a blend of its parts' rows. No column is ever written: a row catches up with the merges that it
has missed when it is next used.
"""

import numpy as np

from libc.math cimport INFINITY, nextafter
from libc.stdint cimport int32_t
from libc.string cimport memcpy

from cellkin._kernels.linkage.filtered_space cimport STRIP_SIZE
from cellkin._kernels.linkage.sift cimport COLUMN_PADDING, Columns, sift_row
from cellkin._kernels.linkage.space cimport (
    SCAN_BLOCK_PAIRS, SCAN_QUERIES, Cluster, insert, key,
)
from cellkin._kernels.linkage.sparse_centroids cimport (
    MOST_OTHERS, Centroid, SparseCentroids, centroid_of,
)
from cellkin._kernels.simd.allocation cimport reserve
from cellkin._kernels.simd.sparse_tile cimport SPREAD
from cellkin._kernels.simd.vector cimport real

# A point's row is rounded each time that it is stored, so after this many times it no longer is.
cdef int MOST_ROUNDINGS = 16
cdef double SCAN_NS = 2  # For each slot.
cdef Py_ssize_t MEASURE_NS = 20, VALUE_NS = 2  # For an exact distance, and each of its non-zeros.

cdef struct Step:
    # A merge as it acts on a row. The union takes slot `kept`, and the last slot fills the `hole`.
    int32_t larger, smaller, kept, hole
    double share  # Of the smaller.

cdef struct Row:
    # A cluster's products are in the row of its point. A union is blended so often that it needs
    # more digits, and keeps what rounding took in the row of another of its points.
    int32_t seen, roundings, residues
    int32_t[2] parts  # Of a union whose row is yet to be blended, larger first.
    # Means over its points: of the squared length, and of that times the number of non-zeros.
    double length, terms_length
    Py_ssize_t measuring  # Nanoseconds of exact distances in its last scan.


class FilterFailed(Exception):
    """So many distances are equal to single precision that another route will be quicker."""


cdef class StoredProducts(SparseCentroids):
    cdef real[:, ::1] square
    cdef list records
    cdef Step* steps
    cdef Row* rows
    cdef public bint may_give_up  # By raising FilterFailed.
    cdef Py_ssize_t wasted  # Nanoseconds on near ties. Whole, so the order of threads cannot show.

    def __init__(self, rows, double largest, method, run):
        cdef Py_ssize_t n = rows.shape[0], i
        self.records, self.square = [], np.empty((n, n + COLUMN_PADDING), np.float32)
        self.steps = <Step*>reserve(self.records, n * sizeof(Step))
        self.rows = <Row*>reserve(self.records, 2 * n * sizeof(Row))
        for i in range(n):
            self.rows[i].seen = self.rows[i].roundings = self.rows[i].measuring = 0
            self.rows[i].residues = self.rows[i].parts[0] = -1
        SparseCentroids.__init__(self, rows, largest, method, run)
        self.reserve_work(max(self.work_size, 4 * n))
        self.list_length, self.lone_scan_cost, self.scans_unions = 6, 1, True

    cdef void place(self, Py_ssize_t slot) noexcept nogil:
        cdef Centroid* centroid = centroid_of(self, self.node_at[slot])
        cdef Row* row = self.rows + self.node_at[slot]
        if self.node_at[slot] < self.n:
            row.length, row.terms_length = centroid.length, centroid.length * centroid.row.size
        self.set_length(
            slot, centroid.length - self.width * centroid.shift * centroid.shift, row.length,
            <Py_ssize_t>(row.terms_length / (row.length or 1)) + 1 + MOST_ROUNDINGS,
        )

    cdef int scan_all(self) except -1 nogil:
        cdef Py_ssize_t start = 0, stop, panels, i
        while start < self.n:
            self.step, stop = start, min(start + MOST_OTHERS, self.n)
            self.done, panels = start * start // self.n, (stop + SPREAD - 1) // SPREAD
            self.parallel(
                SCAN_BLOCK_PAIRS, panels, 1 + panels // (4 * self.threads),
                self.cost * stop * MOST_OTHERS,
            )
            start = stop
        for i in range(self.n):
            self.queries[i] = i
        self.work_size = 4 * self.n  # From here on, two rows in double precision.
        self.scan_queued(self.n)
        self.done = 0
        return 0

    cdef bint block_pair(self, Py_ssize_t index, Py_ssize_t* limits) noexcept nogil:
        """A strip that starts at `step` meets each panel of points up to its own end."""
        limits[2], limits[3] = self.step, min(self.step + MOST_OTHERS, self.n)
        limits[0], limits[1] = index * SPREAD, min((index + 1) * SPREAD, limits[3])
        return True

    cdef void scan_block(self, const Py_ssize_t* limits, real* memory) noexcept nogil:
        cdef Py_ssize_t[SPREAD] slots
        cdef Py_ssize_t first = limits[0], count = limits[1] - first, start = limits[2], r, c
        cdef real* sums = memory + STRIP_SIZE
        cdef real* row
        for r in range(count):
            slots[r] = first + r
        cdef Py_ssize_t height = self.multiply(slots, count, start, limits[3], sums)
        for c in range(limits[3] - start):
            memcpy(&self.square[start + c, first], sums + c * height, count * sizeof(real))
        for r in range(min(count, start - first)):
            row = &self.square[first + r, start]
            for c in range(limits[3] - start):
                row[c] = sums[c * height + r]

    cdef int average(self, Py_ssize_t a, Py_ssize_t b, double share) except -1 nogil:
        cdef Row* row = self.rows + self.n + self.n_merges
        cdef bint swap = self.clusters[a].size < self.clusters[b].size
        row.parts[swap], row.parts[1 - swap] = <int32_t>a, <int32_t>b
        row.residues, row.measuring = self.clusters[b].point, 0
        row.length = (1 - share) * self.rows[a].length + share * self.rows[b].length
        row.terms_length = (1 - share) * self.rows[a].terms_length
        row.terms_length += share * self.rows[b].terms_length
        self.steps[self.n_merges] = Step(
            self.clusters[row.parts[0]].slot, self.clusters[row.parts[1]].slot,
            self.clusters[a].slot, self.clusters[b].slot, 1 - share if swap else share,
        )
        return SparseCentroids.average(self, a, b, share)

    cdef double distance(self, Py_ssize_t a, Py_ssize_t b) noexcept nogil:
        cdef Py_ssize_t size = centroid_of(self, a).row.size + centroid_of(self, b).row.size
        self.rows[a].measuring += MEASURE_NS + VALUE_NS * size
        return SparseCentroids.distance(self, a, b)

    cdef inline bint gives_up(self) noexcept nogil:
        """Whether near ties have taken about as long as a whole tree should."""
        return self.may_give_up and self.wasted > (SCAN_NS + self.cost) * self.n * self.n

    cdef int scan_queued(self, Py_ssize_t count) except -1 nogil:
        # Near ties make a scan a thousand times as long, and Ctrl-C waits for a block.
        cdef Py_ssize_t before = self.wasted, most = 256 if self.n_merges and not before else 16
        self.parallel(
            SCAN_QUERIES, count, min(1 + count // (2 * self.threads), most),
            count * (SCAN_NS * self.n + 100 * self.cost),
        )
        if self.gives_up():
            with gil:
                raise FilterFailed
        return self.spend(self.wasted - before)

    cdef void scan_queries(self, Py_ssize_t first, Py_ssize_t last, real* memory) noexcept nogil:
        cdef Py_ssize_t k, wasted
        cdef double* scratch = <double*>memory
        for k in range(first, last):
            wasted = self.list_nearest(self.queries[k], self.current_row(self.queries[k], scratch))
            if wasted > self.n:  # Less is lost beside the scan itself, and not worth the lock.
                with gil:
                    self.wasted += wasted
                    if self.gives_up():
                        return

    cdef const real* current_row(self, Py_ssize_t node, double* values) noexcept nogil:
        """The products of a cluster with all slots. `values` has room for two whole rows."""
        cdef Row* row = self.rows + node
        cdef real* target = &self.square[self.clusters[node].point, 0]
        cdef double* other = values + self.n
        cdef double share
        cdef Py_ssize_t k
        if row.parts[0] >= 0:
            self.catch_up(row.parts[0], values)
            self.catch_up(row.parts[1], other)
            row.parts[0], share = -1, self.steps[node - self.n].share
            for k in range(self.n_slots):
                values[k] += share * (other[k] - values[k])
        elif row.seen == self.n_merges:
            return target
        else:
            self.catch_up(node, values)
        if row.residues >= 0 or row.roundings < MOST_ROUNDINGS:
            row.seen, row.roundings = <int32_t>self.n_merges, row.roundings + 1
        else:
            target = <real*>other
        if row.residues < 0:
            for k in range(self.n_slots):
                target[k] = <real>values[k]
            return target
        cdef real* residues = &self.square[row.residues, 0]
        for k in range(self.n_slots):
            target[k] = <real>values[k]
            residues[k] = <real>(values[k] - <real>values[k])
        return target

    cdef void catch_up(self, Py_ssize_t node, double* values) noexcept nogil:
        """Copy the row of a cluster, and apply the merges that it has missed."""
        cdef const Row* row = self.rows + node
        cdef const real* rounded = &self.square[self.clusters[node].point, 0]
        cdef const real* residues = &self.square[max(row.residues, 0), 0]
        cdef Py_ssize_t last = self.n - row.seen, held = -1, k
        cdef double value = 0
        cdef Step step
        if row.residues < 0:
            for k in range(last):
                values[k] = rounded[k]
        else:
            for k in range(last):
                values[k] = <double>rounded[k] + residues[k]
        for k in range(row.seen, self.n_merges):
            step, last = self.steps[k], last - 1
            # A hub's value stays in a register, or each step would wait for the store of the last.
            if step.larger != held:
                value = values[step.larger]
            value = (1 - step.share) * value + step.share * values[step.smaller]
            values[step.kept] = value
            values[step.hole] = values[last]
            held = step.kept

    cdef Py_ssize_t list_nearest(self, Py_ssize_t node, const real* products) noexcept nogil:
        """List the least lower bounds, then measure only as many as prove which is nearest.

        Returns the nanoseconds that near ties took beyond that.
        """
        cdef Cluster* cluster = self.clusters + node
        cdef Columns in_bounds = self.columns
        cdef Py_ssize_t k, slot = cluster.slot
        in_bounds.limit_scale, in_bounds.floor = 1, -INFINITY
        self.start_list(node)
        sift_row(self, &in_bounds, True, slot, products)
        cdef Cluster lowest = cluster[0]
        cluster.count = 0
        for k in range(lowest.count):
            insert(cluster, lowest.neighbors[k], self.distance(node, lowest.neighbors[k]))
            cluster.bound = lowest.distances[k + 1] if k + 1 < lowest.count else lowest.bound
            cluster.bound = max(cluster.bound / self.columns.limit_scale, 0)
            if key(cluster) <= cluster.bound:
                while cluster.distances[cluster.count - 1] > cluster.bound:
                    cluster.count -= 1
                return 0
        self.rows[node].measuring = 0
        if lowest.count:  # Too many are about as near, so measure all that may be.
            cluster.bound, cluster.count = nextafter(key(cluster), INFINITY), 0
            self.columns.limits[slot] = <real>(cluster.bound * self.columns.limit_scale)
            sift_row(self, &self.columns, False, slot, products)
        return self.rows[node].measuring
