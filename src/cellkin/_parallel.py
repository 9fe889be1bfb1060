"""The one scheduler: fixed blocks on threads, with Ctrl-C and progress between blocks.

A public function opens `scheduling(n_jobs, progress)`; everything below it calls `map_blocks` or
`fold_blocks`. Block sizes must depend on the data alone, never on the number of threads: that is
what makes results bit-identical for every `n_jobs`.
"""

import math
import operator
import os
import sys
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import AbstractContextManager, contextmanager, nullcontext, suppress
from contextvars import ContextVar
from functools import cache
from numbers import Integral
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar, Generic, TypeVar

from cellkin.errors import InputError, parameter

if TYPE_CHECKING:  # The command line starts without it.
    import numpy as np

T = TypeVar("T")

# True draws bars on standard error. A callable gets (label, done, total), and may raise to cancel.
Progress = bool | Callable[[str, int, int], None]


# The number of threads (None for all that may be used) and the progress setting.
_schedule: ContextVar[tuple[int | None, Progress]] = ContextVar("cellkin", default=(None, False))
# Within a block, the errors of all blocks so far.
_errors: ContextVar[dict[int, BaseException] | None] = ContextVar("cellkin_errors", default=None)
_SILENT = nullcontext(lambda done: None)
_CGROUP = Path("/sys/fs/cgroup")
_CORE_LIMITS = ("OMP_NUM_THREADS", "SLURM_CPUS_PER_TASK", "LOKY_MAX_CPU_COUNT")
_LEAST_LONG_PRODUCTS = 1e9
_pool: ThreadPoolExecutor
_blas_lock: threading.Lock


def _start_afresh() -> None:
    # Threads start on demand and are reused. A forked child inherits none, nor may it their locks.
    global _pool, _blas_lock
    _pool, _blas_lock = ThreadPoolExecutor(1024, thread_name_prefix="cellkin"), threading.Lock()


_start_afresh()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_start_afresh)


@cache
def _cpu_quota(cgroup: Path) -> float:
    """The cores' worth of time that a container may use, under cgroup v2 or v1."""
    for files in (["cpu.max"], ["cpu/cpu.cfs_quota_us", "cpu/cpu.cfs_period_us"]):
        with suppress(OSError, ValueError):  # Not this version, or the quota is "max".
            quota, period = map(int, " ".join((cgroup / f).read_text() for f in files).split())
            if quota > 0:
                return math.ceil(quota / period)
    return math.inf


def _usable_cores() -> int:
    """joblib's count, which knows no Slurm and takes longer to import than most calls to run."""
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    limits = (os.environ.get(name, "").partition(",")[0].strip() for name in _CORE_LIMITS)
    numbers = (int(limit) for limit in limits if limit.isdecimal() and int(limit))
    return int(min(cores or 1, _cpu_quota(_CGROUP), *numbers))


def thread_count() -> int:
    """How many threads the blocks of the present call run on."""
    return _schedule.get()[0] or _usable_cores()


class scheduling:  # A class, as it costs a small call less than a generator would.
    """Set the threads and progress for the calls inside. The defaults keep an outer setting."""

    def __init__(self, n_jobs: int | None = None, progress: Progress = False) -> None:
        threads, outer_progress = _schedule.get()
        if n_jobs is not None:
            if not isinstance(n_jobs, Integral) or n_jobs == 0:
                raise InputError(
                    parameter("n_jobs") + " must be a number of threads, or -1 for all cores, "
                    f"-2 for all but one, and so on; got {n_jobs!r}."
                )
            threads = int(n_jobs) if n_jobs > 0 else max(_usable_cores() + 1 + int(n_jobs), 1)
        self._setting = threads, progress or outer_progress

    def __enter__(self) -> None:
        self._token = _schedule.set(self._setting)

    def __exit__(self, *_: object) -> None:
        _schedule.reset(self._token)


@cache
def _blas_libraries(scipy_is_loaded: bool) -> list[Any]:
    """Looked for again once SciPy has brought its own. A search takes milliseconds."""
    import numpy  # noqa: F401
    from threadpoolctl import ThreadpoolController

    return ThreadpoolController().select(user_api="blas").lib_controllers


def _set_threads(library: Any, threads: int) -> None:
    """From 3.8, threadpoolctl heeds only the thread in control. We take it, then give it up."""
    release = getattr(library, "clear_controlling_thread", lambda force: None)
    release(force=True)
    library.set_num_threads(threads)
    release(force=True)


class one_blas_thread:
    """A context in which BLAS and LAPACK use one thread, as their bits change with the number.

    It may be nested, and entered by several threads at once. The setting is the whole process's,
    so the last to leave restores it. Import `scipy.linalg`, if it is needed, before entering.
    """

    _inside: ClassVar[int] = 0
    _before: ClassVar[dict[str, tuple[Any, int]]] = {}

    def __enter__(self) -> None:
        with _blas_lock:
            for library in _blas_libraries("scipy.linalg" in sys.modules):
                if (threads := library.num_threads) != 1:
                    self._before.setdefault(library.filepath, (library, threads))
                    _set_threads(library, 1)
            one_blas_thread._inside += 1

    def __exit__(self, *_: object) -> None:
        with _blas_lock:
            one_blas_thread._inside -= 1
            while self._before and not self._inside:
                library, threads = self._before.popitem()[1]
                _set_threads(library, threads)


