import pickle
from pathlib import Path

import lightgbm
import numpy as np
import pandas as pd
import pytest
from hypothesis import assume, given, settings
from hypothesis import strategies as st
from scipy import sparse

import onnxjit
from onnxjit.cli import main
from tests.support.processes import run
from tests.support.trained import NUMBERS, assert_agrees, compiled, in_classes, on_peer, orders

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")

QUIET = {"n_estimators": 6, "verbose": -1, "n_jobs": 1, "min_data_per_group": 5}
SEEN, Y = orders(400)
UNSEEN = orders(300, seed=1)[0].assign(time=lambda table: table.time.where(table.u > 0.4))
WITH_CATEGORIES = [*NUMBERS, "town", "shop", "flag"]
REGRESSIONS = "regression l1 huber fair poisson quantile mape gamma tweedie xentropy xentlambda"
OPTIONS = [
    {},
    {"zero_as_missing": True},
    {"use_missing": False},
    {"boosting_type": "dart"},
    {"boosting_type": "rf", "subsample": 0.6, "subsample_freq": 1},
    {"data_sample_strategy": "goss"},
    {"linear_tree": True},
    {"max_cat_to_onehot": 32},
    {"min_child_samples": 1000},  # so that no tree has a branch
    {"reg_sqrt": True, "sigmoid": 0.7},
]


@settings(max_examples=60)
@given(
    st.sampled_from([*REGRESSIONS.split(), "binary", "multiclass", "multiclassova"]),
    st.sampled_from(OPTIONS),
    st.sampled_from([NUMBERS, WITH_CATEGORIES]),
    st.integers(0, 9),
)
def test_drawn_models(objective, options, columns, seed):
    assume(not (objective == "l1" and "linear_tree" in options))  # which LightGBM refuses
    table, y = orders(400, 0 if seed < 5 else seed)
    if objective in REGRESSIONS.split():
        kind, y = lightgbm.LGBMRegressor, (y - y.min() + 0.1) / (np.ptp(y) + 0.1)
    else:
        kind, y = lightgbm.LGBMClassifier, in_classes(y, 2 if objective == "binary" else 3) * 5
    model = kind(objective=objective, random_state=seed, **QUIET | options).fit(table[columns], y)
    assert_agrees(model, UNSEEN[columns], on_peer(model, UNSEEN[columns[::-1]]))


@pytest.mark.parametrize("options", [{"zero_as_missing": True}, {"linear_tree": True}], ids=str)
def test_compiled_models(options):
    labels = np.array(["low", "mid", "high"])[in_classes(Y, 3)]
    model = lightgbm.LGBMClassifier(**QUIET | options).fit(SEEN[WITH_CATEGORIES], labels)
    function = pickle.loads(pickle.dumps(onnxjit.from_estimator(model)))
    assert [port.name for port in function.outputs] == ["label", "probabilities"]
    assert_agrees(model, UNSEEN[WITH_CATEGORIES], function(UNSEEN))
    assert_agrees(model, UNSEEN[WITH_CATEGORIES][:1], function(UNSEEN.to_dict("records")[0]))


def test_odd_codes_and_values_near_zero():
    rng = np.random.default_rng(0)
    x = np.c_[rng.integers(0, 6, 400), rng.integers(-1, 2, 400)] * 1.0
    model = lightgbm.LGBMRegressor(**QUIET).fit(x, x[:, 0] % 3 + x[:, 1], categorical_feature=[0])
    codes = [-np.inf, -1, -0.5, 0.9, 2.5, 5.99, 6, 3e9, np.inf, np.nan]
    edge = float(np.float32(1e-35))
    values = [0, edge, -edge, *np.nextafter([edge, -edge], [1, -1]), np.nan, np.inf]
    rows = np.array([[code, value] for code in codes for value in values])
    assert_agrees(model, rows, compiled(model, rows))


def test_integers_are_rounded_as_the_library_rounds_them():
    x = 1_700_000_000 + np.arange(2000)[:, None] * [1, 2]
    model = lightgbm.LGBMRegressor(**QUIET).fit(x, np.sin(x[:, 0] / 90))
    assert (model.predict(x) != model.predict(x * 1.0)).any()
    for rows in x, x * 1.0:
        assert_agrees(model, rows, on_peer(model, rows))


