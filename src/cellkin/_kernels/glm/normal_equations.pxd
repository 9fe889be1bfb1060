# Weighted least squares on one design for many genes, a gene to a lane.
#
# Samples with the same row of the design share a pattern, and enter only through their sums. One
# factor is absorbed: the other columns are centred within each of its levels, and only they are
# factorised. So a one-way design, or one with a thousand patients, needs no large matrix.

from libc.string cimport memset

from cellkin._kernels.simd.special cimport vlog
from cellkin._kernels.simd.vector cimport lane, vec, vkeep, vless, vselect, vsplat


cdef struct System:
    Py_ssize_t n_samples, n_patterns, n_levels, n_columns
    const Py_ssize_t* order  # the samples, sorted by pattern
    const Py_ssize_t* starts  # where each pattern begins in that order
    const Py_ssize_t* level  # of each pattern
    const double* columns  # patterns x columns
    vec* unused  # the rest of the workspace
    # For each pattern: the caller's sums of w and of w * y, and the solution.
    vec* weight
    vec* total
    vec* fitted
    # For each level; an inverse is zero where there is nothing to estimate from.
    vec* inverse_mass
    vec* level_mean
    vec* centre  # levels x columns
    # For each column: the factors L D L', and room to work.
    vec* lower  # columns x columns
    vec* inverse_pivot
    vec* coefficient
    vec* row


cdef inline object open_system(System* s, object design, Py_ssize_t extra):
    """Point `s` at the design, with `extra` vectors for `take`. Keep the result while in use."""
    memset(s, 0, sizeof(System))
    cdef const Py_ssize_t[::1] order = design.order, starts = design.starts, level = design.level
    cdef const double[:, ::1] columns = design.columns
    cdef Py_ssize_t patterns = level.shape[0], levels = design.n_levels, q = columns.shape[1]
    cdef Py_ssize_t vectors = 3 * patterns + levels * (2 + q) + q * (q + 3) + extra
    workspace = bytearray((vectors + 1) * sizeof(vec))
    cdef char* memory = workspace
    s.n_samples, s.n_patterns, s.n_levels, s.n_columns = order.shape[0], patterns, levels, q
    s.order, s.starts, s.level = &order[0], &starts[0], &level[0]
    s.columns = &columns[0, 0] if q else NULL
    s.unused = <vec*> (memory + sizeof(vec) - <size_t> memory % sizeof(vec))
    s.weight, s.total, s.fitted = take(s, patterns), take(s, patterns), take(s, patterns)
    s.inverse_mass, s.level_mean, s.centre = take(s, levels), take(s, levels), take(s, levels * q)
    s.lower, s.inverse_pivot = take(s, q * q), take(s, q)
    s.coefficient, s.row = take(s, q), take(s, q)
    return workspace


cdef inline vec* take(System* s, Py_ssize_t vectors) noexcept nogil:
    s.unused += vectors
    return s.unused - vectors


cdef inline bint is_one_way(System* s) noexcept nogil:
    """Whether each pattern has a free mean. The columns must be independent."""
    return s.n_patterns == s.n_levels + s.n_columns


cdef inline void clear(vec* values, Py_ssize_t n) noexcept nogil:
    memset(values, 0, n * sizeof(vec))


cdef inline vec inverse_above(vec x, vec least) noexcept nogil:
    return vkeep(vless(least, x), vsplat(1) / x)


cdef inline void centre_row(System* s, Py_ssize_t level, const double* columns) noexcept nogil:
    cdef Py_ssize_t k
    for k in range(s.n_columns):
        s.row[k] = columns[k] - s.centre[level * s.n_columns + k]