def interruptibly(products: float, call: Callable[..., T], *arguments: Any) -> T:
    """A call of BLAS or LAPACK, on one thread, that makes about so many `products`.

    They cannot be stopped, so a long one runs aside, and Ctrl-C leaves it to end by itself. It must
    release the GIL, as NumPy's do.
    """

    def run() -> T:
        with one_blas_thread():
            return call(*arguments)

    future = None
    if products >= _LEAST_LONG_PRODUCTS:
        with suppress(RuntimeError):  # The pool refuses work once the main thread has ended.
            future = _pool.submit(run)
    if future is None:
        return run()
    while not wait([future], timeout=0.1).done:
        if interrupt := (_errors.get() or {}).get(-1):
            raise interrupt
    return future.result()


def stage(label: str | None, total: int) -> AbstractContextManager[Callable[[int], object]]:
    """A context that gives a function to report how many of `total` steps are done."""
    progress = _schedule.get()[1]
    if label is None or not progress:
        return _SILENT
    if callable(progress):
        return nullcontext(lambda done: progress(label, done, total))
    return _progress_bar(label, total)


@contextmanager
def _progress_bar(label: str, total: int) -> Iterator[Callable[[int], object]]:
    from tqdm.auto import tqdm

    with tqdm(total=total, desc=label, leave=False) as bar:
        yield lambda done: bar.update(done - bar.n)


def map_blocks(
    task: Callable[[int, int], T], total: int, block: int, *, label: str | None = None
) -> list[T]:
    """Run `task(start, stop)` over [0, total) in blocks; return the results in block order.

    A block should release the GIL and take between 0.1 ms and 0.2 s. If blocks fail, the error
    of the earliest is raised.
    """
    if 0 < total <= block and label is None:
        return [task(0, total)]
    results: list[T] = []
    consume_blocks(task, total, block, results.append, label)
    return results


def fold_blocks(
    task: Callable[[int, int], T],
    total: int,
    block: int,
    combine: Callable[[T, T], T] = operator.iadd,
    *,
    label: str | None = None,
) -> T:
    """Like `map_blocks`, but combine the results in block order as they come. `total` is > 0."""
    if total <= block and label is None:
        return task(0, total)
    fold = Fold(combine)
    consume_blocks(task, total, block, fold.add, label)
    return fold.result


def stack_blocks(
    task: Callable[[int, int], "np.ndarray"], total: int, block: int, *, label: str | None = None
) -> "np.ndarray":
    """Like `map_blocks` for arrays with a row for each of [start, stop); as one array."""
    if total <= block and label is None:
        return task(0, total)
    stack = Stack(total)
    consume_blocks(task, total, block, stack.add, label)
    return stack.result


class Fold(Generic[T]):
    result: T

    def __init__(self, combine: Callable[[T, T], T]) -> None:
        self._combine = combine

    def add(self, part: T) -> None:
        self.result = self._combine(self.result, part) if hasattr(self, "result") else part


class Stack:
    """Unlike joining them at the end, it never holds the rows twice."""

    result: "np.ndarray"

    def __init__(self, total: int) -> None:
        self._total, self._filled = total, 0

    def add(self, rows: "np.ndarray") -> None:
        import numpy as np

        if not self._filled:
            self.result = np.empty((self._total, *rows.shape[1:]), rows.dtype)
        self.result[self._filled : self._filled + len(rows)] = rows
        self._filled += len(rows)


def consume_blocks(
    task: Callable[[int, int], T],
    total: int,
    block: int,
    consume: Callable[[T], None],
    label: str | None,
) -> None:
    """Like `map_blocks`, but hand each result to `consume`, in block order and one at a time."""
    starts = range(0, total, block)
    helpers = min(thread_count(), len(starts)) - 1
    waiting = iter(starts)
    finished: dict[int, T] = {}
    errors: dict[int, BaseException] = {}
    lock = threading.Lock()
    consumed = 0

    def work(report: Callable[[int], object]) -> None:
        nonlocal consumed
        token, errors_token = _schedule.set((1, False)), _errors.set(errors)
        start = -1
        try:
            while not errors:
                with lock:
                    start = next(waiting, total)
                if start == total:
                    break
                result = task(start, min(start + block, total))
                with lock:
                    finished[start] = result
                    while consumed in finished:
                        consume(finished.pop(consumed))
                        consumed += block
                report(min(consumed, total))
        except BaseException as error:
            errors[start if isinstance(error, Exception) else -1] = error
        finally:
            _schedule.reset(token)
            _errors.reset(errors_token)

    with stage(label, total) as report:
        futures = []
        # Once the main thread has ended the pool refuses work, and the caller does it all.
        with suppress(RuntimeError):
            for _ in range(helpers):
                futures.append(_pool.submit(work, lambda done: None))
        # The caller works too, and being the thread that Ctrl-C reaches, stops the others.
        work(report)
        for future in futures:
            if not future.cancel():
                future.result()
    if errors:
        try:
            raise errors[min(errors)]
        finally:
            errors.clear()  # A cycle through the traceback would keep the job's memory alive.
