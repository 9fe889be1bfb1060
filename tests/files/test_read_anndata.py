"""h5ad, Zarr, h5mu and loom: nothing lost, and nothing but genes in X."""

import anndata
import h5py
import numpy as np
import pandas as pd
import pytest
from anndata.io import write_elem
from scipy import sparse

import cellkin as ck
from cellkin._matrix import as_matrix


def dense(values):
    values = as_matrix(values).values
    return values.toarray() if sparse.issparse(values) else values


def notes(adata):
    return " ".join(adata.uns["cellkin"]["notes"])


@pytest.fixture
def cells():
    random = np.random.default_rng(0)
    obs = pd.DataFrame({"group": pd.Categorical([*"aabbcc"])}, [f"c{i}" for i in range(6)])
    var = pd.DataFrame({"symbol": [*"ABCDE"]}, [f"e{i}" for i in range(5)])
    adata = anndata.AnnData(sparse.csr_matrix(random.poisson(5, (6, 5))), obs, var)
    adata.layers["twice"], adata.raw = 2 * adata.X, adata.copy()
    adata.obsm["place"], adata.obsp["near"] = random.random((6, 2)), sparse.eye(6, format="csr")
    adata.varm["loadings"], adata.varp["alike"] = random.random((5, 2)), random.random((5, 5))
    adata.uns["schema_version"] = "7.0.0"
    return adata


@pytest.mark.parametrize("order", [[0, 1, 2, 3, 4], [4, 2, 3, 0, 1]])
def test_joining_keeps_all_the_matrices(tmp_path, cells, order):
    cells.write_h5ad(tmp_path / "a.h5ad")
    other = cells[:, order].copy()
    other.raw = other.copy()
    other.write_h5ad(tmp_path / "b.h5ad")
    joined = ck.read(tmp_path / "*.h5ad")
    for part in (
        lambda a: a.X,
        lambda a: a.raw.X,
        lambda a: a.layers["twice"],
        lambda a: a.obsm["place"],
    ):
        np.testing.assert_array_equal(dense(part(joined)), np.tile(dense(part(cells)), (2, 1)))
    np.testing.assert_array_equal(dense(joined.obsp["near"]), np.eye(12))
    np.testing.assert_array_equal(joined.varm["loadings"], cells.varm["loadings"])
    assert joined.raw.var.equals(cells.raw.var)
    assert joined.uns["schema_version"] == "7.0.0"
    joined.write_h5ad(tmp_path / "joined")


def test_what_cannot_be_joined_is_named(tmp_path, cells):
    cells.write_h5ad(tmp_path / "a.h5ad")
    del cells.layers["twice"], cells.raw
    cells.obsm["place"], cells.varm["loadings"] = np.ones((6, 3)), np.ones((5, 2))
    cells.write_h5ad(tmp_path / "b.h5ad")
    joined = ck.read(tmp_path)
    assert not joined.obsm
    assert "layers['twice'], obsm['place'], raw, varm['loadings']" in notes(joined)


@pytest.mark.parametrize("backed", [False, True])
def test_gene_names_keep_everything(tmp_path, cells, backed):
    cells.varm["table"] = cells.var.copy()
    cells.write_h5ad(tmp_path / "a.h5ad")
    named = ck.read(tmp_path / "a.h5ad", gene_names="Symbol", backed=backed)
    assert named.var_names.tolist() == named.raw.var_names.tolist() == [*"ABCDE"]
    for kind in ("layers", "obsm", "obsp", "varm", "varp"):
        assert set(getattr(named, kind)) == set(getattr(cells, kind))


@pytest.mark.parametrize("backed", [False, True])
@pytest.mark.parametrize("container", [sparse.csr_matrix, sparse.csc_matrix, dense])
@pytest.mark.parametrize("kind", ["Antibody Capture", "HTSeq"])
def test_other_features_are_kept_apart(tmp_path, cells, backed, container, kind):
    if kind == "HTSeq":
        cells.var_names = ["e0", "__no_feature", "e2", "e3", "__ambiguous"]
    else:
        cells.var["feature_types"] = np.where([1, 0, 1, 1, 0], "Gene Expression", kind)
    counts = dense(cells.X)
    cells = anndata.AnnData(
        container(counts),
        cells.obs,
        cells.var,
        layers={key: layer for key, layer in cells.layers.items() if key},
        varm=cells.varm,
        varp=cells.varp,
    )
    cells.raw = cells.copy()
    cells.write_h5ad(tmp_path / "a.h5ad")
    adata = ck.read(tmp_path / "a.h5ad", backed=backed)
    assert as_matrix(adata, stream=True).is_streamed == (backed and container != sparse.csc_matrix)
    adata.write_h5ad(tmp_path / "b.h5ad")
    for one in (adata, adata.to_memory(), ck.read(tmp_path / "b.h5ad")):
        np.testing.assert_array_equal(dense(one.X), counts[:, [0, 2, 3]])
        np.testing.assert_array_equal(dense(one.raw.X), counts[:, [0, 2, 3]])
        np.testing.assert_array_equal(dense(one.layers["twice"]), 2 * counts[:, [0, 2, 3]])
        np.testing.assert_array_equal(dense(one.obsm["not_genes"]), counts[:, [1, 4]])
        assert one.uns["cellkin"]["not_genes"].index.equals(cells.var_names[[1, 4]])
    np.testing.assert_array_equal(dense(adata[[4, 1], 1:].to_memory().X), counts[[4, 1]][:, [2, 3]])
    assert "no genes" in notes(adata)