cdef inline void factorize(System* s) noexcept nogil:
    """Factorise X'WX for `s.weight`. A column that these weights cannot identify is dropped."""
    cdef Py_ssize_t q = s.n_columns, p, level, i, j, k
    cdef vec* uncentred = s.coefficient
    cdef vec term
    clear(s.inverse_mass, s.n_levels)
    clear(s.centre, s.n_levels * q)
    for p in range(s.n_patterns):
        s.inverse_mass[s.level[p]] += s.weight[p]
        for k in range(q):
            s.centre[s.level[p] * q + k] += s.weight[p] * s.columns[p * q + k]
    for level in range(s.n_levels):
        s.inverse_mass[level] = inverse_above(s.inverse_mass[level], vsplat(1e-200))
        for k in range(q):
            s.centre[level * q + k] *= s.inverse_mass[level]
    if q == 0:
        return
    clear(s.lower, q * q)
    clear(uncentred, q)
    for p in range(s.n_patterns):
        centre_row(s, s.level[p], s.columns + p * q)
        for i in range(q):
            uncentred[i] += s.weight[p] * (s.columns[p * q + i] * s.columns[p * q + i])
            term = s.weight[p] * s.row[i]
            for j in range(i + 1):
                s.lower[i * q + j] += term * s.row[j]
    for i in range(q):
        for j in range(i + 1):
            term = s.lower[i * q + j]
            for k in range(j):
                term -= s.row[k] * s.lower[j * q + k]
            if j < i:
                s.row[j] = term
                s.lower[i * q + j] = term * s.inverse_pivot[j]
            else:
                s.inverse_pivot[i] = inverse_above(term, 1e-12 * uncentred[i] + 1e-200)


cdef inline void substitute(System* s, vec* values) noexcept nogil:
    """Replace the values by their product with the inverse of L."""
    cdef Py_ssize_t i, k
    for i in range(1, s.n_columns):
        for k in range(i):
            values[i] -= s.lower[i * s.n_columns + k] * values[k]


cdef inline vec predict(System* s, Py_ssize_t level, const double* columns) noexcept nogil:
    cdef vec value = s.level_mean[level]
    cdef Py_ssize_t k
    for k in range(s.n_columns):
        value += (columns[k] - s.centre[level * s.n_columns + k]) * s.coefficient[k]
    return value


cdef inline void solve(System* s) noexcept nogil:
    """After `factorize`: fit `s.total`, and leave each pattern's value in `s.fitted`."""
    cdef Py_ssize_t q = s.n_columns, p, i, k
    clear(s.level_mean, s.n_levels)
    for k in range(q):
        s.coefficient[k] = vsplat(0)
    for p in range(s.n_patterns):
        s.level_mean[s.level[p]] += s.total[p] * s.inverse_mass[s.level[p]]
        for k in range(q):
            s.coefficient[k] += s.total[p] * (s.columns[p * q + k] - s.centre[s.level[p] * q + k])
    substitute(s, s.coefficient)
    for i in range(q - 1, -1, -1):
        s.coefficient[i] *= s.inverse_pivot[i]
        for k in range(i + 1, q):
            s.coefficient[i] -= s.lower[k * q + i] * s.coefficient[k]
    for p in range(s.n_patterns):
        s.fitted[p] = predict(s, s.level[p], s.columns + p * q)


cdef inline vec unit_leverage(System* s, Py_ssize_t pattern) noexcept nogil:
    """After `factorize`: x' inverse(X'WX) x for the pattern's row x."""
    cdef vec leverage = s.inverse_mass[s.level[pattern]]
    cdef Py_ssize_t k
    centre_row(s, s.level[pattern], s.columns + pattern * s.n_columns)
    substitute(s, s.row)
    for k in range(s.n_columns):
        leverage += s.row[k] * s.row[k] * s.inverse_pivot[k]
    return leverage


cdef inline vec positive_or(vec x, double otherwise) noexcept nogil:
    return vselect(vless(vsplat(0), x), x, vsplat(otherwise))


cdef inline vec log_determinant(System* s) noexcept nogil:
    """After `factorize`: of X'WX, without what was dropped."""
    cdef vec total = vsplat(0)
    cdef Py_ssize_t k
    for k in range(s.n_levels):
        total -= vlog(positive_or(s.inverse_mass[k], 1))
    for k in range(s.n_columns):
        total -= vlog(positive_or(s.inverse_pivot[k], 1))
    return total
