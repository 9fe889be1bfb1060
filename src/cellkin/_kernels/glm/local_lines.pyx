"""The local straight lines of lowess (Cleveland 1979). The points are sorted by x.

On either side of its centre, the tricube weight is a polynomial in x, so a line needs only sums of
polynomials of degree 11 or less. For those, 12 Chebyshev nodes with suitable weights stand in
exactly for a whole run of points, and every line that covers the run shares them.
"""

import numpy as np

from libc.math cimport fabs, sqrt

from cellkin._kernels.simd.vector cimport (
    LANES, vabs, vec, vkeep, vless, vload, vselect, vsplat, vsum,
)

cdef enum:
    RUN = 256
    NODES = 12

# Lowess rounds a weight to 1 very near the centre, and to 0 very near the rim.
cdef double NEAR = 0.001, FAR = 0.999
# Row m has the Chebyshev polynomial of degree m at each node.
cdef double[NODES][NODES] CHEBYSHEV = np.cos(
    np.outer(np.arange(NODES), np.arange(NODES) + 0.5) * np.pi / NODES
).tolist()


cdef struct Points:
    const double* x
    const double* weight
    const double* weighted_y


cdef struct Line:
    double centre, scale  # the scale is 1 / radius
    vec weight, x, xx, y, xy


cdef inline void add(Line* line, vec x, vec weight, vec weighted_y) noexcept nogil:
    x = x - line.centre
    cdef vec distance = vabs(x) * line.scale, inside = 1.0 - distance * distance * distance
    cdef vec tricube = vselect(vless(vsplat(NEAR), distance), inside * inside * inside, vsplat(1))
    tricube = vkeep(~vless(vsplat(FAR), distance), tricube)
    weight, weighted_y = weight * tricube, weighted_y * tricube
    line.weight += weight
    line.x += weight * x
    line.xx += weight * x * x
    line.y += weighted_y
    line.xy += weighted_y * x


cdef inline void add_range(Line* line, Points p, Py_ssize_t j, Py_ssize_t end) noexcept nogil:
    while j + LANES <= end:
        add(line, vload(p.x + j), vload(p.weight + j), vload(p.weighted_y + j))
        j += LANES
    for j in range(j, end):
        add(line, vsplat(p.x[j]), vsplat(p.weight[j] / LANES), vsplat(p.weighted_y[j] / LANES))


cdef inline bint is_rounded(Line* line, double x) noexcept nogil:
    return not NEAR < fabs(x - line.centre) * line.scale <= FAR


cdef inline void add_side(
    Line* line, Points points, Points nodes, Py_ssize_t first, Py_ssize_t end
) noexcept nogil:
    """Add the points [first, end), which all lie on one side of the centre."""
    cdef Py_ssize_t low = (first + RUN - 1) // RUN, high = end // RUN
    while low < high and is_rounded(line, points.x[low * RUN]):
        low += 1
    while low < high and is_rounded(line, points.x[high * RUN - 1]):
        high -= 1
    if low < high:
        add_range(line, points, first, low * RUN)
        add_range(line, nodes, low * NODES, high * NODES)
        first = high * RUN
    add_range(line, points, first, end)


cdef void place_nodes(const double* x, double* nodes) noexcept nogil:
    cdef int k
    for k in range(NODES):
        nodes[k] = x[0] + 0.5 * (x[RUN - 1] - x[0]) * (1 + CHEBYSHEV[1][k])


