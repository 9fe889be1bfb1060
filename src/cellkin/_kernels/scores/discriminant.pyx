"""Two sets of points on Fisher's discriminant, each point placed by a line fitted without it."""

import numpy as np

from libc.math cimport sqrt
from libc.string cimport memcpy, memset

from cellkin._kernels.simd.allocation cimport reserve
from cellkin._kernels.simd.lines cimport add_multiple, dot
from cellkin._kernels.simd.tile cimport PANEL, PRODUCT, TILE_ROWS, tile
from cellkin._kernels.simd.vector cimport LANES, real, vec, vload, vsplat, vstore

cdef enum:
    VECTORS = 8
    CHUNK = VECTORS * LANES  # Points are held by column, this many at a time.


cdef class Discriminant:
    """The line between `points[first]` and `points[second]`.

    Their scatter gets `shrinkage` of its mean variance added in every direction. The line is blind
    to the direction [middle, 1] @ `drift`, where the middle lies between the two means.
    """

    cdef list memory
    cdef Py_ssize_t width, padded, count, n_first
    cdef double* residuals  # By chunk and column.
    cdef double* factor  # The scatter, and then its Cholesky factor. Rows are `padded` long.
    cdef double* difference  # Of the means. It is whitened in the end, as is the next.
    cdef double* blind
    cdef readonly object middle, direction
    cdef readonly double distance  # The squared distance between the means, under the metric.

    def __init__(
        self, const double[:, :] points, const Py_ssize_t[::1] first, const Py_ssize_t[::1] second,
        const double[:, ::1] drift, double shrinkage,
    ):
        cdef Py_ssize_t width = points.shape[1], padded = (width + PANEL - 1) // PANEL * PANEL, k
        self.width, self.padded, self.memory = width, padded, []
        self.n_first, self.count = first.shape[0], first.shape[0] + second.shape[0]
        cdef Py_ssize_t size = (self.count + CHUNK - 1) // CHUNK * CHUNK * width
        cdef Py_ssize_t rest = (width + TILE_ROWS + CHUNK + 4) * padded
        self.factor = <double*>reserve(self.memory, (rest + size) * sizeof(double))
        self.difference = self.factor + (width + TILE_ROWS) * padded
        self.blind, self.residuals = self.difference + padded, self.factor + rest
        self.middle, self.direction = both = np.empty((2, width))
        cdef double[:, ::1] results = both
        cdef double* means = self.blind + padded
        cdef double* middle = &results[0, 0]
        with nogil:
            memset(self.factor, 0, rest * sizeof(double))
            self.find_mean(points, first, means)
            self.find_mean(points, second, means + padded)
            for k in range(width):
                middle[k] = (means[k] + means[padded + k]) / 2
                self.difference[k] = means[padded + k] - means[k]
            for k in range(0 if drift is None else width + 1):
                add_multiple(self.blind, middle[k] if k < width else 1, &drift[k, 0], width)
            self.gather(points, first, second, means, means + 2 * padded)
            self.factorize(shrinkage, 1e-10 * dot(middle, middle, width) + 1e-100)
            self.aim(&results[1, 0])

    cdef void find_mean(
        self, const double[:, :] points, const Py_ssize_t[::1] rows, double* mean
    ) noexcept nogil:
        cdef Py_ssize_t i, k
        for i in range(rows.shape[0]):
            for k in range(self.width):
                mean[k] += points[rows[i], k]
        for k in range(self.width):
            mean[k] /= rows.shape[0]

    cdef void gather(
        self, const double[:, :] points, const Py_ssize_t[::1] first, const Py_ssize_t[::1] second,
        const double* means, double* panels,
    ) noexcept nogil:
        """Fill in the residuals, and the lower triangle of their scatter."""
        cdef Py_ssize_t width = self.width, padded = self.padded, start = 0, n, i, k, p, r, row
        cdef double* chunk
        cdef const double* mean
        cdef const real* columns[TILE_ROWS]
        cdef real[TILE_ROWS * PANEL] sums
        while start < self.count:
            n, chunk = min(self.count - start, <Py_ssize_t>CHUNK), self.residuals + start * width
            if n < CHUNK:
                memset(chunk, 0, CHUNK * width * sizeof(double))
            for i in range(n):
                k = start + i - self.n_first
                row, mean = first[start + i] if k < 0 else second[k], means + (k >= 0) * padded
                for k in range(width):
                    chunk[k * CHUNK + i] = points[row, k] - mean[k]
                    panels[(k - k % PANEL) * CHUNK + i * PANEL + k % PANEL] = chunk[k * CHUNK + i]
            k = 0
            while k < width:
                for r in range(TILE_ROWS):
                    columns[r] = chunk + min(k + r, width - 1) * CHUNK
                for p in range(min(k + TILE_ROWS - 1, width - 1) // PANEL + 1):
                    tile(PRODUCT, TILE_ROWS, columns, panels + p * PANEL * CHUNK, 0, n, sums, PANEL)
                    for r in range(TILE_ROWS):
                        add_multiple(
                            self.factor + (k + r) * padded + p * PANEL, 1, sums + r * PANEL, PANEL
                        )
                k += TILE_ROWS
            start += n

    cdef void factorize(self, double shrinkage, double least) noexcept nogil:
        cdef double added = 0
        cdef double* row
        cdef Py_ssize_t i
        for i in range(self.width):
            added += self.factor[i * self.padded + i]
        added = added / self.width * (shrinkage + <double>self.width / self.count) + least
        for i in range(self.width):
            row = self.factor + i * self.padded
            self.whiten(row, i)
            row[i] = sqrt(row[i] + added - dot(row, row, i))

    cdef inline void whiten(self, double* x, Py_ssize_t n) noexcept nogil:
        cdef Py_ssize_t i
        cdef const double* row = self.factor
        for i in range(n):
            x[i], row = (x[i] - dot(row, x, i)) / row[i], row + self.padded

    cdef void aim(self, double* direction) noexcept nogil:
        cdef Py_ssize_t width = self.width, i
        self.whiten(self.blind, width)
        self.whiten(self.difference, width)
        cdef double length = sqrt(dot(self.blind, self.blind, width)) or 1
        for i in range(width):
            self.blind[i] /= length
        add_multiple(self.difference, -dot(self.difference, self.blind, width), self.blind, width)
        self.distance = dot(self.difference, self.difference, width)
        memcpy(direction, self.difference, width * sizeof(double))
        for i in reversed(range(width)):
            direction[i] /= self.factor[i * self.padded + i]
            add_multiple(direction, -direction[i], self.factor + i * self.padded, i)

    def held_out(self):
        """The places of the points, where the means are at -0.5 and 0.5. Call it once."""
        result = np.empty(self.count)
        cdef double[::1] places = result
        cdef double[CHUNK] along, leverages
        cdef Py_ssize_t i
        with nogil:
            for i in range(self.count):
                if i % CHUNK == 0:
                    self.measure(self.residuals + i * self.width, along, leverages)
                places[i] = self.place(i >= self.n_first, along[i % CHUNK], leverages[i % CHUNK])
        return result

    cdef void measure(self, double* chunk, double* along, double* leverages) noexcept nogil:
        """Under the metric, the residuals' products with the difference, and their squares."""
        cdef vec[VECTORS] white
        cdef double[CHUNK] unseen
        cdef const double* row
        cdef Py_ssize_t i, j, v
        for i in range(CHUNK):
            along[i] = leverages[i] = unseen[i] = 0
        for i in range(self.width):
            row = self.factor + i * self.padded
            for v in range(VECTORS):
                white[v] = vload(chunk + i * CHUNK + v * LANES)
            for j in range(i):
                for v in range(VECTORS):
                    white[v] -= vsplat(row[j]) * vload(chunk + j * CHUNK + v * LANES)
            for v in range(VECTORS):
                vstore(chunk + i * CHUNK + v * LANES, white[v] * vsplat(1 / row[i]))
            for j in range(CHUNK):
                leverages[j] += chunk[i * CHUNK + j] * chunk[i * CHUNK + j]
            add_multiple(along, self.difference[i], chunk + i * CHUNK, CHUNK)
            add_multiple(unseen, self.blind[i], chunk + i * CHUNK, CHUNK)
        for i in range(CHUNK):
            leverages[i] -= unseen[i] * unseen[i]

    cdef inline double place(self, bint second, double along, double leverage) noexcept nogil:
        # Leaving a point out moves its set's mean, and takes one term from the scatter
        # (Sherman and Morrison). Products are under the metric, and from the new middle.
        cdef double side = 1 if second else -1
        cdef double pull = 1.0 / ((self.count - self.n_first if second else self.n_first) - 1)
        cdef double residual_difference = along - side * pull * leverage
        cdef double point_residual = side * along / 2 + leverage * (1 + pull / 2)
        cdef double point_difference = (
            side * self.distance / 2 + along * (1 + pull / 2) - side * pull * point_residual
        )
        cdef double inflation = (1 + pull) / max(1 - (1 + pull) * leverage, 1e-3)
        return (point_difference + inflation * point_residual * residual_difference) / self.distance
