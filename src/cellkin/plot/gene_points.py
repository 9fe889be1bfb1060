"""Volcano and MA plots: a point for each gene, in a panel for each comparison."""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.lines import Line2D
from matplotlib.ticker import MaxNLocator

from cellkin.differential.fit import SMALLEST_P
from cellkin.plot.canvas import INK, LITERAL, Canvas, as_label, widest
from cellkin.plot.names import room_for

UNSELECTED = "#c4c4c4"
DIRECTIONS = ["#2166ac", "#b2182b"]
_GUIDE: dict[str, Any] = {"color": "#777777", "lw": 0.5, "ls": "--", "zorder": 3}
_CANDIDATES = 60
_NAME_FONT = 5.5
# In inches.
_PAGE, _SIDES = 7.0, (1.25, 2.9)
_LEFT, _BELOW, _ABOVE, _RIGHT = 0.48, 0.4, 0.36, 0.2


class GeneComparison(NamedTuple):
    title: str
    table: pd.DataFrame  # a row a gene
    names: np.ndarray
    called: np.ndarray  # a mask of the genes that pass the thresholds
    wanted: np.ndarray | int  # a mask of the genes to name, or how many of the called


def volcano_panels(
    comparisons: Sequence[GeneComparison], alpha: float, least_change: float
) -> Canvas:
    canvas, panels, side = _grid(comparisons)
    for axes, one in zip(panels, comparisons, strict=True):
        by_statistic = underflows(one.table)
        x, y = volcano_points(one.table, by_statistic)
        reach, height = np.nan_to_num(np.fmax.reduce(np.abs([x, y]), axis=1, initial=1))
        reach, height = max(reach, least_change), max(height, -math.log10(alpha))
        axes.set(xlim=(-1.12 * reach, 1.12 * reach), ylim=(0, 1.08 * height))
        frame_volcano(axes, "log2 fold change", None if by_statistic else alpha)
        for bar in (-least_change, least_change) if least_change else ():
            axes.add_line(Line2D([bar, bar], axes.get_ylim(), **_GUIDE))
        _draw_genes(axes, side, one, x, y)
    return canvas


def ma_panels(comparisons: Sequence[GeneComparison], means_are_logs: bool) -> Canvas:
    canvas, panels, side = _grid(comparisons)
    for axes, one in zip(panels, comparisons, strict=True):
        x, y = one.table[["baseMean", "log2FoldChange"]].to_numpy(np.float64).T
        x = x if means_are_logs else np.log10(np.where(x > 0, x, np.nan))
        drawn = np.isfinite(x + y)
        low, high = (x[drawn].min(), x[drawn].max()) if drawn.any() else (0, 1)
        margin, reach = 0.03 * (high - low) or 1, 1.12 * np.abs(y[drawn]).max(initial=1)
        axes.set(xlim=(low - margin, high + margin), ylim=(-reach, reach))
        axes.set_xlabel("mean log2 expression" if means_are_logs else "mean normalised count")
        axes.set_ylabel("log2 fold change")
        axes.yaxis.set_major_locator(MaxNLocator(5, steps=[1, 2, 5, 10]))
        whole = MaxNLocator(int(2.5 * side), integer=True, min_n_ticks=1)
        axes.xaxis.set_major_locator(whole)
        if not means_are_logs:
            axes.xaxis.set_major_formatter(lambda power, _: f"{10.0**power:,.6g}")
        axes.add_line(Line2D(axes.get_xlim(), [0, 0], **_GUIDE))
        _draw_genes(axes, side, one, x, y)
    return canvas


def _grid(comparisons: Sequence[GeneComparison]) -> tuple[Canvas, list[Axes], float]:
    """Titled square panels, and the length of their sides."""
    columns = min(len(comparisons), max(math.ceil(len(comparisons) ** 0.5), 3))
    rows = math.ceil(len(comparisons) / columns)
    side = float(np.clip(_PAGE / columns - _LEFT - _RIGHT, *_SIDES))
    width, height = _LEFT + side + _RIGHT, _BELOW + side + _ABOVE
    canvas, panels = Canvas(columns * width, rows * height), []
    for position, one in enumerate(comparisons):
        row, column = divmod(position, columns)
        left, bottom = column * width + _LEFT, (rows - 1 - row) * height + _BELOW
        panels.append(canvas.panel(left, bottom, side, side))
        size = min(7.0, 7.0 * (side + 2 * _RIGHT) / widest([one.title], weight="bold"))
        title = {"ha": "center", "weight": "bold", "size": size}
        canvas.write(left + side / 2, bottom + side + 0.22, one.title, **title)
        changes = one.table["log2FoldChange"].to_numpy()[one.called]
        for count, word, x, color, side_of_text in (
            ((changes < 0).sum(), "down", left + side / 2 - 0.06, DIRECTIONS[0], "right"),
            ((changes > 0).sum(), "up", left + side / 2 + 0.06, DIRECTIONS[1], "left"),
        ):
            style = {"ha": side_of_text, "color": color, "size": 6.5}
            canvas.write(x, bottom + side + 0.08, f"{count:,} {word}", **style)
    return canvas, panels, side


