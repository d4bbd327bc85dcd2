import pytest

from np_lightning.evaluation.scaling import growth_exponent, measure
from np_lightning.models import ISANP


def test_the_exponent_ignores_small_sizes():
    assert growth_exponent([1, 10, 20, 40], [50, 100, 400, 1600]) == pytest.approx(2)


def test_isanp_queries_need_no_more_memory_for_a_larger_context():
    results = measure(ISANP(num_layers=2), [500, 1000], num_targets=10)
    small, large = results["condition"]["megabytes"]
    assert large / small == pytest.approx(2, rel=0.1) and small > 500 * 256 * 4 / 1e6
    assert results["query"]["megabytes"][0] == results["query"]["megabytes"][1]
