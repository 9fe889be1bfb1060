import warnings

import anndata
import dask.array as da
import h5py
import numpy as np
import pytest
from anndata.experimental import read_elem_lazy, read_lazy
from scipy import sparse

import cellkin as ck
from cellkin._matrix.streams import Stream


@pytest.fixture(scope="session")
def cells():
    adata = ck.simulate(900, 600, data="cells", n_groups=4, mislabeled=0.06, rng=3)
    rng = np.random.default_rng(0)
    adata.obs["donor"] = rng.choice(list("uvwxyz"), adata.n_obs)
    adata.obs["age"] = rng.normal(size=adata.n_obs)
    adata.obs.loc[adata.obs_names[5:400:17], "group"] = np.nan
    adata.X = sparse.csr_matrix(adata.X)
    return adata


@pytest.fixture(autouse=True)
def small_pieces(monkeypatch):
    monkeypatch.setattr("cellkin._matrix.disk.PIECE_VALUES", 40_000)
    monkeypatch.setattr("cellkin._matrix.disk.MOST_PIECE_VALUES", 80_000)
    monkeypatch.setattr("cellkin._matrix.dask_arrays._RESULTS_AT_ONCE", 2)
    monkeypatch.setattr("cellkin._matrix.disk._LEAST_GAP", 100)


@pytest.fixture
def never_whole(monkeypatch):
    """Only a few rows or a few genes may be gathered."""
    load = Stream.load

    def guarded(stream):
        assert np.prod(stream.shape) < 0.2 * np.prod(stream.source.shape)
        return load(stream)

    monkeypatch.setattr(Stream, "load", guarded)


def with_values(adata, values):
    return anndata.AnnData(values, adata.obs, adata.var, uns=adata.uns)


def dense(adata):
    return with_values(adata, adata.X.toarray())


def unsorted(adata):
    reverse = adata.X[:, ::-1]
    reverse.sort_indices()
    arrays = reverse.data, adata.n_vars - 1 - reverse.indices.astype(np.int64), reverse.indptr
    return with_values(adata, sparse.csr_matrix(arrays, adata.shape))


def h5ad(adata, folder, **options):
    adata.copy().write_h5ad(folder / "cells.h5ad", **options)
    return folder / "cells.h5ad"


def zarr_store(adata, folder):
    with warnings.catch_warnings(action="ignore"):  # about the format of later releases
        adata.copy().write_zarr(folder / "cells.zarr")
    return folder / "cells.zarr"


def backed(adata, folder, **options):
    return anndata.read_h5ad(h5ad(adata, folder, **options), backed="r")


def lazy_chunks(adata, folder, rows=150):
    with h5py.File(h5ad(adata, folder)) as file:
        return with_values(adata, read_elem_lazy(file["X"], chunks=(rows, -1)))


def lazy_zarr(adata, folder):
    pytest.importorskip("zarr", "3")  # With zarr 2, anndata 0.12.0 cannot read labels lazily.
    return read_lazy(zarr_store(adata, folder))


def tiled(adata, form):
    chunks = (100, 0, 7, adata.n_obs - 107), 400
    return with_values(adata, da.from_array(adata.X.toarray(), chunks).map_blocks(form))


STREAMS = {
    "h5ad": backed,
    "gzip": lambda adata, folder: backed(adata, folder, compression="gzip"),
    "unsorted": lambda adata, folder: backed(unsorted(adata), folder),
    "dense_h5ad": lambda adata, folder: backed(dense(adata), folder, compression="lzf"),
    "zarr": lambda adata, folder: ck.read(zarr_store(adata, folder), backed=True),
    "dense_zarr": lambda adata, folder: ck.read(zarr_store(dense(adata), folder), backed=True),
    "lazy_chunks": lazy_chunks,
    "lazy_zarr": lazy_zarr,
    "dense_tiles": lambda adata, folder: tiled(adata, np.asarray),
    "csc_tiles": lambda adata, folder: tiled(adata, sparse.csc_matrix),
}


@pytest.fixture(params=STREAMS)
def streamed(request, tmp_path):
    """A function that puts a sparse AnnData on disk or into Dask."""
    return lambda adata: STREAMS[request.param](adata, tmp_path)
