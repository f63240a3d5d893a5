import re
import runpy
from pathlib import Path

from onnxjit.ir.host.custom import DEFINITIONS
from tools import operator_page

EXAMPLES = Path(__file__).parent.parent / "examples"


def test_the_wine_example(capsys):
    runpy.run_path(str(EXAMPLES / "wine_forest.py"))
    assert "45 of 45 labels match" in capsys.readouterr().out


def test_the_eig_example(capsys, monkeypatch):
    monkeypatch.setitem(DEFINITIONS, ("onnxcustom", "Eig"), None)
    assert runpy.run_path(str(EXAMPLES / "custom_eig.py"))["error"] < 1e-12
    assert "host   custom 'Eig'" in capsys.readouterr().out


def test_the_operator_page_is_current():
    """A newer onnx may define more operators as functions, so the page need not have those."""
    page = operator_page.PAGE.read_text("utf-8")
    listed = set(re.findall(r"(?m)^\| \w+ \| \d.*$", page))
    rows = {row for domain in operator_page.DOMAINS for row in operator_page.rows(domain)}
    assert {row for row in rows if "definition" not in row} <= listed <= rows
