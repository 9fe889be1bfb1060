import numpy as np
import pandas as pd
import pytest
from scipy.optimize import nnls

from cellkin.references.composition import _weighted_nnls

SHARES = np.vstack([np.random.default_rng(0).dirichlet(np.ones(5), 10), [0.7, 0.3, 0, 0, 0]])


def rmse(found):
    return np.sqrt(np.mean((found.to_numpy() - SHARES) ** 2))


def test_weighted_steps_equal_scipys():
    rng = np.random.default_rng(0)
    means, targets, weights = rng.gamma(1, 1, (6, 40)), *rng.gamma(0.3, 1, (2, 9, 40))
    expected = [nnls((means * w).T, t * w)[0] for t, w in zip(targets, weights**0.5, strict=True)]
    assert (np.array(expected) == 0).any()
    np.testing.assert_allclose(_weighted_nnls(means, targets, weights), expected, atol=1e-8)


def test_shares_within_a_protocol(tissue, full):
    found = full.deconvolve(tissue.bulk(SHARES))
    assert rmse(found) < 0.005
    assert type(found.attrs["fit"]) is list
    assert min(found.attrs["fit"]) > 0.98


def test_shares_withstand_a_protocol_and_wild_genes(tissue, full):
    tpm = tissue.bulk(SHARES, protocol=7)
    tpm.iloc[:, ::40] *= 30
    tpm.iloc[:, 1::40] = 0
    means = tissue.levels.T
    plain = pd.DataFrame([nnls(means, row)[0] for row in tpm.to_numpy()])
    assert rmse(plain.div(plain.sum(axis=1), axis=0)) > 0.1
    assert rmse(full.deconvolve(tpm, take_logs=True)) < 0.04


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("form", ["counts", "fpkm", "logs", "intensities", "log intensities"])
def test_any_units_are_taken_without_a_question(tissue, full, form):
    tpm, factors = tissue.bulk(SHARES), np.linspace(0.5, 3, len(SHARES))[:, None]
    values, options = {
        "counts": ((tpm * factors).round(), {}),
        "fpkm": (tpm * factors / 100, {}),
        "logs": (np.log2(tpm + 1), {"log_base": 2}),
        "intensities": ((tpm + 300) * factors, {}),
        "log intensities": (np.log10(tpm + 300) - 3, {"log_base": 10}),
    }[form]
    assert rmse(full.deconvolve(values, **options)) < 0.005


def test_another_tissue_and_an_empty_sample_get_no_shares(tissue, other_tissue, full):
    tpm = pd.concat([one.bulk(SHARES[:1], protocol=7) for one in (tissue, other_tissue, tissue)])
    tpm = tpm.set_axis(["own", "foreign", "empty"]).mul([1, 1, 0], axis=0)
    with pytest.warns(UserWarning, match="2 of 3 samples.*'foreign', 'empty'"):
        found = full.deconvolve(tpm)
    assert found.isna().sum(axis=1).tolist() == [0, 5, 5]
    own, foreign, empty = found.attrs["fit"]
    assert own > 0.8 > 0.5 > foreign >= empty == 0
    np.testing.assert_allclose(full.deconvolve(tpm[:1]), found[:1], atol=1e-12)


def test_filtering_out_unexpressed_genes_does_not_pass_another_tissue(tissue, full):
    # It has the common genes, and a fifth of each type's markers.
    is_marker = tissue.levels.max(axis=0) > 20 * tissue.levels.min(axis=0)
    lacking = is_marker & (np.arange(len(is_marker)) % 5 > 0)
    with pytest.warns(UserWarning, match="3 of 3 samples"):
        found = full.deconvolve(tissue.bulk(SHARES[:3], protocol=7).loc[:, ~lacking])
    assert found.isna().all(axis=None)


def test_genes_absent_by_chance_or_with_their_type_leave_the_fit(tissue, full):
    tpm = tissue.bulk(SHARES[-1:], protocol=7)
    (expected,) = full.deconvolve(tpm).attrs["fit"]
    for some in tpm.iloc[:, :700], tpm.loc[:, tpm.mean() > 50]:
        assert full.deconvolve(some, take_logs=True).attrs["fit"][0] > expected - 0.05
