"""The clusters of a tree under construction, each with a short list of its nearest neighbours.

A `Space` knows how to measure and merge them; the drivers, which choose the merges, see only
this interface. Points are nodes 0 to n - 1, and merge t makes node n + t.
"""

from functools import partial

import numpy as np

from cpython.exc cimport PyErr_CheckSignals
from libc.math cimport sqrt

from cellkin._kernels.distance.pairs cimport STRIP_COLUMNS
from cellkin._kernels.linkage.inheritance cimport inherit_list

# In nanoseconds: the least work worth waking threads for, the longest block of work, and the time
# between checks for Ctrl-C.
cdef double SHORTEST_SHARED = 2e5, LONGEST_BLOCK = 1e8, BETWEEN_TICKS = 2e7
cdef Py_ssize_t BLOCKS_PER_SIDE = 24

BYTES_PER_POINT = 2 * sizeof(Cluster) + 216


cdef class Space:
    """`run(task, total, block)` is the scheduler; `cost` is nanoseconds for one distance.

    `spread_sign` says whether two clusters' spreads are added to their raw distance (1), taken
    from it (-1) or ignored (0).
    """

    def __init__(self, Py_ssize_t n, method, double spread_sign, double cost, run):
        cdef Py_ssize_t i
        self.n = self.n_slots = n
        self.by_size, self.ward, self.spread_sign = method.by_size, method.ward, spread_sign
        self.cost, self.run, self.list_length, self.threads = cost, run, LIST_LENGTH, 1
        self.lone_scan_cost = 1
        self.merge_rows = self.merges = np.empty((n - 1, 3))
        self.node_at = np.arange(n)
        self.memory = np.empty(2 * n * sizeof(Cluster), np.uint8)
        cdef unsigned char[::1] memory = self.memory
        self.clusters = <Cluster*>&memory[0]
        for i in range(n):
            self.clusters[i].parent = self.clusters[i].slot = self.clusters[i].point = <int32_t>i
            self.clusters[i].size, self.clusters[i].offset = 1, 0
            self.clusters[i].height = -INFINITY
        self.edge = min(n // BLOCKS_PER_SIDE, <Py_ssize_t>sqrt(LONGEST_BLOCK / cost))
        self.edge = STRIP_COLUMNS * max(self.edge // STRIP_COLUMNS, 1)

    cdef int scan(self, const Py_ssize_t* nodes, Py_ssize_t count) except -1 nogil:
        """List anew the nearest neighbours of these clusters."""
        raise NotImplementedError

    cdef int scan_within(
        self, const Py_ssize_t* points, Py_ssize_t count, const double* caps
    ) except -1 nogil:
        """The same before any merge. A list need hold nothing as far as `caps[point]`."""
        return self.scan_all() if count > self.n // 2 else self.scan(points, count)

    cdef int merge(self, const Py_ssize_t* pairs, Py_ssize_t count) except -1 nogil:
        """Join `count` disjoint pairs, each at the key of its first, and give the unions lists."""
        raise NotImplementedError

    cdef double distance(self, Py_ssize_t a, Py_ssize_t b) noexcept nogil:
        """The distance between two live clusters, for a space that can always tell it."""
        return 0

    cdef int measure(self, Py_ssize_t a, Py_ssize_t b, double* distance) except -1 nogil:
        """The same between scans, when a space may have to ask its source, which can fail."""
        distance[0] = self.distance(a, b)
        return self.spend(20 * self.cost)

    cdef void set_group(self, Py_ssize_t point, Py_ssize_t group) noexcept nogil:
        """Scans pass over the points of one's own group. For use before any merge."""

    cdef void start_list(self, Py_ssize_t node) noexcept nogil:
        """Empty the list of a cluster that is about to be scanned."""

    cdef int work(self, Task task, Py_ssize_t first, Py_ssize_t last, bint alone) except -1 nogil:
        """Do part of a task. If `alone`, no other thread is at work on this space."""
        raise NotImplementedError

    def find_neighbors(self):
        """Fill the lists of all points."""
        with nogil:
            self.scan_all()

    def copy_neighbors(self, Space other, convert):
        """Take the lists of all points from another space; `convert` maps its distances to ours."""
        cdef double[:, ::1] values = np.zeros((self.n, LIST_LENGTH + 1))
        cdef Py_ssize_t i, k
        cdef const Cluster* source
        for i in range(self.n):
            source = other.clusters + i  # It may number its points in another order.
            self.clusters[source.point].count = source.count
            values[source.point, LIST_LENGTH] = source.bound
            for k in range(source.count):
                self.clusters[source.point].neighbors[k] = other.clusters[source.neighbors[k]].point
                values[source.point, k] = source.distances[k]
        values = convert(np.asarray(values))
        for i in range(self.n):
            self.clusters[i].bound = values[i, LIST_LENGTH]
            for k in range(LIST_LENGTH):
                self.clusters[i].distances[k] = values[i, k]

    cdef int scan_all(self) except -1 nogil:
        # Each pair of points is measured once, for both lists. The pairs of blocks in one step
        # are disjoint, so threads never share a list and the order of offers is fixed.
        cdef Py_ssize_t n_blocks = (self.n + self.edge - 1) // self.edge, i, step
        cdef double nanoseconds = self.cost * self.n * self.n / (2 * n_blocks + 2)
        cdef bint first_pass = self.step == 0
        for i in range(self.n):
            self.start_list(i)
        for step in range(-1, n_blocks):
            self.step = step
            if first_pass:
                self.done = self.n * (step + 1) // (n_blocks + 1)
            self.parallel(SCAN_BLOCK_PAIRS, n_blocks, 1, nanoseconds)
        self.step = n_blocks
        if first_pass:
            self.done = 0
        return 0

    cdef bint block_pair(self, Py_ssize_t index, Py_ssize_t* limits) noexcept nogil:
        """The first and last row and column of the block that `index` scans in this step."""
        cdef Py_ssize_t n_blocks = (self.n + self.edge - 1) // self.edge
        cdef Py_ssize_t other = (self.step - index + n_blocks) % n_blocks
        if self.step < 0:  # Blocks meet themselves first: in sorted data that tightens the bounds.
            other = index
        limits[0], limits[1] = index * self.edge, min((index + 1) * self.edge, self.n)
        limits[2], limits[3] = other * self.edge, min((other + 1) * self.edge, self.n)
        return self.step < 0 or index < other

    cdef Py_ssize_t query_block(
        self, Py_ssize_t count, Py_ssize_t threads, Py_ssize_t most
    ) noexcept nogil:
        """How many of `count` scans one thread takes at a time."""
        # Each block reads all the columns, which for wide rows takes as long as a dozen scans.
        cdef Py_ssize_t blocks = threads * (1 if self.cost > COSTLY else 2)
        cdef Py_ssize_t block = (count + blocks - 1) // blocks
        block = min(block, <Py_ssize_t>(LONGEST_BLOCK / self.cost / self.n))
        return min(QUERY_ROWS * max((block + QUERY_ROWS - 1) // QUERY_ROWS, 1), most)

    cdef int inherit_lists(self, const Py_ssize_t* pairs, Py_ssize_t count) except -1 nogil:
        """Give lists to the unions of these pairs, which have just been joined."""
        cdef Py_ssize_t block = self.measuring_block(LIST_LENGTH), k
        if count > block:
            self.joined = pairs
            with gil:
                self.run(self._inherit, count, block)
        else:
            for k in range(count):
                inherit_list(self, pairs[2 * k], pairs[2 * k + 1])
        return self.spend(1000 * self.cost * count)

    def _inherit(self, Py_ssize_t first, Py_ssize_t last):
        cdef Py_ssize_t k
        with nogil:
            for k in range(first, last):
                inherit_list(self, self.joined[2 * k], self.joined[2 * k + 1])

    cdef Py_ssize_t measuring_block(self, Py_ssize_t distances) noexcept nogil:
        """How many clusters are worth a thread, if each measures so many single distances."""
        return 1 + <Py_ssize_t>(SHORTEST_SHARED / (distances * (30 + 80 * self.cost)))

    cdef int parallel(
        self, Task task, Py_ssize_t total, Py_ssize_t block, double nanoseconds
    ) except -1 nogil:
        if total <= block or nanoseconds < SHORTEST_SHARED:
            self.work(task, 0, total, True)
        else:
            self.dispatch(task, total, block)
        return self.spend(nanoseconds)

    cdef int spend(self, double nanoseconds) except -1 nogil:
        self.unreported += nanoseconds
        if self.unreported > BETWEEN_TICKS:
            self.tick()
        return 0

    cdef int dispatch(self, Task task, Py_ssize_t total, Py_ssize_t block) except -1 with gil:
        self.run(partial(self._work, <int>task), total, block)
        return 0

    def _work(self, int task, Py_ssize_t first, Py_ssize_t last):
        with nogil:
            self.work(<Task>task, first, last, False)

    cdef int tick(self) except -1 with gil:
        self.unreported = 0
        self.report(self.done)
        return PyErr_CheckSignals()

    cdef Py_ssize_t join(self, Py_ssize_t a, Py_ssize_t b) noexcept nogil:
        """Record the merge of a and b. The new node takes the slot of a."""
        cdef Py_ssize_t node = self.n + self.n_merges
        cdef Cluster* first = self.clusters + a
        cdef Cluster* second = self.clusters + b
        cdef Cluster* merged = self.clusters + node
        cdef double share = second_share(self, a, b)
        cdef double between_centroids = key(first) * (half_weight(self, a) + half_weight(self, b))
        if self.spread_sign > 0:
            between_centroids = max(between_centroids - first.offset - second.offset, 0)
        merged.offset = (1 - share) * first.offset + share * second.offset
        merged.offset += self.spread_sign * share * (1 - share) * between_centroids
        merged.size, merged.slot, merged.point = first.size + second.size, first.slot, first.point
        first.parent = second.parent = merged.parent = <int32_t>node
        self.node_at[first.slot], self.node_at[second.slot] = node, -1
        # Rounding must not put a merge below the merges of its parts, unless it truly inverts.
        merged.height = max(key(first), first.height, second.height) if self.rising else key(first)
        self.record(first.point, second.point, merged.height)
        return node

    cdef bint close_slot(self, Py_ssize_t hole) noexcept nogil:
        """Keep the live clusters in the first slots. Returns whether one moved into the hole."""
        self.n_slots -= 1
        if hole == self.n_slots:
            return False
        self.node_at[hole] = self.node_at[self.n_slots]
        self.clusters[self.node_at[hole]].slot = <int32_t>hole
        return True

    cdef void record(self, Py_ssize_t a, Py_ssize_t b, double height) noexcept nogil:
        """Add a row to `merges`: a point of each of the two clusters, and their distance."""
        self.merge_rows[self.n_merges, 0], self.merge_rows[self.n_merges, 1] = a, b
        self.merge_rows[self.n_merges, 2] = height
        self.done = self.n_merges = self.n_merges + 1
