import numpy as np
import pytest

import cellkin as ck
from benchmarks import reference_tasks as tasks
from benchmarks.reference_tasks import common_types, reference_of, study


@pytest.mark.parametrize(
    ("one", "other", "least"), [("pbmc_facs", "kang_8donors", 0.88), ("baron_mouse", "baron", 0.93)]
)
def test_labels_cross_protocols_and_species(data_dir, one, other, least):
    reference, query = reference_of(data_dir, one), study(data_dir, other)
    found = reference.label(query)
    best, truth = common_types(found["best_group"]), common_types(query.obs["label"])
    types = common_types(reference.groups)
    assert tasks.mean_accuracy(best, truth, types) > least
    assert np.mean((best == truth)[np.isin(truth, types) & (found["confidence"] >= 0.9)]) > 0.9


def test_acinar_cells_are_unknown_to_the_mouse_reference(data_dir):
    query = study(data_dir, "baron")
    unknown = reference_of(data_dir, "baron_mouse").label(query)["label"].isna()
    assert unknown[query.obs["label"] == "acinar"].mean() > 0.9
    assert unknown[query.obs["label"] == "alpha"].mean() < 0.05


def test_blood_is_deconvolved_and_skin_refused(data_dir):
    tpm, flow = tasks.blood(data_dir, "finotello")
    assert tasks.rmse(reference_of(data_dir, "hao").deconvolve(tpm, units="cells"), flow) < 0.06
    skin = tasks.table_of(data_dir / "bulk/vitiligo", "counts.tsv.gz")[0]
    with pytest.warns(UserWarning, match="10 of 10 samples"):
        assert reference_of(data_dir, "baron").deconvolve(skin).isna().all(axis=None)
    with pytest.warns(UserWarning, match="9 of 9 samples"):
        reference_of(data_dir, "baron").deconvolve(tpm.loc[:, tpm.mean() > 1])


def test_a_query_of_one_type_is_unknown_if_the_reference_lacks_it(data_dir):
    query = study(data_dir, "pbmc3k")
    b_cells = query[query.obs["label"] == "B"]
    assert reference_of(data_dir, "pbmc_facs").label(b_cells)["label"].notna().all()
    pancreas = study(data_dir, "baron")
    beta = pancreas[pancreas.obs["label"] == "beta"]
    assert reference_of(data_dir, "pbmc_facs").label(beta)["label"].isna().mean() > 0.95


def test_sorted_bulk_samples_are_named_by_a_reference_of_cells(data_dir):
    bulk = ck.pseudobulk(study(data_dir, "pbmc3k"), "label")
    found = reference_of(data_dir, "pbmc_facs").label(bulk)["label"]
    assert found[["B", "CD14+ Mono", "NK"]].tolist() == ["CD19+ B", "CD14+ Monocyte", "CD56+ NK"]


def test_a_few_cells_of_several_known_types_are_known(data_dir):
    query = study(data_dir, "pbmc3k")[:570]
    found = reference_of(data_dir, "pbmc_facs").label(query, batch=np.arange(570) // 19)
    assert found["label"].isna().mean() < 0.05
