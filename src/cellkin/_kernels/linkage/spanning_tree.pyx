"""Single linkage as a minimum spanning tree, by Boruvka's method on the neighbour lists.

Each component takes its shortest edge out, as soon as the lists prove that none is shorter.
"""

import numpy as np

from libc.math cimport INFINITY
from libc.stdint cimport int32_t

from cellkin._kernels.linkage.space cimport Cluster, Space, drop_first, key

cdef extern from "vector.h" nogil:
    void prefetch(const void* address)

cdef Py_ssize_t AHEAD = 12, LISTS_AT_ONCE = 8192
cdef Py_ssize_t SCOUTS = 32  # One point in so many looks first, where a component lists no edge.

cdef struct Component:
    double shortest  # Its shortest listed edge,
    int32_t best  # and the point that lists it.
    int32_t size
    double lowest_bound  # Among its points whose lists are empty.


cdef class Forest:
    cdef Space space
    cdef double[:, ::1] memory
    cdef Component* components  # By root.
    cdef int32_t[::1] parents, roots, listing  # The last are the points whose lists are not empty.
    cdef Py_ssize_t n_roots, n_listing
    cdef Py_ssize_t[::1] queries
    cdef double[::1] caps, keys  # The second go with `listing`.
    cdef double[::1] bounds  # Of the points whose lists are empty; for the others, infinite.

    def __init__(self, Space space):
        cdef Py_ssize_t n = space.n, point
        self.space, self.memory = space, np.empty((n, sizeof(Component) // 8))
        self.components = <Component*>&self.memory[0, 0]
        self.parents, self.roots, self.listing = np.tile(np.arange(n, dtype=np.int32), (3, 1))
        self.n_roots = self.n_listing = n
        self.queries, self.caps = np.empty(n, np.intp), np.empty(n)
        self.keys, self.bounds = np.empty((2, n))
        for point in range(n):
            self.components[point] = Component(INFINITY, point, 1, INFINITY)

    cdef void list_all(self) noexcept nogil:
        cdef int32_t point
        for point in range(self.space.n):
            self.listing[point], self.components[point].lowest_bound = point, INFINITY
        self.n_listing = self.space.n

    cdef inline int32_t root_of(self, int32_t point) noexcept nogil:
        """It changes nothing, so threads may share it. Paths are short, as small joins large."""
        cdef const int32_t* parents = &self.parents[0]
        point = parents[point]
        while parents[point] != point:
            point = parents[point]
        return point

    cdef int survey(self) except -1 nogil:
        """Find each component's shortest listed edge, and its lowest bound."""
        cdef Component* component
        cdef Py_ssize_t k, kept = 0
        cdef int32_t point, root
        for k in range(self.n_roots):
            root = self.roots[kept] = self.roots[k]
            self.components[root].shortest, self.parents[root] = INFINITY, self.root_of(root)
            kept += self.parents[root] == root
        self.n_roots, kept = kept, 0
        # One sweep spares `root_of` its unpredictable steps.
        for k in range(self.space.n if 16 * self.n_listing > self.space.n else 0):
            self.parents[k] = self.parents[self.parents[k]]
        if self.n_listing <= LISTS_AT_ONCE:
            self.trim_lists(0, self.n_listing)
        else:
            with gil:
                self.space.run(self._trim_lists, self.n_listing, LISTS_AT_ONCE)
        for k in range(self.n_listing):
            point = self.listing[kept] = self.listing[k]
            component = self.components + self.root_of(point)
            kept += self.keys[k] < INFINITY
            component.lowest_bound = min(component.lowest_bound, self.bounds[point])
            component.best += (point - component.best) * (self.keys[k] < component.shortest)
            component.shortest = min(component.shortest, self.keys[k])
        self.n_listing = kept
        return 0

    def _trim_lists(self, Py_ssize_t first, Py_ssize_t last):
        with nogil:
            self.trim_lists(first, last)

    cdef void trim_lists(self, Py_ssize_t first, Py_ssize_t last) noexcept nogil:
        """Drop the first neighbours that have joined a point's own component."""
        cdef Cluster* cluster
        cdef Py_ssize_t k
        cdef int32_t point, root
        for k in range(first, last):
            cluster = self.space.clusters + self.listing[min(k + AHEAD, last - 1)]
            prefetch(cluster.distances)
            prefetch(&cluster.count)
            point = self.listing[k]
            cluster, root = self.space.clusters + point, self.root_of(point)
            while cluster.count and self.root_of(cluster.neighbors[0]) == root:
                drop_first(cluster)
            self.keys[k] = key(cluster) if cluster.count else INFINITY
            self.bounds[point] = INFINITY if cluster.count else cluster.bound

    cdef bint add_proven_edges(self) noexcept nogil:
        cdef Cluster* clusters = self.space.clusters
        cdef const Component* component
        cdef Py_ssize_t count = 0, k
        cdef int32_t point, other, a, b
        for k in range(self.n_roots):
            component = self.components + self.roots[k]
            self.queries[count] = component.best
            count += component.shortest <= component.lowest_bound and component.shortest < INFINITY
        for k in range(count):
            prefetch(clusters[self.queries[min(k + AHEAD, count - 1)]].neighbors)
            point = self.queries[k]
            other = clusters[point].neighbors[0]
            a, b = self.root_of(point), self.root_of(other)
            if a != b:
                if self.components[a].size < self.components[b].size:
                    a, b = b, a
                self.parents[b] = a
                self.components[a].size += self.components[b].size
                self.components[a].lowest_bound = min(
                    self.components[a].lowest_bound, self.components[b].lowest_bound
                )
                self.space.record(
                    clusters[point].point, clusters[other].point, key(clusters + point)
                )
        return count > 0

    cdef int scan_doubtful(self) except -1 nogil:
        """Scan the points that might have a shorter edge than their component lists."""
        cdef Component* component
        cdef Py_ssize_t k, count = 0
        cdef int32_t point, root, largest = self.roots[0]
        for k in range(self.n_roots):
            component = self.components + self.roots[k]
            component.lowest_bound, component.best = INFINITY, 0  # It counts the doubtful now.
            if component.size > self.components[largest].size:
                largest = self.roots[k]
        self.n_listing = 0
        # The largest component can wait for the others' edges to reach it.
        for point in range(self.space.n):
            root = self.root_of(point)
            component = self.components + root
            self.space.set_group(point, root)
            if root != largest and self.bounds[point] < component.shortest:
                if component.shortest < INFINITY or component.best % SCOUTS == 0:
                    self.queries[count], self.caps[point] = point, component.shortest
                    self.bounds[point], count = INFINITY, count + 1
                component.best += 1
            component.lowest_bound = min(component.lowest_bound, self.bounds[point])
            self.listing[self.n_listing] = point
            self.n_listing += self.bounds[point] == INFINITY
        if 2 * count > self.space.n:  # A space may then fill all lists anew.
            self.list_all()
        return self.space.scan_within(&self.queries[0], count, &self.caps[0])


def span(Space space):
    """Record the tree's edges as the merges of a space whose neighbours have been found."""
    cdef Forest forest = Forest(space)
    with nogil:
        while space.n_merges < space.n - 1:
            forest.survey()
            if not forest.add_proven_edges():
                forest.scan_doubtful()
            space.spend(50 * forest.n_listing)
