"""Strategies for matrices: their shapes and values, ways to hold them, and ways to break them."""

import anndata
import numpy as np
import pandas as pd
from hypothesis import strategies as st
from scipy import sparse

DTYPES = ["f8", "f4", "f2", "g", "i8", "i4", "i2", "i1", "u8", "u4", "u2", "u1", "?"]
# Either side of the sizes of vectors, panels and strips.
EDGES = [1, 2, 7, 8, 9, 15, 16, 17, 31, 32, 33, 63, 64, 65, 95, 96, 97, 129, 255, 256, 257]
generators = st.integers(0, 2**32).map(np.random.default_rng)


def lengths(most):
    return st.integers(6, min(most, 40)) | st.sampled_from([n for n in EDGES if n <= most])


@st.composite
def numbers(draw, counts=False, most_rows=257, columns=None):
    """A matrix of any real dtype. Even and odd rows differ, so that there are groups to find."""
    rng, dtype = draw(generators), np.dtype(draw(st.sampled_from(DTYPES)))
    shape = draw(lengths(most_rows)), columns or draw(lengths(257))
    if counts or dtype.kind != "f":
        means = rng.uniform(1, 7, (2, shape[1])) ** 2
        values = rng.poisson(means[np.arange(shape[0]) % 2] * rng.gamma(8, 1 / 8, shape))
        values = values.clip(max=127)
    else:
        values = rng.normal(size=shape)
    density = draw(st.sampled_from([1, 1, 1, 0.7, 0.7, 0.3, 0.3, 0.05, 0]))
    values = np.where(rng.random(shape) < density, values, 0)
    if draw(st.integers(0, 4)) == 4:
        values[rng.integers(shape[0], size=shape[0] // 2)] = values[0]
    return values.astype(dtype)


@st.composite
def spoilt(draw, values):
    """`values` in float64, with extreme or missing ones in some places, a row or a column."""
    rng, values = draw(generators), values.astype(float)
    extremes = [np.nan, np.inf, -np.inf, 1e308, -1e308, 1e160, 2.0**63, 1e12, 5e-324, 1e-170, -1, 0]
    places = [
        tuple(rng.integers(values.shape)),
        rng.integers(len(values)),
        (slice(None), rng.integers(values.shape[1])),
        rng.random(values.shape) < 0.3,
        slice(None),
    ]
    for _ in range(draw(st.integers(1, 2))):
        values[places[draw(st.integers(0, len(places) - 1))]] = draw(st.sampled_from(extremes))
    return values


def strided(values):
    for axis in range(values.ndim):
        values = np.repeat(values, 2, axis)
    return values[(slice(None, None, 2),) * values.ndim]


def backwards(values):
    return np.flip(np.flip(values).copy())


def unaligned(values):
    return np.frombuffer(b"." + values.tobytes(), values.dtype, offset=1).reshape(values.shape)


def byte_swapped(values):
    return values.astype(values.dtype.newbyteorder())


def in_records(values):
    """Strides that are no multiple of the item size."""
    records = np.zeros(values.shape, [("value", values.dtype), ("flag", "u1")])
    records["value"] = values
    return records["value"]


def read_only(values):
    return np.broadcast_to(values.copy(), values.shape)


LAYOUTS = [
    np.array, np.asfortranarray, strided, backwards, unaligned, byte_swapped, in_records, read_only
]  # fmt: skip


def laid_out(values):
    return st.sampled_from(LAYOUTS).map(lambda layout: layout(values))


def _storable(values):
    return values.astype("f4") if values.dtype == "f2" else values


@st.composite
def compressed(draw, values):
    """CSR or CSC that is valid, though not always as SciPy would have made it."""
    rng, values = draw(generators), _storable(values)
    form = draw(st.sampled_from([sparse.csr_array, sparse.csr_matrix, sparse.csc_array]))
    lines = values.T if form is sparse.csc_array else values
    # Stored zeros, some of them duplicates of other entries.
    extra = rng.integers(lines.size, size=draw(st.sampled_from([0, 0, 5])))
    places = np.append(np.flatnonzero(lines), extra)
    data = lines.ravel()[places]
    data[len(data) - len(extra) :] = 0
    line, indices = np.divmod(places, lines.shape[1])
    order = np.lexsort((rng.random(len(line)) if draw(st.booleans()) else indices, line))
    unused = draw(st.sampled_from([0, 0, 3]))
    index_types = st.sampled_from([np.int32, np.int64])
    parts = {
        "data": np.pad(data[order], (0, unused), constant_values=1),
        "indices": np.pad(indices[order], (0, unused)).astype(draw(index_types)),
        "indptr": np.searchsorted(line[order], np.arange(len(lines) + 1)).astype(draw(index_types)),
    }
    matrix = form(values.shape, dtype=values.dtype)
    for name, part in parts.items():
        layout = st.sampled_from([np.array, np.array, strided, backwards, unaligned, read_only])
        setattr(matrix, name, draw(layout)(part))
    return matrix


@st.composite
def held(draw, values):
    """The same values in any container and layout."""
    kind = draw(st.sampled_from(["dense"] * 3 + ["compressed"] * 3 + ["other", "frame", "anndata"]))
    if kind == "dense":
        return draw(laid_out(values))
    if kind == "compressed":
        return draw(compressed(values))
    if kind == "other":
        form = draw(st.sampled_from(["coo", "bsr", "lil", "dok"]))
        return sparse.csr_array(_storable(values)).asformat(form)
    if kind == "frame":
        return pd.DataFrame(draw(st.sampled_from([np.array, strided]))(values), copy=False)
    return anndata.AnnData(draw(st.sampled_from([np.array, sparse.csr_matrix]))(_storable(values)))


@st.composite
def malformed(draw, values):
    """A sparse matrix whose arrays were changed after SciPy had checked them."""
    rng, values = draw(generators), _storable(values).copy()
    values[tuple(rng.integers(values.shape))] = 1
    form = draw(st.sampled_from(["csr", "csr", "csr", "csc", "csc", "coo", "bsr", "lil"]))
    matrix = sparse.csr_array(values).asformat(form)
    wild = draw(st.sampled_from([-1, -(2**31), max(values.shape), 2**31 - 1, 2**32, -(2**63)]))

    def with_wild(part, value=wild):
        part = part.astype(np.int32 if -(2**31) <= value < 2**31 else np.int64)
        part[rng.integers(len(part))] = value
        return part

    if form == "lil":
        row = values.any(axis=1).argmax()
        if draw(st.booleans()):
            matrix.rows[row][-1] = wild
        else:
            draw(st.sampled_from([matrix.rows, matrix.data]))[row] += [0] * 50
    elif form == "coo":
        row, column = matrix.coords
        matrix.coords = draw(
            st.sampled_from([(with_wild(row), column), (row, with_wild(column)), (row[1:], column)])
        )
    else:
        indptr, stored = matrix.indptr, len(matrix.indices)
        faults = [
            ("indices", with_wild(matrix.indices)),
            ("indices", matrix.indices[1:]),
            ("indices", matrix.indices[None]),
            ("data", matrix.data[1:]),
            ("indptr", with_wild(indptr, wild if wild < 0 else wild + stored)),
            ("indptr", indptr[:-1]),
            ("indptr", np.append(indptr, stored)),
            ("indptr", indptr + 1),
        ]
        if len(indptr) > 2:  # It claims to be empty, but its first row does not.
            faults.append(("indptr", np.r_[0, stored + 99, 0 * indptr[2:]]))
        if len(indptr) > 4:  # Each step is forwards, if the difference may overflow.
            faults.append(("indptr", np.int32(np.r_[0, 2**31 - 1, -2, indptr[3:]])))
        setattr(matrix, *faults[draw(st.integers(0, len(faults) - 1))])
        if form != "bsr":
            matrix.has_canonical_format = True
    return matrix


def contents(X):
    """Every byte that a container holds, to show that a call changed none."""
    X = X.X if isinstance(X, anndata.AnnData) else X
    if not sparse.issparse(X):
        return [np.asarray(X).tobytes()]
    if X.format in ("lil", "dok"):
        return [X.toarray().astype(float).tobytes()]
    parts = X.coords if X.format == "coo" else (X.indices, X.indptr)
    return [part.tobytes() for part in (X.data, *parts)]
