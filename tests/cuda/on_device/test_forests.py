import numpy as np
import pytest

from onnxjit.codegen.cuda import forests
from tests.support.gpu import assert_matches_cpu, forest


@pytest.fixture(autouse=True)
def small_blocks(monkeypatch):
    monkeypatch.setattr(forests, "THREADS", 32)


@pytest.mark.parametrize(
    "options",
    [
        {"trees": 7, "rows": 70},
        {"trees": 70, "rows": 1},
        {"trees": 70, "rows": 3, "aggregate_function": "MIN"},
        {"trees": 9, "targets": 3},
        {"trees": 6, "targets": 3, "wide": True, "aggregate_function": "AVERAGE"},
        {"trees": 21, "targets": 11, "wide": True, "rows": 2},
        {"trees": 7, "dtype": np.float64, "rows": 40},
        {"trees": 7, "rows": 0},
    ],
    ids=str,
)
def test_rows_take_the_branches_that_they_take_on_the_cpu(options):
    assert_matches_cpu(*forest(**options), rtol=1e-6, atol=1e-6)


def test_rows_too_wide_for_shared_memory(monkeypatch):
    monkeypatch.setattr(forests, "MAX_KEY_BYTES", 64)
    assert "keys" not in assert_matches_cpu(*forest(7, rows=40), strategy="walk").source
