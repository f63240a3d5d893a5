"""Names decide in every form of call, and what is ambiguous is refused."""

import pickle
from collections import defaultdict, namedtuple

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse

import onnxjit
from onnxjit import InputError
from onnxjit.support.schema import Encoding, Schema
from tests.support.models import parse

NAN = np.nan
FRAME = pd.DataFrame({"id": ["p", "q"], "a": [1.0, 4.0], "c": [0, 5], "b": [2.0, 3.0]})
WANT = -FRAME[["b", "a", "c"]].to_numpy()
CLUTTER = {"when": pd.Timestamp(0), "tags": ["x"], "more": {}, "picture": np.zeros((2, 2))}


def matrix(schema=None, **options):
    model = parse("(float[N, 3] x) => (y) { y = Neg(x) }")
    for key, value in (schema or Schema()).properties().items():
        model.metadata_props.add(key=key, value=value)
    return onnxjit.compile(model, **options)


@pytest.fixture(scope="module")
def named():
    return matrix(columns=["b", "a", "c"])


@pytest.fixture(scope="module")
def by_input():
    text = """(float[N, 1] b, float[N, 1] a, float[N, 1] c) => (y) {
        x = Concat<axis=1>(b, a, c) y = Neg(x) }"""
    return onnxjit.compile(parse(text))


TABLES = {
    "frame": FRAME,
    "records": FRAME.to_dict("records"),
    "records in other orders": [{"c": 0, "a": 1, "b": 2} | CLUTTER, {"a": 4, "b": 3, "c": 5}],
    "lists": FRAME.to_dict("list"),
    "series": dict(FRAME.items()),
    "mixed": {"a": (1, 4), "B": np.array([[2], [3]]), "c": pa.array([0, 5])} | CLUTTER,
    "named tuples": list(FRAME.itertuples()),
    "rows": [row for _, row in FRAME.iterrows()],
    "structured": FRAME.to_records(),
}
RECORDS = {
    "dict": FRAME.to_dict("records")[0] | CLUTTER,
    "other mapping": defaultdict(float, a=1, c=0, b=2),
    "series": FRAME.iloc[0],
    "named tuple": next(FRAME.itertuples()),
    "structured": np.array([(1, 0, 2)], [("a", "f4"), ("c", "i8"), ("b", "f8")])[0],
}


@pytest.mark.parametrize("table", [*TABLES.values(), *RECORDS.values()], ids=[*TABLES, *RECORDS])
def test_names_hold_in_every_form(named, by_input, table):
    want = WANT if any(table is item for item in TABLES.values()) else WANT[:1]
    for got in named(table), named(x=table), named({"x": table}), by_input(table):
        np.testing.assert_array_equal(got, want)


def test_keywords_may_be_columns(named, by_input):
    assert named(a=1, c=0, b=2).tolist() == by_input(a=1, c=0, b=2).tolist() == WANT[:1].tolist()
    np.testing.assert_array_equal(by_input(a=[None], c=[0], b=[2]), [[-2, NAN, 0]])
    np.testing.assert_array_equal(by_input(a=FRAME.a, b=FRAME, c=FRAME[["c"]]), WANT)
    with pytest.raises(InputError, match="'typo' is not in the model"):
        by_input(a=[1], b=[2], c=[3], typo=[4])


def test_a_session_refuses_an_unknown_input():
    session = onnxjit.InferenceSession(parse("(float[N] x) => (y) { y = Neg(x) }"))
    with pytest.raises(InputError, match="'z' is not in the model"):
        session.run(None, {"z": np.ones(2)})


def test_cells_without_names_go_in_order(named):
    for row in [2, 1, 0], pd.Series([2, 1, 0]), pl.Series([2, 1, 0]):
        assert named(row).tolist() == WANT[:1].tolist()
    assert matrix()(namedtuple("Row", "p q r")(2, 1, 0)).tolist() == WANT[:1].tolist()


def test_a_series_for_one_column():
    model = parse("(float[N, 1] x) => (y) { y = Neg(x) }")
    function, row = onnxjit.compile(model, columns=["a"]), pd.Series({"id": 7, "a": 2})
    assert function(row).tolist() == [[-2]]
    assert function(pd.Series({"first": 7, "second": 2})).tolist() == [[-7], [-2]]
    with pytest.raises(InputError, match="a column, or a record"):
        onnxjit.compile(model)(row.rename({"a": "x"}))


