"""The report of a clustering of cells: one page with no scripts."""

from collections.abc import Mapping

import pandas as pd

from cellkin.plot.colors import group_palette
from cellkin.populations.separation import ENOUGH_EVIDENCE
from cellkin.report.rendering import Picture, render


def render_clusters(headline: str, table: pd.DataFrame, pictures: Mapping[str, Picture]) -> str:
    """`table` is `Clusters.table`; `pictures` may have "clusters", "heatmap" and "components"."""
    title, _, verdict = headline.partition(". ")
    rows = table.assign(
        share=table["size"] / table["size"].sum(), color=list(group_palette(table.index).values())
    )
    return render(
        "clusters.html",
        headline=title.removesuffix("."),
        verdict=verdict,
        clusters=rows.reset_index().to_dict("records"),
        enough=ENOUGH_EVIDENCE,
        pictures=pictures,
    )
