"""The upper tail of the F distribution, which is also both tails of t."""

import numpy as np

from cellkin._kernels.simd.lines cimport load_part, store_part, vector_count
from cellkin._kernels.simd.special cimport stirling_remainder, vexp, vlog, vlog1p, vlog_gamma
from cellkin._kernels.simd.vector cimport (
    LANES, vabs, vany, vec, vless, vmask, vmax, vmin, vselect, vsplat,
)


def tails(const double[::1] statistics, const double[::1] numerator_df, const double[::1] df):
    """NaN where a statistic is NaN or negative, or where either df is not positive."""
    cdef Py_ssize_t n = statistics.shape[0], vector, i
    cdef vec zero = vsplat(0), one = vsplat(1), statistic, a, b, odds, tail
    cdef vmask valid
    result = np.empty(n)
    cdef double[::1] out = result
    with nogil:
        for vector in range(vector_count(n)):
            i = vector * LANES
            statistic = load_part(&statistics[i], n - i)
            a, b = 0.5 * load_part(&df[i], n - i), 0.5 * load_part(&numerator_df[i], n - i)
            valid = vless(vsplat(-1e-300), statistic) & vless(zero, a) & vless(zero, b)
            odds = vmin(vmax(statistic * b / a, vsplat(1e-300)), vsplat(1e300))
            tail = beta_below(
                vselect(valid, a, one), vselect(valid, b, one), vselect(valid, odds, one)
            )
            store_part(&out[i], n - i, vselect(valid, tail, zero / zero))
    return result


cdef inline vec beta_below(vec a, vec b, vec odds) noexcept nogil:
    """The chance that a beta(a, b) variable is below x = 1 / (1 + odds)."""
    cdef vec x = vsplat(1) / (1.0 + odds), y = odds * x
    # The root of x^a y^b / B(a, b), whose square underflows to zero as it should.
    cdef vec root = vexp(
        0.5 * (log_inverse_beta(a, b) - a * vlog1p(odds) - b * vlog1p(vsplat(1) / odds))
    )
    # The fraction converges quickly well below the mean. Elsewhere it is taken from the other end.
    cdef vmask flip = vless(a * y - b * x, vmin(2.0 * a / (a + 2.0), 0.5 * (a + 1.0) * x))
    cdef vec tail = root / fraction(
        vselect(flip, b, a), vselect(flip, a, b), vselect(flip, y, x), vselect(flip, x, y)
    ) * root
    return vselect(flip, 1.0 - tail, tail)


cdef inline vec log_inverse_beta(vec a, vec b) noexcept nogil:
    """By Stirling's series at a + 8, arranged so that nothing cancels when a is huge."""
    cdef vec t = a + 8.0, above = vsplat(1), below = vsplat(1)
    cdef int k
    for k in range(8):
        above *= a + <double> k
        below *= a + b + <double> k
    return (
        (t - 0.5) * vlog1p(b / t) + b * (vlog(t + b) - 1.0) + vlog(above / below)
        + stirling_remainder(t + b) - stirling_remainder(t) - vlog_gamma(b)
    )


cdef inline vec fraction(vec a, vec b, vec x, vec y) noexcept nogil:
    """x^a y^b / B(a, b) over the incomplete beta ratio: the even part of its continued fraction.

    It is summed as the series of the differences between its convergents.
    """
    cdef vec offset = a * y - b * x + 1.0, value = a * offset / (a + 1.0), m = vsplat(0)
    cdef vec before = vsplat(1) / (a + 1.0), after, shared, upper, lower, ratio = vsplat(0)
    cdef vec step = vsplat(-1), last = vsplat(1)
    cdef vmask moving = vless(m, last)
    for _ in range(100_000):
        m = m + 1.0
        after, shared = vsplat(1) / (a + m + m + 1.0), m * (b - m) * x * before
        upper = (a + m - 1.0) * (a + b + m - 1.0) * shared * x * before
        lower = m + shared + (a + m) * (offset + m * (1.0 + y)) * after
        ratio = vsplat(1) / (lower + upper * ratio)
        step *= -upper * ratio * last
        value = vselect(moving, value + step, value)
        moving &= vless(1e-14 * vabs(value), vabs(step))
        if not vany(moving):
            break
        before, last = after, ratio
    return value
