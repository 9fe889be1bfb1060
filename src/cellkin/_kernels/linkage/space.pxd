from libc.math cimport INFINITY
from libc.stdint cimport int32_t

cdef enum:
    LIST_LENGTH = 8
    COSTLY = 8  # Nanoseconds for a distance between rows so wide that few of them fit in cache.
    QUERY_ROWS = 6  # Scans are shared out in multiples of a register tile.

cdef enum Task:
    SCAN_BLOCK_PAIRS
    SCAN_QUERIES
    REWRITE_ROWS

cpdef enum Combine:
    MEAN
    LARGEST
    SMALLEST

cdef struct Cluster:
    # The nearest clusters when this one was last scanned, nearest first. Every cluster of that
    # time that is not listed was at least `bound` away.
    double[LIST_LENGTH] distances
    int32_t[LIST_LENGTH] neighbors
    double bound
    int32_t count
    int32_t parent  # Itself while it is alive.
    int32_t slot  # Its column in the space.
    int32_t point  # One of its points.
    double size
    double height
    double offset  # Its spread about its centroid, with the sign that the space needs.


cdef class Space:
    cdef readonly Py_ssize_t n
    cdef readonly object merges
    cdef double[:, ::1] merge_rows
    cdef object memory, run
    cdef public object report  # Is told how many points have lists, or how many merges are made.
    cdef Cluster* clusters
    cdef Py_ssize_t[::1] node_at
    cdef Py_ssize_t n_merges, n_slots, edge, step, done
    cdef public int list_length
    cdef public Py_ssize_t threads
    cdef Py_ssize_t lone_scan_cost  # One scan alone takes as long as this many in a batch.
    cdef Py_ssize_t round_cost  # Likewise a round's bookkeeping, where scans are very short.
    cdef bint by_size, ward, rising
    cdef bint tells_distances  # Whether `distance` works, and on several threads at once.
    cdef const Py_ssize_t* joined  # The pairs whose unions are inheriting their lists.
    cdef double spread_sign, cost, unreported

    cdef int scan_all(self) except -1 nogil
    cdef int scan(self, const Py_ssize_t* nodes, Py_ssize_t count) except -1 nogil
    cdef int scan_within(
        self, const Py_ssize_t* points, Py_ssize_t count, const double* caps
    ) except -1 nogil
    cdef int merge(self, const Py_ssize_t* pairs, Py_ssize_t count) except -1 nogil
    cdef double distance(self, Py_ssize_t a, Py_ssize_t b) noexcept nogil
    cdef int measure(self, Py_ssize_t a, Py_ssize_t b, double* distance) except -1 nogil
    cdef void set_group(self, Py_ssize_t point, Py_ssize_t group) noexcept nogil
    cdef void start_list(self, Py_ssize_t node) noexcept nogil
    cdef int work(self, Task task, Py_ssize_t first, Py_ssize_t last, bint alone) except -1 nogil

    cdef int inherit_lists(self, const Py_ssize_t* pairs, Py_ssize_t count) except -1 nogil
    cdef Py_ssize_t measuring_block(self, Py_ssize_t distances) noexcept nogil
    cdef int parallel(
        self, Task task, Py_ssize_t total, Py_ssize_t block, double nanoseconds
    ) except -1 nogil
    cdef int dispatch(self, Task task, Py_ssize_t total, Py_ssize_t block) except -1 with gil
    cdef int spend(self, double nanoseconds) except -1 nogil
    cdef int tick(self) except -1 with gil
    cdef bint block_pair(self, Py_ssize_t index, Py_ssize_t* limits) noexcept nogil
    cdef Py_ssize_t query_block(
        self, Py_ssize_t count, Py_ssize_t threads, Py_ssize_t most
    ) noexcept nogil
    cdef bint close_slot(self, Py_ssize_t hole) noexcept nogil
    cdef void record(self, Py_ssize_t a, Py_ssize_t b, double height) noexcept nogil
    cdef Py_ssize_t join(self, Py_ssize_t a, Py_ssize_t b) noexcept nogil


cdef inline double half_weight(Space space, Py_ssize_t node) noexcept nogil:
    """A distance is (raw + both offsets) / (the sum of both half weights)."""
    return 0.5 / space.clusters[node].size if space.ward else 0.5


cdef inline double from_raw(Space space, Py_ssize_t a, Py_ssize_t b, double raw) noexcept nogil:
    raw += space.clusters[a].offset + space.clusters[b].offset
    return raw / (half_weight(space, a) + half_weight(space, b)) if space.ward else raw


cdef inline double second_share(Space space, Py_ssize_t a, Py_ssize_t b) noexcept nogil:
    """The weight of b in the mean of a and b."""
    cdef double size = space.clusters[b].size
    return size / (space.clusters[a].size + size) if space.by_size else 0.5


cdef inline double key(const Cluster* cluster) noexcept nogil:
    """The distance to the nearest neighbour if one is listed, else a lower bound on it."""
    return cluster.distances[0] if cluster.count else cluster.bound


cdef inline void insert(Cluster* cluster, Py_ssize_t neighbor, double distance) noexcept nogil:
    """Add to a list that is not full, behind equals."""
    cdef int place = cluster.count
    cluster.count = place + 1
    while place and cluster.distances[place - 1] > distance:
        cluster.distances[place] = cluster.distances[place - 1]
        cluster.neighbors[place] = cluster.neighbors[place - 1]
        place -= 1
    cluster.distances[place], cluster.neighbors[place] = distance, <int32_t>neighbor


cdef inline bint offer(
    Cluster* cluster, int length, Py_ssize_t neighbor, double distance
) noexcept nogil:
    """During a scan, keep the `length` nearest. Returns whether the bound fell."""
    if not distance < cluster.bound:
        return False
    cluster.count = min(cluster.count, length - 1)
    insert(cluster, neighbor, distance)
    if cluster.count < length:
        return False
    cluster.bound = cluster.distances[length - 1]
    return True


cdef inline void drop_first(Cluster* cluster) noexcept nogil:
    cdef int place
    cluster.count -= 1
    for place in range(cluster.count):
        cluster.distances[place] = cluster.distances[place + 1]
        cluster.neighbors[place] = cluster.neighbors[place + 1]


cdef inline void empty_list(Cluster* cluster) noexcept nogil:
    cluster.count, cluster.bound = 0, INFINITY


cdef inline bint is_alive(const Cluster* clusters, Py_ssize_t node) noexcept nogil:
    return clusters[node].parent == node


cdef inline Py_ssize_t root_of(Cluster* clusters, Py_ssize_t node) noexcept nogil:
    # Threads may shorten one path at once: whichever write stands, it names an ancestor.
    while not is_alive(clusters, node):
        clusters[node].parent = clusters[clusters[node].parent].parent
        node = clusters[node].parent
    return node
