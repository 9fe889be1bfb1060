"""Evenly spaced rows, for what a few of them show as well as all."""

import numpy as np


def spaced(count: int, most: int) -> np.ndarray:
    """At most so many of `count` positions, evenly spaced."""
    return np.arange(count) if count <= most else np.arange(most) * count // most
