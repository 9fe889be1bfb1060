# Sifting a strip for nearest neighbours: a vector test rules out nearly all of it, and
# the few values that might enter a list are measured exactly and offered to it.

from libc.math cimport INFINITY

from cellkin._kernels.linkage.space cimport Space, half_weight, offer
from cellkin._kernels.simd.vector cimport (
    LANES, first_bit, real, vany, vbits, vec, vequal, vless, vload, vmask, vmax, vsplat,
)

cdef enum:
    COLUMN_ARRAYS = 4
    COLUMN_PADDING = 32

cdef struct Columns:
    # By slot. Slots i and j may be nearer than i's bound only if
    #     value * scale + offsets[i] + offsets[j] < limits[i] * (halves[i] + halves[j]).
    real* offsets
    real* halves
    real* limits
    real* groups
    real scale
    double limit_scale  # From a bound to a limit.
    double floor  # No distance is less, so a bound this low is final.


cdef inline Columns columns_in(real* memory, Py_ssize_t n, real scale) noexcept nogil:
    """`memory` holds COLUMN_ARRAYS * (n + COLUMN_PADDING) values."""
    n += COLUMN_PADDING
    return Columns(memory, memory + n, memory + 2 * n, memory + 3 * n, scale, 1, -INFINITY)


cdef inline void set_column(
    Space space, Columns* columns, Py_ssize_t slot, real offset
) noexcept nogil:
    columns.offsets[slot] = offset
    columns.halves[slot] = <real>half_weight(space, space.node_at[slot])
    columns.groups[slot] = <real>slot


cdef inline void offer_to_slot(
    Space space, Columns* columns, Py_ssize_t slot, Py_ssize_t neighbor, double distance
) noexcept nogil:
    cdef double bound
    if offer(space.clusters + space.node_at[slot], space.list_length, neighbor, distance):
        bound = space.clusters[space.node_at[slot]].bound
        columns.limits[slot] = <real>(
            bound * columns.limit_scale if bound > columns.floor else -INFINITY
        )


cdef inline void sift_lanes(
    Space space, Columns* columns, bint exact, bint both, Py_ssize_t slot, const real* values,
    Py_ssize_t start, Py_ssize_t stop, unsigned int lanes,
) noexcept nogil:
    cdef Py_ssize_t other, a = space.node_at[slot], b
    cdef real low, limit
    cdef double distance
    while lanes:
        other, lanes = start + first_bit(lanes), lanes & (lanes - 1)
        if other >= stop:
            break
        low = values[other] * columns.scale + (columns.offsets[other] + columns.offsets[slot])
        limit = max(columns.limits[slot], columns.limits[other]) if both else columns.limits[slot]
        if not low < limit * (columns.halves[other] + columns.halves[slot]):
            continue
        b = space.node_at[other]
        if not exact:
            distance = space.distance(a, b)
        else:  # As `from_raw`, without the cache miss of looking up b.
            distance = low / (columns.halves[other] + columns.halves[slot]) if space.ward else low
        offer_to_slot(space, columns, slot, b, distance)
        if both:
            offer_to_slot(space, columns, other, a, distance)


cdef inline void sift(
    Space space, Columns* columns, bint exact, bint both, Py_ssize_t slot, const real* values,
    Py_ssize_t start, Py_ssize_t stop,
) noexcept nogil:
    """Offer slots [start, stop) to the list of `slot`; `values` is indexed by slot.

    With `exact` the values are raw distances, else they only bound them. With `both`, only later
    slots count, and `slot` is offered to their lists too. Pass constants for these two.
    """
    cdef vec offset = vsplat(columns.offsets[slot]), half = vsplat(columns.halves[slot])
    cdef vec scale = vsplat(columns.scale), own_limit = vsplat(columns.limits[slot]), low, limit
    cdef const real* offsets = columns.offsets
    cdef const real* halves = columns.halves
    cdef const real* limits = columns.limits
    cdef vmask near
    if both:
        start = max(start, slot + 1)
    while start < stop:
        low = vload(values + start) * scale + (vload(offsets + start) + offset)
        limit = vmax(own_limit, vload(limits + start)) if both else own_limit
        near = vless(low, limit * (vload(halves + start) + half))
        if vany(near):
            near = near & ~vequal(vload(columns.groups + start), vsplat(columns.groups[slot]))
            sift_lanes(space, columns, exact, both, slot, values, start, stop, vbits(near))
            own_limit = vsplat(columns.limits[slot])
        start += LANES


cdef inline void sift_row(
    Space space, Columns* columns, bint exact, Py_ssize_t slot, const real* values
) noexcept nogil:
    """Offer all other slots to the list of `slot`. Pass a constant for `exact`."""
    # Sorted data would otherwise offer ever nearer neighbours all the way up to the slot.
    sift(space, columns, exact, False, slot, values, slot + 1, space.n_slots)
    sift(space, columns, exact, False, slot, values, 0, slot)
