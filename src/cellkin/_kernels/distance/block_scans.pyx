# distutils: define_macros=CELLKIN_FLOAT32
"""Shares the searches of a `BlockSearch` among threads.

The order in which a row meets others decides between ties, and depends on its batch. So batches
depend on the data alone, and no two threads ever hold the same list.
"""

from functools import partial

import numpy as np

from libc.math cimport sqrt
from libc.stdint cimport uint64_t
from libc.stdlib cimport free, qsort
from libc.string cimport memchr

from cellkin._kernels.distance.batch cimport BATCH
from cellkin._kernels.distance.blocks cimport Node

# In nanoseconds: the least work worth waking threads for, the longest task if no bound helps, and
# what a search costs beside its tiles.
cdef double SHORTEST_SHARED = 2e5, LONGEST_TASK = 2e7, UPKEEP = 500
cdef Py_ssize_t REGIONS = 32, SURVEYED = 8


cdef int rising(const void* a, const void* b) noexcept nogil:
    return (<const Py_ssize_t*>a)[0] - (<const Py_ssize_t*>b)[0]


cdef inline bint take_slots(Batch* batch, Py_ssize_t* start, Py_ssize_t stop) noexcept nogil:
    """Fill the batch with slots from `start` on, and advance that. Returns whether any was left."""
    cdef Py_ssize_t i
    batch.count = min(stop - start[0], <Py_ssize_t>BATCH)
    for i in range(batch.count):
        batch.slots[i] = start[0] + i
    start[0] += batch.count
    return batch.count > 0


