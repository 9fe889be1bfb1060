"""Each page in headless Chromium, from upload to a download that equals the library's."""

import re
from pathlib import Path

import anndata
import numpy as np

import cellkin as ck
from cellkin._wording import counted
from tests.web.driving import (
    HTML,
    column,
    download,
    eventually,
    go_to,
    load,
    numbers,
    pick,
    picture_is_drawn,
    run,
    run_shown_python,
    sees,
    unfold,
)  # fmt: skip


def test_cluster(tab, bulk):
    load(tab)
    assert "12 samples and 1,500 genes" in tab.inner_text("#preview")
    assert "counts of bulk samples" in tab.inner_text("#preview")
    tab.get_by_text("Next: cluster").click()
    tab.select_option("#cluster_genes", "top")
    tab.fill("#cluster_gene_count", "40")
    tab.select_option("#cluster_metric", "pearson")
    run(tab, "cluster")
    expected = ck.heatmap(bulk, genes=40, metric="pearson", annotations=True)
    expected.save("expected.png")
    assert download(tab, "heatmap.png").read_bytes() == Path("expected.png").read_bytes()
    assert download(tab, "genes.nwk").read_text().strip() == expected.to_newick("genes").strip()
    assert run_shown_python(tab)["heatmap"].to_newick() == expected.to_newick()

    tab.select_option("#cluster_method", "kmeans")
    tab.fill("#cluster_n_clusters", "3")
    sees(tab, "have changed")
    run(tab, "cluster")
    labels = numbers(download(tab, "labels.tsv"))["cluster"]
    np.testing.assert_array_equal(labels, ck.kmeans(expected.values.T, 3, metric="pearson").labels)
    np.testing.assert_array_equal(labels, run_shown_python(tab)["result"].labels)
    go_to(tab, "Labels")
    assert column(tab, 1) == labels.index.tolist()


def test_named_genes_are_found_in_the_served_and_the_downloaded_heat_map(tab, browser, cells):
    def search(heatmap, typed):
        field = heatmap.locator("#search")
        assert eventually(lambda: field.evaluate("field => !!field.onkeydown"))
        field.fill(typed)
        field.press("Enter")
        return heatmap.locator("#found").inner_text()

    load(tab, "cells.h5ad", None)
    go_to(tab, "Cluster")
    tab.select_option("#cluster_genes", "named")
    tab.fill("#cluster_gene_list", "CD248, cd207\nCD2, ABSENT")
    run(tab, "cluster")
    sees(tab, "left out: 'ABSENT'")
    go_to(tab, "Heat map")
    served = tab.frame_locator("iframe:visible")
    assert "CD207" in search(served, "cd207")
    assert search(served, "absent").startswith("No such gene")

    with browser.new_page() as saved:
        saved.goto(download(tab, "heatmap.html").rename("heatmap.html").absolute().as_uri())
        assert "CD248" in search(saved, "CD248")
        assert re.search(r"\bCD2\b", search(saved, "CD2"))


def test_profile_and_score(new_tab, bulk):
    tab = new_tab()
    load(tab)
    go_to(tab, "Profile")
    tab.select_option("#profile_de", "voom")
    tab.locator("#profile_covariates").get_by_label(HTML).check()
    run(tab, "profile")
    picture_is_drawn(tab)
    expected = ck.profile(bulk, "group", de="voom", covariates=[HTML])
    expected.save("expected")
    for name in ("samples.tsv", "scores.tsv", "de_first.tsv", "de_final.tsv", "report.html"):
        assert download(tab, name).read_bytes() == Path("expected", name).read_bytes()
    (removed,) = expected.samples.index[~expected.samples["kept"]]
    go_to(tab, "Samples")
    assert column(tab, 1)[0] == removed
    assert run_shown_python(tab)["profile"].scores.equals(expected.scores)
    download(tab, "reference.h5ad").rename("reference.h5ad")

    go_to(tab, "Score")
    pick(tab, "second_matrix", "counts.csv.gz")
    run(tab, "score")
    scores = numbers(download(tab, "scores.tsv"))
    np.testing.assert_array_equal(scores, expected.reference.score(bulk))

    other = new_tab()
    go_to(other, "Score")
    sees(other, "There is no reference yet")
    bulk.to_df().T.reset_index(names="symbol").add_prefix("id", axis=0).to_csv("ids.csv")
    pick(other, "second_matrix", "ids.csv")
    pick(other, "score_reference", "reference.h5ad")
    unfold(other, "More choices")
    other.fill("#score_gene_key", "symbol")
    other.select_option("#score_question", "rna")
    run(other, "score")
    shares = numbers(download(other, "shares_of_rna.tsv"))
    deconvolved = ck.Reference.load("reference.h5ad").deconvolve(bulk)
    np.testing.assert_array_equal(shares, deconvolved)
    np.testing.assert_array_equal(shares, run_shown_python(other)["shares"])
    assert numbers(download(other, "fit.tsv"))["fit"].tolist() == deconvolved.attrs["fit"]
    go_to(other, "Plot")
    picture_is_drawn(other)


