from cellkin._kernels.row_pool import RowPool

LARGEST_BATCH: int

class StoredRows(RowPool): ...
