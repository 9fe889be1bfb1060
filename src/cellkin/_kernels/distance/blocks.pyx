# distutils: define_macros=CELLKIN_FLOAT32
"""Rows sorted into blocks of near ones, under a tree of bounds. `block_search` searches them.

Every node of the tree has a box and a ball that hold its rows. A block keeps its rows as words
about its own centre, so their rounding is small beside the distances within it.
"""

import numpy as np

from cellkin._kernels.distance.splitting import split

from libc.math cimport INFINITY, frexp, ldexp, sqrt
from libc.string cimport memset

from cellkin._kernels.simd.allocation cimport reserve
from cellkin._kernels.simd.tile cimport PANEL, squared_difference
from cellkin._kernels.simd.vector cimport lane
from cellkin._kernels.simd.word_tile cimport WORD_VALUES, store_word

# A sum of m terms in single precision is off by at most m roundings. The spare ones cover the
# centring and the tests of a search.
cdef double ROUNDING = 2.0 ** -24, SPARE_ROUNDINGS = 32
cdef Py_ssize_t VALUES_AT_ONCE = 1 << 18
cdef Py_ssize_t WIDEST_BOXED = 8  # Up to this width, a ball rules out next to nothing more.

WIDEST = 1 << 20  # Beyond it, sums of words could overflow.