def test_a_store_that_is_being_read_is_not_written_over(tmp_path, cells):
    cells.write_zarr(path := tmp_path / "a.zarr")
    backed = ck.read(path, backed=True, gene_names="symbol")
    for target in (path, tmp_path):
        with pytest.raises(ValueError, match="would erase them"):
            backed.write_zarr(target)
    backed.write_zarr(tmp_path / "b.zarr")
    np.testing.assert_array_equal(dense(ck.read(tmp_path / "b.zarr").X), dense(cells.X))


@pytest.mark.parametrize("backed", [False, True])
@pytest.mark.parametrize("modalities", [["rna"], ["prot", "RNA"], ["atac", "gex"], ["tissue"]])
def test_the_rna_of_an_h5mu_file(tmp_path, cells, backed, modalities):
    with h5py.File(path := tmp_path / "a.h5mu", "w") as file:
        for name in modalities:
            part = cells if name == modalities[-1] else cells[:, :2].copy()
            write_elem(file.require_group("mod"), name, part)
        write_elem(file, "obs", pd.DataFrame({"donor": range(6)}, cells.obs_names)[::-1])
        write_elem(file, "var", cells.var)
    adata = ck.read(path, backed=backed)
    np.testing.assert_array_equal(dense(adata.X), dense(cells.X))
    assert adata.obs.to_dict("list") == {"group": [*"aabbcc"], "donor": [*range(6)]}


def test_modalities_without_an_rna(tmp_path, cells):
    with h5py.File(path := tmp_path / "a.h5mu", "w") as file:
        write_elem(file, "mod", {"one": cells, "two": cells})
    with pytest.raises(ValueError, match="modalities, 'one', 'two', is the RNA"):
        ck.read(path)


@pytest.mark.parametrize("names", [("CellID", "Gene"), ("obs_names", "var_names")])
@pytest.mark.parametrize("text", ["S", h5py.string_dtype()])
def test_loom(tmp_path, cells, names, text, monkeypatch):
    monkeypatch.setattr("cellkin.io.single_cell._LOOM_BLOCK_VALUES", 15)
    with h5py.File(path := tmp_path / "a.loom", "w") as file:
        file["matrix"] = file["layers/spliced"] = dense(cells.X).T.astype("f4")
        file[f"col_attrs/{names[0]}"] = np.array(cells.obs_names.tolist(), text)
        file[f"row_attrs/{names[1]}"] = np.array(cells.var_names.tolist(), text)
        file["col_attrs/Clusters"], file["col_attrs/tsne"] = range(6), np.ones((6, 2))
    adata = ck.read(path)
    assert [*adata.obs_names, *adata.var_names] == [*cells.obs_names, *cells.var_names]
    for matrix in (adata.X, adata.layers["spliced"]):
        np.testing.assert_array_equal(dense(matrix), dense(cells.X).astype("i4"), strict=True)
    assert adata.obs["Clusters"].tolist() == [*range(6)]


def test_joined_files_keep_their_categories_and_can_be_written(tmp_path):
    for name, more in (("a", {}), ("b", {"passed": [True, False]})):
        obs = pd.DataFrame({"type": pd.Categorical([name] * 2), **more}, [name + "1", name + "2"])
        anndata.AnnData(np.ones((2, 3)), obs).write_h5ad(tmp_path / f"{name}.h5ad")
    joined = ck.read(tmp_path / "*.h5ad")
    assert list(joined.obs["type"].cat.categories) == ["a", "b"]
    joined.write_h5ad(tmp_path / "joined.h5ad")
    assert ck.read(tmp_path / "joined.h5ad").obs["passed"].dropna().tolist() == [True, False]
