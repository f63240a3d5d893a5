import os
import sys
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
        ("People,,,\n" + CLEAN, "pass --skip"),
        (CLEAN.replace("NA,0", "NA"), "same number of cells"),
        (CLEAN.replace("01,1", "01,1,9"), "same number of cells"),
        (CLEAN.replace("Oslo", "Tromsø").encode("cp1252"), "not utf-8"),
        ("", "it is empty"),
        (CLEAN.replace("NA", " NA"), "holds ' NA' in row 2. Pass --trim"),
    ],
)
def test_a_fault_is_named_and_the_old_output_stays(score, text, message):
    Path("out.csv").write_text("old")
    error = score(text, "--batch 2", fails=True)
    assert error.startswith("onnxjit: in[1].csv: ") and message in error
    assert Path("out.csv").read_text() == "old" and len(os.listdir()) == 4


def test_a_matrix_takes_columns_in_order(score):
    want = '"y_0","y_1"\n-1,-2\n'
    assert score("1,2\n", "", "negate.onnx") == want
    assert score("b,c,a\n2,9,1\n", "--columns a,b", "negate.onnx") == want
    assert score("id,a,b\n#1,1,2\n", model="negate.onnx").endswith('\n"#1",-1,-2\n')
    assert score("a,b\n1,2\n", "--keep b", "negate.onnx").endswith('\n"2",-1,-2\n')
    assert score("a,b\n", "", "negate.onnx") == '"y_0","y_1"\n'
    assert "--header or --no-header" in score("0,1\n1,2\n", "", "negate.onnx", fails=True)
    assert score("0,1\n1,2\n", "--header", "negate.onnx") == want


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
