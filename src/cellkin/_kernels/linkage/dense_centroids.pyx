# distutils: define_macros=CELLKIN_FLOAT32
"""The centroids of clusters of dense rows, searched in blocks so that far ones are passed over."""

import numpy as np

from cellkin._kernels.distance.block_scans cimport BlockScans
from cellkin._kernels.distance.blocks cimport LARGEST_BLOCK
from cellkin._kernels.distance.gaps cimport squared_gap
from cellkin._kernels.linkage.space cimport (
    Cluster, Space, empty_list, from_raw, half_weight, offer, second_share,
)
from cellkin._kernels.simd.vector cimport prefetch

cdef double VISIT_NS = 10  # What a round of merges spends on each live cluster.


cdef class CentroidSearch(BlockScans):
    cdef void* space  # Its owner. A counted reference would keep both alive.

    cdef double measure(self, Py_ssize_t slot, Py_ssize_t other) noexcept nogil:
        return (<DenseCentroids>self.space).between_slots(slot, other)

    cdef double propose(self, Py_ssize_t slot, Py_ssize_t other, double distance) noexcept nogil:
        return (<DenseCentroids>self.space).offer_to_slot(slot, other, distance)

    cdef double restart(self, Py_ssize_t slot) noexcept nogil:
        return (<DenseCentroids>self.space).empty_slot(slot)


cdef class DenseCentroids(Space):
    """A centroid is one of its rows plus a move, so it loses no digits far from the origin.

    The points are numbered in the order of the blocks, so that near ones are near in memory too.
    """

    cdef const double[:, ::1] rows
    cdef double[:, ::1] moves
    cdef Py_ssize_t[::1] queries
    cdef readonly CentroidSearch search
    cdef const double* caps

    def __init__(self, rows, origin, double largest, method, run):
        cdef Py_ssize_t n = len(rows), width = rows.shape[1], i
        self.search = CentroidSearch(n, origin, largest, run)
        Space.__init__(self, n, method, not method.centered, 2 * self.search.cost, run)
        self.rows, self.queries, self.search.space = rows, np.empty(n, np.intp), <void*>self
        self.moves = np.zeros((n + 1, width))  # The last row stays zero.
        self.lone_scan_cost, self.tells_distances = 4, True
        # A long list spares scans only if unions inherit it, and those of narrow rows are short.
        if not method.reducible or (width <= 4 and method.name != "single"):
            self.list_length = 5 if method.reducible else 3
        self.search.list_length = self.list_length
        if not method.reducible:  # Its scans are lone ones, for which bounds cost the more.
            self.search.block_size = min(max(8 * width * width, 64), <Py_ssize_t>LARGEST_BLOCK)
        self.search.fill(rows)
        self.search.arrange(np.arange(n))
        for i in range(n):
            self.clusters[i].point = self.search.row_at[i]

    cdef inline const double* move_of(self, Py_ssize_t node) noexcept nogil:
        return &self.moves[self.n if node < self.n else self.clusters[node].point, 0]

    cdef double distance(self, Py_ssize_t a, Py_ssize_t b) noexcept nogil:
        cdef const double* a_row = &self.rows[self.clusters[a].point, 0]
        cdef const double* b_row = &self.rows[self.clusters[b].point, 0]
        if a < self.n and b < self.n:
            return squared_gap(a_row, NULL, b_row, NULL, False, self.rows.shape[1])
        return from_raw(self, a, b, squared_gap(
            a_row, self.move_of(a), b_row, self.move_of(b), True, self.rows.shape[1]
        ))

    cdef inline double between_slots(self, Py_ssize_t slot, Py_ssize_t other) noexcept nogil:
        if self.n_slots == self.n:  # Spares looking up the clusters.
            return squared_gap(
                &self.rows[self.search.row_at[slot], 0], NULL,
                &self.rows[self.search.row_at[other], 0], NULL, False, self.rows.shape[1],
            )
        return DenseCentroids.distance(self, self.node_at[slot], self.node_at[other])

    cdef inline double offer_to_slot(
        self, Py_ssize_t slot, Py_ssize_t other, double distance
    ) noexcept nogil:
        cdef Cluster* cluster = self.clusters + self.node_at[slot]
        offer(cluster, self.list_length, self.node_at[other], distance)
        return cluster.bound

    cdef inline double empty_slot(self, Py_ssize_t slot) noexcept nogil:
        cdef Cluster* cluster = self.clusters + self.node_at[slot]
        empty_list(cluster)
        if self.caps:
            cluster.bound = self.caps[slot]
        prefetch(&self.rows[cluster.point, 0])
        return cluster.bound

    cdef void set_group(self, Py_ssize_t point, Py_ssize_t group) noexcept nogil:
        self.search.groups[point] = group

    cdef int scan_all(self) except -1 nogil:
        with gil:
            self.search.scan_all(lambda share: self.report(int(share * self.n)))
        return 0

    cdef int scan(self, const Py_ssize_t* nodes, Py_ssize_t count) except -1 nogil:
        cdef Py_ssize_t k
        for k in range(count):
            self.queries[k] = self.clusters[nodes[k]].slot
        self.spend(self.search.scan(&self.queries[0], count))
        self.round_cost = <Py_ssize_t>(VISIT_NS * self.n_slots / self.search.scan_ns)
        return 0

    cdef int scan_within(
        self, const Py_ssize_t* points, Py_ssize_t count, const double* caps
    ) except -1 nogil:
        self.search.gather_groups()
        self.caps = caps
        return self.scan(points, count)

    cdef int merge(self, const Py_ssize_t* pairs, Py_ssize_t count) except -1 nogil:
        cdef Py_ssize_t k
        for k in range(count):
            self.queries[k] = self.merge_pair(pairs[2 * k], pairs[2 * k + 1])
            self.spend(1000 * self.cost)
        if 2 * self.n_slots < self.search.n_arranged and self.search.n_nodes > 1:
            self.rearrange()
        if not self.rising:
            return self.scan(&self.queries[0], count)
        return self.inherit_lists(pairs, count)

    cdef Py_ssize_t merge_pair(self, Py_ssize_t a, Py_ssize_t b) noexcept nogil:
        cdef const double* a_row = &self.rows[self.clusters[a].point, 0]
        cdef const double* b_row = &self.rows[self.clusters[b].point, 0]
        cdef const double* b_move = self.move_of(b)
        cdef double* move = &self.moves[self.clusters[a].point, 0]
        cdef double share = second_share(self, a, b)
        cdef Py_ssize_t node = self.join(a, b), hole = self.clusters[b].slot, k, last
        for k in range(self.rows.shape[1]):
            move[k] += share * ((b_row[k] - a_row[k]) + (b_move[k] - move[k]))
        self.search.round_row(self.clusters[a].point, a_row, move)
        self.search.replace(
            self.clusters[node].slot, self.clusters[node].offset, half_weight(self, node)
        )
        last, self.n_slots = self.search.remove(hole), self.n_slots - 1
        if last != hole:
            self.node_at[hole], self.node_at[last] = self.node_at[last], -1
            self.clusters[self.node_at[hole]].slot = hole
        return node

    cdef int rearrange(self) except -1 with gil:
        """Merges leave blocks half empty, and their bounds loose."""
        cdef Py_ssize_t slot
        node_at = np.asarray(self.node_at)[:self.search.n_arranged]
        node_at[:self.n_slots] = node_at[self.search.arrange(np.flatnonzero(node_at >= 0))]
        for slot in range(self.n_slots):
            self.clusters[self.node_at[slot]].slot = slot
        return 0
