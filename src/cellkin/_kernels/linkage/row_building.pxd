# Building the rows of a few clusters from those of their parts, and scanning them. Threads do this
# at once, each for its own jobs.

from cellkin._kernels.distance.pairs cimport STRIP_COLUMNS, STRIP_ROWS, Strip, strip_end
from cellkin._kernels.linkage.row_arithmetic cimport (
    absorb, blend_rows, fill_row, neutral, replay, scale_row, scatter,
)
from cellkin._kernels.linkage.row_pool cimport Job, RowPool, row_at
from cellkin._kernels.linkage.sift cimport sift_row
from cellkin._kernels.linkage.space cimport MEAN
from cellkin._kernels.simd.vector cimport prefetch_far

cdef enum:
    JOBS_AT_ONCE = 96
    GATHERED_AT_ONCE = 256


cdef inline int do_jobs(
    RowPool space, Strip strip, const Job* jobs, Py_ssize_t count, double* scratch
) except -1 nogil:
    """`count` is at most JOBS_AT_ONCE, and `scratch` has room for a row."""
    cdef Py_ssize_t k
    for k in range(count):
        start_from_stored_parts(space, jobs + k, scratch)
    add_stored_columns(space, jobs, count)
    add_loose_columns(space, strip, jobs, count)
    for k in range(count):
        scan_row(space, jobs + k)
    return 0


cdef inline void start_from_stored_parts(
    RowPool space, const Job* job, double* scratch
) noexcept nogil:
    cdef double* row = row_at(space, job.row)
    cdef Py_ssize_t first = space.row_of[job.parts[0]]
    cdef Py_ssize_t second = space.row_of[job.parts[1]] if job.parts[1] >= 0 else -1
    row[space.spare_slot] = 0
    if first < 0 and second < 0:
        fill_row(neutral(space.combine), space.n_slots, row)
    elif job.parts[1] < 0:
        # Other threads read only the slots of loose clusters, which no missed merge changes.
        space.catch_up(first, row)
        space.seen[first] = space.settled
    elif first < 0 or second < 0:
        space.catch_up(max(first, second), row)
        if space.combine == MEAN:
            scale_row(job.shares[first < 0], space.n_slots, row)
    else:
        space.catch_up(first, row)
        space.catch_up(second, scratch)
        blend_rows(space.combine, row, scratch, job.shares[1], space.n_slots)


cdef inline void add_stored_columns(
    RowPool space, const Job* jobs, Py_ssize_t count
) noexcept nogil:
    cdef double* targets[2 * JOBS_AT_ONCE]
    cdef double[2 * JOBS_AT_ONCE] shares
    cdef const double* sources[GATHERED_AT_ONCE]
    cdef double[GATHERED_AT_ONCE] found
    cdef int[GATHERED_AT_ONCE] columns
    cdef Py_ssize_t[2 * JOBS_AT_ONCE] slots
    cdef Py_ssize_t n_parts = 0, first = 0, taken, ahead, k, p
    cdef double* target
    for k in range(count):
        for p in range(2):
            if jobs[k].parts[p] >= 0 and space.row_of[jobs[k].parts[p]] < 0:
                targets[n_parts] = row_at(space, jobs[k].row)
                shares[n_parts] = jobs[k].shares[p]
                slots[n_parts] = space.clusters[jobs[k].parts[p]].slot
                n_parts += 1
    while n_parts and first < space.n_stored:
        taken = min(space.n_stored - first, <Py_ssize_t>GATHERED_AT_ONCE)
        for k in range(taken):
            sources[k] = row_at(space, space.rows[first + k])
            columns[k] = space.slot_of[space.rows[first + k]]
        for p in range(n_parts):
            # Each of these reads misses the cache, so those of the next part are asked for early.
            ahead = min(p + 1, n_parts - 1)
            for k in range(taken):
                prefetch_far(sources[k] + slots[ahead])
                found[k] = sources[k][slots[p]]
            for k in range(taken):
                prefetch_far(targets[ahead] + columns[k])
                target = targets[p] + columns[k]
                target[0] = absorb(space.combine, target[0], shares[p], found[k])
        first += taken


cdef inline double loose_points(RowPool space, const Job* job) noexcept nogil:
    """How many points the job's parts without a row have."""
    cdef double points = 0
    cdef Py_ssize_t p
    for p in range(2):
        if job.parts[p] >= 0 and space.row_of[job.parts[p]] < 0:
            points += space.clusters[job.parts[p]].size
    return points


cdef inline int add_loose_columns(
    RowPool space, Strip strip, const Job* jobs, Py_ssize_t count
) except -1 nogil:
    cdef double* targets[STRIP_ROWS]
    cdef double[STRIP_ROWS] weights
    cdef Py_ssize_t n_points = 0, k, p, point
    for k in range(count):
        # Where a job's points are cut sets the order of its sums, so no other job may shift that.
        if n_points + loose_points(space, jobs + k) > STRIP_ROWS:
            n_points = add_points(space, strip, n_points, targets, weights)
        for p in range(2):
            if jobs[k].parts[p] < 0 or space.row_of[jobs[k].parts[p]] >= 0:
                continue
            point = space.clusters[jobs[k].parts[p]].point
            while point >= 0:
                strip.rows[n_points], targets[n_points] = point, row_at(space, jobs[k].row)
                weights[n_points] = space.column_weights[space.column_of[point]]
                weights[n_points] *= jobs[k].shares[p]
                point, n_points = space.next_point[point], n_points + 1
                if n_points == STRIP_ROWS:
                    n_points = add_points(space, strip, n_points, targets, weights)
    return add_points(space, strip, n_points, targets, weights)


cdef inline int add_points(
    RowPool space, Strip strip, Py_ssize_t count, double** targets, const double* weights
) except -1 nogil:
    cdef Py_ssize_t start = 0, stop, r, k
    while count and start < space.pairs.n_columns:
        stop = strip_end(start, space.pairs.n_columns)
        space.fill(strip, count, start, stop)
        for r in range(count):
            for k in range(STRIP_COLUMNS // 8 if r + 2 < count else 0):
                prefetch_far(targets[r + 2] + space.column_slots[min(start + 8 * k, stop - 1)])
            scatter(
                space.combine, strip.values + r * STRIP_COLUMNS, weights[r],
                &space.column_slots[start], &space.column_weights[start], stop - start,
                targets[r],
            )
        start = stop
    return 0


cdef inline void scan_row(RowPool space, const Job* job) noexcept nogil:
    cdef double* row = row_at(space, job.row)
    cdef Py_ssize_t slot = space.clusters[job.node].slot
    replay(space.combine, space.steps, space.settled, space.n_merges, row)
    space.start_list(job.node)
    sift_row(space, &space.columns, True, slot, row)
