"""Non-negative least squares, for one right-hand side or many."""

from __future__ import annotations

from functools import partial

import numpy as np

from cellkin._docstrings import documented
from cellkin._kernels.scores import lawson_hanson, projection
from cellkin._matrix import Block, Matrix, MatrixLike, as_matrix, dense, transposed
from cellkin._matrix.finite import check_finite
from cellkin._memory import require_memory
from cellkin._parallel import Progress, interruptibly, map_blocks, one_blas_thread, scheduling
from cellkin.errors import InputError, parameter, python_only
from cellkin.least_squares.pivoting import Pivoting

# Below this many problems, a QR of the matrix costs more than it saves.
_FEWEST_TO_FACTOR = 4
# From this many columns, for a few problems or for many, pivoting is the quicker method.
_COLUMNS_TO_PIVOT_FEW, _COLUMNS_TO_PIVOT_MANY = 100, 300
# A squared remainder below this share of the squared length lost digits in the subtraction.
_CANCELLED = 1e-4
_FLOAT64 = np.dtype(np.float64)
_A, _B = parameter("A"), parameter("B")
_IF_NOT_FINITE = "Drop that row from " + _A + " and " + _B + ", or fill it in."


class _Factored:
    """A finite matrix `A` (m, n), ready for many non-negative fits; threads may share it.

    With A = Q R, a target b is fitted as well by its projection `b @ basis` against R, and that
    problem's size does not depend on m.
    """

    def __init__(self, A: np.ndarray) -> None:
        columns, self._sizes = _unit_rows(A.T)
        basis, triangle = interruptibly(2 * A.size * A.shape[1], np.linalg.qr, columns.T)
        self.basis = np.ascontiguousarray(basis)
        self._directions = np.ascontiguousarray(basis.T)
        self._columns = np.ascontiguousarray(triangle.T)

    def fit(self, targets: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Coefficients and residual norms for dense rows; a row that is not finite gives NaN."""
        targets, scales = _doubles(targets), np.ones(len(targets))
        inside, squares = projection.project(targets, self._directions)
        extreme = ~((squares > 1e-200) & (squares < 1e200))
        if extreme.any() and targets[extreme].any():  # Squares left the range of a double.
            targets, scales = _unit_rows(targets)
            inside, squares = projection.project(targets, self._directions)
        outside = squares - np.square(inside).sum(axis=1)
        x, norms = _solve(self._columns, self._sizes, inside)
        cancelled = outside + norms**2 < _CANCELLED * squares
        if cancelled.any():
            outside = projection.squared_remainders(targets, inside, self.basis)
        return x * scales[:, None], np.sqrt(outside + norms**2) * scales


@documented
def nnls(
    A: MatrixLike, B: MatrixLike, *, n_jobs: int | None = None, progress: Progress = False
) -> tuple[np.ndarray, np.ndarray | float]:
    """Solve non-negative least squares, for one right-hand side or for many at once.

    Minimises ``||A x - b||`` over ``x >= 0``, where b is `B` or each of its columns in turn.

    Parameters
    ----------
    A
        Shape (m, n), with a component in each column, such as genes x cell types.
    B
        Shape (m,) or (m, problems). If both `A` and `B` have row names, rows are matched by name.

    Returns
    -------
    x : numpy.ndarray
        The solutions, of shape (n,) or (n, problems).
    rnorm : float or numpy.ndarray
        The norm of each residual.

    See Also
    --------
    Reference.deconvolve : The shares of cell types in bulk samples, from counts.

    References
    ----------
    Lawson and Hanson (1974), Solving Least Squares Problems, chapter 23.

    Examples
    --------
    >>> import cellkin as ck
    >>> ck.nnls([[1, 0], [0, 1], [0, 0]], [2, -3, 4])
    (array([2., 0.]), 5.0)
    """
    single = len(np.shape(B)) == 1
    design = as_matrix(A, name="A")
    targets = as_matrix(_as_column(B) if single else B, name="B")
    (m, n), problems = design.shape, targets.shape[1]
    if targets.shape[0] != m:
        raise InputError(
            _A + f" has {m} rows but " + _B + f" has {targets.shape[0]}.",
            _B + " holds one problem in each column.",
        )
    require_memory(8 * n * (4 * m + problems), "nnls", "Use fewer columns.")
    values = _in_order_of(targets, design)
    norms: np.ndarray | float
    with scheduling(n_jobs, progress):
        few = problems < _FEWEST_TO_FACTOR
        if m >= n >= (_COLUMNS_TO_PIVOT_FEW if few else _COLUMNS_TO_PIVOT_MANY):
            x, norms = _fit_large(_doubles(values), transposed(targets.values))
            x, norms = (x[0], float(norms[0])) if single else (x, norms)
        elif single:
            x, norms = lawson_hanson.fit_vector(
                _doubles(values), _doubles(dense(targets.values)[:, 0])
            )
        else:
            x, norms = _fit_columns(values, transposed(targets.values))
    if not (np.isfinite(norms).all() and np.isfinite(x).all()):
        check_finite(targets, "B", _IF_NOT_FINITE)
        raise InputError(
            "The values or the solution are too large for float64.",
            "Rescale " + _A + " or " + _B + ".",
        )
    return x.T, norms


def _as_column(vector: MatrixLike) -> MatrixLike:
    if hasattr(vector, "to_frame"):
        return vector.to_frame()
    return vector.reshape(-1, 1) if hasattr(vector, "reshape") else np.reshape(vector, (-1, 1))


def _in_order_of(targets: Matrix, design: Matrix) -> np.ndarray:
    """The dense values of `design`, its rows matched to those of `targets`."""
    values = dense(design.values)
    if not np.isfinite(values).all():
        check_finite(design, "A", _IF_NOT_FINITE)
    ours, theirs = design.row_names, targets.row_names
    if ours is None or theirs is None or ours.equals(theirs):
        return values
    if any(np.array_equal(names, np.arange(len(names))) for names in (ours, theirs)):
        return values  # pandas' default index names nothing.
    if not (ours.is_unique and theirs.is_unique and theirs.isin(ours).all()):
        raise InputError(
            _A + " and " + _B + " do not name the same rows once each.",
            python_only("Align them, or pass .to_numpy() to match rows by position."),
        )
    return values[ours.get_indexer(theirs)]


def _fit_columns(A: np.ndarray, targets: Block) -> tuple[np.ndarray, np.ndarray]:
    (m, n), problems = A.shape, targets.shape[0]
    factor = m > n and (problems >= _FEWEST_TO_FACTOR or (m > 4 * n and n >= _COLUMNS_TO_PIVOT_FEW))
    fit_rows = _Factored(A).fit if factor else partial(_solve, *_unit_rows(A.T))

    def fit(start: int, stop: int) -> tuple[np.ndarray, np.ndarray]:
        block = dense(targets[start:stop])
        with np.errstate(over="ignore", invalid="ignore"):
            return fit_rows(block)

    work = n * (m + 30 * min(m, n) ** 2)
    block = max(1, min(256, (1 << 28) // work, (1 << 24) // m))
    if problems <= block:
        return fit(0, problems)
    x, norms = zip(*map_blocks(fit, problems, block, label="nnls"), strict=True)
    return np.concatenate(x), np.concatenate(norms)


def _fit_large(A: np.ndarray, targets: Block) -> tuple[np.ndarray, np.ndarray]:
    """By pivoting where that is safe and settles; the rest by Lawson and Hanson's method."""
    x, norms = np.empty((targets.shape[0], A.shape[1])), np.full(targets.shape[0], np.nan)

    def fit(row: int, _: int) -> None:
        with np.errstate(over="ignore", invalid="ignore"):
            if found := pivoting.fit(dense(targets[row : row + 1], _FLOAT64)[0]):
                x[row], norms[row] = found

    with one_blas_thread():
        pivoting = Pivoting(A)
        if pivoting.is_usable:
            map_blocks(fit, len(x), 1, label="nnls")
    if len(rest := np.flatnonzero(np.isnan(norms))):
        x[rest], norms[rest] = _fit_columns(A, targets[rest])
    return x, norms


def _doubles(values: np.ndarray) -> np.ndarray:
    usable = values.dtype == _FLOAT64 and values.flags.aligned
    return values if usable else values.astype(_FLOAT64)


def _unit_rows(rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    unit, sizes = np.array(rows, dtype=np.float64, order="C"), np.empty(len(rows))
    lawson_hanson.to_unit_rows(unit, sizes)
    return unit, sizes


def _solve(
    columns: np.ndarray, sizes: np.ndarray, targets: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    x, norms = np.empty((len(targets), len(columns))), np.empty(len(targets))
    solver = lawson_hanson.Solver(columns, sizes)
    solver.solve(np.require(targets, np.float64, ["C", "A"]), x, norms)
    x[:, np.isinf(sizes)] = np.nan  # Dividing by a length that overflowed would give a false 0.
    return np.divide(x, sizes, out=x, where=sizes > 0), norms