cdef class Blocks:
    """Holds `n` rows, of values within `largest`, about an `origin` that should lie among them.

    The distance of two is (squared Euclidean distance + both spreads) / (both halves). Those are 0
    and 1/2 until a row is replaced. `run(task, total, block)` is the scheduler.
    """

    def __init__(self, Py_ssize_t n, origin, double largest, run):
        cdef int exponent
        frexp(largest, &exponent)
        self.origin, self.scale, self.run = origin, ldexp(1, -max(exponent, -500)), run
        self.width = len(origin) + len(origin) % 2
        self.n_words, self.cost = self.width // WORD_VALUES, 0.1 + self.width / 100.0
        self.keep = 1 - 2 * (self.width + SPARE_ROUNDINGS) * ROUNDING
        # Each value is rounded by at most 1/2, which puts a product off by the first term at most.
        # The second covers the roundings of floats.
        self.slack = (WORD_LENGTH + 1) * sqrt(self.width) + 64 * (self.width + 32)
        self.block_size = min(max(16 * self.width, 64), <Py_ssize_t>LARGEST_BLOCK)
        self.rounded, self.row_at = np.zeros((n, self.width), np.float32), np.arange(n)
        self.block_at, self.groups = np.zeros(n, np.int32), np.arange(n + PADDING, dtype=np.int32)
        self.spreads, self.halves, self.offsets, self.steps = np.zeros((4, n + PADDING), np.float32)
        self.halves[:] = 0.5

    def fill(self, const double[:, ::1] rows, Py_ssize_t first_row=0):
        """Take these as the rows from `first_row` on."""
        block = 1 + VALUES_AT_ONCE // self.width
        self.run(lambda a, b: self._fill(rows[a:b], first_row + a), len(rows), block)

    def _fill(self, const double[:, ::1] rows, Py_ssize_t first_row):
        cdef Py_ssize_t i
        with nogil:
            for i in range(rows.shape[0]):
                self.round_row(first_row + i, &rows[i, 0], NULL)

    cdef void round_row(
        self, Py_ssize_t row, const double* values, const double* move
    ) noexcept nogil:
        """Take `values`, plus `move` if there is one, as this row."""
        cdef real* rounded = &self.rounded[row, 0]
        cdef const double* origin = &self.origin[0]
        cdef Py_ssize_t k
        for k in range(self.origin.shape[0]):
            rounded[k] = <real>((values[k] - origin[k] + (move[k] if move else 0)) * self.scale)

    def arrange(self, slots):
        """Sort the rows in these slots into new blocks. Returns the old slot of each new one."""
        row_at, n = np.asarray(self.row_at), len(slots)
        order, slot_of = row_at[slots], np.empty(len(row_at), np.intp)
        slot_of[order] = slots
        self.n_arranged = n
        self._make_nodes(self._split(order))
        row_at[:n], slots = order, slot_of[order]
        for column in (np.asarray(self.spreads), np.asarray(self.halves)):
            column[:n] = column[slots]
        share = 1 + VALUES_AT_ONCE * self.n_nodes // (n * (self.width + 16))
        self.run(self._make_blocks, self.n_nodes, share)
        self._join_bounds()
        if self.width > WIDEST_BOXED:
            self.run(self._measure_radii, self.n_nodes, 1 + share // 8)
        return slots

    def _split(self, order):
        """The ranges of the nodes, level by level. Each that exceeds a block has two children."""
        levels, spare, smallest = [np.array([[0, len(order)]])], order.copy(), self.block_size // 8
        while len(ranges := levels[len(levels) - 1]):
            ranges = ranges[ranges[:, 1] - ranges[:, 0] > self.block_size]
            middles = np.empty(len(ranges), np.intp)
            self.run(
                lambda a, b: split(self.rounded, order, spare, ranges[a:b], middles[a:b], smallest),
                len(ranges), 1 + VALUES_AT_ONCE * len(ranges) // (len(order) * (self.width + 4)),
            )
            halves = np.column_stack([ranges[:, 0], middles, middles, ranges[:, 1]])
            levels.append(halves.reshape(-1, 2))
        return np.concatenate(levels)

    def _make_nodes(self, const Py_ssize_t[:, ::1] ranges):
        cdef Py_ssize_t i, child = 1, size, panel = PANEL * self.n_words
        self.memory, self.n_nodes = [], len(ranges)
        self.nodes = <Node*>reserve(self.memory, self.n_nodes * sizeof(Node))
        size = (self.n_arranged // PANEL + self.n_nodes // 2 + 1) * panel
        cdef real* panels = <real*>reserve(self.memory, size * sizeof(real))
        size = 3 * self.n_nodes * self.width
        cdef real* bounds = <real*>reserve(self.memory, size * sizeof(real))
        cdef Node* node
        self.nodes.parent = -1
        for i in range(self.n_nodes):
            node, size = self.nodes + i, ranges[i, 1] - ranges[i, 0]
            node.start, node.stop, node.child = ranges[i, 0], ranges[i, 1], 0
            node.group = node.region = -1
            node.centre, node.panels = bounds + 3 * i * self.width, panels
            node.low, node.high = node.centre + self.width, node.centre + 2 * self.width
            if size > self.block_size:
                node.child, self.nodes[child].parent, self.nodes[child + 1].parent = child, i, i
                child += 2
            else:
                panels += (size + PANEL - 1) // PANEL * panel

    def _make_blocks(self, Py_ssize_t first, Py_ssize_t last):
        cdef Py_ssize_t i, k, slot, size
        cdef Node* block
        cdef const real* row
        cdef const real* some
        with nogil:
            for i in range(first, last):
                block = self.nodes + i
                if block.child:
                    continue
                size, some = block.stop - block.start, &self.rounded[self.row_at[block.start], 0]
                memset(block.centre, 0, self.width * sizeof(real))
                for slot in range(block.start, block.stop):
                    row = &self.rounded[self.row_at[slot], 0]
                    for k in range(self.width):
                        block.centre[k] += row[k] - some[k]
                for k in range(self.width):
                    block.centre[k] = some[k] + block.centre[k] / size
                    block.low[k] = block.high[k] = some[k]
                block.blur = blur_at(squared_difference(block.centre, some, 0, self.width))
                block.radius, block.least_spread, block.largest_half = 0, INFINITY, 0
                k = PANEL * self.n_words
                memset(block.panels + (size - 1) // PANEL * k, 0, k * sizeof(real))
                for slot in range(block.start, block.stop):
                    self.block_at[slot] = <int32_t>i
                    self.enclose(block, slot)
                    self.pack(slot)

    def _join_bounds(self):
        cdef Py_ssize_t i, k
        cdef Node* node
        cdef Node* a
        cdef Node* b
        cdef real share
        for i in reversed(range(self.n_nodes)):
            node = self.nodes + i
            if not node.child:
                continue
            a, b = self.nodes + node.child, self.nodes + node.child + 1
            share = <real>(b.stop - b.start) / (node.stop - node.start)
            for k in range(self.width):
                node.centre[k] = a.centre[k] + share * (b.centre[k] - a.centre[k])
                node.low[k], node.high[k] = min(a.low[k], b.low[k]), max(a.high[k], b.high[k])
            node.radius, node.least_spread = INFINITY, min(a.least_spread, b.least_spread)
            node.largest_half = max(a.largest_half, b.largest_half)

    def _measure_radii(self, Py_ssize_t first, Py_ssize_t last):
        cdef Py_ssize_t i, slot
        cdef Node* node
        cdef double longest
        with nogil:
            for i in range(first, last):
                node = self.nodes + i
                # The few largest nodes would take long, and hold rows of all kinds.
                if node.child and node.stop - node.start <= self.n_arranged // 8:
                    longest = 0
                    for slot in range(node.start, node.stop):
                        longest = max(longest, squared_difference(
                            &self.rounded[self.row_at[slot], 0], node.centre, 1, self.width
                        ))
                    node.radius = <real>(sqrt(longest) / self.keep)

    cdef void enclose(self, Node* node, Py_ssize_t slot) noexcept nogil:
        cdef const real* row = &self.rounded[self.row_at[slot], 0]
        cdef real* low = node.low
        cdef real* high = node.high
        cdef Py_ssize_t k
        for k in range(self.width):
            low[k], high[k] = min(low[k], row[k]), max(high[k], row[k])
        if node.radius < INFINITY:
            node.radius = max(node.radius, <real>(
                sqrt(squared_difference(row, node.centre, 1, self.width)) / self.keep
            ))
        node.least_spread = min(node.least_spread, self.spreads[slot])
        node.largest_half = max(node.largest_half, self.halves[slot])

    cdef void pack(self, Py_ssize_t slot) noexcept nogil:
        """Write the row of a slot into its block's panels."""
        cdef const Node* block = self.nodes + self.block_at[slot]
        cdef const real* row = &self.rounded[self.row_at[slot], 0]
        cdef Py_ssize_t place = slot - block.start, k, first, last
        cdef real* words = block.panels + (place - place % PANEL) * self.n_words + place % PANEL
        cdef vec length = vsplat(<real>squared_difference(row, block.centre, 1, self.width))
        self.offsets[slot] = lane(offset_for(self, block, length, vsplat(self.spreads[slot])), 0)
        self.steps[slot] = lane(step_for(self, length), 0)
        cdef real per_step = 1 / self.steps[slot]
        for k in range(self.n_words):
            first, last = k * WORD_VALUES, (k + 1) * WORD_VALUES - 1
            store_word(
                words + k * PANEL, (row[first] - block.centre[first]) * per_step,
                (row[last] - block.centre[last]) * per_step,
            )

    cdef void replace(self, Py_ssize_t slot, double spread, double half) noexcept nogil:
        """Take note that the row of a slot has been rounded anew."""
        cdef Py_ssize_t node = self.block_at[slot]
        self.spreads[slot], self.halves[slot] = <real>(spread * self.scale * self.scale), <real>half
        self.pack(slot)
        while node >= 0:
            self.enclose(self.nodes + node, slot)
            node = self.nodes[node].parent

    cdef Py_ssize_t remove(self, Py_ssize_t slot) noexcept nogil:
        """The last row of the slot's block takes its place. Returns the slot which that had."""
        cdef Node* block = self.nodes + self.block_at[slot]
        block.stop -= 1
        if slot < block.stop:
            self.row_at[slot], self.halves[slot] = self.row_at[block.stop], self.halves[block.stop]
            self.spreads[slot] = self.spreads[block.stop]
            self.pack(slot)
        return block.stop

    cdef void gather_groups(self) noexcept nogil:
        """Once the rows' groups have changed, find the nodes that hold one group only."""
        cdef Py_ssize_t i, slot, group
        cdef Node* node
        for i in reversed(range(self.n_nodes)):
            node = self.nodes + i
            if node.child:
                group = self.nodes[node.child].group
                node.group = group if group == self.nodes[node.child + 1].group else -1
                continue
            node.group = self.groups[node.start]
            for slot in range(node.start, node.stop):
                if self.groups[slot] != node.group:
                    node.group = -1
                    break
