"""Building hierarchical trees.

Each cluster keeps a short *list* of its nearest neighbours, and a *bound* that no cluster off the
list was nearer than. A *scan* measures a cluster against all that may be near, and fills its list
anew. A *space* holds the clusters, scans them and merges them. A *driver* reads the lists and
chooses the merges. `cellkin.cluster.planning` chooses the space, and the method decides the driver.

Spaces, with their modules::

    Space                          space             lists, merges, sharing scans among threads
    |-- DenseCentroids             dense_centroids   centroids and spreads, in `distance.blocks`
    |-- Directions                 directions        composite under Pearson, on a matrix
    |-- FilteredSpace              filtered_space    scans all clusters through the filter
    |   |-- ManhattanSpace         manhattan_space   points under Manhattan distance
    |   `-- SparseCentroids        sparse_centroids  centroids of sparse rows
    |       `-- StoredProducts     stored_products   keeps what the filter has multiplied
    `-- PairSpace                  pair_space        scans points with any distance kernel
        |-- Profiles               profiles          a mean profile for each cluster (composite)
        `-- RowPool                row_pool          keeps rows of distances of merged clusters
            `-- StoredRows         stored_rows       chooses which rows to build and to keep

`ManhattanSpace` and a plain `PairSpace` cannot merge. They serve `spanning_tree`, which only scans
points, and the first may also fill the first lists of another space.

================  ===========================================================================
`reciprocal`      Driver for complete, average, weighted and Ward: mutual nearest neighbours
`spanning_tree`   Driver for single linkage: Boruvka's minimum spanning tree
`closest_first`   Driver for centroid, median and composite: a priority queue
`small_trees`     A whole tree of few rows from their condensed matrix, with no space or driver
`methods`         What sets each linkage method apart
`inheritance`     A union's list from those of its parts
`sift`            The inner loop of a scan
`row_building`    Computing a cluster's row of distances, with the help of `row_arithmetic`
================  ===========================================================================

Words used here:

point, node
    A point is a row of the input. Points are nodes 0 to n - 1, and merge t makes node n + t.
slot
    A live cluster's position in the arrays that a scan runs along.
key
    The distance to the first on a cluster's list, or its bound if the list is empty.
strip
    A block of distances, or of products, small enough to stay in cache.
sift
    To run a vector test along a strip, and offer to the lists only the values that pass it.
filter
    A scan in single precision, with a proven bound on its rounding error. What it cannot rule out
    is measured in double precision, so the lists are exact.
spread, raw distance
    A cluster's spread is the mean squared distance of its points from its centroid. A raw distance
    is what a space measures or stores, before spreads and Ward's weights are applied.
stored, loose
    In a `RowPool`, a stored cluster has a row of its distances to all slots. A loose one has none,
    and is measured from its points.
hub
    A cluster that is the nearest neighbour of many others, and so takes them in one at a time.
"""

from cellkin._kernels import vector_modules

__path__.append(vector_modules(__file__))
