"""Walks over a linkage matrix, none of them recursive.

`children` is the matrix's first two columns as integers; row t describes node n + t. A `tree` is a
`cellkin.cluster.tree.Tree`.
"""

import numpy as np

from libc.math cimport isfinite, sqrt
from libc.stdint cimport int32_t

from cellkin._kernels.simd.allocation cimport reserve

cdef extern from "vector.h" nogil:
    void prefetch(const void* address)

cdef struct Member:
    int32_t parent, node, size


def label_merges(const double[:, ::1] merges, bint squared):
    """The linkage matrix of `merges`, whose rows are a point of each side and a height.

    With `squared`, the matrix has the roots of the heights.
    """
    cdef Py_ssize_t n = merges.shape[0] + 1, t, side, point
    cdef Member* larger
    cdef Member* smaller
    linkage = np.empty((n - 1, 4))
    cdef double[:, ::1] out = linkage
    cdef list memory = []
    # Small trees hang from large ones, so paths are short. A root holds its cluster's node.
    cdef Member* members = <Member*>reserve(memory, n * sizeof(Member))
    cdef Py_ssize_t[2] roots
    for point in range(n):
        members[point] = Member(point, point, 1)
    for t in range(n - 1):
        for side in range(2):
            prefetch(members + <Py_ssize_t>merges[min(t + 16, n - 2), side])
            point = <Py_ssize_t>merges[t, side]
            while members[members[point].parent].parent != members[point].parent:
                members[point].parent = members[members[point].parent].parent
            roots[side] = members[point].parent
        side = members[roots[0]].size < members[roots[1]].size
        larger, smaller = members + roots[side], members + roots[1 - side]
        out[t, 0], out[t, 1] = min(larger.node, smaller.node), max(larger.node, smaller.node)
        out[t, 2] = sqrt(max(merges[t, 2], 0)) if squared else merges[t, 2]
        smaller.parent, larger.node, larger.size = larger.parent, n + t, larger.size + smaller.size
        out[t, 3] = larger.size
    return linkage


def read_tree(const double[:, :] linkage, tree):
    """Fill in a `Tree` whose starts and sizes are 0. Returns the first invalid row, or -1."""
    cdef Py_ssize_t n = linkage.shape[0] + 1, t, side, node
    cdef Py_ssize_t[:, ::1] children = tree.children
    cdef Py_ssize_t[::1] starts = tree.starts, sizes = tree.sizes
    sizes[:n] = 1
    for t in range(n - 1):
        for side in range(2):
            if not (0 <= linkage[t, side] < n + t and isfinite(linkage[t, 2])):
                return t
            children[t, side] = node = <Py_ssize_t>linkage[t, side]
            if starts[node] or node != linkage[t, side]:
                return t
            starts[node] = 1  # Marks it as merged, until its start is known.
            sizes[n + t] += sizes[node]
    for t in reversed(range(n - 1)):
        starts[children[t, 0]] = starts[n + t]
        starts[children[t, 1]] = starts[n + t] + sizes[children[t, 0]]
    return -1


def highest_below(const Py_ssize_t[:, ::1] children, const double[:] heights):
    """For each merge, the greatest height at or under it."""
    cdef Py_ssize_t n = children.shape[0] + 1, t, side
    result = np.array(heights)
    cdef double[::1] highest = result
    for t in range(n - 1):
        for side in range(2):
            if children[t, side] >= n:
                highest[t] = max(highest[t], highest[children[t, side] - n])
    return result


def fill_cophenetic(
    tree, const Py_ssize_t[::1] joins, double[::1] out, Py_ssize_t first, Py_ssize_t last
):
    """Rows [first, last) of the condensed matrix. Merge joins[p] parts positions p and p + 1.

    Going outwards from a leaf, each merge that is met holds the leaves up to its own far end.
    """
    cdef Py_ssize_t n = joins.shape[0] + 1, i, p, edge, end, t
    cdef const Py_ssize_t[::1] starts = tree.starts, sizes = tree.sizes
    cdef const double[:] heights = tree.heights
    cdef double[::1] by_position = np.empty(n)
    cdef double height
    with nogil:
        for i in range(first, last):
            edge = starts[i] + 1
            while edge < n:
                t = joins[edge - 1]
                end, height = starts[n + t] + sizes[n + t], heights[t]
                for p in range(edge, end):
                    by_position[p] = height
                edge = end
            edge = starts[i]
            while edge > 0:
                t = joins[edge - 1]
                end, height = starts[n + t], heights[t]
                for p in range(end, edge):
                    by_position[p] = height
                edge = end
            for p in range(i + 1, n):
                out[i * (2 * n - i - 3) // 2 - 1 + p] = by_position[starts[p]]
