# A vector of genes under a negative-binomial model: a sample's mean is its size times the rate of
# its pattern, and its variance is mean + dispersion * mean^2.

from cellkin._kernels.glm.normal_equations cimport System, open_system, positive_or, take
from cellkin._kernels.simd.lines cimport load_part, store_part
from cellkin._kernels.simd.special cimport vlog, vlog1p
from cellkin._kernels.simd.vector cimport LANES, vec, vmax, vsplat


cdef struct Genes:
    System system
    vec* size  # for each sample, in the system's order
    vec* count
    vec* rate  # for each pattern
    vec largest_size
    Py_ssize_t first, total  # the gene in the first lane, and how many the block has


cdef inline object open_genes(
    Genes* g, object design, const double* sizes, Py_ssize_t n_genes, Py_ssize_t extra
):
    cdef System* s = &g.system
    cdef Py_ssize_t j
    workspace = open_system(s, design, 2 * len(design.order) + len(design.level) + extra)
    g.size, g.count, g.rate = take(s, s.n_samples), take(s, s.n_samples), take(s, s.n_patterns)
    g.total, g.largest_size = n_genes, vsplat(0)
    for j in range(s.n_samples):
        g.size[j] = vsplat(sizes[s.order[j]])
        g.largest_size = vmax(g.largest_size, g.size[j])
    return workspace


cdef inline void unit_deviances(Genes* g, vec shape, vec* deviances, vec* room) noexcept nogil:
    """For each sample, twice the log-likelihood that its count would gain as its own mean."""
    cdef System* s = &g.system
    cdef Py_ssize_t p, j
    cdef vec mean, half
    # In short loops, the processor works on several logarithms at once.
    for p in range(s.n_patterns):
        for j in range(s.starts[p], s.starts[p + 1]):
            mean = vmax(g.size[j] * g.rate[p], vsplat(1e-200))
            deviances[j] = positive_or(g.count[j] / mean, 1)
            room[j] = (g.count[j] - mean) / (mean + shape)
    for j in range(s.n_samples):
        room[j] = vlog1p(room[j])
    for j in range(s.n_samples):
        half = g.count[j] * vlog(deviances[j]) - (g.count[j] + shape) * room[j]
        deviances[j] = vmax(half + half, vsplat(0))


# Arrays are C-ordered, with a column for each gene of the block.

cdef inline vec load(Genes* g, const double* values, Py_ssize_t row) noexcept nogil:
    return load_part(values + row * g.total + g.first, g.total - g.first)


cdef inline void store(Genes* g, double* values, Py_ssize_t row, vec v) noexcept nogil:
    store_part(values + row * g.total + g.first, g.total - g.first, v)


cdef inline void load_counts(Genes* g, const double* counts, Py_ssize_t vector) noexcept nogil:
    cdef Py_ssize_t j
    g.first = vector * LANES
    for j in range(g.system.n_samples):
        g.count[j] = load(g, counts, g.system.order[j])


cdef inline void load_rates(Genes* g, const double* rates) noexcept nogil:
    cdef Py_ssize_t p
    for p in range(g.system.n_patterns):
        g.rate[p] = load(g, rates, p)


cdef inline void store_rates(Genes* g, double* rates) noexcept nogil:
    cdef Py_ssize_t p
    for p in range(g.system.n_patterns):
        store(g, rates, p, g.rate[p])
