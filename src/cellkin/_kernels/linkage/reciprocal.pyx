"""Merging for reducible linkages, where a merge brings no cluster nearer to a third.

Any two mutual nearest neighbours may then merge, in any order, so a round merges all of them at
once. Rounds that scan much and merge little give way to the nearest-neighbour chain, which scans
a constant number of times for each merge: the whole takes quadratic time on any input.
"""

import numpy as np

from libc.math cimport INFINITY
from libc.stdlib cimport qsort

from cellkin._kernels.linkage.space cimport (
    Cluster, Space, drop_first, insert, is_alive, key, root_of,
)

# The chain takes over once the rounds have made more scans than it would have. It makes about
# SCANS_PER_MERGE, each alone. The bookkeeping of a round counts as SCANS_PER_ROUND.
cdef Py_ssize_t SCANS_PER_MERGE = 4, SCANS_PER_ROUND = 32

cdef struct Candidate:
    double key
    Py_ssize_t node


cdef int refresh(Space space, Py_ssize_t node, bint alone=True) except -1 nogil:
    """Replace merged neighbours by what they became, until the first is alive or none is left.

    Those further back can wait: a union is no nearer than its nearest part.
    """
    cdef Cluster* cluster = space.clusters + node
    cdef Py_ssize_t root, place
    cdef double distance
    while cluster.count and not is_alive(space.clusters, cluster.neighbors[0]):
        root = root_of(space.clusters, cluster.neighbors[0])
        drop_first(cluster)
        for place in range(cluster.count):
            if cluster.neighbors[place] == root:
                break
        else:
            if alone:
                space.measure(node, root, &distance)
            else:
                distance = space.distance(node, root)
            if distance <= cluster.bound:
                insert(cluster, root, distance)
    return 0


cdef inline bint is_mutual(const Cluster* clusters, Py_ssize_t node) noexcept nogil:
    # Comparing keys, not neighbours, accepts ties; and keys fall along a chain, so it cannot cycle.
    return key(clusters + clusters[node].neighbors[0]) >= key(clusters + node)


cdef int by_key(const void* first, const void* second) noexcept nogil:
    cdef const Candidate* a = <const Candidate*>first
    cdef const Candidate* b = <const Candidate*>second
    if a.key != b.key:
        return -1 if a.key < b.key else 1
    return -1 if a.node < b.node else 1


cdef Py_ssize_t sort_lowest(Candidate* items, Py_ssize_t count, Py_ssize_t wanted) noexcept nogil:
    """Put the `wanted` lowest first, in order, and return how many there are."""
    cdef Py_ssize_t k, kept = 0
    cdef double limit = INFINITY
    for k in range(count):
        if kept < wanted or items[k].key < limit:
            items[kept], kept = items[k], kept + 1
        if kept == 2 * wanted or k == count - 1:
            qsort(items, kept, sizeof(Candidate), by_key)
            kept = min(kept, wanted)
            limit = items[kept - 1].key
    return kept


