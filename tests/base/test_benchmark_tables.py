"""Every public function, method, estimator and command has a measured row in the manual."""

import inspect

import pytest

import cellkin as ck
from benchmarks import tables
from benchmarks.measuring import Cost
from cellkin.cli import main


def public_names():
    for name in ck.__all__:
        if not inspect.isclass(public := getattr(ck, name)):
            yield name
            continue
        for method, value in inspect.getmembers(public, callable):
            if not method.startswith("_") and inspect.isroutine(value):
                yield f"{name}.{method}"
    yield from (f"cellkin {command}" for command in main.commands)
    yield from (
        f"cellkin.sklearn.{name}" for name in pytest.importorskip("cellkin.sklearn").__all__
    )


def test_everything_public_has_a_benchmark():
    jobs = " ".join(map(tables.job_of, tables.rows_in(tables.PAGE.read_text(encoding="utf-8"))))
    missing = [name for name in public_names() if f"`{name}`" not in jobs]
    assert not missing, "Add a row to benchmarks/, and run it with --write-docs."


def test_a_row_names_the_fastest_peer_and_marks_missed_goals():
    ours, peers = Cost(0.002, 3e6), {"slow": Cost(1.0), "quick": Cost(0.003, 1.5e9)}
    met = "| job | 2 ms | 3 MB | quick | 3 ms | 1.5 GB | 1.5x | 1x |"
    assert tables.row("job", ours, peers, 1) == met
    assert tables.MISSED in tables.row("job", ours, peers, 2)
    assert tables.MISSED in tables.row("job", ours, peers, 1, memory_limit=2e6)


def test_a_partial_run_rewrites_only_its_own_rows():
    page = tables.with_table("Intro\n", "a", ["| x | 1 |", "| y | 1 |"])
    page = tables.with_table(page + "Prose\n", "b", ["| x | 2 |"])
    merged = tables.with_table(page, "a", ["| x | 3 |"], keep_others=True)
    assert merged == page.replace("| x | 1 |", "| x | 3 |")
    replaced = tables.with_table(page, "a", ["| x | 3 |"], ["test_y"])
    assert tables.rows_in(replaced) == ["| x | 3 |", "| x | 2 |"]
    assert "Failed or skipped: `test_y`" in replaced