cdef class BlockScans(BlockSearch):
    def __init__(self, Py_ssize_t n, origin, double largest, run):
        BlockSearch.__init__(self, n, origin, largest, run)
        self.own_batch, self.scan_ns = self.new_batch(n), n * self.cost

    def __dealloc__(self):
        if self.own_batch:
            free(self.own_batch.memory)

    cdef double scan(self, Py_ssize_t* slots, Py_ssize_t count) except -1 nogil:
        """Fill the lists of these slots, which it sorts. Returns the nanoseconds, roughly."""
        cdef Py_ssize_t size = <Py_ssize_t>(8 * LONGEST_TASK / (self.cost * self.n_arranged)), k
        cdef double pairs
        if count == 0:
            return 0
        for k in range(1, count):
            if slots[k] < slots[k - 1]:
                qsort(slots, count, sizeof(Py_ssize_t), rising)
                break
        size = min(max(min(size, (count + 7) // 8 * 4), 4), <Py_ssize_t>BATCH)
        self.queries, self.own_batch.pairs = slots, 0
        if count <= size or count * self.scan_ns < SHORTEST_SHARED and count <= 4 * BATCH:
            self.scan_batches(self.own_batch, 0, count, size)
            pairs = self.own_batch.pairs
        else:
            pairs = self.share_scans(count, size)
        self.pairs += pairs
        self.scan_ns = UPKEEP + pairs * self.cost / count
        return count * self.scan_ns

    cdef double share_scans(self, Py_ssize_t count, Py_ssize_t size) except -1 with gil:
        most = min(LONGEST_TASK / (self.cost * self.n_arranged), 5 * SHORTEST_SHARED / self.scan_ns)
        shared = min(max(count / 64, SHORTEST_SHARED / self.scan_ns), count / 4)
        block = size * max(int(min(most, shared)) // size, 1)
        return sum(self.run(partial(self._scan_apart, size), count, block))

    def _scan_apart(self, Py_ssize_t size, Py_ssize_t first, Py_ssize_t last):
        cdef Batch* batch = self.new_batch(size)
        with nogil:
            self.scan_batches(batch, first, last, size)
        cdef double pairs = batch.pairs
        free(batch.memory)
        return pairs

    cdef void scan_batches(
        self, Batch* batch, Py_ssize_t first, Py_ssize_t last, Py_ssize_t size
    ) noexcept nogil:
        cdef Py_ssize_t i
        while first < last:
            batch.count = min(last - first, size)
            for i in range(batch.count):
                batch.slots[i] = self.queries[first + i]
            self.descend(batch, self.nodes, self.begin(batch))
            first += batch.count

    def scan_all(self, report):
        """Fill all lists, before any row is replaced. `report` is told the share that is done.

        Where a sample shows that the bounds would leave most pairs between two regions, each of
        those is computed once, for both lists. The other pairs are searched from either side.
        """
        cdef Py_ssize_t i, n = self.n_arranged
        regions = self._mark_regions()
        sizes = np.array([self.nodes[i].stop - self.nodes[i].start for i in regions])
        count, visits = len(regions), np.zeros((len(regions), len(regions)))
        self.run(partial(self._survey, regions, visits), count, 1 + int(1e5 / (self.cost * n)))
        shares = visits / (SURVEYED * sizes)
        whole = shares + shares.T > 1
        if whole.any():
            self.run(partial(self._search, whole.view(np.uint8), False, 0), n, 8 * BATCH)
        part = whole.sum() / (1 + whole.sum() + 2 * shares[~whole].sum())
        # The pairs of one step are disjoint, and near regions meet first.
        first, n_steps = np.arange(count), 1 << (count - 1).bit_length()
        block = 1 + int(SHORTEST_SHARED / (self.cost * (n / count) ** 2))
        for step in range(n_steps * whole.any()):
            pairs = np.column_stack([first, first ^ step])
            pairs = pairs[(pairs[:, 0] <= pairs[:, 1]) & (pairs[:, 1] < count)]
            pairs = pairs[whole[pairs[:, 0], pairs[:, 1]]]
            pairs = pairs[np.argsort(-sizes[pairs].prod(axis=1))]
            self.pairs += sum(self.run(partial(self._meet, regions[pairs]), len(pairs), block))
            report(part * (step + 1) / n_steps)
        block = BATCH * max(int(min(LONGEST_TASK / (self.cost * n), n / 16)) // BATCH, 1)
        for start in range(0, n, 256 * block):
            task = partial(self._search, whole.view(np.uint8), True, start)
            self.pairs += sum(self.run(task, min(n - start, 256 * block), block))
            report(part + (1 - part) * min(start + 256 * block, n) / n)

    def _mark_regions(self):
        """The regions' nodes, in the order of their slots."""
        cdef Py_ssize_t i, n = self.n_arranged
        # The half allows for narrow rows so close that the tile rules out none.
        cdef double largest = min(max(n // REGIONS, 1024), sqrt(LONGEST_TASK / (self.cost + 0.5)))
        cdef Node* node
        regions, waiting = [], [0]
        while waiting:
            i = waiting.pop()
            node = self.nodes + i
            if node.child and node.stop - node.start > largest:
                waiting += [node.child + 1, node.child]
            else:
                node.region = len(regions)
                regions.append(i)
        for i in range(1, self.n_nodes):
            if self.nodes[self.nodes[i].parent].region >= 0:
                self.nodes[i].region = self.nodes[self.nodes[i].parent].region
        return np.array(regions, np.intp)

    def _survey(
        self, Py_ssize_t[::1] regions, double[:, ::1] visits, Py_ssize_t first, Py_ssize_t last
    ):
        cdef Batch* batch = self.new_batch(SURVEYED)
        cdef Py_ssize_t region, i, size
        with nogil:
            for region in range(first, last):
                size = self.nodes[regions[region]].stop - self.nodes[regions[region]].start
                batch.count, batch.visits = min(size, SURVEYED), &visits[region, 0]
                for i in range(batch.count):
                    batch.slots[i] = self.nodes[regions[region]].start + i * size // batch.count
                self.descend(batch, self.nodes, self.begin(batch))
        free(batch.memory)

    def _meet(self, Py_ssize_t[:, :] pairs, Py_ssize_t first, Py_ssize_t last):
        cdef Batch* batch = self.new_batch(self.n_arranged)
        cdef Py_ssize_t i, slot
        with nogil:
            for i in range(first, last):
                slot = self.nodes[pairs[i, 0]].start
                while take_slots(batch, &slot, self.nodes[pairs[i, 0]].stop):
                    self.meet(batch, self.nodes + pairs[i, 1], self.load(batch))
        cdef double done = batch.pairs
        free(batch.memory)
        return done

    def _search(
        self, const unsigned char[:, ::1] whole, bint last_turn, Py_ssize_t start, Py_ssize_t first,
        Py_ssize_t last,
    ):
        """Rows with regions to meet begin in the first turn; all else is done in the last."""
        cdef Batch* batch = self.new_batch(self.n_arranged)
        cdef Py_ssize_t slot = start + first, region
        cdef uint64_t everyone
        cdef bint meets
        with nogil:
            while take_slots(batch, &slot, start + last):
                region = self.nodes[self.block_at[batch.slots[0]]].region
                while self.nodes[self.block_at[slot - 1]].region != region:
                    slot, batch.count = slot - 1, batch.count - 1
                batch.finished = &whole[region, 0]
                meets = memchr(batch.finished, True, whole.shape[1]) != NULL
                if last_turn:
                    everyone = self.load(batch) if meets else self.begin(batch)
                    self.descend(batch, self.nodes, everyone)
                elif meets:
                    self.begin(batch)
        cdef double done = batch.pairs
        free(batch.memory)
        return done
