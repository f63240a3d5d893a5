import gzip
import io
import os
import signal
import sys
import tracemalloc
from pathlib import Path

import numpy as np
import onnx
import pandas as pd
import pytest
from PIL import Image

from tests.support.models import chain, ml_node, normal, parse
from tests.support.packages import package

PEOPLE = parse(
    """(float[N, 1] age, string[N, 1] city, int64[N, 1] kids) => (total, place) {
        k = Cast<to = 1>(kids) total = Add(age, k) place = Identity(city) }"""
)
NEGATE = parse("(float[N, 2] x) => (y) { y = Neg(x) }")
CLEAN = "id,age,city,kids\n007,41.5,Oslo,2\n008,,NA,0\n009,3,01,1\n"
SCORED = '"id","total","place"\n"007",43.5,"Oslo"\n"008",nan,"NA"\n"009",4,"01"\n'


@pytest.fixture(autouse=True)
def models(cli):
    onnx.save(PEOPLE, "people.onnx")
    onnx.save(NEGATE, "negate.onnx")
    onnx.save(parse("(float[N, 1] x) => (y) { y = Neg(x) }"), "lone.onnx")


@pytest.fixture
def score(cli):
    def score(text, options="--keep id", model="people.onnx", fails=False):
        Path("in[1].csv").write_bytes(text if isinstance(text, bytes) else text.encode())
        error = cli(f"run {model} in[1].csv -o out.csv {options}", fails)
        return error if fails else Path("out.csv").read_text()

    return score


@pytest.mark.parametrize(
    ("text", "options"),
    [
        (CLEAN, ""),
        (CLEAN, "--batch 2"),
        (CLEAN.replace(",", ", "), "--trim"),
        (CLEAN.replace(",", ";"), ""),
        (CLEAN.replace(",", "\t"), ""),
        ("\ufeff" + CLEAN.replace("\n", "\r\n"), ""),
        (CLEAN.replace("\n", "\n\n,,,\n"), ""),
        (CLEAN.replace("age,city,kids", " AGE,City ,Kids"), ""),
        ("People, 2026\n\n" + CLEAN, ""),
        ("People,,,\n" + CLEAN, "--skip 1"),
        ('"Best" people,,,\nYear,2026,of,4\n,,,\n' + CLEAN, ""),
        ("sep=;\n" + CLEAN.replace(",", ";"), ""),
        (CLEAN.replace(",", ", ").replace("Oslo", '"Oslo"'), ""),
        (CLEAN.replace("Oslo", " Oslo "), ""),
        (CLEAN.replace("2\n", "2\r\n  \n").replace("0\n", "0\r"), ""),
        (CLEAN.replace("\n", ",\n"), ""),
        (CLEAN.replace("\n", ",\n").replace("kids,", "kids"), ""),
        (CLEAN.replace(",,", ',"",').replace(",2\n", ",2.000e+00\n"), ""),
        (CLEAN.replace(",", "::"), "--separator ::"),
        (CLEAN.replace(",", "\t"), r"--separator \t --header"),
        (CLEAN.replace(",", ";").replace(".", ","), "--decimal ,"),
        (CLEAN.replace(",,", ",N/A,").replace(",2\n", ", 2.0\n").replace(",1\n", ",TRUE\n"), ""),
    ],
)
def test_tables_as_people_save_them(score, text, options):
    assert score(text, f"--keep id {options}") == SCORED


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (CLEAN.replace("kids", "children"), "column 'kids' is missing"),
        (CLEAN.replace("01,1", "01,"), "column 'kids' is empty in row 3"),
        (CLEAN.replace("01,1", "01,1.5"), "column 'kids' holds '1.5' in row 3"),
        (CLEAN.replace(",", ";").replace(".", ","), "holds '41,5' in row 1, but the model needs "),
        (CLEAN.replace("NA,0", "NA"), "same number of cells"),
        (CLEAN.replace("01,1", "01,1,9"), "same number of cells"),
        (CLEAN.replace("Oslo", "Tromsø").encode("cp1252"), "not utf-8"),
        ("", "it is empty"),
        (CLEAN.replace("Oslo", ""), "column 'city' is empty in row 1"),
        (CLEAN.replace("NA,0", 'NA,"0'), "a quote in line 3 is not closed"),
        (CLEAN.replace("Oslo", '"Oslo').replace(",01,", ',"01",'), "a quote in line 2 is not"),
        (CLEAN.replace("Oslo,2", "Oslo,2,"), "line 2 does not have the same number"),
        (CLEAN + CLEAN, "line 5 repeats the header"),
        (CLEAN + "Total,44.5,x,3\n", "last row is a total"),
        (CLEAN.replace("id,", "age,"), "column 'age' could be any of"),
        ("\n \n", "no header and no rows"),
    ],
)
def test_a_fault_is_named_and_the_old_output_stays(score, text, message):
    Path("out.csv").write_text("old")
    error = score(text, "--batch 2", fails=True)
    assert error.startswith("onnxjit: in[1].csv: ") and message in error
    assert Path("out.csv").read_text() == "old" and len(os.listdir()) == 5