def _draw_genes(axes: Axes, side: float, one: GeneComparison, x: np.ndarray, y: np.ndarray) -> None:
    changes, drawn = one.table["log2FoldChange"].to_numpy(), np.isfinite(x + y)
    called, size = one.called & drawn, 1 + 0.35 * side
    scatter(axes, x[drawn & ~called], y[drawn & ~called], UNSELECTED, 0.8 * size)
    for color, own in zip(
        DIRECTIONS, (called & (changes < 0), called & (changes > 0)), strict=True
    ):
        scatter(axes, x[own], y[own], color, size)
    if isinstance(one.wanted, int):
        order = np.lexsort((-np.abs(changes[called]), one.table["pvalue"].to_numpy()[called]))
        name_genes(axes, side, one.names[called], x[called], y[called], order, one.wanted)
        return
    for gene in np.flatnonzero(one.wanted & drawn):
        axes.add_line(Line2D([x[gene]], [y[gene]], marker="o", ms=3, mfc="none", mec=INK, mew=0.5))
        style = {"size": _NAME_FONT, "color": INK, "ha": "center", "va": "bottom", **LITERAL}
        axes.annotate(
            as_label(one.names[gene]),
            (x[gene], y[gene]),
            (0, 2),
            textcoords="offset points",
            **style,
        )


def underflows(table: pd.DataFrame) -> bool:
    """With many cells the p-values of all markers underflow, and would lie on one line."""
    return "stat" in table and bool(((table["padj"] < SMALLEST_P) & table["stat"].notna()).any())


def _significance(p: pd.Series) -> np.ndarray:
    return -np.log10(np.maximum(p.to_numpy(), SMALLEST_P))


def volcano_points(table: pd.DataFrame, by_statistic: bool) -> np.ndarray:
    y = table["stat"].abs().to_numpy() if by_statistic else _significance(table["padj"])
    return np.array([np.where(np.isnan(y), np.nan, table["log2FoldChange"]), y])


def frame_volcano(axes: Axes, x_label: str, alpha: float | None) -> None:
    """`alpha` is None if the heights are statistics."""
    y_label = "|test statistic|" if alpha is None else "\N{MINUS SIGN}log10 adjusted p"
    for axis, label in ((axes.xaxis, x_label), (axes.yaxis, y_label)):
        axis.set_major_locator(MaxNLocator(5, steps=[1, 2, 5, 10]))
        axis.set_label_text(label)
    if alpha is not None:
        level = [-np.log10(alpha)] * 2
        axes.add_line(Line2D(axes.get_xlim(), level, **_GUIDE))


def scatter(axes: Axes, x: np.ndarray, y: np.ndarray, color: str, size: float) -> None:
    style = {"linestyle": "none", "marker": "o", "markeredgewidth": 0, "rasterized": True}
    axes.add_line(Line2D(x, y, color=color, markersize=size, **style))  # type: ignore[arg-type]


def name_genes(
    axes: Axes,
    side: float,
    names: Sequence | np.ndarray,
    x: np.ndarray,
    y: np.ndarray,
    order: np.ndarray,
    most: int = 8,
) -> None:
    """Name the first genes in `order`, passing over those whose name would cover something."""
    (low, high), (bottom, top) = axes.get_xlim(), axes.get_ylim()
    line = room_for(1, _NAME_FONT) / side
    places, heights = (x - low) / (high - low), (y - bottom) / (top - bottom)
    taken: list[tuple[float, float, float]] = []
    for gene in order[: max(_CANDIDATES, 3 * most)]:
        if len(taken) == most:
            break
        text = as_label(names[gene])
        half = widest([text], _NAME_FONT) / side / 2
        across, up = np.clip(places[gene], half + 0.01, 1 - half), heights[gene] + 0.008
        on_point = (np.abs(places - across) < half) & (np.abs(heights - up - line / 2) < line / 2)
        on_name = (abs(across - a) < half + h + 0.01 and abs(up - u) < line for a, u, h in taken)
        if on_point.any() or any(on_name):
            continue
        style = {"size": _NAME_FONT, "color": INK, "ha": "center", "va": "bottom", **LITERAL}
        axes.text(across, up, text, transform=axes.transAxes, **style)
        taken.append((across, up, half))
