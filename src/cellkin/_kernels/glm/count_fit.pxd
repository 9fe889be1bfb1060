# Maximum-likelihood rates for a given dispersion.

from cellkin._kernels.glm.count_model cimport Genes
from cellkin._kernels.glm.normal_equations cimport System, factorize, is_one_way, solve
from cellkin._kernels.simd.special cimport vexp, vlog1p
from cellkin._kernels.simd.vector cimport (
    vabs, vany, vec, vkeep, vless, vmask, vmax, vselect, vsplat,
)


cdef inline void weigh_counts(Genes* g, vec dispersion) noexcept nogil:
    """Set up Newton's step from `g.rate`: each pattern's observed information and score."""
    cdef System* s = &g.system
    cdef vec weight, score, mean, inverse
    cdef Py_ssize_t p, j
    for p in range(s.n_patterns):
        weight = score = vsplat(0)
        for j in range(s.starts[p], s.starts[p + 1]):
            mean = g.size[j] * g.rate[p]
            inverse = vsplat(1) / (1.0 + dispersion * mean)
            score += (g.count[j] - mean) * inverse
            weight += mean * inverse * ((1.0 + dispersion * g.count[j]) * inverse)
        s.weight[p], s.total[p] = weight, score


cdef inline void maximize_free_rates(Genes* g, vec dispersion) noexcept nogil:
    """`maximize_rates` where each pattern has a rate of its own.

    The score is convex in the rate and concave in its inverse. So Newton's method never overshoots
    if it goes up in the one and down in the other, and it needs no logarithm.
    """
    cdef System* s = &g.system
    cdef vec zero = vsplat(0), weight, longer
    cdef vmask moving = vless(zero, vsplat(1)), unsettled, up
    cdef Py_ssize_t p
    for _ in range(2000):
        weigh_counts(g, dispersion)
        unsettled = vless(zero, zero)
        for p in range(s.n_patterns):
            weight, up = vmax(s.weight[p], vsplat(1e-300)), vless(zero, s.total[p])
            longer = weight + vkeep(moving & vless(zero, g.rate[p]), vabs(s.total[p]))
            g.rate[p] *= vselect(up, longer, weight) / vselect(up, weight, longer)
            unsettled |= vless(1.0001 * weight, longer) & vless(vsplat(1e-11), longer)
        moving &= unsettled
        if not vany(moving):
            return


cdef inline void maximize_rates(Genes* g, vec dispersion) noexcept nogil:
    """Newton's method from `g.rate`, which must fit the design. A rate of zero stays zero.

    The third derivative of this likelihood is bounded by its second, so a step cut from a length
    of d to log(1 + d) always gains (Sun and Tran-Dinh 2019): no line search is needed.
    """
    cdef System* s = &g.system
    cdef vec zero = vsplat(0), mean, step, longest, risk, gain, share
    cdef vmask moving = vless(zero, vsplat(1)), large
    cdef Py_ssize_t p
    if is_one_way(s):
        maximize_free_rates(g, dispersion)
        return
    for _ in range(250):
        weigh_counts(g, dispersion)
        factorize(s)
        solve(s)
        longest, risk, gain = zero, vsplat(1e-100), zero
        for p in range(s.n_patterns):
            step = vkeep(vless(zero, g.rate[p]), s.fitted[p])
            # Where the means are small, lowering them only flattens the likelihood.
            large = vless(vsplat(0.1), dispersion * g.rate[p] * g.largest_size)
            risk = vmax(risk, vmax(step, vkeep(large, -step)))
            longest = vmax(longest, vabs(step))
            gain += s.total[p] * step
        share = vkeep(moving, vlog1p(risk) / risk)
        for p in range(s.n_patterns):
            mean = vmax(g.rate[p] * vexp(share * s.fitted[p]), vsplat(1e-150))
            g.rate[p] = vkeep(vless(zero, g.rate[p]), mean)
        # The next step would be the square of this one. Rates on their way to zero never take
        # short steps, and stop when nothing is left to gain.
        moving &= vless(vsplat(1e-4), longest) & vless(vsplat(1e-11), gain)
        if not vany(moving):
            return