def test_clusters_components_and_doublets_of_cells(tab, cells):
    doublets = cells[:20].copy()
    doublets.X, doublets.obs_names = doublets.X + cells.X[-20:], "two_" + doublets.obs_names
    anndata.concat([cells, doublets], merge="same").write_h5ad("cells.h5ad")
    cells = ck.read("cells.h5ad")
    load(tab, "cells.h5ad", None)
    go_to(tab, "Cluster")
    tab.select_option("#cluster_batch", label="batch")
    run(tab, "cluster")
    picture_is_drawn(tab)
    clusters = ck.find_clusters(cells, batch="batch")
    clusters.save("expected")
    for name in ("labels.tsv", "clusters.tsv", "markers.tsv", "components.png"):
        assert download(tab, name).read_bytes() == Path("expected", name).read_bytes()
    go_to(tab, "Markers")
    tab.locator(".browser:visible").get_by_label("cluster").select_option(label="1")
    assert eventually(lambda: set(column(tab, 1)) == {"1"})
    assert column(tab, 2)[0] == clusters.markers.loc[1].index[0]

    tab.locator(".navbar").get_by_role("tab", name="Components").click()
    tab.select_option("#components_batch", label="batch")
    run(tab, "components")
    picture_is_drawn(tab)
    scores = ck.pca(cells, batch="batch").scores
    np.testing.assert_array_equal(numbers(download(tab, "components.tsv")), scores)
    run_shown_python(tab)["figure"].save("expected.png")
    assert download(tab, "pc1_pc2.png").read_bytes() == Path("expected.png").read_bytes()

    go_to(tab, "Doublets")
    tab.select_option("#doublets_groups", label="group")
    run(tab, "doublets")
    expected = ck.find_doublets(cells, "group")
    assert expected["doublet"].any()
    sees(tab, f"{counted(int(expected['doublet'].sum()), 'doublet')} among 380 cells")
    np.testing.assert_array_equal(
        numbers(download(tab, "doublets.tsv"))["score"], expected["score"]
    )


