"""The two types that a doublet is made of."""

import numpy as np

from cellkin._experiment.spacing import spaced
from cellkin._parallel import one_blas_thread
from cellkin.cluster.flat.partition import nearest_centers
from cellkin.cluster.flat.points import PointsInMemory
from cellkin.doublets.made import DoubletSpace
from cellkin.populations.cloud import Cloud
from cellkin.populations.search import find_populations

_CLUSTERED_CELLS = 3000
# Added to each variance. The coordinates' own are about 1.
_RIDGE = 0.01


def populations_of(space: DoubletSpace) -> np.ndarray:
    """Each cell's. Doublets are counted between the common ones, which some of the cells show."""
    components = space.components
    cloud = Cloud(components[spaced(len(components), _CLUSTERED_CELLS)])
    means = np.array([cloud.mean(members) for members in find_populations(cloud)])
    return nearest_centers(PointsInMemory(components.copy(), "euclidean"), means)


def likeliest_pairs(space: DoubletSpace, types: np.ndarray, points: np.ndarray) -> np.ndarray:
    """The types (points, 2) of the parents of the made doublets that each point is most like.

    It is a linear discriminant with a class for each ordered pair of types. Parents whose type is
    -1 are left out; if that leaves none, so is every type -1.
    """
    known = (types[space.parents] >= 0).all(axis=1)
    if not known.any():
        return np.full((len(points), 2), -1)
    made = space.made[known]
    pairs, classes, sizes = np.unique(
        types[space.parents[known]], axis=0, return_inverse=True, return_counts=True
    )
    classes, means = classes.ravel(), np.zeros((len(pairs), made.shape[1]))
    np.add.at(means, classes, made)
    means /= sizes[:, None]
    residuals = made - means[classes]
    with one_blas_thread():
        covariance = residuals.T @ residuals / len(made) + _RIDGE * np.eye(made.shape[1])
        whitening = np.linalg.cholesky(np.linalg.inv(covariance))
        # One more coordinate adds -2 log(prior) to each squared distance.
        centers = np.column_stack([means @ whitening, np.sqrt(2 * np.log(sizes.max() / sizes))])
        points = points @ np.pad(whitening, ((0, 0), (0, 1)))
    return pairs[nearest_centers(PointsInMemory(points, "euclidean"), centers)]