def test_a_matrix_takes_columns_in_order(score):
    want = '"y_0","y_1"\n-1,-2\n'
    assert score("1,2\n", "", "negate.onnx") == want
    assert score("b,c,a\n2,9,1\n", "--columns a,b", "negate.onnx") == want
    assert score("id,a,b\n#1,1,2\n", model="negate.onnx").endswith('\n"#1",-1,-2\n')
    assert score("a,b\n1,2\n", "--keep b --columns a,b", "negate.onnx").endswith('"2",-1,-2\n')
    assert score("a,b\n", "", "negate.onnx") == '"y_0","y_1"\n'
    assert "--header or --no-header" in score("0,1\n1,2\n", "", "negate.onnx", fails=True)
    assert score("0,1\n1,2\n", "--header", "negate.onnx") == want


@pytest.mark.parametrize(
    "text",
    [
        "1.5,2\n3,4\n",
        "\n1.5,2,\n3,4,\n",
        "a,a\n1.5,2\n3,4\n",
        "K,Na\n1.5,2\n3,4\n",
        "a,\n1.5,2\n3,4\n",
        ",a,b\nr7,1.5,2\nr9,3,4\n",
        ",0,1\n0,1.5,2\n1,3,4\n",
        ",,a,b\n0,0,1.5,2\n0,1,3,4\n",
        "Unnamed: 0,a,b\n0,1.5,2\n1,3,4\n",
        "Sales, by month, 2026\n\na;b\n1.5;2\n3;4\n",
        "Sales,\nMay,\n,\na,b\n1.5,2\n3,4\n",
        "By,Ann\nRows,2\n\na,b\n1.5,2\n3,4\n",
        '"a\nin kg",b\n1.5,2\n3,4\n',
    ],
)
def test_a_matrix_finds_its_rows_without_names(score, text):
    assert score(text, "", "negate.onnx") == '"y_0","y_1"\n-1.5,-2\n-3,-4\n'


@pytest.mark.parametrize(
    ("text", "options", "message"),
    [
        ("key,a\n7,1\n", "--keep key", "leaves out 'key'"),
        ("ID,a\n7,1\n", "", "'ID' would be scored as a feature"),
        (",a\n0,1\n", "", "leaves out 'column0'"),
        (",0\n0,1\n", "", "--header or --no-header"),
        ("?,1\n2,3\n", "", "--header or --no-header"),
        ("a,b\n?,?\n2,3\n", "", "holds '?' in row 1"),
        ("1\n2,3\n4,5\n", "", "takes 2 columns"),
        ("x,\ny,1\nz,2\n", "", "pass --skip 1"),
    ],
)
def test_a_matrix_takes_no_doubtful_cell(score, text, options, message):
    assert message in score(text, options, "negate.onnx", fails=True)


def test_a_matrix_of_any_width_leaves_out_what_is_kept(score):
    onnx.save(parse("(float[N, K] x) => (y) { y = Neg(x) }"), "m.onnx")
    assert score(",key,a\n0,7,1\n", "--keep key", "m.onnx") == '"key","y"\n"7",-1\n'


@pytest.mark.parametrize(
    ("text", "options"),
    [
        ("x\n1.5\n\n3\n", ""),
        ('x\n1.5\n""\n3\n\n\n', ""),
        ("Prices; net\nx\n1.5\n  \n\n3\n", ""),
        ("Prices\n\nprice\n1.5\n\n3\n", ""),
        ("1.5\n\n3", ""),
        ("x,\n1.5,\n,\n3,\n", ""),
        (",price\n0,1.5\n1,\n2,3\n", ""),
        ("price\n1,5\n\n3,0\n", "--decimal ,"),
    ],
)
def test_a_gap_in_a_lone_column_keeps_its_row(score, text, options):
    assert score(text, options, "lone.onnx").split() == ['"y"', "-1.5", "nan", "-3"]


def test_the_ends_of_a_lone_column(score):
    assert score('""\n1\n""\n', "", "lone.onnx").split() == ['"y"', "nan", "-1", "nan"]
    assert "--header or --no-header" in score("0\n1.5\n", "", "lone.onnx", fails=True)
    assert "no column is left" in score("key\n7\n", "--keep key", "lone.onnx", fails=True)
    assert score("x\n7\n", "--keep x", "lone.onnx").split() == ['"x","y"', '"7",-7']


