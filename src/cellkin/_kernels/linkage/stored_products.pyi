from cellkin._kernels.linkage.sparse_centroids import SparseCentroids

class FilterFailed(Exception): ...

class StoredProducts(SparseCentroids):
    may_give_up: bool
