"""Untidy rows to train on, and ways to hold an imported model to its library."""

import numpy as np
import pandas as pd

import onnxjit
from onnxjit import importers, tables
from onnxjit.estimators import examples
from onnxjit.frontend.entry import input_ports
from onnxjit.frontend.load import load
from onnxjit.importers.model import write
from onnxjit.runtime import binding
from onnxjit.support.schema import Schema
from tests.support.models import as_list, peer

NUMBERS, COMPLETE, MILD = ["price", "time", "gain", "count"], ["price", "time", "count"], [*"uvw"]


def orders(rows, seed=0):
    """Rows and a value for each. With a seed, there are new towns and gaps where none were."""
    rng = np.random.default_rng(seed)
    towns = [f"town {number}" for number in range(12 + 2 * bool(seed))]
    table = pd.DataFrame(
        {
            "price": 2e6 + rng.integers(0, 200, rows) / 100,  # which float32 cannot hold
            "time": 1.8e9 + rng.integers(0, 500, rows),
            "gain": np.where(rng.random(rows) < 0.2, np.nan, rng.standard_normal(rows)),
            "count": rng.poisson(1, rows) * 1.0,
            "town": pd.Categorical(rng.choice(towns, rows), rng.permutation(towns)),
            "shop": pd.Categorical(rng.choice([7, 300, 41], rows)),
            "note": pd.Series(rng.choice(["new", "old", None], rows), dtype="str"),
            "flag": rng.random(rows) < 0.4,
            **{name: rng.uniform(0.1, 3, rows) for name in MILD},
        }
    )
    y = np.sin(4 * (table.price - 2e6)) + np.cos(table.time / 30) + table.gain.fillna(2) + table.u
    y += (table["count"] == 0) + table.town.astype(str).str[-1].astype(int) % 3 + (table.shop == 41)
    return table, y.to_numpy(float)


def in_classes(y, count):
    return y.argsort().argsort() * count // len(y)


def compiled(estimator, rows, example=None):
    return as_list(onnxjit.from_estimator(estimator, example)(rows))


def on_peer(estimator, rows, example=None):
    """The import's outputs on onnxruntime, which is quicker than compiling it."""
    model = importers.from_fitted(estimator)
    proto = write(model, examples.describe(examples.checked(example), model)).proto
    loaded = load(proto)
    ports = input_ports(loaded, {})
    arrays = tables.read(tables.Columns(ports, Schema.read(loaded.metadata.metadata_props)), rows)
    return peer(proto, *(arrays or [binding.convert(ports[0], rows)]))


def assert_agrees(estimator, rows, outputs, tolerance=1e-9):
    method = estimator.predict if hasattr(estimator, "predict") else estimator.transform
    pairs = [(outputs[0], method(rows))]
    if hasattr(estimator, "predict_proba"):
        pairs.append((outputs[1], estimator.predict_proba(rows)))
    for got, want in pairs:
        want = want.toarray() if hasattr(want, "toarray") else np.asarray(want)
        got = np.reshape(got, want.shape)
        if want.dtype.kind == "f":
            np.testing.assert_allclose(got, want, tolerance, tolerance * np.nanmean(abs(want)))
        else:
            assert got.tolist() == want.tolist()
            assert (
                got.dtype == want.dtype or want.dtype.kind in "OU" or hasattr(estimator, "labels_")
            )
