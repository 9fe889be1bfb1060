"""What users see of `find_clusters`: its markers, figures, tables and report."""

from __future__ import annotations

import os
import warnings
from collections.abc import Callable
from functools import cache, partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from cellkin._experiment.expression import Expression, streamed_expression
from cellkin._experiment.labels import Labels
from cellkin._files import results_folder
from cellkin._matrix import MatrixLike
from cellkin.api.markers import dot_plot
from cellkin.cluster.tree import to_newick
from cellkin.differential.markers import marker_table
from cellkin.errors import InputError, InputWarning, Notice
from cellkin.io.tables import write_table
from cellkin.plot.symbols import gene_symbols

if TYPE_CHECKING:
    from cellkin.api.clusters import Clusters
    from cellkin.plot.canvas import Canvas

Writers = dict[str, Callable[[Path], object]]
ALPHA = 0.05
_MARKERS_IN_TABLE = 5


def no_markers() -> pd.DataFrame:
    columns = ["log2FoldChange", "mean_in", "mean_out", "fraction_in", "fraction_out"]
    index = pd.MultiIndex.from_arrays([[], []], names=["group", "gene"])
    return pd.DataFrame(index=index, columns=[*columns, "stat", "pvalue", "padj"], dtype=float)


def cluster_markers(X: MatrixLike, labels: np.ndarray, **options: Any) -> pd.DataFrame:
    """The table of `find_markers`; empty, with a warning, if the values cannot be tested."""
    chooses = options.get("layer") or options.get("use_raw")
    if not labels.any() or (getattr(X, "X", True) is None and not chooses):
        return no_markers()
    try:
        with streamed_expression(X, **options) as expression:
            clusters = Labels(labels, pd.RangeIndex(labels.max() + 1), "cluster")
            return markers_of(expression, clusters)
    except Notice as error:
        if isinstance(error, Warning):
            raise
        problem = "The clusters have no markers. " + error.problem
        warnings.warn(InputWarning(problem, *error.remedies), stacklevel=3)
        return no_markers()


def markers_of(expression: Expression, groups: Labels) -> pd.DataFrame:
    return marker_table(expression, groups, gene_symbols(expression.matrix.var))


def significant(markers: pd.DataFrame) -> pd.DataFrame:
    """The rows of genes that are significantly higher in their group."""
    return markers[(markers["padj"] < ALPHA) & (markers["log2FoldChange"] > 0)]


def with_top_markers(table: pd.DataFrame, markers: pd.DataFrame) -> pd.DataFrame:
    best = significant(markers).groupby(level="group").head(_MARKERS_IN_TABLE).reset_index()
    names = best["symbol" if "symbol" in best else "gene"].astype(str)
    top = names.groupby(best["group"]).agg(", ".join).to_dict()
    return table.assign(markers=[top.get(cluster, "") for cluster in table.index])


def cluster_figure(clusters: Clusters) -> Canvas:
    """The dot plot; where there is no marker to draw, the components."""
    if len(significant(clusters.markers)):
        sizes, index = clusters.table["size"], clusters.markers.index
        names = [f"{number} ({sizes[number]:,})" for number in index.levels[0]]
        # `rename` would go through every row.
        markers = clusters.markers.copy(deep=False)
        markers.index = index.set_levels(names, level=0, verify_integrity=False)
        return dot_plot(markers, linkage=clusters.linkage)
    if (figure := _components_figure(clusters)) is None:
        raise InputError("The clusters have neither markers nor two components to draw.")
    return figure


def _components_figure(clusters: Clusters) -> Canvas | None:
    if clusters.pca is None or clusters.pca.scores.shape[1] < 2:
        return None
    return clusters.pca.plot(label_table(clusters)["cluster"].astype("category"))


def label_table(clusters: Clusters) -> pd.DataFrame:
    return pd.DataFrame({"cluster": clusters.labels}, clusters._row_names)


def cluster_writers(clusters: Clusters, heatmap: Callable[[], Canvas] | None = None) -> Writers:
    """For each file, the function that writes it to a path. The report shows the `heatmap` too."""
    from cellkin.report.clusters import render_clusters
    from cellkin.report.rendering import Picture

    higher = significant(clusters.markers)
    figures: dict[str, Callable[[], Any]] = {}
    if len(higher):
        figures["clusters"] = partial(cluster_figure, clusters)
    if clusters.pca is not None and clusters.pca.scores.shape[1] > 1:
        figures["components"] = partial(_components_figure, clusters)
    in_report = figures if heatmap is None else {**figures, "heatmap": heatmap}

    @cache
    def picture(name: str) -> Picture:
        return Picture.of(in_report[name]())

    def write_picture(name: str, path: Path) -> None:
        path.write_bytes(picture(name).png)

    def write_report(path: Path) -> None:
        pictures = {name: picture(name) for name in in_report}
        headline = clusters.summary().partition("\n")[0]
        path.write_text(render_clusters(headline, clusters.table, pictures), encoding="utf-8")

    writers: Writers = {
        "report.html": write_report,
        "labels.tsv": partial(write_table, label_table(clusters), index_label="sample"),
        "clusters.tsv": partial(write_table, clusters.table),
        "markers.tsv": partial(write_table, higher.rename_axis(["cluster", "gene"])),
        **{f"{name}.png": partial(write_picture, name) for name in figures},
    }
    if len(clusters.linkage):
        tree = to_newick(clusters.linkage).rstrip("\n") + "\n"
        writers["clusters.nwk"] = lambda path: path.write_text(tree, encoding="utf-8")
    return writers


def save_clusters(clusters: Clusters, folder: str | os.PathLike[str]) -> None:
    with results_folder(folder, "cluster") as staging:
        for name, write in cluster_writers(clusters).items():
            write(staging / name)
