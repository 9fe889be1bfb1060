"""The dot plot of marker genes."""

from itertools import combinations

import numpy as np
import pytest
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.collections import EllipseCollection

import cellkin as ck


@pytest.fixture(scope="module")
def markers():
    cells = ck.simulate(300, 400, data="cells", n_groups=3)
    cells.var["symbol"] = [f"Symbol{i}" for i in range(400)]
    cells.var_names = [f"ENSG{i:011}" for i in range(400)]
    return ck.find_markers(cells, "group")


def texts(figure, start):
    return [text.get_text() for text in figure.texts if text.get_text().startswith(start)]


def test_a_dots_area_is_the_fraction_and_the_highest_mean_is_darkest(markers):
    gene, symbol = next(iter(markers.loc["group2", "symbol"].items()))
    rows = markers.xs(gene, level="gene").loc[["group3", "group2"]]
    figure = ck.dot_plot(markers, [gene], groups=rows.index)
    assert (texts(figure, "group"), texts(figure, "Symbol")) == (["group3", "group2"], [symbol])
    dots = next(one for one in figure.artists if isinstance(one, EllipseCollection))
    pytest.importorskip("matplotlib", "3.9")
    areas = dots.get_widths() ** 2
    assert areas[0] / areas[1] == pytest.approx(
        rows["fraction_in"].iloc[0] / rows["fraction_in"].iloc[1]
    )
    assert dots.get_facecolor()[1].sum() < dots.get_facecolor()[0].sum()
    assert texts(ck.dot_plot(markers, symbol), "Symbol") == [symbol]


def test_each_group_brings_its_own_genes_in_the_order_of_the_tree(markers):
    figure = ck.dot_plot(markers, 2, linkage=np.array([[0, 2, 1.0, 2], [1, 3, 2.0, 3]]))
    assert texts(figure, "group") == ["group2", "group1", "group3"]
    means = markers.reset_index().pivot(index="symbol", columns="group", values="mean_in")
    highest = means.loc[texts(figure, "Symbol")].idxmax(axis=1)
    assert highest.tolist() == np.repeat(texts(figure, "group"), 2).tolist()


@pytest.mark.parametrize("n_groups", [2, 9, 60])
def test_it_fits_a_page_and_no_names_overlap(n_groups):
    cells = ck.simulate(25 * n_groups, 1500, data="cells", n_groups=n_groups)
    figure = ck.dot_plot(ck.find_markers(cells, "group"))
    assert max(figure.get_size_inches()) < 8
    figure.set_dpi(300)
    renderer = FigureCanvasAgg(figure).get_renderer()
    boxes = [text.get_window_extent(renderer).padded(-1) for text in figure.texts]
    assert all(figure.bbox.count_contains(box.corners()) == 4 for box in boxes)
    assert not any(a.overlaps(b) for a, b in combinations(boxes, 2))


def test_errors(markers):
    with pytest.raises(TypeError, match="indexed by"):
        ck.dot_plot(markers.loc["group1"])
    with pytest.raises(ValueError, match=r"lacks the columns.*mean_in"):
        ck.dot_plot(markers.drop(columns="mean_in"))
    with pytest.raises(ValueError, match=r"no gene.*CD4"):
        ck.dot_plot(markers, ["CD4"])
    with pytest.raises(ValueError, match="genes must be"):
        ck.dot_plot(markers, 0)
    with pytest.raises(ValueError, match="no level 'T'"):
        ck.dot_plot(markers, groups=["T"])
    with pytest.raises(ValueError, match="2 leaves, but there are 3 groups"):
        ck.dot_plot(markers, linkage=np.array([[0, 1, 1.0, 2]]))
    with pytest.raises(ValueError, match=r"No group has a marker.*genes"):
        ck.dot_plot(markers.assign(padj=1.0))
