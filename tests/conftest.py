import os
import shutil
from pathlib import Path

import anndata
import numpy as np
import pandas as pd
import pytest
from hypothesis import HealthCheck, settings
from scipy import sparse

settings.register_profile(
    "seeded",
    derandomize=True,
    deadline=None,
    database=None,
    max_examples=40,
    suppress_health_check=list(HealthCheck),
)
settings.register_profile(
    "long", settings.get_profile("seeded"), derandomize=False, max_examples=1000, print_blob=True
)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def data_dir():
    if not os.environ.get("CELLKIN_DATA"):
        pytest.skip("CELLKIN_DATA is not set")
    return Path(os.environ["CELLKIN_DATA"])


@pytest.fixture(scope="module")
def browser():
    """Headless Chromium, driven by Playwright."""
    executable = shutil.which("chromium") or shutil.which("chromium-browser")
    if executable is None:
        pytest.skip("chromium is not on PATH")
    flags = ["--disable-gpu", "--disable-quic", "--disable-background-networking"]
    # Chromium cannot start with AddressSanitizer's library preloaded.
    variables = {name: value for name, value in os.environ.items() if name != "LD_PRELOAD"}
    with pytest.importorskip("playwright.sync_api").sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=executable, args=flags, env=variables)
        yield browser
        browser.close()


def read_only_strided(values):
    view = np.repeat(values, 2, axis=1)[:, ::2]
    view.flags.writeable = False
    return view


def csr_with_wide_indices(values):
    matrix = sparse.csr_array(values)
    matrix.indices, matrix.indptr = matrix.indices.astype(np.int64), matrix.indptr.astype(np.int64)
    return matrix


def named_frame(values):
    rows, columns = values.shape
    return pd.DataFrame(values, [f"s{i}" for i in range(rows)], [f"g{i}" for i in range(columns)])


def sparse_anndata(values):
    adata = anndata.AnnData(named_frame(values))
    adata.X = sparse.csr_matrix(values)
    return adata


CONTAINERS = {
    "array": np.array,
    "fortran": np.asfortranarray,
    "strided": read_only_strided,
    "csr": sparse.csr_matrix,
    "csr64": csr_with_wide_indices,
    "csc": sparse.csc_array,
    "frame": named_frame,
    "anndata": sparse_anndata,
}


@pytest.fixture(params=CONTAINERS)
def container(request):
    """A function that puts a 2-D array into one of the containers that users hold."""
    return CONTAINERS[request.param]
