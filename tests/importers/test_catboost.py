"""CatBoost's importer against the library, on every row.

Drawn models run in the IR's evaluator, since each would compile kernels of its own.
"""

import functools
import json
import pickle
import re

import catboost
import numpy as np
import pandas as pd
import pytest
from clickhouse_cityhash.cityhash import CityHash64
from hypothesis import given
from hypothesis import strategies as st
from sklearn.compose import make_column_transformer
from sklearn.ensemble import VotingClassifier
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler

import onnxjit
from onnxjit import importers
from onnxjit.importers.catboost import cbm
from onnxjit.importers.catboost.aliases import aliases
from onnxjit.importers.catboost.file import Statistic
from onnxjit.importers.model import write
from onnxjit.ir.graph import symbols
from tests.support.effort import examples
from tests.support.models import lowered, peer

Classifier, Regressor = catboost.CatBoostClassifier, catboost.CatBoostRegressor
QUIET = {"iterations": 8, "depth": 3, "thread_count": 1, "logging_level": "Silent"}
QUIET |= {"allow_writing_files": False}
NUMBERS, CATEGORIES = ["time", "gappy", "whole", "constant"], ["city", "shop", "plan", "flag"]
EVERY = [name for pair in zip(NUMBERS, CATEGORIES, strict=True) for name in pair]
# Lengths on both sides of each that CityHash treats apart.
CITIES = ["", *("é" + "abcdefg" * n + "x" * (n % 3) for n in range(22)), "a", "bc", "city", "\0a"]


def people(count, seed, is_new=False):
    """New ones have unseen categories, infinities, and gaps where training had none."""
    rng = np.random.default_rng([seed, is_new])
    odd = [np.nan, np.inf, -np.inf, -0.0] * is_new
    frame = pd.DataFrame(
        {
            "time": 1.7e9 + rng.integers(0, 3000, count),
            "city": rng.choice(np.array(CITIES + ["new"] * is_new, object), count),
            "gappy": np.where(rng.random(count) < 0.2, np.nan, rng.standard_normal(count)),
            "shop": rng.integers(-3, 5 + is_new, count),
            "whole": rng.choice([*range(9), *odd], count).astype(float),
            "plan": rng.choice(["free", "team", "pro"] + ["new"] * is_new, count),
            "constant": 1.0,
            "flag": rng.random(count) < 0.5,
        }
    )
    y = (frame.city.map(len) % 3 + frame.shop % 2) * np.where(frame.gappy.fillna(1) > 0, 1, -1)
    y += (frame.plan == "pro") * (frame.flag + frame.shop % 3) + (frame.whole > 3)
    return frame, (y + np.sin(frame.time / 500) + rng.random(count)).to_numpy(float)


def ranked(y, count):
    return y.argsort().argsort() * count // len(y)


def fit(kind, target=lambda y: y, columns=NUMBERS, seed=0, **options):
    frame, y = people(400, seed)
    categories = [name for name in columns if name in CATEGORIES]
    return kind(**QUIET | options, cat_features=categories).fit(frame[columns], target(y))


def new_rows(model, seed=0):
    return people(600, seed, is_new=True)[0][model.feature_names_]


def evaluated(proto, rows):
    def as_input(name):
        if name not in CATEGORIES:
            return rows[[name]].to_numpy(np.float32)
        return np.array([[x if isinstance(x, str) else str(int(x))] for x in rows[name]], object)

    graph = lowered(proto)
    inputs = map(as_input, rows) if len(graph.inputs) > 1 else [rows.to_numpy(np.float32)]
    return graph.evaluate(dict.fromkeys(symbols(*graph.inputs), len(rows)), *inputs)


def assert_agrees(outputs, model, rows):
    outputs, want = outputs if isinstance(outputs, list | tuple) else [outputs], model.predict(rows)
    if isinstance(model, Classifier):
        label, want = want, model.predict_proba(rows)
        assert outputs[0].dtype == label.dtype
        np.testing.assert_array_equal(outputs[0], label[:, 0] if label.shape[1:] == (1,) else label)
    np.testing.assert_allclose(outputs[-1], want.reshape(len(rows), -1), rtol=1e-9, atol=1e-12)


