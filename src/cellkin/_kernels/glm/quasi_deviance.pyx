"""Residual deviances that are adjusted to follow a chi-square law even for small counts.

Counts are (samples, genes), and rates (patterns, genes).
"""

import numpy as np

from cellkin._kernels.glm.count_model cimport (
    Genes, load_counts, load_rates, open_genes, store, unit_deviances,
)
from cellkin._kernels.glm.normal_equations cimport System, factorize, take, unit_leverage
from cellkin._kernels.simd.lines cimport vector_count
from cellkin._kernels.simd.special cimport vlog
from cellkin._kernels.simd.vector cimport LANES, vec, vmax, vmin, vsplat


cdef inline void look_up(
    const double* table, double* factors, double* freedoms, Py_ssize_t n
) noexcept nogil:
    """On entry, `factors` has the places in the table."""
    cdef const double* lines
    cdef double place
    cdef Py_ssize_t i
    for i in range(n):
        place = factors[i]
        lines = table + 4 * <Py_ssize_t> place
        factors[i], freedoms[i] = lines[0] + lines[2] * place, lines[1] + lines[3] * place


def adjusted(
    design, const double[:, ::1] counts, const double[::1] sizes, const double[:, ::1] rates,
    double dispersion, const double[:, ::1] table, double lowest, double spacing,
):
    """(3, genes): the deviance, the adjusted deviance and its degrees of freedom.

    A count's place in the `table` is (log mean - lowest) / spacing. Row i has two intercepts, then
    two slopes: the lines, between places i and i + 1, of the factor on the count's deviance and of
    the degrees of freedom that it then has.
    """
    cdef Genes g
    cdef System* s = &g.system
    cdef Py_ssize_t vector, p, j, n = counts.shape[0]
    cdef vec zero = vsplat(0), shape = vsplat(1 / dispersion), last = vsplat(len(table) - 1e-6)
    cdef vec plain, total, df, mean, weight, leverage, log_rate
    _workspace = open_genes(&g, design, &sizes[0], counts.shape[1], 5 * n)
    cdef vec* log_sizes = take(s, n)
    cdef vec* deviances = take(s, n)
    cdef vec* weights = take(s, n)
    cdef vec* factors = take(s, n)
    cdef vec* freedoms = take(s, n)
    result = np.empty((3, g.total))
    cdef double[:, ::1] out = result
    with nogil:
        for j in range(n):
            log_sizes[j] = vlog(g.size[j]) - lowest
        for vector in range(vector_count(g.total)):
            load_counts(&g, &counts[0, 0], vector)
            load_rates(&g, &rates[0, 0])
            unit_deviances(&g, shape, deviances, weights)
            for p in range(s.n_patterns):
                weight, log_rate = zero, vlog(vmax(g.rate[p], vsplat(1e-200)))
                for j in range(s.starts[p], s.starts[p + 1]):
                    mean = g.size[j] * g.rate[p]
                    weights[j] = mean / (1.0 + dispersion * mean)
                    weight += weights[j]
                    factors[j] = vmin(vmax((log_rate + log_sizes[j]) * (1 / spacing), zero), last)
                s.weight[p] = weight
            look_up(&table[0, 0], <double*> factors, <double*> freedoms, n * LANES)
            factorize(s)
            plain = total = df = zero
            for p in range(s.n_patterns):
                leverage = unit_leverage(s, p)
                for j in range(s.starts[p], s.starts[p + 1]):
                    plain += deviances[j]
                    total += deviances[j] * factors[j]
                    df += vmax(1.0 - leverage * weights[j], zero) * freedoms[j]
            store(&g, &out[0, 0], 0, plain)
            store(&g, &out[0, 0], 1, total)
            store(&g, &out[0, 0], 2, df)
    return result
