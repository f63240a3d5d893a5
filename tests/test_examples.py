import re
import runpy
from pathlib import Path

import numpy as np

from bench.timing import disagreement
from onnxjit.frontend.registry import OPERATORS

EXAMPLES = Path(__file__).parent.parent / "examples"


def test_the_wine_example(capsys):
    runpy.run_path(str(EXAMPLES / "wine_forest.py"))
    assert "45 of 45 labels match" in capsys.readouterr().out


def test_the_benchmark_notices_wrong_outputs():
    labels, scores = np.arange(3), np.float32([0.1, 0.2, 0.7])
    assert disagreement((labels, scores), [labels, scores + 1e-6]) is None
    for wrong in (labels[::-1], scores), (labels, scores + 1e-3), (labels, scores * np.nan):
        assert disagreement(wrong, [labels, scores])


def test_the_operator_page_lists_the_registry():
    page = (EXAMPLES.parent / "docs" / "operators.md").read_text("utf-8")
    cells = re.findall(r"(?m)^\| .* \| (.*) \|$", page)[2:]
    assert sorted(", ".join(cells).split(", ")) == sorted(name for _, name in OPERATORS)
