"""The figures, and `cellkin score`."""

import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner

import cellkin as ck
from cellkin.cli import main


def texts(figure):
    return [text.get_text() for text in figure.texts]


def test_label_plot_shows_each_groups_labels(tissue, without_e):
    cells = tissue.cells(protocol=7)
    labels = without_e.label(cells)
    figure = ck.label_plot(labels, cells.obs["type"][::-1])
    assert texts(figure)[:15] == [*(f"{x} (80)" for x in "abcde"), *"abcd", "unknown", *["100"] * 5]
    places = np.array([text.get_position() for text in figure.texts])
    np.testing.assert_array_equal(places[10:15], np.column_stack([places[5:10, 0], places[:5, 1]]))
    assert "unknown" in texts(ck.label_plot(labels))
    with pytest.raises(ValueError, match="400 groups"):
        ck.label_plot(labels, range(400))
    with pytest.raises(TypeError, match=r"Reference\.label"):
        ck.label_plot(without_e.score(cells))


def test_composition_plot_keeps_each_fit_with_its_sample(tissue, other_tissue, full):
    mixed = [[0.1, 0.2, 0.3, 0.4, 0]]
    tpm = pd.concat([tissue.bulk(mixed), other_tissue.bulk(mixed)]).set_axis(["own", "$foreign$"])
    with pytest.warns(UserWarning, match="foreign"):
        shares = full.deconvolve(tpm)
    figure = ck.composition_plot(shares[::-1])
    bars, dots = figure.axes
    assert dots.collections[0].get_offsets()[:, 0].tolist() == shares.attrs["fit"][::-1]
    widths = [np.ptp(group.get_paths()[1].vertices[:, 0]) for group in bars.collections]
    np.testing.assert_allclose(widths, shares.loc["own"], atol=1e-12)
    assert b"not explained" in figure.to_bytes("svg")
    with pytest.raises(ValueError, match="no longer be matched"):
        ck.composition_plot(shares.set_axis(["x", "y"]))


def test_the_command_writes_labels_scores_and_figures(tissue, without_e, tmp_path, monkeypatch):
    def run(words):
        return CliRunner().invoke(main, ["score", *words.split(), "--reference", "r.h5ad"])

    monkeypatch.chdir(tmp_path)
    cells, tpm = (
        tissue.cells(protocol=7),
        tissue.bulk([[0.5, 0.5, 0, 0, 0]] * 2).set_axis(["x", "y"]),
    )
    cells.write_h5ad("cells.h5ad")
    tpm.T.to_csv("tpm.csv")
    without_e.save("r.h5ad")

    result = run("cells.h5ad --out labels.csv --figure labels.svg --against type")
    assert "Unknown: 80." in result.stdout
    assert "matched by name" in result.stdout
    expected = pd.concat([without_e.label(cells), without_e.score(cells)], axis=1)
    expected = expected.astype({"label": object, "best_group": object}).rename_axis("sample")
    written = pd.read_csv("labels.csv", index_col=0, dtype={"label": object, "best_group": object})
    pd.testing.assert_frame_equal(written, expected)
    assert "e (80)" in (tmp_path / "labels.svg").read_text()

    result = run("tpm.csv --deconvolve --out shares.csv --figure shares.png")
    assert (result.stderr, "Fit: " in result.stdout) == ("", True)
    np.testing.assert_allclose(pd.read_csv("shares.csv", index_col=0), without_e.deconvolve(tpm))
    assert (tmp_path / "shares.png").read_bytes().startswith(b"\x89PNG")

    assert "--batch goes without" in run("tpm.csv --deconvolve --batch a --out x.csv").stderr
    assert "Cannot tell the format" in run("cells.h5ad --out x.csv --figure x.gif").stderr
    assert not (tmp_path / "x.csv").exists()