def saved(model, folder, format="cbm"):
    model.save_model(folder / "model", format=format)
    return (folder / "model").read_bytes()


def check(model, rows=None):
    rows = new_rows(model) if rows is None else rows
    assert_agrees(evaluated(write(importers.from_fitted(model)).proto, rows), model, rows)
    assert_agrees(evaluated(importers.from_file(model._serialize_model()), rows), model, rows)


@functools.cache
def with_categories():
    """Its keys have every kind of part."""
    options = {"iterations": 60, "depth": 5, "nan_mode": "Max", "one_hot_max_size": 3}
    options |= {"max_ctr_complexity": 4, "model_size_reg": 0}
    model = fit(Classifier, lambda y: ranked(y, 3), EVERY, **options)
    projections = [own.counts.projection for own in cbm.read(model._serialize_model()).counters]
    assert all(any(kind) for kind in zip(*projections, strict=True))
    return model, onnxjit.from_estimator(model)


TREES = st.fixed_dictionaries(
    {
        "grow_policy": st.sampled_from(["SymmetricTree", "Depthwise", "Lossguide"]),
        "nan_mode": st.sampled_from(["Min", "Max"]),
        "depth": st.integers(1, 7),
        "border_count": st.sampled_from([3, 254, 600]),
        "ignored_features": st.sampled_from([None, [0], [1]]),
    }
)
TASKS = st.sampled_from(
    [
        (Regressor, abs, {}),
        (Classifier, lambda y: ranked(y, 2), {}),
        (Classifier, lambda y: ranked(y, 4), {}),
        (Regressor, lambda y: np.c_[y, y % 1], {"loss_function": "MultiRMSE"}),
    ]
)
COUNTERS = [
    "Borders:TargetBorderCount=3:Prior=0.3",
    "Borders:CtrBorderCount=200",
    "Buckets:TargetBorderCount=2",
    "BinarizedTargetMeanValue:TargetBorderCount=5",
    "Counter:Prior=0.1:CtrBorderCount=99",
]


@examples(20)
@given(seed=st.integers(0, 99), task=TASKS, trees=TREES)
def test_numbers(seed, task, trees):
    kind, target, options = task
    model = fit(kind, target, NUMBERS, seed, **options, **trees)
    rows = new_rows(model, seed)
    for place, borders in model.get_borders().items():  # at them, and just above
        if borders:
            at = np.resize(np.float32(borders), 50)
            with np.errstate(over="ignore"):
                rows.iloc[100 * place : 100 * place + 100, place] = [*at, *np.nextafter(at, np.inf)]
    check(model, rows)


@examples(40)
@given(
    seed=st.integers(0, 99),
    task=TASKS,
    trees=TREES,
    columns=st.sampled_from([EVERY, CATEGORIES, ["shop", "gappy", "city"]]),
    counters=st.lists(st.sampled_from(COUNTERS), min_size=1, max_size=3, unique=True),
    one_hots=st.sampled_from([0, 2, 3, 10, 255]),
    most_keys=st.sampled_from([None, 5]),
)
def test_categories(seed, task, trees, columns, counters, one_hots, most_keys):
    kind, target, options = task
    if kind is Classifier:  # whose classes are not cut from its target
        counters = [re.sub(r":TargetBorderCount=\d", "", counter) for counter in counters]
    options = options | trees | {"simple_ctr": counters, "combinations_ctr": counters}
    options |= {"one_hot_max_size": one_hots, "ctr_leaf_count_limit": most_keys}
    model = fit(kind, target, columns, seed, iterations=15, max_ctr_complexity=4, **options)
    check(model, new_rows(model, seed))