def test_sparse_rows_rankers_and_own_objectives():
    x = sparse.csr_matrix(SEEN[["count", "u"]].to_numpy())
    ranker = lightgbm.LGBMRanker(**QUIET).fit(x, in_classes(Y, 3), group=[20] * 20)
    assert_agrees(ranker, x, on_peer(ranker, x))
    own = lightgbm.LGBMClassifier(objective=lambda y, guess: (guess - y, y * 0 + 1), **QUIET)
    (raw,) = on_peer(own.fit(x, Y > 3), x)
    np.testing.assert_allclose(raw[:, 0], own.predict(x))


def test_the_best_iteration():
    data = lightgbm.Dataset(SEEN[NUMBERS], in_classes(Y, 2))
    held = data.create_valid(UNSEEN[NUMBERS], in_classes(orders(300, 1)[1], 2))
    options = QUIET | {"objective": "binary", "learning_rate": 2, "n_estimators": 30}
    stop = [lightgbm.early_stopping(3, verbose=False)]
    booster = lightgbm.train(options, data, 30, [held], keep_training_booster=True, callbacks=stop)
    assert booster.best_iteration < booster.num_trees()
    np.testing.assert_allclose(on_peer(booster, UNSEEN)[1][:, 1], booster.predict(UNSEEN[NUMBERS]))


def test_ordered_categoricals():
    def with_sizes(table):
        sizes = pd.cut(table.u, [0, 1, 2, 3], labels=["S", "M", "L"])
        return table[["price", "town"]].assign(size=sizes, digit=(table.v // 1))

    seen, unseen = with_sizes(SEEN), with_sizes(UNSEEN)
    model = lightgbm.LGBMRegressor(**QUIET).fit(seen.iloc[:, :3], Y)
    assert_agrees(model, unseen.iloc[:, :3], on_peer(model, unseen))
    model.fit(seen, Y)  # now two columns run from 0 to 2
    assert_agrees(model, unseen, on_peer(model, unseen, example=seen))
    with pytest.raises(onnxjit.UnsupportedError, match="several could be"):
        onnxjit.from_estimator(model)


@pytest.fixture(scope="module")
def saved():
    model = lightgbm.LGBMRegressor(**QUIET).fit(SEEN[["u", "town"]].rename(columns={"u": "u v"}), Y)
    return model, model.booster_.model_to_string()


def test_a_file_needs_no_library(saved, tmp_path):
    model, text = saved
    (tmp_path / "model.txt").write_text(text, "utf-8-sig", newline="\r\n")
    script = """
        sys.modules.update(lightgbm=None, sklearn=None, pandas=None)
        print(onnxjit.compile(sys.argv[1])({"town": "town 4", "u v": 2}).item())
    """
    (printed,) = run(script, tmp_path / "model.txt")
    row = pd.DataFrame({"u v": [2], "town": pd.Categorical(["town 4"])})
    assert float(printed) == pytest.approx(model.predict(row)[0], 1e-12)


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("end of trees", ""),
        ("end of parameters", ""),
        ("Tree=3\n", ""),
        ("max_feature_idx=1", "max_feature_idx=9"),
        ("split_feature=", "split_feature=1 "),
        ("left_child=", "left_child=9"),
        ("leaf_value=", "leaf_value=x"),
        ("\nthreshold=", "\nthreshhold="),
        ('pandas_categorical:[["', "pandas_categorical:[["),
    ],
)
def test_damaged_files(saved, old, new):
    assert old in saved[1]
    with pytest.raises(onnxjit.ModelError, match="damaged LightGBM model"):
        onnxjit.to_onnx(saved[1].replace(old, new, 1).encode())


def test_the_command_line(saved, tmp_path, monkeypatch):
    model, text = saved
    monkeypatch.chdir(tmp_path)
    Path("model.txt").write_text(text)
    Path("rows.csv").write_text("id; town; u v\n1; town 4; 2\n2;; 0.5\n3; nowhere;\n")
    towns = pd.Categorical(["town 4", None, "nowhere"])
    want = model.predict(pd.DataFrame({"u v": [2, 0.5, None], "town": towns}))
    assert main("convert model.txt -o model.onnx".split()) == 0
    for file in "model.txt", "model.onnx":
        assert main(f"run {file} rows.csv -o scores.csv".split()) == 0
        np.testing.assert_allclose(pd.read_csv("scores.csv").variable, want)
    assert main("convert model.txt -o model.txt".split()) == 1
    assert Path("model.txt").read_text() == text
