# Under a reducible method a union needs no scan at once: its parts' lists and bounds give its own.

from cellkin._kernels.linkage.space cimport (
    LIST_LENGTH, Cluster, Space, insert, key, offer, root_of, second_share,
)


cdef inline double through_parts(
    Space space, Py_ssize_t a, Py_ssize_t b, double to_a, double to_b, double height
) noexcept nogil:
    """The least distance to the union of a and b, for a cluster at least this far from each."""
    cdef double share = second_share(space, a, b)
    cdef double size = space.clusters[a].size + space.clusters[b].size
    cdef double mean = (1 - share) * to_a + share * to_b, largest = to_a + to_b - height
    # Ward's distance moves from the first towards the second as the third cluster grows.
    return min((size * mean + largest) / (size + 1), largest) if space.ward else mean


cdef inline void inherit_list(Space space, Py_ssize_t a, Py_ssize_t b) noexcept nogil:
    """Give the union of a and b, which is alive, what their neighbours have become."""
    cdef Py_ssize_t node = space.clusters[a].parent
    cdef Cluster* merged = space.clusters + node
    cdef const Cluster* part
    cdef Py_ssize_t[2 * LIST_LENGTH + 1] seen
    cdef Py_ssize_t n_seen = 1, side, place, k
    cdef double distance
    seen[0], merged.count = node, 0
    merged.bound = through_parts(
        space, a, b, space.clusters[a].bound, space.clusters[b].bound, key(space.clusters + a)
    )
    for side in range(2):
        part = space.clusters + (b if side else a)
        for place in range(part.count):
            seen[n_seen], k = root_of(space.clusters, part.neighbors[place]), 0
            while seen[k] != seen[n_seen]:
                k += 1
            if k < n_seen:
                continue
            distance = space.distance(node, seen[k])
            n_seen += 1
            if distance == merged.bound and merged.count < LIST_LENGTH:
                insert(merged, seen[k], distance)
            else:
                offer(merged, LIST_LENGTH, seen[k], distance)
