import datetime
import decimal
import uuid
from pathlib import Path

import numpy as np
import onnx
import pandas as pd
import pyarrow as pa
import pytest
from pyarrow import parquet

from tests.support.models import parse

KINDS = {
    "zoned": pa.array([1_700_000_000_123_456_789, None], pa.timestamp("ns", "Asia/Tokyo")),
    "naive": pa.array([1, 2], pa.timestamp("ms")),
    "span": pa.array([1, 2], pa.duration("ns")),
    "clock": pa.array([1, 2], pa.time64("ns")),
    "day": pa.array([datetime.date(2026, 1, 2), None]),
    "grade": pa.DictionaryArray.from_arrays(pa.array([2, 0], pa.int8()), list("cba"), ordered=True),
    "money": pa.array([decimal.Decimal("-1.10"), None], pa.decimal128(9, 2)),
    "vast": pa.array([decimal.Decimal(10**45 + 1), None], pa.decimal256(50, 0)),
    "half": pa.array(np.float16([1, 2])),
    "count": pa.array([2**64 - 1, None], pa.uint64()),
    "large": pa.array(["a", None], pa.large_string()),
    "hash": pa.array([b"\xff\x00", None], pa.binary(2)),
    "key": pa.array([uuid.UUID(int=7).bytes, None], pa.uuid()),
    "nothing": pa.nulls(2),
    "tags": pa.array([["a"], None], pa.list_(pa.dictionary(pa.int32(), pa.string()))),
    "pair": pa.array([[1, 2], [3, 4]], pa.list_(pa.int8(), 2)),
    "record": pa.array([{"a": 1, "b": [0.5]}, None]),
    "record.a": pa.array([[("a", 1)], []], pa.map_(pa.string(), pa.int16())),
}


@pytest.fixture(autouse=True)
def models(cli):
    onnx.save(parse("(float[N, 1] x) => (y) { y = Neg(x) }"), "lone.onnx")
    onnx.save(parse("(float[N, 2] x) => (y) { y = Neg(x) }"), "pair.onnx")


def save(path, **columns):
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    parquet.write_table(pa.table(columns), path, row_group_size=1)


@pytest.mark.parametrize("options", ["", "--batch 1"])
def test_kept_columns_keep_their_types(cli, options):
    save("in.parquet", x=[1.0, 2.0], **KINDS)
    cli(f"run lone.onnx in.parquet -o out.parquet --keep {','.join(KINDS)} {options}")
    given, kept = (parquet.read_table(f"{x}.parquet", columns=[*KINDS]) for x in ("in", "out"))
    assert kept.schema == given.schema and kept.schema.field("zoned").type == KINDS["zoned"].type
    for name in KINDS:
        assert kept[name].to_pylist() == given[name].to_pylist(), name


def test_pandas_finds_its_types_again_and_its_index_is_no_feature(cli):
    kept = {"n": pd.array([2**60 + 1, None], "Int64"), "month": pd.period_range("2026", None, 2)}
    frame = pd.DataFrame({"y": pd.array([1, 2], "Int64"), **kept}, pd.Index([7, 9], name="shop"))
    frame.to_parquet("in.parquet")
    cli("run lone.onnx in.parquet -o out.parquet --keep n,month")
    want = pd.DataFrame({**kept, "y": np.float32([-1, -2])})
    pd.testing.assert_frame_equal(pd.read_parquet("out.parquet"), want, check_column_type=False)
    assert "'shop'" in cli("run pair.onnx in.parquet -o out.csv --keep n,month", fails=True)


def test_no_form_of_text_becomes_a_formula(cli):
    kinds = pa.binary(), pa.large_binary(), pa.binary(4), pa.large_string(), pa.json_()
    columns = {f"c{n}": pa.array(["=1+1"]).cast(kind) for n, kind in enumerate(kinds)}
    columns |= {f"d{n}": pa.array(["=1+1"], kinds[n]).dictionary_encode() for n in (0, 3)}
    save("in.parquet", x=[1.0], **columns)
    cli(f"run lone.onnx in.parquet -o out.csv --keep {','.join(columns)}")
    assert pd.read_csv("out.csv").iloc[0].tolist() == ["'=1+1"] * len(columns) + [-1]


def test_other_types_in_a_csv(cli):
    save("in.parquet", x=[1.0, 2.0], **KINDS)
    cli("run lone.onnx in.parquet -o out.csv --keep money,key,day,nothing")
    line = Path("out.csv").read_text().split()[1]
    assert line == f'-1.10,"{uuid.UUID(int=7)}",2026-01-02,,-1'
    for name in "hash", "record":
        error = cli(f"run lone.onnx in.parquet -o out.csv --keep {name}", fails=True)
        assert f"column {name!r}" in error and ".parquet" in error


def test_parts_are_read_in_natural_order_without_markers(cli):
    for number in range(12):
        save(f"parts/part.{number}.parquet", x=[number if number % 2 else number + 0.5])
    save("parts/part.12", x=pa.nulls(1))
    for name in "_metadata", ".part.1.parquet", "_temporary/part.0.parquet":
        save(f"parts/{name}", x=[99])
    Path("parts/README").write_text("Sales")
    onnx.save(parse("(float[13, 1] x) => (y) { y = Neg(x) }"), "fixed.onnx")
    for model in "lone", "fixed":
        assert cli(f"run {model}.onnx parts -o out.npy") == "Scored 13 rows.\n"
        want = [-n if n % 2 else -n - 0.5 for n in range(12)]
        np.testing.assert_array_equal(np.load("out.npy").ravel(), [*want, np.nan])


def test_partitions_are_columns_but_features_only_by_name(cli):
    save("parts/x=10/zip=007/a.parquet", a=[1.0])
    save("parts/x=2/zip=a%2Fb/a.parquet", a=[2.0])
    save("parts/x=__HIVE_DEFAULT_PARTITION__/zip=1/a.parquet", a=[3.0])
    cli("run lone.onnx parts -o out.csv --keep x,zip")
    assert Path("out.csv").read_text().split()[1:] == ['2,"a/b",-2', '10,"007",-10', ',"1",nan']
    assert "leaves out 'x', 'zip'" in cli("run pair.onnx parts -o out.csv", fails=True)
    cli("run pair.onnx parts -o out.csv --columns x,a")
    assert Path("out.csv").read_text().split()[1] == "-2,-2"


def test_a_faulty_folder(cli):
    def error(output="out.csv"):
        return cli(f"run lone.onnx parts -o {output}", fails=True)

    Path("parts").mkdir()
    assert "no Parquet files" in error()
    save("parts/a.parquet", x=[1.0])
    assert "one of the input's parts" in error("parts/out.parquet")
    save("parts/b.parquet", other=[1.0])
    assert "b.parquet lacks column 'x'" in error()
    Path("parts/b.parquet").write_bytes(b"")
    assert "b.parquet: " in error()
    Path("parts/_delta_log").mkdir()
    assert "deleted rows" in error()
