"""Rows that take minutes, and so run only when named: python -m benchmarks long"""

import pytest

from benchmarks import test_differential as differential
from benchmarks.test_figures import race_fifty_thousand_cells


@pytest.mark.parametrize("method", differential.WITH_COVARIATES)
def test_covariates(race, method):
    differential.race_with_a_batch(race, method, 200)


@pytest.mark.parametrize("method", differential.PORTS)
def test_ports(race, method):
    differential.race_the_port(race, method, 200)


def test_one_tree_over_fifty_thousand_cells(race, tmp_path):
    race_fifty_thousand_cells(race, tmp_path, "one average-linkage tree")
