"""The stretch of a line that holds too few points for two sets to be parts of one population."""

from libc.math cimport INFINITY, copysign, log, pow, rint, sqrt

cdef enum:
    PIECES = 20  # Stretches are runs of two or more, between the sets' flanks.

# One population may fall to these shares of the density of its lower flank, and of the geometric
# interpolation between its flanks. Log-concave ones never fall below 1; real ones have long tails.
cdef double VALLEY = 0.9, SHOULDER = 0.55
cdef double FLANK = 1.2  # its half-width about a set's median, in median absolute deviations
cdef double NARROWEST_FLANK = 0.05  # of the distance between the means

cdef struct Places:
    const double* rising
    Py_ssize_t count

cdef struct Flank:
    double median, reach, count, density


cdef Py_ssize_t count_below(const Places* sets, double edge, bint or_at) noexcept nogil:
    cdef Py_ssize_t total = 0, side, low, high, middle
    for side in range(2):
        low, high = 0, sets[side].count
        while low < high:
            middle = (low + high) // 2
            if sets[side].rising[middle] < edge or (or_at and sets[side].rising[middle] == edge):
                low = middle + 1
            else:
                high = middle
        total += low
    return total


cdef Flank flank_of(const Places* sets, int side) noexcept nogil:
    cdef const double* places = sets[side].rising
    cdef Py_ssize_t n = sets[side].count, low = (n - 1) // 2, high = low + 1, _
    cdef double median = (places[low] + places[n // 2]) / 2, before = 0, deviation = 0
    for _ in range(n // 2 + 1):  # The deviations rise outwards from the median on both sides.
        before = deviation
        if high == n or (low >= 0 and median - places[low] <= places[high] - median):
            deviation, low = median - places[low], low - 1
        else:
            deviation, high = places[high] - median, high + 1
    deviation = deviation if n % 2 else (before + deviation) / 2
    cdef double reach = max(FLANK * deviation, NARROWEST_FLANK)
    n = count_below(sets, median + reach, True) - count_below(sets, median - reach, False)
    return Flank(median, reach, n, n / (2 * reach))


cdef inline double shortfall(double count, double expected, double basis) noexcept nogil:
    """The signed root of the deviance of a count, whose expectation rests on `basis` points."""
    cdef double ratio = (count + basis) / (expected + basis)
    cdef double own = count * log(count / (expected * ratio)) if count else 0
    return copysign(sqrt(max(2 * (own - basis * log(ratio)), 0)), expected - count)


cdef double evidence_of(
    const Flank* flanks, double count, double width, double middle
) noexcept nogil:
    cdef Flank a = flanks[0], b = flanks[1]
    cdef double share = (middle - a.median) / (b.median - a.median)
    cdef double between = pow(a.density, 1 - share) * pow(b.density, share)
    cdef double worth = 1 / ((1 - share) * (1 - share) / a.count + share * share / b.count)
    cdef double valley = min(
        shortfall(count, VALLEY * width * a.density, a.count),
        shortfall(count, VALLEY * width * b.density, b.count),
    )
    return max(valley, shortfall(count, SHOULDER * width * between, worth))


def best_gap(const double[::1] first, const double[::1] second):
    """The evidence of the emptiest stretch in standard errors, and its middle. Both sets rise."""
    cdef Places[2] sets
    cdef Flank[2] flanks
    cdef double[PIECES + 1] edges, below
    cdef double best = -INFINITY, border = 0, start, stop, evidence, middle
    cdef Py_ssize_t i, j
    sets[0], sets[1] = Places(&first[0], first.shape[0]), Places(&second[0], second.shape[0])
    flanks[0], flanks[1] = flank_of(sets, 0), flank_of(sets, 1)
    start, stop = flanks[0].median + flanks[0].reach, flanks[1].median - flanks[1].reach
    if not start < stop:
        return 0.0, 0.0
    for i in range(PIECES + 1):
        edges[i] = start + (stop - start) * i / PIECES
        below[i] = count_below(sets, edges[i], False)
    for i in range(PIECES - 1):
        for j in range(i + 2, PIECES + 1):
            middle = (edges[i] + edges[j]) / 2
            evidence = evidence_of(flanks, below[j] - below[i], edges[j] - edges[i], middle)
            if rint(1e9 * evidence) > rint(1e9 * best):  # Of equals, rounding must not choose.
                best, border = evidence, middle
    return best, border