@pytest.mark.parametrize(
    ("table", "message"),
    [
        ({"a": [1, 2], "b": [1], "c": [1]}, "column 'a' has 2 rows, but column 'b' has 1"),
        ({"a": [[1, 2]], "b": [1], "c": [1]}, r"column 'a' has shape \[1, 2\]"),
        ([{"a": 1, "b": 2, "c": 3}, {"a": 1, "b": 2}], "column 'c' is missing from record 1"),
        ([{"a": 1, "b": 2, "c": 3}, [1, 2, 3]], "Some rows of the list are records"),
        (defaultdict(float, a=1, b=2), "column 'c' is missing"),
        (pd.Series([1, 2, 3], ["a", "b", "d"]), "column 'c' is missing"),
        (pd.Series([1, 2, 3, 4], [*"abca"]), "two cells named 'a'"),
        (pd.DataFrame([[1, 2, 3, 4]], columns=[*"abca"]), "column 'a' could be any of"),
        ({"a": 1, "b": "2", "c": 3}, "column 'b' holds '2'"),
        ({"a": 1, "b": 10**400, "c": 3}, "column 'b' holds a number that does not fit"),
        ({"a": 1, "b": {}, "c": 3}, "column 'b' holds {}"),
        (FRAME.assign(b=pd.Timestamp(0)), "column 'b' holds"),
    ],
    ids=range(12),
)
def test_tables_that_do_not_fit(named, table, message):
    with pytest.raises(InputError, match=message):
        named(table)


@pytest.mark.parametrize(
    ("columns", "header", "missing"),
    [
        (["sum>9", "sum<9", "c"], ["sum<9", "c"], "sum>9"),
        (["sum>9", "b", "c"], ["sum<9", "b", "c"], "sum>9"),
        (["Age", "age", "c"], ["age", "c"], "Age"),
        (["a_b", "a b", "c"], ["a b", "c"], "a_b"),
    ],
)
def test_a_look_alike_fills_no_missing_column(columns, header, missing):
    with pytest.raises(InputError, match=f"column '{missing}' is missing"):
        matrix(columns=columns)(dict.fromkeys(header, 1))


def test_other_spellings_of_a_name():
    function = matrix(columns=["price_(usd)", "2nd floor", "_3rd_floor"])
    record = {"3RD floor": 3, "_2nd_floor": 2, " Price (USD)": 1}
    assert function(record).tolist() == [[-1, -2, -3]]


@pytest.mark.parametrize("table", [{"a": 1, "b": 2, "c": 3}, TABLES["lists"], TABLES["records"]])
def test_keys_need_names(table):
    with pytest.raises(InputError, match=r"no names.*columns=\["):
        matrix()(table)


def test_names_are_pickled_and_checked(named):
    np.testing.assert_array_equal(pickle.loads(pickle.dumps(named))(FRAME), WANT)
    for columns, message in [
        (["a", "b"], "2 names for 3 columns"),
        ([], "0 names for 3 columns"),
        (["a", "b", "a"], "'a' twice"),
        ("abc", "a list of names"),
        ({"a", "b", "c"}, "a list of names"),
    ]:
        with pytest.raises(InputError, match=message):
            matrix(columns=columns)
    with pytest.raises(onnxjit.ModelError, match="1 names for 3 columns"):
        matrix(Schema(("a",)))
    with pytest.raises(onnxjit.ModelError, match="damaged"):
        matrix(Schema(encodings={0: Encoding([[1]])}))


@pytest.mark.parametrize("rows", [1, 40])
def test_a_categorical_of_numbers_is_ambiguous(named, by_input, rows):
    shops = pd.Categorical([5411] * rows)
    frame = pd.DataFrame({"a": 1.0, "b": shops, "c": 2.0})
    for call in [
        lambda: named(frame),
        lambda: matrix()(frame),
        lambda: named(pa.table(frame)),
        lambda: by_input(a=frame.a, b=frame.b, c=frame.c),
    ]:
        with pytest.raises(InputError, match="column 'b' is a categorical of numbers"):
            call()
    assert matrix(Schema(reads_values=True))(frame)[0].tolist() == [-1, -5411, -2]


def test_a_model_that_encodes_its_inputs_reads_a_categorical_s_values():
    text = """(int64[N] shop) => (y) {
        y = ai.onnx.ml.LabelEncoder<keys_int64s=[0, 5411], values_int64s=[1, 2]>(shop) }"""
    assert onnxjit.compile(parse(text))(pd.DataFrame({"shop": pd.Categorical([5411])})) == [2]


