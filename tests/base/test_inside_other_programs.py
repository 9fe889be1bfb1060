import ast
import multiprocessing
import os
import signal
import subprocess
import sys
import threading
import tracemalloc
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from sklearn.utils.parallel import Parallel, delayed

import cellkin as ck
from cellkin import _kernels, _memory, _parallel

X = np.random.default_rng(0).normal(size=(2500, 10))


def tree(_=None):
    return ck.linkage(X, n_jobs=2)


def python(code, **variables):
    environment = os.environ | variables
    return subprocess.run(
        [sys.executable, "-c", code], env=environment, capture_output=True, text=True
    )


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
@pytest.mark.filterwarnings("ignore::DeprecationWarning")
def test_after_fork():
    expected = tree()
    with multiprocessing.get_context("fork").Pool(1) as pool:
        assert_array_equal(pool.apply_async(tree).get(timeout=60), expected)


def test_from_threads_and_joblib():
    with ThreadPoolExecutor(4) as pool:
        results = list(pool.map(tree, range(4)))
    results += Parallel(2)(delayed(ck.linkage)(X) for _ in range(2))
    for result in results:
        assert_array_equal(result, tree())


@pytest.mark.parametrize("method", ["single", "average", "centroid"])
def test_ctrl_c_stops_a_call_and_frees_its_memory(method):
    rows, reports = np.random.default_rng(0).normal(size=(300_000, 8)), []

    def interrupt(label, done, total):
        if not reports:
            threading.Timer(0.01, signal.raise_signal, [signal.SIGINT]).start()
        reports.append(done / total)

    tracemalloc.start()
    with pytest.raises(KeyboardInterrupt):
        ck.linkage(rows, method, max_memory=5e9, progress=interrupt)
    held = tracemalloc.get_traced_memory()[0]
    tracemalloc.stop()
    assert max(reports) < 0.5
    assert held < 2e6


@pytest.mark.parametrize(
    ("function", "n_problems"),
    [("qr", 1), ("cholesky", 1), ("solve", 1), ("solve", 4), ("eigh", 0)],
)
def test_ctrl_c_does_not_wait_for_lapack(monkeypatch, function, n_problems):
    A, released, waits = np.random.default_rng(0).normal(size=(900, 310)), threading.Event(), []
    A[:, 1] = A[:, 0] if function == "qr" else A[:, 1]
    first = threading.Lock()

    def endless(*_):
        assert threading.current_thread() is not threading.main_thread()
        if first.acquire(blocking=False):
            threading.Timer(0.05, signal.raise_signal, [signal.SIGINT]).start()
        waits.append(released.wait(20))

    monkeypatch.setattr(_parallel, "_LEAST_LONG_PRODUCTS", 0)
    monkeypatch.setattr("cellkin.reduction.axes._MOST_FOR_SCIPY", 0)
    monkeypatch.setattr(np.linalg, function, endless)
    A = np.tile(A, (2, 1))
    job = (
        partial(ck.nnls, A, A[:, :n_problems])
        if n_problems
        else partial(ck.pca, A, 100, log_base=2)
    )
    with pytest.raises(KeyboardInterrupt):
        job(n_jobs=2)
    assert not waits
    released.set()


@pytest.mark.parametrize("method", ["average", "ward", "centroid"])
def test_progress_can_cancel_the_merging(method):
    def cancel(label, done, total):
        if label == "Merging":
            raise InterruptedError

    with pytest.raises(InterruptedError):
        ck.linkage(np.random.default_rng(0).normal(size=(8000, 50)), method, progress=cancel)


def test_in_a_thread_that_outlives_the_main_one():
    code = """
import threading, numpy as np, cellkin as ck
ck.pdist(np.eye(3))
def job():
    threading.main_thread().join()
    print(len(ck.pdist(np.ones((2000, 5)), n_jobs=2)))
threading.Thread(target=job).start()
"""
    assert python(code).stdout == "1999000\n"


def test_a_long_call_runs_while_the_pool_shuts_down(monkeypatch):
    """At exit the pool refuses work while it waits for its threads, and the main one lives on."""
    closed = ThreadPoolExecutor()
    closed.shutdown()
    monkeypatch.setattr(_parallel, "_pool", closed)
    assert _parallel.interruptibly(1e12, np.dot, [2], [3]) == 6


def test_the_memory_limit_of_a_batch_job_counts(tmp_path, monkeypatch):
    (tmp_path / "own").write_text("0::/job/step\n")
    for folder, limit in [(tmp_path / "job", "1000"), (tmp_path / "job/step", "max")]:
        folder.mkdir()
        (folder / "memory.max").write_text(limit)
        (folder / "memory.current").write_text("700")
        (folder / "memory.stat").write_text("anon 500\ninactive_file 50\nactive_file 100\n")
    monkeypatch.setattr(_memory, "_CGROUPS", tmp_path)
    monkeypatch.setattr(_memory, "_OWN_CGROUPS", tmp_path / "own")
    assert _memory.available_memory() == 450


def test_arrays_need_only_numpy():
    code = """
import sys, numpy as np, cellkin as ck
X = np.random.default_rng(0).random((30, 4))
ck.pdist(X), ck.cut_tree(ck.linkage(X, optimal_ordering=True), n_clusters=2), ck.nnls(X, X[:, 0])
print(sorted({"pandas", "matplotlib", "scipy", "anndata"} & set(sys.modules)))
"""
    assert python(code).stdout == "[]\n"


def test_an_instruction_set_that_cannot_run_is_refused():
    refusal = python("import cellkin._kernels", CELLKIN_SIMD="mmx").stderr
    assert f"choose from: {', '.join(_kernels.AVAILABLE)}." in refusal


@pytest.mark.kernels
def test_the_chosen_instruction_set_is_the_one_loaded():
    from cellkin._kernels.distance import dense_pairs

    chosen = os.environ.get("CELLKIN_SIMD") or _kernels.AVAILABLE[-1]
    assert Path(dense_pairs.__file__).parent.name == chosen


def test_a_condensed_matrix_gives_one_tree_on_every_instruction_set():
    code = """
import hashlib, numpy as np, cellkin as ck
for n in (300, 1700):
    condensed = np.random.default_rng(0).integers(1, 30, n * (n - 1) // 2) / 10
    for method in ("single", "complete", "average", "weighted", "ward", "centroid", "median"):
        print(hashlib.sha256(ck.linkage(condensed, method)).hexdigest())
"""
    outputs = {python(code, CELLKIN_SIMD=name).stdout for name in _kernels.AVAILABLE}
    assert [len(output.split()) for output in outputs] == [14]


def test_the_stub_lists_every_public_name():
    stub = ast.parse(Path(ck.__file__).with_suffix(".pyi").read_text())
    imported = {
        alias.name: node.module
        for node in stub.body
        if isinstance(node, ast.ImportFrom)
        for alias in node.names
    }
    assert sorted(imported) == ck.__all__
    for name, module in imported.items():
        assert getattr(ck, name) is getattr(sys.modules[module], name)