def test_a_type_that_the_reference_lacks_is_unknown(tab, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    cells = ck.simulate(600, 1500, data="cells", n_groups=3)
    cells.write_h5ad("new.h5ad")
    reference = ck.profile(cells[cells.obs["group"] != "group3"], "group").reference
    reference.save("reference.h5ad")
    expected = reference.label(cells)
    unknown = expected["label"].isna().sum()
    assert unknown > 50
    go_to(tab, "Score")
    pick(tab, "score_reference", "new.h5ad")
    tab.locator("#score_load_status .alert-danger").wait_for()
    pick(tab, "score_reference", "reference.h5ad")
    pick(tab, "second_matrix", "new.h5ad")
    tab.select_option("#score_against", label="group")
    assert "Reference: reference.h5ad" in run(tab, "score")
    picture_is_drawn(tab)
    labels = numbers(download(tab, "labels.tsv"))
    assert labels["label"].isna().equals(expected["label"].isna())
    np.testing.assert_array_equal(labels["novelty"], expected["novelty"])
    go_to(tab, "Labels")
    tab.locator(".browser:visible").get_by_label("label", exact=True).select_option(label="unknown")
    sees(tab, f"{unknown} rows")
    assert run_shown_python(tab)["labels"].equals(expected)


def test_verdicts_with_batches(tab, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    cells = ck.simulate(900, 1000, data="cells", n_groups=3, n_batches=3)
    obs = cells.obs[["group", "batch"]].copy()
    obs.loc[(obs["group"] == "group1") & (obs["batch"] == "batch3"), "group"] = "group2"
    cells.obs = obs
    cells.write_h5ad("cells.h5ad")
    load(tab, "cells.h5ad", None)
    go_to(tab, "Profile")
    tab.select_option("#profile_batch", label="batch")
    run(tab, "profile")
    expected = ck.profile(cells, "group", batch="batch")
    assert column(tab, 1) == ["group2", "group1", "group3"]
    assert column(tab, 4) == [expected.groups.at["group2", "verdict"], "distinct", "distinct"]
    expected.save("expected")
    for name in ("groups.tsv", "confusion.tsv", "evidence.tsv"):
        assert download(tab, name).read_bytes() == Path("expected", name).read_bytes()
    go_to(tab, "Confusion")
    picture_is_drawn(tab)


def test_compare(tab, bulk, cells):
    load(tab)
    go_to(tab, "Compare")
    tab.select_option("#compare_against", label=f"group2{HTML}")
    tab.locator("#compare_covariates").get_by_label(HTML).check()
    run(tab, "compare")
    picture_is_drawn(tab)
    filtered, pair = bulk[:, ck.filter_genes(bulk)], (f"group1{HTML}", f"group2{HTML}")
    expected = ck.differential_expression(filtered, "group", contrast=pair, covariates=[HTML])
    for name in ("log2FoldChange", "padj"):
        np.testing.assert_array_equal(numbers(download(tab, "de.tsv"))[name], expected[name])
    shown = run_shown_python(tab)
    assert shown["table"].equals(expected)
    shown["figure"].save("expected.png")
    assert download(tab, "volcano.png").read_bytes() == Path("expected.png").read_bytes()

    tab.select_option("#compare_design", "formula")
    tab.fill("#compare_formula", f"~ {{open({str(Path('ran').absolute())!r}, 'w')}}")
    tab.click("#compare_run")
    tab.locator("#compare_formula_field .fault").wait_for()
    assert not Path("ran").exists()
    tab.fill("#compare_formula", "~ group")
    tab.press("#compare_formula", "Tab")
    tab.locator(".fault").wait_for(state="detached")
    run(tab, "compare")
    expected = ck.differential_expression(filtered, formula="~ group")
    np.testing.assert_array_equal(numbers(download(tab, "de.tsv"))["padj"], expected["padj"])

    load(tab, "cells.h5ad", None)
    go_to(tab, "Compare")
    tab.select_option("#compare_design", "groups")
    tab.click("#compare_run")
    sees(tab, "“None: only rank markers” under “Column with the donors”")
    tab.select_option("#compare_replicate", label="batch")
    sees(tab, "Finds the genes whose expression differs")
    run(tab, "compare")
    sees(tab, "3 comparisons")
    expected = ck.differential_expression(
        cells[:, ck.filter_genes(cells)], "group", replicate="batch"
    )
    np.testing.assert_array_equal(numbers(download(tab, "de.tsv"))["padj"], expected["padj"])
    tab.select_option("#compare_replicate", "cells")
    unfold(tab, "More choices")
    tab.select_option("#compare_by", label="batch")
    sees(tab, "have changed")
    run(tab, "compare")
    go_to(tab, "Genes")
    assert set(column(tab, 3)) == {"batch1", "batch2"}


def test_tables_are_searched_filtered_sorted_and_paged(tab, cells):
    load(tab, "cells.h5ad", None)
    go_to(tab, "Profile")
    run(tab, "profile")
    profile = ck.profile(cells, "group")
    removed = profile.samples.index[~profile.samples["kept"]]
    assert 50 < len(removed) <= 100
    go_to(tab, "Cells")
    tab.locator(".browser:visible").get_by_label("kept", exact=True).select_option(label="no")
    sees(tab, f"1 to 50 of {len(removed)} rows")
    tab.get_by_role("button", name="cell").click()
    tab.locator("th[aria-sort=ascending]").wait_for()
    names = column(tab, 1)
    tab.get_by_role("button", name="Next", exact=True).click()
    sees(tab, f"51 to {len(removed)} of")
    assert names + column(tab, 1) == sorted(removed)
    tab.get_by_role("button", name="cell").click()
    assert eventually(lambda: column(tab, 1) == sorted(removed)[::-1][:50])

    go_to(tab, "Genes")
    tab.get_by_role("searchbox").fill("cd4")
    symbols = cells.var["symbol"][profile.de_final.index.get_level_values(-1)]
    sees(tab, re.compile(f"^{symbols.str.startswith('CD4').sum()} rows"))
    assert column(tab, 2)[:3] == ["CD4"] * 3
    tab.get_by_role("searchbox").fill("cd4 absent")
    sees(tab, "Nothing matches")


def test_long_work_shows_progress_in_view_blocks_nobody_and_can_be_cancelled(new_tab, tmp_path):
    ck.simulate(14_000, 1500, data="cells", depth=100).write_h5ad(tmp_path / "cells.h5ad")
    busy, other = new_tab(), new_tab()
    pick(busy, "data_matrix", tmp_path / "cells.h5ad")
    busy.get_by_text("Next: cluster").click()
    busy.select_option("#cluster_method", "complete")
    busy.select_option("#cluster_metric", "manhattan")
    busy.select_option("#cluster_genes", "all")
    unfold(busy, "More choices")
    busy.click("#cluster_run")
    busy.locator("#cluster_progress progress[value]").wait_for()
    assert 0 < busy.locator("#cluster_cancel").bounding_box()["y"] < 700
    other.get_by_text("Bulk example").click()
    sees(other, "5,000 genes")
    busy.click("#cluster_cancel")
    sees(busy, "Cancelled.")
    go_to(busy, "Data")
    busy.get_by_text("Bulk example").click()
    sees(busy, "5,000 genes")