CITIES, SHOPS = ["Oslo", "Lima", "Pune"], [30, 10]
FORMS = [
    lambda columns: pd.DataFrame(columns),
    lambda columns: pd.DataFrame(columns, dtype=object),
    lambda columns: pd.DataFrame(columns).convert_dtypes(),
    lambda columns: pd.DataFrame(columns).astype({"city": "category", "shop": "category"}),
    lambda columns: pd.DataFrame(columns).convert_dtypes(dtype_backend="pyarrow"),
    lambda columns: pl.DataFrame(columns),
    lambda columns: pl.DataFrame(columns).cast({"city": pl.String}).cast({"city": pl.Categorical}),
    lambda columns: pa.concat_tables([(table := pa.table(columns))[:1], table[1:]]),
    lambda columns: pa.table(pd.DataFrame(columns).astype({"city": "category"})),
    lambda columns: columns,
    lambda columns: pd.DataFrame(columns).to_dict("records"),
]


@pytest.fixture(scope="module")
def coded():
    return matrix(Schema(("city", "size", "shop"), {0: Encoding(CITIES), 2: Encoding(SHOPS)}))


@given(
    st.lists(
        st.tuples(
            st.sampled_from([10, 20, 30, None]),
            st.sampled_from([*CITIES, "new", None]),
            st.sampled_from([0.5, 2.0, None]),
        ),
        min_size=1,
        max_size=12,
    ),
    st.sampled_from([1, 9]),
    st.sampled_from(FORMS),
)
def test_categories_enter_as_their_codes(coded, rows, copies, form):
    def code(cell, categories):
        return categories.index(cell) if cell in categories else None

    rows = rows * copies
    columns = dict(zip(["shop", "city", "size"], map(list, zip(*rows, strict=True)), strict=True))
    want = [[code(city, CITIES), size, code(shop, SHOPS)] for shop, city, size in rows]
    np.testing.assert_array_equal(coded(form(columns)), -np.array(want, np.float32))
    first = {name: cells[0] for name, cells in columns.items()}
    np.testing.assert_array_equal(coded(first), -np.array(want[:1], np.float32))


def test_a_matrix_holds_codes_unless_it_holds_text(coded):
    assert coded([[2, 5, 1]]).tolist() == coded([["Pune", 5, 10]]).tolist() == [[-2, -5, -1]]


def test_categories_that_are_refused(coded):
    with pytest.raises(InputError, match="column 'city' holds 1, which is not one of"):
        coded(pd.DataFrame({"city": [1], "size": 1, "shop": 10}))
    strict = matrix(Schema(("city", "b", "c"), {0: Encoding(CITIES, refuses_unseen=True)}))
    unused = pd.Categorical(["Lima"] * 40, ["new", "Lima"])
    assert strict(pd.DataFrame({"city": unused, "b": 2, "c": 3}))[0].tolist() == [-1, -2, -3]
    with pytest.raises(InputError, match="column 'city' holds 'new'"):
        strict({"city": "new", "b": 2, "c": 3})


def test_text_may_stand_for_nulls_and_integers():
    model = parse("(string[N] x) => (y) { y = Identity(x) }")
    for key, value in (
        Schema((), {0: Encoding(null="?", spells_integers=True)}).properties().items()
    ):
        model.metadata_props.add(key=key, value=value)
    function, cells = onnxjit.compile(model), np.array(["a", None, NAN, 7, True], object)
    for table in cells, cells, {"x": cells}, cells.tolist(), pd.Series(cells):
        assert function(table).tolist() == ["a", "?", "?", "7", "1"]


def test_sparse_matrices():
    x = sparse.csr_matrix(([0.0, 2.0], [0, 2], [0, 2]), (1, 3))
    assert matrix()(x).tolist() == [[0, 0, -2]]
    np.testing.assert_array_equal(matrix(Schema(absent="missing"))(x), [[0, NAN, -2]])
    with pytest.raises(InputError, match="cannot take a sparse matrix"):
        matrix(Schema(absent="ambiguous"))(x)
    with pytest.raises(InputError, match="too large"):
        matrix()(sparse.coo_matrix((1 << 40, 3)))


@pytest.mark.parametrize("library", [pd.DataFrame, pl.DataFrame, pa.table])
def test_a_wide_table_in_another_order(library):
    names = [f"gene {number}" for number in range(40)]
    function = onnxjit.compile(parse("(float[N, 40] x) => (y) { y = Neg(x) }"), columns=names)
    x = np.arange(120).reshape(3, 40)
    columns = {name: x[:, at].astype(["f8", "i4", "f4"][at % 3]) for at, name in enumerate(names)}
    table = library({"id": [*"abc"]} | dict(reversed(columns.items())))
    np.testing.assert_array_equal(function(table), -x)
