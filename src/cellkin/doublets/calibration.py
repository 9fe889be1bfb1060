"""The share of doublets among the cells, and the evidence as a probability."""

import numpy as np
from scipy.optimize import minimize
from scipy.special import expit, log_expit

from cellkin._parallel import one_blas_thread
from cellkin.doublets.made import DoubletSpace
from cellkin.doublets.pairs import likeliest_pairs

# The rate where the cells say nothing of it. It weighs as much as one doublet seen.
_PRIOR_RATE = 0.02
_HIGHEST_RATE = 0.5
_PRIOR_SPREADS = np.array([0.5, 5, 2])  # of the log slope, the intercept and the log floor


def probabilities(
    space: DoubletSpace, populations: np.ndarray, cells: np.ndarray, made: np.ndarray
) -> np.ndarray:
    """That each cell is a doublet, from the evidence on the `cells` and on the `made` doublets."""
    # A doublet's sum with a third cell is easier to tell than any real doublet.
    if (of_single := (cells[space.parents] < 0).all(axis=1)).any():
        space, made = space.with_made(of_single), made[of_single]
    return calibrated(cells, made, _rate(space, populations, cells, made))


def _rate(
    space: DoubletSpace, populations: np.ndarray, cells: np.ndarray, made: np.ndarray
) -> float:
    """The share of the cells that are plainly of two populations, over that of the made doublets.

    Plain is more evidence than half of the made doublets of two populations have.
    Doublets within a population cannot be counted, as its largest cells look just like them.
    """
    differ = np.not_equal(*populations[space.parents].T)
    if not differ.any():
        return _PRIOR_RATE
    plain = np.median(made[differ])
    points = np.vstack([space.cells[cells >= plain], space.made[made >= plain]])
    of_two = np.not_equal(*likeliest_pairs(space, populations, points).T)
    seen, made_seen = map(np.sum, np.split(of_two, [np.sum(cells >= plain)]))
    if_all_were = made_seen / len(made) * len(cells)
    return min((seen + 1) / (if_all_were + 1 / _PRIOR_RATE), _HIGHEST_RATE)


def calibrated(cells: np.ndarray, made: np.ndarray, rate: float) -> np.ndarray:
    """The cells' q: the rate, times the density of the made doublets over that of the cells.

    That ratio is fitted as expit(slope * evidence + intercept) / floor. The floor is the rate if
    only doublets have the highest evidence, and more if single cells have it too.
    """
    evidence = np.concatenate([cells, made])
    is_made = np.arange(len(evidence)) >= len(cells)

    def cost(parameters: np.ndarray) -> tuple[float, np.ndarray]:
        log_slope, intercept, log_floor = parameters
        scaled = np.exp(log_slope) * evidence
        odds = log_expit(scaled + intercept) - log_floor + np.log(len(made) / len(cells))
        errors = expit(odds) - is_made
        by_logit = errors * expit(-scaled - intercept)
        gradient = np.array([by_logit @ scaled, by_logit.sum(), -errors.sum()])
        strays = (parameters - usual) / _PRIOR_SPREADS
        value = strays @ strays / 2 - log_expit(np.where(is_made, odds, -odds)).sum()
        return value, gradient + strays / _PRIOR_SPREADS

    usual = np.array([0, -2, np.log(rate)])
    bounds = [(-3, 1), (-50, 50), (np.log(rate), 0)]
    with one_blas_thread():
        log_slope, intercept, log_floor = minimize(cost, usual, jac=True, bounds=bounds).x
    return expit(np.exp(log_slope) * cells + intercept) * min(rate / np.exp(log_floor), 1)
