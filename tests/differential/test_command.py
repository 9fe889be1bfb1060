"""`cellkin de`: formulas, and the plots beside the table."""

import shlex
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner

import cellkin as ck
from cellkin.cli import main

BULK = "counts.csv --samples sheet.csv"


@pytest.fixture(autouse=True)
def adata(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    adata = ck.simulate(12, 300, n_batches=2)
    adata.to_df().T.to_csv("counts.csv")
    adata.obs[["group", "batch"]].to_csv("sheet.csv")
    return adata


def run(line, status=0):
    result = CliRunner().invoke(main, ["de", *shlex.split(line)], catch_exceptions=False)
    assert result.exit_code == status, result.output
    return result.output


@pytest.mark.parametrize(
    ("typed", "options"),
    [
        (f"{BULK} --shrink", {"shrink": True}),
        (f"--contrast batch {BULK}", {"contrast": "batch"}),
        (f"--contrast group group1 group2 {BULK}", {"contrast": ("group", "group1", "group2")}),
        (f"{BULK} --reduced ~batch --method edger_ql", {"reduced": "~batch", "method": "edger_ql"}),
    ],
)
def test_a_formula_gives_the_table_of_the_function(adata, typed, options):
    output = run(f"{typed} --formula '~ batch * group' --filter expr --no-plots --out de.tsv")
    assert "batch[T.batch2]:group[T.group2]" in output
    groups = adata.obs["batch"].astype(str) + adata.obs["group"].astype(str)
    tested = adata[:, ck.filter_genes(adata, groups, rule="expr")]
    expected = ck.differential_expression(tested, formula="~ batch * group", **options)
    columns = ["log2FoldChange", "pvalue"]
    np.testing.assert_allclose(pd.read_table("de.tsv")[columns], expected[columns], atol=1e-8)
    assert not list(Path().glob("*.png"))


def test_each_table_keeps_its_plots_and_no_file_of_the_users_is_replaced():
    for name in ("a.tsv", "b.csv.gz", "a.tsv"):
        run(f"{BULK} --groups group --out out/{name}")
    expected = {"a.tsv", "a_volcano.png", "a_ma.png", "b.csv.gz", "b_volcano.png", "b_ma.png"}
    assert {path.name for path in Path("out").iterdir()} == expected | {"cellkin_files.tsv"}
    Path("c_ma.png").write_text("mine")
    assert "c_ma.png" in run(f"{BULK} --groups group --out c.tsv", 1)
    assert (Path("c_ma.png").read_text(), Path("c.tsv").exists()) == ("mine", False)


def test_messages_speak_of_options():
    assert "--groups or --formula" in run(f"{BULK} --out de.tsv", 2)
    assert "--formula can hold only" in run(f"{BULK} --formula '~ exit(3)' --out de.tsv", 1)
    assert "--samples" in run("counts.csv --formula ~group --out de.tsv", 1)


def test_the_report_says_where_a_main_effect_is_measured():
    formula = """--formula '~ relevel(batch, "batch2") * group' --contrast group"""
    assert "those where batch is batch2." in run(f"{BULK} {formula} --no-plots --out de.tsv")


@pytest.mark.parametrize(("typed", "least"), [("", 10), ("--min-count 4", 4), ("--filter none", 0)])
def test_the_filter_applies_to_the_sums_of_cells(typed, least):
    cells = ck.simulate(200, 400, data="cells", n_groups=2, depth=200)
    cells.obs["donor"] = list("pqrs") * 50
    cells.write_h5ad("cells.h5ad")
    run(
        f"cells.h5ad --groups group --replicate donor --method voom {typed} --no-plots --out de.tsv"
    )
    reached = ck.pseudobulk(cells, ["group", "donor"]).to_df().max() >= least
    table = pd.read_table("de.tsv", index_col="gene")
    assert table["pvalue"].notna().tolist() == reached[table.index].tolist()
