"""`cellkin de`."""

from __future__ import annotations

from itertools import takewhile
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

import cellkin as ck
from cellkin._files import results_folder
from cellkin.api.workflows import TESTS
from cellkin.cli import options as shared
from cellkin.cli.options import COUNT, choice, flag, job, take
from cellkin.errors import InputError, option
from cellkin.io.tables import write_table

if TYPE_CHECKING:
    import pandas as pd

    from cellkin._experiment.expression import Expression

_FILTER_LIMITS = ("min_count", "min_cpm", "min_samples")


class _DeCommand(click.Command):
    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        """Click has no option of one to three values, so --contrast is repeated for each."""
        if "--contrast" not in args:
            return super().parse_args(ctx, args)
        start = args.index("--contrast") + 1
        values = args[start : start + 2]
        if any(arg.partition("=")[0] == "--formula" for arg in args):
            values = list(takewhile(lambda arg: not arg.startswith("--"), args[start : start + 3]))
            values = values[:1] if len(values) > 1 and Path(values[1]).is_file() else values
        repeated = [f"--contrast={value}" for value in values] or ["--contrast"]
        return super().parse_args(ctx, args[: start - 1] + repeated + args[start + len(values) :])


@click.command(cls=_DeCommand, short_help="Test for differential expression.")
@shared.samples
@click.option("--groups", metavar="COLUMN", help="The column that holds the labels.")
@shared.covariates
@click.option("--formula", help='In place of those two: "~ batch + genotype * treatment".')
@click.option(
    "--reduced", metavar="FORMULA", help="Test together all the terms that it leaves out."
)
@click.option(
    "--contrast",
    multiple=True,
    metavar="TEST REFERENCE",
    help="The two groups to compare. With --formula: COLUMN TEST REFERENCE, or a COEFFICIENT.",
)
@shared.out_file
@choice("--method", ["auto", *TESTS], shared.TEST_HELP)
@flag("--shrink", "Report shrunken fold changes (deseq2).")
@click.option(
    "--replicate",
    metavar="COLUMN|cells",
    help="For cells: the donors, whose sums are tested; or 'cells', to rank markers.",
)
@click.option("--by", metavar="COLUMN", help="Test within each of its labels, such as cell types.")
@click.option(
    "--min-cells", type=COUNT, metavar="N", help="With --by, the fewest in a sum.  [default: 10]"
)
@click.option(
    "--filter",
    "rule",
    type=click.Choice(["auto", "max", "mean", "cpm", "cells", "expr", "none"]),
    help="The genes to test. auto: 10 counts in a sample, or seen in 3 cells.",
)
@click.option("--min-count", type=float, help="The filter's count; with --replicate, in a sum.")
@click.option("--min-cpm", type=float, help="The filter's counts per million.")
@click.option("--min-samples", type=COUNT, metavar="N", help="How many samples must reach it.")
@click.option("--plots/--no-plots", default=True, help="Draw the volcano and MA plots.")
@shared.data
@shared.backed
@shared.matrix_input
def de(out: Path, plots: bool, **given: Any) -> None:
    """Test the genes that pass a filter for differential expression.

    Two groups: the second in sorted order against the first. More: each against the rest. A
    formula: its last coefficient. Beside de.tsv go de_volcano.png and de_ma.png.

    \b
      cellkin de counts.tsv --samples sheet.csv --groups condition --out de.tsv
      cellkin de counts.tsv --samples sheet.csv --formula "~ genotype * treatment" --out de.tsv
      cellkin de cells.h5ad --groups condition --replicate donor --by cell_type --out de.tsv
    """
    from cellkin.api.changes import MOST_PANELS, comparisons_in
    from cellkin.plot.symbols import gene_symbols

    if given["groups"] is None and given["formula"] is None:
        raise click.UsageError("Give --groups or --formula.")
    if given["rule"] == "none" and any(given[name] is not None for name in _FILTER_LIMITS):
        raise click.UsageError("--filter none takes no --min-count, --min-cpm or --min-samples.")
    if given["formula"] and len(given["contrast"]) == 1:
        given["contrast"] = given["contrast"][0]
    stem = Path(out.name.removesuffix(".gz")).stem
    figures = {f"{stem}_volcano.png": "volcano", f"{stem}_ma.png": "ma_plot"} if plots else {}
    with job(given, out.parent, [out.name, *figures], named=out.name) as (whole, options):
        expression = _filtered(whole, options)
        table = ck.differential_expression(expression, **options)
        comparisons = comparisons_in(table)
        figures = figures if len(comparisons) <= MOST_PANELS else {}
        names, symbols = expression.matrix.column_names, gene_symbols(expression.matrix.var)
        renamed = None if symbols is None or names is None else symbols.to_series(names)
        # Each table is a job of its own, so that one does not replace another in the folder.
        with results_folder(out.parent, f"de {out.name}", named=out.name) as staging:
            write_table(table, staging / out.name, index_label="gene")
            for name, draw in figures.items():
                getattr(ck, draw)(table, symbols=renamed).save(staging / name)
    click.echo(f"Tested {expression.matrix.shape[1]:,} of {whole.matrix.shape[1]:,} genes.")
    _report(table, comparisons, options.get("reduced"))
    click.echo(f"Table: {out}")
    if figures:
        click.echo("Plots: " + ", ".join(str(out.with_name(name)) for name in figures))
    elif plots:
        click.echo(f"There are no plots of more than {MOST_PANELS} comparisons.")


def _filtered(expression: Expression, options: dict[str, Any]) -> Expression:
    """Takes the filter's options out of `options`."""
    from cellkin.differential.questions import tested_combinations

    filtering = take(options, ["rule", *_FILTER_LIMITS])
    if filtering.get("rule") == "none":
        options["min_count"] = 0
        return expression
    is_summed = options.get("replicate", "cells") != "cells"
    if (is_summed or "by" in options) and "min_count" in filtering:
        # The samples that are tested do not exist yet, so the test filters them again.
        options["min_count"] = filtering["min_count"]
    if is_summed and filtering.get("rule", "auto") == "auto":
        filtering.pop("min_count", None)
    groups = options.get("groups")
    if "formula" in options and filtering.get("rule") in ("cpm", "expr"):
        groups = tested_combinations(expression.matrix, options["formula"])
    kept = ck.filter_genes(expression, groups, **filtering)
    if not kept.any():
        raise InputError(
            "No gene passes the filter.", "Lower it, or give " + option("rule", "none") + "."
        )
    return expression.with_matrix(expression.matrix.part(None, kept.nonzero()[0]))


def _report(table: pd.DataFrame, comparisons: list, reduced: str | None) -> None:
    if "coefficients" in table.attrs:
        click.echo("Coefficients: " + ", ".join(table.attrs["coefficients"]))
    if place := table.attrs.get("measured_at"):
        at = " and ".join(f"{column} is {value}" for column, value in place.items())
        click.echo(f"Because of an interaction, the fold changes are those where {at}.")
    if reduced:
        click.echo(
            f"The p-values test all that {reduced} leaves out; up and down are by one of those."
        )
    for title, rows in comparisons:
        changes = rows["log2FoldChange"][rows["padj"] < 0.05]
        up, down = (changes > 0).sum(), (changes < 0).sum()
        click.echo(f"{title}: {up:,} up and {down:,} down at padj < 0.05.")
