"""From a matrix or a result to a file that shows it."""

import io

import numpy as np
import plotly.express
import pytest
from matplotlib.figure import Figure
from scipy.cluster import hierarchy

import cellkin as ck
from benchmarks import peers
from benchmarks.inputs import clustered


def logs(n_samples, n_genes):
    rng = np.random.default_rng(0)
    centers = rng.normal(8, 1, size=(10, n_genes))
    return centers[rng.integers(10, size=n_samples)] + rng.normal(size=(n_samples, n_genes))


@pytest.mark.parametrize(
    ("shape", "suffix", "target"),
    [((200, 20), "png", 1), ((20, 200), "png", 1), ((5000, 2000), "png", 10),
     ((60, 500), "pdf", 2), ((60, 500), "svg", 2)],
)  # fmt: skip
def test_matrix_to_picture(race, tmp_path, shape, suffix, target):
    """Both z-score the genes and use average linkage."""
    X, path = logs(*shape), tmp_path / f"heatmap.{suffix}"
    race(
        f"`heatmap` and `Heatmap.save` to {suffix.upper()}, {shape[0]:,} x {shape[1]:,}",
        lambda: ck.heatmap(X, log_base=2, genes="all").save(path),
        {"seaborn, BLAS and fastcluster": lambda: peers.clustermap(X, path)},
        target,
    )


def race_fifty_thousand_cells(race, folder, how, **options):
    cells = ck.simulate(50_000, 2000, data="cells", n_groups=10)
    race(
        f"`heatmap` to PNG, 50,000 cells x 500 genes, {how}",
        lambda: ck.heatmap(cells, genes=500, annotations="group", **options).save(folder / "a.png"),
        {},
        memory_limit=4e9,
    )


def test_fifty_thousand_cells(race, tmp_path):
    race_fifty_thousand_cells(race, tmp_path, "split into 10 groups", split_samples="group")


def test_interactive(race):
    drawn = ck.heatmap(logs(100, 2000), log_base=2)
    plain = {"plotly, without trees": lambda: plotly.express.imshow(drawn.values).to_html()}
    race("`Heatmap.to_html`, 100 x 2,000", drawn.to_html, plain, 1)


def newick(node, parent_height):
    """The recursion over `to_tree` that is usually pasted in."""
    children = (node.left, node.right) if not node.is_leaf() else ()
    inside = (
        f"({','.join(newick(child, node.dist) for child in children)})" if children else node.id
    )
    return f"{inside}:{parent_height - node.dist}"


@pytest.mark.parametrize("n", [100, 20_000])
def test_newick(race, n):
    Z = ck.linkage(clustered(n, 10), "ward")
    scipy = {"SciPy's `to_tree`": lambda: newick(hierarchy.to_tree(Z), Z[-1, 2])}
    race(f"`to_newick`, n = {n:,}", lambda: ck.to_newick(Z), scipy)


def test_newick_of_a_heatmap(race):
    drawn = ck.heatmap(logs(1000, 50), log_base=2)
    Z = drawn.sample_linkage
    scipy = {"SciPy's `to_tree`": lambda: newick(hierarchy.to_tree(Z), Z[-1, 2])}
    race("`Heatmap.to_newick`, n = 1,000", drawn.to_newick, scipy)


def png(figure):
    figure.savefig(io.BytesIO(), format="png", dpi=100)


@pytest.mark.parametrize(("n", "goal"), [(30, 1), (1000, 2)])
def test_dendrogram(race, n, goal):
    Z = ck.linkage(clustered(n, 10), "ward")

    def drawn(draw):
        figure = Figure()
        draw(Z, ax=figure.subplots())
        png(figure)

    scipy = {"SciPy": lambda: drawn(hierarchy.dendrogram)}
    race(f"`dendrogram` to PNG, n = {n:,}", lambda: drawn(ck.dendrogram), scipy, goal)


FITS = {
    "KMeansResult": lambda X: ck.kmeans(X, 9),
    "FuzzyResult": lambda X: ck.fuzzy_cmeans(X, 9),
    "SomResult": lambda X: ck.som(X, (3, 3)),
    "SotaResult": lambda X: ck.sota(X, 9),
}


@pytest.mark.parametrize("name", FITS)
def test_cluster_profiles(race, name):
    X = clustered(2000, 20)
    result = FITS[name](X)

    def panels():
        figure = Figure(figsize=result_size)
        for cluster, ax in enumerate(figure.subplots(3, 3).flat):
            ax.plot(X[result.labels == cluster].T, color="gray", linewidth=0.3)
            ax.plot(result.centers[cluster])
        png(figure)

    result_size = result.plot().get_size_inches()
    race(f"`{name}.plot` to PNG, 2,000 x 20", lambda: png(result.plot()), {"matplotlib": panels})


@pytest.mark.parametrize(("n", "data"), [(12, "bulk"), (20_000, "cells")])
def test_report(race, tmp_path, n, data):
    adata = ck.simulate(n, 10_000, data=data, n_groups=2 if data == "bulk" else 8, mislabeled=0.05)
    result, size = ck.profile(adata, "group"), f"{n:,} x 10,000"
    race(f"`Profile.plot` to PNG, {size}", lambda: png(result.plot()), {})
    race(f"`Profile.to_html`, {size}", result.to_html, {})
    race(f"`Profile.save`, {size}", lambda: result.save(tmp_path), {})


@pytest.mark.parametrize("n_genes", [500, 60_000])
@pytest.mark.parametrize("name", ["volcano", "ma_plot"])
def test_gene_points(race, name, n_genes):
    table = ck.differential_expression(ck.simulate(12, n_genes, data="bulk", n_groups=2), "group")
    draw = getattr(ck, name)
    size, changes = draw(table).get_size_inches(), table["log2FoldChange"]
    points = (
        (changes, -np.log10(table["pvalue"] + 1e-300))
        if name == "volcano"
        else (np.log10(table["baseMean"] + 1), changes)
    )

    def scatter():
        figure = Figure(figsize=size)
        figure.subplots().scatter(*points, 4, np.where(table["padj"] < 0.05, "red", "gray"))
        png(figure)

    job = f"`{name}` to PNG, {n_genes:,} genes"
    race(job, lambda: png(draw(table)), {"matplotlib, with no names": scatter}, 1)


@pytest.mark.parametrize(("n", "n_groups"), [(500, 4), (20_000, 30)])
def test_pictures_of_cells(race, n, n_groups):
    sc, cells = pytest.importorskip("scanpy"), ck.simulate(n, 5000, data="cells", n_groups=n_groups)
    markers, reference = ck.find_markers(cells, "group"), ck.profile(cells, "group").reference
    labels, shares = reference.label(cells), reference.deconvolve(cells[: n // 100], data="bulk")
    genes = markers.groupby(level="group").head(3).index.get_level_values("gene").tolist()
    size = f"{n:,} cells in {n_groups} types"

    def dots():
        plot = sc.pl.dotplot(cells, genes, "group", return_fig=True)
        plot.make_figure()
        png(plot.fig)

    race(f"`dot_plot` to PNG, {size}", lambda: png(ck.dot_plot(markers, 3)), {"scanpy": dots})
    race(f"`label_plot` to PNG, {size}", lambda: png(ck.label_plot(labels, cells.obs["group"])), {})
    race(f"`composition_plot` to PNG, {size}", lambda: png(ck.composition_plot(shares)), {})