@pytest.mark.parametrize(
    ("trained", "renamed"),
    [
        ("BinarizedTargetMeanValue", Statistic.FLOAT_TARGET_MEAN),
        ("Counter", Statistic.FEATURE_FREQUENCY),
    ],
)
def test_counters_that_only_a_gpu_trains(trained, renamed, monkeypatch):
    """A file gets them by a change of the byte that names a counter with the same layout."""
    options = {"simple_ctr": [trained], "combinations_ctr": [trained]}
    contents = bytearray(fit(Regressor, columns=["city", "shop"], **options)._serialize_model())

    def rename(base, places):
        base._buffer.contents[base._table.Pos + base._offset(cbm.Base.STATISTIC)] = renamed
        return identity(base, places)

    identity = cbm._identity
    with monkeypatch.context() as patch:
        patch.setattr(cbm, "_identity", rename)
        cbm.read(contents)
    assert {own.counts.statistic for own in cbm.read(contents).counters} == {renamed}
    check(Regressor().load_model(blob=bytes(contents)))


class Squares:
    curvature = -1.0  # CatBoost spends seconds compiling a method that does not use `self`

    def calc_ders_range(self, margins, targets, weights):
        return [(targets[row] - margins[row], self.curvature) for row in range(len(margins))]


def intervals(y):
    return np.c_[abs(y) + 1, np.where(y > 2, -1, abs(y) + 2)]


def labels(y):
    return np.c_[y > 0, y > 2, y % 1 > 0.5].astype(int)


@pytest.mark.parametrize(
    ("kind", "loss", "target"),
    [
        (Regressor, "Poisson", abs),
        (Regressor, "Tweedie:variance_power=1.4", abs),
        (Regressor, "LogLinQuantile", abs),
        (Regressor, "RMSEWithUncertainty", abs),
        (Regressor, "MultiQuantile:alpha=0.1,0.5,0.9", abs),
        (Regressor, "MultiRMSEWithMissingValues", lambda y: np.c_[y, np.where(y > 1, np.nan, y)]),
        (Regressor, "SurvivalAft", intervals),
        (Regressor, "Cox", lambda y: y),
        (Classifier, "CrossEntropy", lambda y: y % 1),
        (Classifier, "Focal:focal_alpha=0.3;focal_gamma=2", lambda y: y > 1),
        (Classifier, "MultiClass", lambda y: y > 1),
        (Classifier, "MultiClassOneVsAll", lambda y: ranked(y, 3)),
        (Classifier, "MultiLogloss", labels),
        (Classifier, "MultiCrossEntropy", lambda y: labels(y) * 0.9),
    ],
)
def test_losses(kind, loss, target):
    check(fit(kind, target, loss_function=loss))


@pytest.mark.filterwarnings("ignore")
def test_custom_losses():
    check(fit(Regressor, loss_function=Squares(), eval_metric="RMSE"))
    options = {"loss_function": Squares(), "eval_metric": "Logloss"}
    check(fit(Classifier, lambda y: ranked(y, 2) * 3, **options))


