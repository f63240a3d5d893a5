import sys
from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

import onnxjit
from tests.support.models import parse

NAN = np.nan
LIBRARIES = {
    "pandas": pd.DataFrame,
    "nullable": lambda columns: pd.DataFrame(columns).convert_dtypes(),
    "polars": pl.DataFrame,
    "arrow": pa.table,
    "batch": pa.record_batch,
}
PEOPLE = {"id": [1, 2], "2nd city": ["Oslo", "Lima"], "AGE ": [41, None], "kids": [0, 3]}


@pytest.fixture(params=LIBRARIES)
def frame(request):
    return LIBRARIES[request.param]


@pytest.fixture(scope="module")
def by_name():
    text = """(float[N, 1] age, string[N, 1] _2nd_city, int64[N] kids) => (a, c, k) {
        a = Neg(age) c = Identity(_2nd_city) k = Neg(kids) }"""
    return onnxjit.compile(parse(text))


@pytest.fixture(scope="module")
def in_order():
    return onnxjit.compile(parse("(float[N, 3] x) => (y) { y = Neg(x) }"))


def test_columns_are_matched_by_name(by_name, frame):
    age, city, kids = by_name(frame(PEOPLE))
    np.testing.assert_array_equal(age, np.float32([[-41], [NAN]]), strict=True)
    assert (city.tolist(), kids.tolist()) == ([["Oslo"], ["Lima"]], [0, -3])
    assert by_name(frame(PEOPLE)[:0]).a.shape == (0, 1)


@pytest.mark.parametrize(
    "last", [[0.5, None], [True, None], [None, None], [Decimal("0.5"), None], [7, 8]], ids=str
)
def test_a_matrix_takes_columns_in_order(in_order, frame, last):
    table = frame({"c": [1.5, 2.5], "b": [None, 4.5], "a": last})
    want = -np.array([[1.5, None, last[0]], [2.5, 4.5, last[1]]], np.float32)
    for got in in_order(table), in_order(x=table):
        np.testing.assert_array_equal(got, want, strict=True)


def test_categories_and_columns_without_names(by_name, in_order):
    for table in (
        pd.DataFrame(PEOPLE).astype({"2nd city": "category"}),
        pl.DataFrame(PEOPLE).cast({"2nd city": pl.Categorical}),
    ):
        assert by_name(table).c.tolist() == [["Oslo"], ["Lima"]]
    assert in_order(pd.DataFrame([[1, 2, 3]], columns=[2, 0, 1])).tolist() == [[-1, -2, -3]]


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"kids": None}, "column 'kids' is missing. The table has .'id', '2nd city'"),
        ({"kids": [1, None]}, "column 'kids' holds a null, but the model needs int64"),
        ({"kids": [1.0, 2.5]}, "column 'kids' holds 2.5"),
        ({"2nd city": ["Oslo", None]}, "column '2nd city' holds a null"),
        ({"2nd city": [1, 2]}, "column '2nd city' holds 1, but the model needs strings"),
        ({"AGE ": ["41", "x"]}, "column 'AGE ' holds '41'"),
        ({"Age": [1, 2]}, "column 'age' could be any of"),
    ],
)
def test_faults_name_the_column(by_name, frame, change, message):
    with pytest.raises(onnxjit.InputError, match=message):
        by_name(frame({name: cells for name, cells in (PEOPLE | change).items() if cells}))


def test_tables_that_cannot_be_matched(in_order):
    with pytest.raises(onnxjit.InputError, match="takes 3 columns in order, but the table has 4"):
        in_order(pd.DataFrame(PEOPLE))
    with pytest.raises(onnxjit.InputError, match="cannot be read"):
        in_order(pl.LazyFrame(PEOPLE))
    two = onnxjit.compile(parse("(float[N, 2] a, float[N, 2] b) => (y) { y = Sub(a, b) }"))
    table = pd.DataFrame({"p": [5], "q": [7]})
    with pytest.raises(onnxjit.InputError, match="by keyword"):
        two(table)
    assert two(a=table, b=table[["q", "p"]]).tolist() == [[-2, 2]]


def test_one_record(by_name):
    record = {"kids": 2, "2nd city": "Oslo", "age": 41, "id": None}
    for result in by_name(record), by_name(age=41, _2nd_city="Oslo", kids=2):
        assert [y.tolist() for y in result] == [[[-41]], [["Oslo"]], [-2]]
    assert all(np.isnan(by_name(record | {"age": null}).a) for null in (None, pd.NA))
    for change in {"kids": None}, {"kids": 2.5}, {"age": "41"}, {"2nd city": NAN}:
        with pytest.raises(onnxjit.InputError, match=f"column '{next(iter(change))}'"):
            by_name(record | change)


class Foreign:
    """A frame of a library that onnxjit does not know."""

    columns = "a", "b", "c"

    def __arrow_c_stream__(self, requested_schema=None):
        return pa.table({"a": [1], "b": [2.5], "c": [NAN]}).__arrow_c_stream__()


def test_another_library_s_frame_is_read_through_arrow(in_order, monkeypatch):
    table = Foreign()
    np.testing.assert_array_equal(in_order(table), [[-1, -2.5, NAN]])
    monkeypatch.setitem(sys.modules, "pyarrow", None)
    with pytest.raises(onnxjit.UnsupportedError, match=r"pyarrow.*onnxjit\[tables\]"):
        in_order(table)