cdef class Merger:
    cdef Space space
    cdef Py_ssize_t[::1] memory
    cdef Py_ssize_t* active
    cdef Py_ssize_t* chosen
    cdef Py_ssize_t* wanted
    cdef Py_ssize_t* chain
    cdef Py_ssize_t* marked_in
    cdef Candidate* stale
    cdef Py_ssize_t n_active, n_listed, n_rounds

    def __init__(self, Space space):
        cdef Py_ssize_t n = space.n
        self.space, self.memory = space, np.zeros(11 * n, np.intp)
        self.active = &self.memory[0]
        self.chosen, self.wanted = self.active + 2 * n, self.active + 3 * n
        self.chain, self.marked_in = self.active + 4 * n, self.active + 6 * n
        self.stale = <Candidate*>(self.active + 8 * n)

    cdef int update_active(self) except -1 nogil:
        cdef Py_ssize_t k, kept = 0, merged = self.space.n + self.space.n_merges - self.n_listed
        while self.n_listed < self.space.n + self.space.n_merges:
            self.active[self.n_active] = self.n_listed
            self.n_active, self.n_listed = self.n_active + 1, self.n_listed + 1
        for k in range(self.n_active):
            if is_alive(self.space.clusters, self.active[k]):
                self.active[kept] = self.active[k]
                kept += 1
        self.n_active = kept
        # A merge leaves a few others with a neighbour to replace.
        cdef Py_ssize_t blocks = merged // self.space.measuring_block(4)
        if blocks > 1 and self.space.tells_distances:
            with gil:
                self.space.run(self._refresh, kept, 1 + kept // blocks)
            return 0
        for k in range(kept):
            refresh(self.space, self.active[k])
        return 0

    def _refresh(self, Py_ssize_t first, Py_ssize_t last):
        cdef Py_ssize_t k
        with nogil:
            for k in range(first, last):
                refresh(self.space, self.active[k], False)

    cdef inline bint claim(self, Py_ssize_t node) noexcept nogil:
        cdef bint free = self.marked_in[node] != self.n_rounds
        self.marked_in[node] = self.n_rounds
        return free

    cdef int run_round(self, Py_ssize_t* credit) except -1 nogil:
        cdef Cluster* clusters = self.space.clusters
        cdef Py_ssize_t n_pairs = 0, n_wanted = 0, n_stale = 0, k, node, nearest
        self.n_rounds += 1
        self.update_active()
        for k in range(self.n_active):
            node = self.active[k]
            if clusters[node].count and is_mutual(clusters, node):
                nearest = clusters[node].neighbors[0]
                if self.marked_in[node] != self.n_rounds and self.claim(nearest):
                    self.claim(node)
                    self.chosen[2 * n_pairs], self.chosen[2 * n_pairs + 1] = node, nearest
                    n_pairs += 1
        # A cluster with an empty list is scanned when another waits for it, or is next in line.
        for k in range(self.n_active):
            node = self.active[k]
            if not clusters[node].count:
                self.stale[n_stale] = Candidate(clusters[node].bound, node)
                n_stale += 1
                continue
            nearest = clusters[node].neighbors[0]
            if not clusters[nearest].count and self.claim(nearest):
                self.wanted[n_wanted] = nearest
                n_wanted += 1
        if n_pairs + n_wanted < self.n_active // 16 or n_pairs + n_wanted == 0:
            for k in range(sort_lowest(self.stale, n_stale, n_pairs + SCANS_PER_ROUND)):
                if self.claim(self.stale[k].node):
                    self.wanted[n_wanted] = self.stale[k].node
                    n_wanted += 1
        self.space.merge(self.chosen, n_pairs)
        self.space.scan(self.wanted, n_wanted)
        credit[0] += SCANS_PER_MERGE * self.space.lone_scan_cost * n_pairs
        credit[0] -= n_wanted + max(SCANS_PER_ROUND, self.space.round_cost)
        return 0

    cdef int follow_chain(self, Py_ssize_t n_merges) except -1 nogil:
        cdef Cluster* clusters = self.space.clusters
        cdef Py_ssize_t goal = min(self.space.n_merges + n_merges, self.space.n - 1), length = 0
        cdef Py_ssize_t[2] pair
        while self.space.n_merges < goal:
            while length and not is_alive(clusters, self.chain[length - 1]):
                length -= 1
            if length == 0:
                self.chain[0], length = self.space.n + self.space.n_merges - 1, 1
            pair[0] = self.chain[length - 1]
            refresh(self.space, pair[0])
            if not clusters[pair[0]].count:
                self.space.scan(pair, 1)
            pair[1] = clusters[pair[0]].neighbors[0]
            refresh(self.space, pair[1])
            if is_mutual(clusters, pair[0]):
                self.space.merge(pair, 1)
            else:
                # Rounding can lead the chain back into itself; starting again from here is safe.
                length = length + 1 if length < 2 * self.space.n else 1
                self.chain[length - 1] = pair[1]
        return 0


def merge_reciprocal(Space space):
    """Make all merges of a space whose neighbours have been found."""
    cdef Merger merger = Merger(space)
    cdef Py_ssize_t credit = space.n // 4
    space.rising = True
    with nogil:
        while space.n_merges < space.n - 1:
            if credit < 0:
                merger.follow_chain(4 * SCANS_PER_ROUND - credit // space.lone_scan_cost)
                credit = 0
            else:
                merger.run_round(&credit)
