import numpy as np
import pytest
from scipy import sparse

import cellkin as ck


@pytest.mark.parametrize("data", ["bulk", "cells"])
def test_counts_follow_the_recorded_truth(data):
    adata = ck.simulate(600, 400, data=data, n_groups=3, mislabeled=0.05, depth=50_000)
    obs, counts = adata.obs, adata.to_df()
    assert sparse.issparse(adata.X) == (data == "cells")
    assert adata.uns["cellkin"]["data"] == data
    assert obs["mislabeled"].sum() == 30
    assert (obs["mislabeled"] == (obs["group"] != obs["true_group"])).all()
    means = counts.groupby(obs["true_group"], observed=True).mean()
    expressed = means.min() > 20
    planted = adata.varm["log2_fold_change"][expressed]
    errors = (
        np.log2(means.iloc[1] / means.iloc[0])[expressed] - planted["group2"] + planted["group1"]
    )
    assert planted.abs().max().min() > 2
    # The weakest planted change is 1; the standard errors are near 0.1.
    assert errors.std() < 0.15
    assert np.ptp(errors) < 1
    assert np.median(counts.sum(axis=1)) == pytest.approx(50_000, rel=0.1)
    # Poisson noise alone would give a ratio near 1 once the depth is divided out.
    first = counts[obs["true_group"] == "group1"].loc[:, expressed]
    expected = np.outer(first.sum(axis=1), first.sum() / first.sum().sum())
    assert np.median(((first - expected) ** 2 / expected).mean()) > 3


def test_cells_are_as_sparse_as_real_ones():
    counts = ck.simulate(300, 20_000, data="cells").X
    assert 900 < counts.nnz / 300 < 1200
    assert counts.has_canonical_format


@pytest.mark.parametrize("data", ["bulk", "cells"])
def test_the_seed_alone_decides(data, monkeypatch):
    monkeypatch.setattr("cellkin.simulation._BLOCK_VALUES", 4000)
    first, same, other = (
        np.asarray(ck.simulate(60, 300, data=data, n_batches=2, rng=rng, n_jobs=n_jobs).to_df())
        for rng, n_jobs in [(1, 1), (np.random.default_rng(1), 3), (2, 1)]
    )
    assert np.array_equal(first, same)
    assert not np.array_equal(first, other)


@pytest.mark.parametrize(
    "options", [{"n_groups": 11}, {"mislabeled": 2}, {"data": "x"}, {"depth": 0}, {"n_batches": 0}]
)
def test_bad_options_are_named(options):
    with pytest.raises(ValueError, match=next(iter(options))):
        ck.simulate(10, 10, **options)


def test_a_job_too_large_is_refused():
    with pytest.raises(MemoryError, match="fewer samples"):
        ck.simulate(10**8, 10**5)
