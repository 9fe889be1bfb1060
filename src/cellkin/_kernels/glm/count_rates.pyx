"""Negative-binomial regression. Counts are (samples, genes), and rates (patterns, genes)."""

import numpy as np

from cellkin._kernels.glm.count_fit cimport maximize_rates
from cellkin._kernels.glm.count_model cimport (
    Genes, load, load_counts, load_rates, open_genes, store, store_rates, unit_deviances,
)
from cellkin._kernels.glm.normal_equations cimport System, clear, is_one_way, take
from cellkin._kernels.simd.lines cimport vector_count
from cellkin._kernels.simd.vector cimport vec, vsplat


def fit(
    design, const double[:, ::1] counts, const double[::1] sizes, const double[::1] dispersions
):
    """The most likely rates."""
    cdef Genes g
    cdef Py_ssize_t vector
    _workspace = open_genes(&g, design, &sizes[0], counts.shape[1], 0)
    result = np.empty((g.system.n_patterns, g.total))
    cdef double[:, ::1] rates = result
    with nogil:
        for vector in range(vector_count(g.total)):
            load_counts(&g, &counts[0, 0], vector)
            start_at_means(&g)
            maximize_rates(&g, load(&g, &dispersions[0], 0))
            store_rates(&g, &rates[0, 0])
    return result


cdef void start_at_means(Genes* g) noexcept nogil:
    """Those of the patterns if the design allows, else those of the absorbed levels."""
    cdef System* s = &g.system
    cdef vec* counts = s.total
    cdef vec* sizes = s.weight
    cdef Py_ssize_t p, j, pool
    clear(counts, s.n_patterns)
    clear(sizes, s.n_patterns)
    for p in range(s.n_patterns):
        pool = p if is_one_way(s) else s.level[p]
        for j in range(s.starts[p], s.starts[p + 1]):
            counts[pool] += g.count[j]
            sizes[pool] += g.size[j]
    for p in range(s.n_patterns):
        pool = p if is_one_way(s) else s.level[p]
        g.rate[p] = counts[pool] / sizes[pool]


def deviance(
    design, const double[:, ::1] counts, const double[::1] sizes, const double[:, ::1] rates,
    const double[::1] dispersions,
):
    """Twice the log-likelihood that each gene would gain if every mean were its count."""
    cdef Genes g
    cdef System* s = &g.system
    cdef Py_ssize_t vector, j, n = counts.shape[0]
    cdef vec total
    _workspace = open_genes(&g, design, &sizes[0], counts.shape[1], 2 * n)
    cdef vec* units = take(s, n)
    cdef vec* room = take(s, n)
    result = np.empty(g.total)
    cdef double[::1] deviances = result
    with nogil:
        for vector in range(vector_count(g.total)):
            load_counts(&g, &counts[0, 0], vector)
            load_rates(&g, &rates[0, 0])
            unit_deviances(&g, vsplat(1) / load(&g, &dispersions[0], 0), units, room)
            total = vsplat(0)
            for j in range(n):
                total += units[j]
            store(&g, &deviances[0], 0, total)
    return result