cdef void weigh_nodes(const double* x, const double* weights, double* nodes) noexcept nogil:
    """Share each weight of a run among its nodes, as interpolation at them would."""
    cdef double scale = 4 / (x[RUN - 1] - x[0]) if x[RUN - 1] > x[0] else 0, moment
    cdef vec[NODES] moments
    cdef vec twice, term, last
    cdef int j, m, k
    for m in range(NODES):
        moments[m], nodes[m] = vsplat(0), 0
    for j in range(RUN // LANES):
        twice, term = (vload(x + j * LANES) - x[0]) * scale - 2.0, vload(weights + j * LANES)
        last = 0.5 * twice * term
        for m in range(NODES):
            moments[m] += term
            term, last = twice * term - last, term
    for m in range(NODES):
        moment = vsum(moments[m]) * (2.0 if m else 1.0) / NODES
        for k in range(NODES):
            nodes[k] += moment * CHEBYSHEV[m][k]


def fit(
    const double[::1] x, const double[::1] y, const double[::1] weights,
    const Py_ssize_t[::1] anchors, const double[::1] radii, const Py_ssize_t[::1] firsts,
    const Py_ssize_t[::1] ends,
):
    """For each i, the height at x[anchors[i]] of a line through the points [firsts[i], ends[i])."""
    cdef Py_ssize_t n = x.shape[0], i, middle
    cdef const double[::1] weighted_y = np.multiply(weights, y)
    cdef double[:, ::1] room = np.empty((3, (n // RUN + 1) * NODES))
    cdef Points points = Points(&x[0], &weights[0], &weighted_y[0])
    cdef Points nodes = Points(&room[0, 0], &room[1, 0], &room[2, 0])
    cdef Line line
    cdef double total, mean_x, variance, least_spread = 1e-3 * (x[n - 1] - x[0])
    result = np.empty(anchors.shape[0])
    cdef double[::1] fitted = result
    with nogil:
        for i in range(n // RUN):
            place_nodes(&x[i * RUN], &room[0, i * NODES])
            weigh_nodes(&x[i * RUN], &weights[i * RUN], &room[1, i * NODES])
            weigh_nodes(&x[i * RUN], &weighted_y[i * RUN], &room[2, i * NODES])
        for i in range(anchors.shape[0]):
            line.centre, line.scale = x[anchors[i]], 1 / radii[i] if radii[i] > 0 else 0
            line.weight = line.x = line.xx = line.y = line.xy = vsplat(0)
            middle = min(max(anchors[i], firsts[i]), ends[i])
            add_side(&line, points, nodes, firsts[i], middle)
            add_side(&line, points, nodes, middle, ends[i])
            total = vsum(line.weight)
            if total <= 0:
                fitted[i] = y[anchors[i]]
                continue
            fitted[i], mean_x = vsum(line.y) / total, vsum(line.x) / total
            variance = vsum(line.xx) / total - mean_x * mean_x
            if variance > 0 and sqrt(variance) > least_spread:
                fitted[i] -= mean_x * (vsum(line.xy) / total - mean_x * fitted[i]) / variance
    return result


def spaced_anchors(const double[::1] x, double reach):
    """The first point, then each time the last within `reach`, or else the next with another x."""
    cdef Py_ssize_t n = x.shape[0], here = 0, j
    anchors = [0]
    while x[here] < x[n - 1]:
        j = here + 1
        while j + 1 < n and (x[j] == x[here] or x[j + 1] <= x[here] + reach):
            j += 1
        here = j
        anchors.append(here)
    return np.array(anchors, np.intp)


def reaches(const double[::1] x, const double[::1] weights, double span):
    """The x at which the weights from each point on make up `span` of all, while they do."""
    cdef Py_ssize_t n = x.shape[0], first = 0, end = 0
    cdef double held = 0, goal = span * np.sum(weights)
    result = np.empty(n)
    cdef double[::1] out = result
    with nogil:
        for end in range(n):
            held += weights[end]
            while held >= goal and first <= end:
                out[first] = x[end]
                held -= weights[first]
                first += 1
    return result[:first] if first else np.array([x[n - 1]])


def distances(
    const double[::1] x, const double[::1] y, const Py_ssize_t[::1] anchors,
    const double[::1] fitted,
):
    """Of each y from the broken line through the anchors."""
    cdef Py_ssize_t n_anchors = anchors.shape[0], i, j, end
    cdef double slope, start, height
    result = np.empty(x.shape[0])
    cdef double[::1] out = result
    with nogil:
        for i in range(n_anchors):
            start, height, end, slope = x[anchors[i]], fitted[i], x.shape[0], 0
            if i + 1 < n_anchors:
                end = anchors[i + 1]
                slope = (fitted[i + 1] - height) / (x[end] - start)
            for j in range(anchors[i], end):
                out[j] = fabs(y[j] - (height + slope * (x[j] - start)))
    return result


def bisquares(const double[::1] distances, double limit):
    """The robust weights of points at these distances."""
    cdef Py_ssize_t j
    cdef double share, inside, near = NEAR, far = FAR
    result = np.empty(distances.shape[0])
    cdef double[::1] out = result
    with nogil:
        for j in range(distances.shape[0]):
            share = distances[j] / limit
            inside = 1 - share * share
            out[j] = 1 if share <= near else inside * inside if share <= far else 0
    return result