def test_only_double_quotes_quote_however_late(score):
    notes = ["'twas", "ok", "goin'", *["x"] * 20_000, 'a, "",\r\n"b"', "", '5" nail']
    cells = [*notes[:-3], '"a, """",\r\n""b"""', '""', notes[-1]]
    score("id,age,city,kids\n" + "".join(f"{cell},1,{cell},1\n" for cell in cells))
    scored = pd.read_csv("out.csv", keep_default_na=False)
    assert scored.id.tolist() == scored.place.tolist() == notes


@pytest.mark.parametrize(
    ("keys", "cells", "options", "want"),
    [
        (["Oslo", "Malmö"], [" Oslo ", "Malmo\u0308"], "", [0, 1]),
        (["Oslo", "Oslo "], [" Oslo", "Oslo "], "", [0, 1]),
        (["Oslo", " Oslo", " Lima"], ["Oslo", " Oslo", "Lima"], "", [0, 1, 2]),
        (["Oslo", " Oslo"], [" Oslo"], "--trim", [0]),
        (["Oslo"], [" Oslo"], "--no-trim", [-1]),
    ],
)
def test_text_is_spelled_as_the_model_has_it(score, keys, cells, options, want):
    node = ml_node("LabelEncoder", keys_strings=keys, values_int64s=range(len(keys)))
    onnx.save(chain([node], np.array([["a"]], object), node.output), "m.onnx")
    text = "id,X\n" + "".join(f"1,{cell}\n" for cell in cells)
    assert list(map(int, score(text, options, "m.onnx").split()[1:])) == want
    assert "--header or --no-header" in score("Oslo\nOslo\n", "", "m.onnx", fails=True)


def test_rows_are_counted(cli):
    Path("in.csv.gz").write_bytes(gzip.compress(b"Title\na,b\n1,2\n,\n\n \n3,4\n"))
    summary = cli("run negate.onnx in.csv.gz -o out.csv")
    assert summary == "Scored 2 rows; skipped 3 empty rows and 1 leading line.\n"


@pytest.mark.parametrize("kind", ["csv", "parquet", "npy"])
def test_a_pipe(cli, monkeypatch, kind):
    frame, file = pd.DataFrame({"a": [1.0], "b": [2.0]}), io.BytesIO()
    np.save(file, frame) if kind == "npy" else getattr(frame, f"to_{kind}")(file)
    reading, writing = os.pipe()
    os.write(writing, file.getvalue())
    os.close(writing)
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(file.getvalue())))
    for name in f"/dev/fd/{reading}", "-":
        cli(f"run negate.onnx {name} -o out.csv")
        assert Path("out.csv").read_text() == '"y_0","y_1"\n-1,-2\n'
    os.close(reading)


def test_an_output_keeps_its_mode_and_its_link(score):
    os.mkdir("private")
    (target := Path("private/scores.csv")).touch(0o600)
    Path("out.csv").symlink_to(target)
    score(CLEAN)
    assert Path("out.csv").is_symlink() and target.read_text() == SCORED
    assert target.stat().st_mode & 0o777 == 0o600 and os.listdir("private") == [target.name]


def test_an_output_that_is_a_pipe_stays_one(cli):
    os.mkfifo("out.csv")
    Path("in.csv").write_text(CLEAN)
    with open(os.open("out.csv", os.O_RDONLY | os.O_NONBLOCK)) as pipe:
        cli("run people.onnx in.csv -o out.csv --keep id")
        assert pipe.read() == SCORED


@pytest.mark.parametrize("number", [signal.SIGHUP, signal.SIGTERM])
def test_a_signal_leaves_no_temporary_file(score, monkeypatch, number):
    def interrupt(*_):
        assert callable(signal.getsignal(number)) and list(Path().glob(".onnxjit-*"))
        signal.raise_signal(number)

    monkeypatch.setattr(os, "fsync", interrupt)
    previous = signal.signal(number, signal.SIG_DFL)
    with pytest.raises(SystemExit, match=str(128 + number)):
        score(CLEAN)
    assert sorted(os.listdir()) == ["in[1].csv", "lone.onnx", "negate.onnx", "people.onnx"]
    monkeypatch.setattr(os, "fsync", lambda _: signal.raise_signal(number))
    signal.signal(number, signal.SIG_IGN)  # as under nohup
    assert score(CLEAN) == SCORED
    signal.signal(number, previous)


