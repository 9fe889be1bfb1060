"""h5ad files and Zarr stores whose matrices stay on disk."""

from functools import partial
from pathlib import Path
from typing import Any

import h5py
from anndata import AnnData
from anndata.io import read_elem, sparse_dataset

LARGE_BYTES = 500_000_000
_MAPPINGS = ("raw", "layers", "obsm", "varm", "obsp", "varp")


def is_zarr(path: Path) -> bool:
    return any((path / name).is_file() for name in ("zarr.json", ".zgroup"))


def can_stay_on_disk(path: Path) -> bool:
    """Before anndata 0.7, obs was one array, whose categories only `read_h5ad` can restore."""
    if not (is_zarr(path) or (path.is_file() and h5py.is_hdf5(path))):
        return False
    store = _opened(path)
    return "var" in store and "obs" in store and "encoding-type" in store["obs"].attrs


def stays_on_disk(path: Path, backed: bool | str) -> bool:
    return backed is True or (backed == "auto" and can_stay_on_disk(path) and _is_large(path))


def _is_large(path: Path) -> bool:
    store = _opened(path)
    names = ["X", "raw/X", *(f"layers/{name}" for name in store.get("layers", ()))]
    return sum(_bytes(store[name]) for name in names if name in store) > LARGE_BYTES


def read_backed(path: Path) -> AnnData:
    """Unlike anndata's backed mode, it leaves the layers on disk too, and takes Zarr."""
    return AnnData(**_parts(_opened(path), ("X", "obs", "var", "uns", *_MAPPINGS)))


def protect_store(adata: AnnData, path: Path) -> None:
    """anndata empties a Zarr store before it writes there, and would then copy zeros from it."""
    adata.write_zarr = partial(_write_elsewhere, adata, path.resolve())


def _write_elsewhere(adata: AnnData, source: Path, store: Any, **options: Any) -> None:
    target = store if isinstance(store, str | Path) else getattr(store, "root", None)
    if target is not None and source.is_relative_to(Path(target).resolve()):
        raise ValueError(
            f"The matrices are still read from {source}, and writing there would erase them. "
            "Write to another path."
        )
    AnnData.write_zarr(adata, store, **options)


def _opened(path: Path) -> Any:
    if not is_zarr(path):
        return h5py.File(path)
    import zarr

    return zarr.open_group(path, mode="r")


def _bytes(element: Any) -> int:
    arrays = [element] if hasattr(element, "dtype") else [element["data"], element["indices"]]
    return sum(array.size * array.dtype.itemsize for array in arrays)


def _parts(group: Any, names: Any) -> dict[str, Any]:
    return {name: _part(name, group[name]) for name in names if name in group}


def _part(name: str, element: Any) -> Any:
    encoding = element.attrs.get("encoding-type")
    if encoding in ("csr_matrix", "csc_matrix"):
        return sparse_dataset(element)
    if hasattr(element, "dtype"):
        return element if element.ndim == 2 and element.dtype.kind in "biuf" else read_elem(element)
    is_mapping = name in _MAPPINGS and encoding in (None, "dict", "raw")
    return _parts(element, list(element)) if is_mapping else read_elem(element)
