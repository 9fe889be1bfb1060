"""Large problems, by block principal pivoting (Júdice and Pires 1994; Kim and Park 2011).

Lawson and Hanson's method reads the whole matrix for each column that it adds. This one exchanges
many columns at a step, and works on the columns' products with each other. Those square the
condition number, so it is used only where that is proven small, and its answer is refined against
the matrix itself. Call it within `one_blas_thread`.
"""

import numpy as np

from cellkin._parallel import fold_blocks, interruptibly

# Of the unit columns' products. Above it, a round of refinement gains four digits or more.
_LEAST_EIGENVALUE = 1e-8
# A slope below this share of the target's length is rounding noise.
_NOISE = 1e-15
_MOST_EXCHANGES, _MOST_ROUNDS = 30, 6
_PRODUCTS_PER_BLOCK = 1 << 31


class Pivoting:
    """A finite float64 matrix, ready for non-negative fits if it `is_usable`."""

    def __init__(self, A: np.ndarray) -> None:
        m, n = A.shape

        def products_of(start: int, stop: int) -> np.ndarray:
            with np.errstate(over="ignore", invalid="ignore"):
                return A[start:stop].T @ A[start:stop]

        with np.errstate(over="ignore", invalid="ignore"):
            products = fold_blocks(products_of, m, max(_PRODUCTS_PER_BLOCK // n**2, 256))
        squares = products.diagonal().copy()
        for column in np.flatnonzero(squares == 0):
            squares[column] = products[column, column] = not A[:, column].any()
        self.is_usable = bool(((squares > 1e-200) & (squares < 1e200)).all())
        if not self.is_usable:
            return
        self._A, self._sizes = A, np.sqrt(squares)
        self._products = products / self._sizes / self._sizes[:, None]
        try:
            interruptibly(
                n**3 / 6, np.linalg.cholesky, self._products - _LEAST_EIGENVALUE * np.eye(n)
            )
        except np.linalg.LinAlgError:
            self.is_usable = False

    def fit(self, target: np.ndarray) -> tuple[np.ndarray, float] | None:
        """`x` and the residual's norm, or None if the exchanges do not settle."""
        scale = float(np.abs(target).max()) or 1.0
        if not np.isfinite(scale):
            return None
        residual = target = target / scale
        noise, x = _NOISE * np.linalg.norm(target), np.zeros(len(self._sizes))
        for _ in range(_MOST_ROUNDS):
            step = self._best_step(x, residual @ self._A / self._sizes, noise)
            if step is None:
                return None
            x += step
            residual = target - self._A @ (x / self._sizes)
            if np.linalg.norm(step) <= 1e-9 * np.linalg.norm(x):
                return x / self._sizes * scale, float(np.linalg.norm(residual)) * scale
        return None

    def _best_step(self, x: np.ndarray, slopes: np.ndarray, noise: float) -> np.ndarray | None:
        """From `x`, where the fit has these `slopes`, to the best non-negative point."""
        free = x > 0
        for _ in range(_MOST_EXCHANGES):
            step = np.where(free, 0, -x)
            wanted = (slopes - self._products @ step)[free]
            products = self._products[np.ix_(free, free)]
            step[free] = interruptibly(len(wanted) ** 3 / 3, np.linalg.solve, products, wanted)
            # A long step is rounded more coarsely; the next round, a short one, settles the rest.
            least = noise + 100 * _NOISE * np.abs(step).sum()
            wrong = np.where(free, x + step < 0, slopes - self._products @ step > least)
            if not wrong.any():
                return step
            free ^= wrong
        return None