@pytest.mark.parametrize("shape", ["[N]", "[]"])  # without a rank, all is compiled by a call
def test_a_batch_allows_for_values_within_the_model(cli, shape):
    model = parse(
        f"""(int64{shape} x) => (y) {{
            hot = OneHot(x, depth, marks) sums = CumSum(hot, axis)
            y = ReduceSum<keepdims = 0>(sums, axes) }}""",
        depth=10_000,
        marks=np.float32([0, 1]),
        axis=-1,
        axes=[-1],
    )
    onnx.save(model, "m.onnx")
    np.save("in.npy", x := np.arange(10_000))
    np.save("few.npy", x[:5])
    cli("run m.onnx few.npy -o out.npy")  # so that no compile is traced
    tracemalloc.start()
    cli("run m.onnx in.npy -o out.npy")
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    np.testing.assert_array_equal(np.load("out.npy"), 10_000 - x)
    assert peak < 100e6  # all the rows at once take 800 MB


def test_text_stays_text_in_a_spreadsheet(cli, score):
    scored = score("=id,age,city,kids\n-1,1,=1+1,1\n@a,1,-b,1\n", "--keep =id")
    assert scored == '"\'=id","total","place"\n"-1",2,"\'=1+1"\n"\'@a",2,"\'-b"\n'
    cli("run people.onnx in[1].csv -o out.parquet")
    assert pd.read_parquet("out.parquet").place.tolist() == ["=1+1", "-b"]


def test_parquet_and_class_names(cli):
    nodes = [ml_node("ZipMap", outputs=["p"], classlabels_strings=["no", "yes"])]
    onnx.save(chain(nodes, normal(1, 2), ["p"]), "m.onnx")
    frame = pd.DataFrame(normal(1000, 2), columns=["p_no", "p_yes"]).assign(id=range(1000))
    frame.to_parquet("in.parquet")
    cli("run m.onnx in.parquet -o out.parquet --keep id --batch 300")
    pd.testing.assert_frame_equal(pd.read_parquet("out.parquet"), frame[["id", "p_no", "p_yes"]])


@pytest.mark.parametrize("batch", ["N", "1"])
@pytest.mark.parametrize("shape", [(25, 2), (2,)])
def test_arrays(cli, batch, shape):
    onnx.save(parse(f"(float[{batch}, 2] x) => (y) {{ y = Neg(x) }}"), "m.onnx")
    np.save("in.npy", x := np.asfortranarray(normal(*shape, dtype=np.float64)))
    cli("run m.onnx in.npy -o out.npy" + " --batch 7" * (batch == "N"))
    np.testing.assert_array_equal(np.load("out.npy"), np.float32(-x).reshape(-1, 2), strict=True)


def test_packages(cli, score):
    package("p.zip", NEGATE, ["a", "b"], function="classification")
    assert score("x,y\n2,1\n", "--top 2", "p.zip").split() == [
        '"label_1","probability_1","label_2","probability_2"',
        '"b",-1,"a",-2',
    ]
    model = parse("(float[N, 1, 1, 3] x) => (y) { y = Flatten(x) }")
    fields = {"inputTensorDimNames": ["batch", "height", "width", "channel"], "channel": 3}
    package("p.zip", model, list("rgb"), function="classification", height=1, width=1, **fields)
    os.mkdir("photos")
    Image.new("RGB", (5, 5), (1, 9, 2)).save("photos/leaf.png")
    cli("run p.zip photos -o out.csv")
    assert Path("out.csv").read_text().split() == [
        '"file","label","probability"',
        '"leaf.png","g",9',
    ]


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("lost.onnx in.csv -o out.csv", "No such file"),
        ("people.onnx lost.csv -o out.csv", "No such file"),
        ("people.onnx in.csv -o out.xlsx", "must end in one of"),
        ("people.onnx in.csv -o lost/out.csv", "folder lost does not exist"),
        ("people.onnx in.csv -o in.csv", "would replace the input"),
        ("people.onnx in.csv -o out.npy", "one array of numbers"),
        ("people.onnx in.csv -o out.csv --keep name", "column 'name' is missing"),
        ("people.onnx in.parquet -o out.csv", "in.parquet: "),
        ("negate.onnx in.npy -o out.csv", "cannot be read as an array"),
        ("sum.onnx in.csv -o out.csv", "no result for each row"),
    ],
)
def test_errors(cli, command, message):
    onnx.save(parse("(float[N, 1] age) => (y) { y = ReduceSum(age) }"), "sum.onnx")
    for name in "in.csv", "in.parquet", "in.npy":
        Path(name).write_text(CLEAN)
    assert message in cli(f"run {command}", fails=True)
    assert not list(Path().glob("out.*"))


def test_a_missing_extra_is_named(cli, monkeypatch):
    monkeypatch.setitem(sys.modules, "tqdm", None)
    assert "onnxjit[cli]" in cli("run people.onnx in.csv -o out.csv", fails=True)