@pytest.mark.parametrize("loss", ["YetiRank", "PairLogit", "QueryRMSE"])
def test_rankers(loss):
    frame, y = people(400, 0)
    model = catboost.CatBoostRanker(**QUIET, loss_function=loss)
    check(model.fit(frame[NUMBERS], ranked(y, 2), group_id=np.arange(400) // 10))


@pytest.mark.parametrize(
    ("classes", "options"),
    [
        ([False, True], {}),
        ([0.0, 0.1, 2.5], {}),
        ([-7, 2**20], {}),
        (["nö", "yes", "maybe"], {}),
        (["1", "0"], {"class_names": ["1", "0"]}),
        ([0, 1, 2], {"class_names": [2, 7, 0, 1], "loss_function": "MultiClass"}),
        ([0, 2, 4], {"classes_count": 6}),
        ([1, 4], {"classes_count": 6, "loss_function": "MultiClassOneVsAll"}),
        ([0.2, 0.4, 0.6], {"target_border": 0.5}),
    ],
)
def test_labels_keep_their_type_and_order(classes, options):
    check(fit(Classifier, lambda y: np.array(classes)[ranked(y, len(classes))], **options))


@pytest.mark.parametrize(
    ("loss", "target"), [("Logloss", lambda y: y > 1), ("MultiLogloss", labels)]
)
@pytest.mark.parametrize("threshold", [0.001, 0.6])
def test_scale_bias_and_threshold(loss, target, threshold):
    model = fit(Classifier, target, loss_function=loss)
    model.set_scale_and_bias(-1.5, 0.25 if loss == "Logloss" else [0.5, -1, 2])
    model.set_probability_threshold(threshold)
    check(model)


def test_models_changed_after_training():
    columns = ["city", "whole", "plan"]
    parts = [fit(Regressor, columns=columns, seed=seed) for seed in range(2)]
    check(catboost.sum_models(parts, [0.25, 2]))
    parts[0].shrink(5, 2)
    check(parts[0])
    model = fit(Regressor, columns=["time", "constant", "whole"])
    rows = new_rows(model)
    model.drop_unused_features()
    proto = importers.from_file(model._serialize_model())
    assert_agrees(evaluated(proto, rows[["time", "whole"]]), model, rows.to_numpy())


@pytest.mark.parametrize("policy", ["SymmetricTree", "Lossguide"])
def test_json(policy, tmp_path):
    options = {"grow_policy": policy, "nan_mode": "Max", "one_hot_max_size": 99}
    model = fit(Classifier, lambda y: ranked(y, 3) * 2, EVERY, **options)
    rows = new_rows(model)
    assert_agrees(evaluated(onnxjit.to_onnx(saved(model, tmp_path, "json")), rows), model, rows)


def test_numbers_keep_their_names_and_run_on_onnxruntime(tmp_path):
    frame, y = people(400, 0)
    model = catboost.CatBoost(QUIET | {"loss_function": "MultiClass"})
    model.fit(frame[NUMBERS].to_numpy(), ranked(y, 3))
    function, x = onnxjit.from_estimator(model), people(99, 0, True)[0][NUMBERS].to_numpy("f4")
    assert [(port.name, port.shape) for port in function.inputs + function.outputs] == [
        ("features", ("N", 4)),
        ("label", ("N",)),
        ("probabilities", ("N", 3)),
    ]
    wrapper = Classifier().load_model(blob=saved(model, tmp_path))
    assert_agrees(peer(onnxjit.to_onnx(tmp_path / "model"), x), wrapper, x)
    model = fit(Regressor, abs, loss_function="Poisson", nan_mode="Max", grow_policy="Depthwise")
    proto = onnxjit.to_onnx(saved(model, tmp_path))
    assert [port.name for port in proto.graph.output] == ["predictions"]
    assert_agrees(peer(proto, x), model, x)


def test_compiled_categories_in_every_form():
    model, function = with_categories()
    rows = new_rows(model)
    for count in 600, 129, 17, 1:
        assert_agrees(function(rows[:count]), model, rows[:count])
    coded = rows.astype(dict.fromkeys(CATEGORIES, "category"))
    forms = coded, rows.to_numpy(object), rows.to_numpy(object).tolist(), rows.to_dict("records")
    for table in *forms, rows.astype({"shop": str}):
        assert_agrees(function(table), model, rows)
    assert_agrees(function(rows.iloc[3].to_dict()), model, rows[3:4])
    assert_agrees(pickle.loads(pickle.dumps(function))(rows), model, rows)
    assert function(rows[:0]).probabilities.shape == (0, 3)


@pytest.mark.parametrize("cell", [None, np.nan, 1.0, 2.5, "\ud800"])
@pytest.mark.parametrize("column", ["city", "shop"])
def test_rows_that_the_library_refuses(column, cell):
    model, function = with_categories()
    rows = new_rows(model)[:20].astype({column: object})
    rows.loc[7, column] = cell
    with pytest.raises((catboost.CatBoostError, SystemError, TypeError, UnicodeError)):
        model.predict(rows)
    for table in rows, rows.iloc[7].to_dict():
        with pytest.raises(onnxjit.InputError, match=f"column '{column}'"):
            function(table)


def test_probes_reach_seen_categories(monkeypatch):
    def hashes(texts):
        return np.array(list(map(CityHash64, texts)), np.uint64).astype(np.int32).tolist()

    def misread(table, places):
        identity, counts = read(table, places)
        return identity, counts._replace(rows=counts.rows[::-1])

    assert hashes(aliases(hashes(CITIES))) == hashes(CITIES)
    read, (model, _) = cbm._counts, with_categories()
    monkeypatch.setattr(cbm, "_counts", misread)
    with pytest.raises(onnxjit.UnsupportedError, match="differs from it"):
        onnxjit.from_estimator(model)


class WithCategories(Classifier):
    """scikit-learn cannot clone a model that has `cat_features` among its options."""

    def fit(self, x, y):
        return super().fit(x, y, cat_features=[1, 2])


def test_as_a_step_of_scikit_learn():
    columns, (frame, y) = ["city", "time", "plan"], people(400, 0)
    frame = frame[columns].assign(plan=frame.plan.where(frame.plan != "team"))
    filled = SimpleImputer(strategy="constant", fill_value="none")
    table = make_column_transformer(
        (StandardScaler(), ["time"]), (filled, ["plan"]), remainder="passthrough"
    )
    boosted = make_pipeline(table, WithCategories(**QUIET))
    encoder = make_column_transformer((OneHotEncoder(handle_unknown="ignore"), ["city"]))
    linear = make_pipeline(encoder, LogisticRegression())
    model = VotingClassifier([("boosted", boosted), ("linear", linear)], voting="soft")
    function = onnxjit.from_estimator(model.fit(frame, y > 1))
    np.testing.assert_allclose(function(frame)[1], model.predict_proba(frame), rtol=1e-9)
    with pytest.raises(onnxjit.InputError, match="column 'city' holds a null"):
        function(frame[:3].assign(city=["a", None, "bc"]))


def test_what_is_refused_is_named(tmp_path):
    frame, y = people(400, 0)
    frame = frame[["whole"]].assign(note=frame.plan + " plan", where=list(np.c_[y, y % 1]))
    for kind, column in ("text", "note"), ("embedding", "where"):
        model = Classifier(**QUIET, **{f"{kind}_features": [column]})
        with pytest.raises(onnxjit.UnsupportedError, match=f"{kind} feature '{column}'"):
            onnxjit.from_estimator(model.fit(frame[["whole", column]], y > 1))
    with pytest.raises(onnxjit.UnsupportedError, match='format="cbm"'):
        onnxjit.compile(saved(with_categories()[0], tmp_path, "json"))
    with pytest.raises(onnxjit.InputError, match="not fitted"):
        onnxjit.from_estimator(Classifier())


@pytest.mark.parametrize("policy", ["SymmetricTree", "Depthwise"])
def test_damaged_files(policy, tmp_path):
    model = fit(Regressor, columns=["city", "gappy", "flag"], iterations=4, grow_policy=policy)
    for key in list(model.get_metadata()):  # so that the damage falls on the model itself
        del model.get_metadata()[key]
    contents, rng = saved(model, tmp_path), np.random.default_rng(0)
    for size in range(4, len(contents), 61):
        with pytest.raises(onnxjit.ModelError, match="damaged CatBoost model: it is cut short"):
            onnxjit.compile(contents[:size])
    refused = 0
    for _ in range(200):
        damaged = np.frombuffer(contents, np.uint8).copy()
        damaged[rng.integers(4, len(damaged), 3)] = rng.choice([0, 1, 127, 128, 255], 3)
        try:
            lowered(importers.from_file(damaged.tobytes()))
        except (onnxjit.ModelError, onnxjit.UnsupportedError):
            refused += 1
    assert 20 < refused < 180


def test_damaged_json(tmp_path):
    model = json.loads(saved(fit(Regressor), tmp_path, "json"))
    model["oblivious_trees"][1]["splits"][0]["split_index"] = 10**6
    with pytest.raises(onnxjit.ModelError, match="split that does not exist"):
        onnxjit.compile(json.dumps(model).encode())
