"""XGBoost decides. Most run on onnxruntime, which compiles nothing, and a few as kernels."""

import json
import pickle
import struct
from fractions import Fraction

import numpy as np
import onnxruntime
import pandas as pd
import pytest
import xgboost
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import sparse
from sklearn.decomposition import TruncatedSVD
from sklearn.ensemble import VotingRegressor
from sklearn.impute import SimpleImputer
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import MaxAbsScaler, OneHotEncoder
from sklearn.tree import DecisionTreeRegressor

import onnxjit
from onnxjit import importers
from onnxjit.cli import main
from onnxjit.importers.model import write
from onnxjit.importers.xgboost import ubjson
from onnxjit.importers.xgboost.file import floats
from onnxjit.support.schema import Schema
from tests.support import processes
from tests.support.models import as_list, assert_same, host_steps
from tests.support.trained import orders

SMALL = {"n_estimators": 4, "max_depth": 3, "n_jobs": 1, "verbosity": 0}
CITIES = [f"city {number}" for number in range(40)]
REGRESSIONS = """binary:hinge binary:logistic binary:logitraw count:poisson reg:absoluteerror
    reg:gamma reg:logistic reg:pseudohubererror reg:squarederror reg:squaredlogerror reg:tweedie
    survival:cox""".split()
OPTIONS = st.fixed_dictionaries(
    {},
    optional={
        "base_score": st.sampled_from([0.01, 0.7]),
        "missing": st.sampled_from([0.0, 2.0, -999.0]),
        "gamma": st.sampled_from([1.0, 1e9]),  # which prunes some nodes, or all
    },
)
BOOSTERS = st.sampled_from(
    [
        {},
        {"tree_method": "exact"},
        {"booster": "dart", "rate_drop": 0.5},
        {"booster": "gblinear", "learning_rate": 0.1},
        {"num_parallel_tree": 2, "subsample": 0.6},
        {"early_stopping_rounds": 1, "learning_rate": 1.9, "num_parallel_tree": 2},
    ]
)


def table(seed=0, rows=300):
    """A normal column with gaps, counts, and codes; and a target from 0 to 1."""
    rng = np.random.default_rng(seed)
    x = np.c_[rng.normal(size=rows), rng.poisson(1.5, rows), rng.integers(40, size=rows)]
    y = (x[:, 0] + (x[:, 1] == 0) + x[:, 2] % 3).argsort().argsort() / rows
    x[rng.random(x.shape) < 0.1] = np.nan
    return x.astype(np.float32), y


def frame(x, cities=CITIES):
    codes = np.nan_to_num(x, nan=-1).astype(int)
    visits = pd.Categorical.from_codes(codes[:, 1].clip(max=2), [10, -3, 7])
    city = pd.Categorical.from_codes(codes[:, 2], cities)
    return pd.DataFrame({"age": x[:, 0], "visits": visits, "city": city})


def fit(kind, x, y, **options):
    """It is judged on other labels, so that one which may stop early does."""
    return kind(**SMALL | options).fit(x, y, eval_set=[(x, y[::-1])], verbose=False)


def document(model):
    return json.loads(model.get_booster().save_raw("json"))


def edges(model):
    """Fresh rows, and rows on and beside each condition."""
    booster = document(model)["learner"]["gradient_booster"]
    trees = booster.get("gbtree", booster)["model"].get("trees", ())
    at = np.float32([0, 2, -999, *(c for tree in trees for c in tree["split_conditions"])])
    at = np.r_[at, np.nextafter(at, -np.inf), np.nextafter(at, np.inf), np.nan, -0.5, 1.5]
    return np.r_[table(1)[0], np.random.default_rng(0).choice(at, (600, 3)).astype(np.float32)]


def saved(model, folder, name="model.json"):
    model.save_model(folder / name)
    return folder / name


def on_peer(proto, x, **others):
    session = onnxruntime.InferenceSession(proto.SerializeToString())
    dtype = np.float32 if session.get_inputs()[0].type == "tensor(float)" else float
    return session.run(None, {"X": x.astype(dtype), **others})


def imported(model):
    return write(importers.from_fitted(model)).proto


def assert_agrees(got, model, x, **options):
    """On every row."""
    got = as_list(got) if not isinstance(got, list) else got
    is_classifier = hasattr(model, "predict_proba")
    want = (model.predict_proba if is_classifier else model.predict)(x, **options)
    assert_same(got[is_classifier:], [want.reshape(len(want), -1)], atol=1e-5)
    if is_classifier:
        assert_same(got[:1], [model.predict(x, **options).astype(np.int64)])


def assert_imports(model, folder, x=None):
    """From the estimator, and from both its files unless it has what they do not hold."""
    x = edges(model) if x is None else x
    assert_agrees(on_peer(imported(model), x), model, x)
    for name in ["model.json", "model.ubj"] * bool(np.isnan(model.missing)):
        assert_agrees(on_peer(onnxjit.to_onnx(saved(model, folder, name)), x), model, x)


@pytest.mark.parametrize("objective", REGRESSIONS)
@settings(max_examples=5)
@given(options=OPTIONS, booster=BOOSTERS, seed=st.integers(2, 99))
def test_a_regressor(objective, options, booster, seed, tmp_path):
    x, y = table(seed)
    y = np.round(y) if objective.startswith("binary") else (y + 0.01) / 1.01
    if objective == "reg:absoluteerror":  # which has neither of these
        booster = {} if booster.get("num_parallel_tree") or booster.get("booster") else booster
    model = fit(xgboost.XGBRegressor, x, y, objective=objective, **options, **booster)
    assert_imports(model, tmp_path)


@pytest.mark.parametrize(
    ("objective", "classes"),
    [*((name, 2) for name in REGRESSIONS[:3]), ("multi:softprob", 3), ("multi:softmax", 4)],
)
@settings(max_examples=8)
@given(options=OPTIONS, booster=BOOSTERS, seed=st.integers(2, 99))
def test_a_classifier(objective, classes, options, booster, seed, tmp_path):
    x, y = table(seed)
    y = (y * y * classes).astype(int)
    options = {name: value for name, value in options.items() if value != 1e9}  # all would tie
    model = fit(xgboost.XGBClassifier, x, y, objective=objective, **options, **booster)
    assert_imports(model, tmp_path)


def lopsided(y, guess):
    weight = np.where(guess < y, 3.0, 1.0)
    return weight * (guess - y), weight


X, Y = table()
SEVERAL, VECTORS = np.c_[Y, 5 - Y * Y, Y > 0.3], {"multi_strategy": "multi_output_tree"}
OTHERS = {
    "forest": (xgboost.XGBRFRegressor, Y, {}),
    "forest of classes": (xgboost.XGBRFClassifier, (Y * 3).astype(int), {}),
    "no rounds": (xgboost.XGBRegressor, Y, {"n_estimators": 0}),
    "one label": (xgboost.XGBRegressor, Y * 0, {"objective": "binary:logistic"}),
    "own objective": (xgboost.XGBRegressor, Y, {"objective": lopsided}),
    "own objective for classes": (xgboost.XGBClassifier, Y > 0.5, {"objective": lopsided}),
    "several targets": (xgboost.XGBRegressor, SEVERAL, {}),
    "several linear targets": (xgboost.XGBRegressor, SEVERAL, {"booster": "gblinear"}),
    "several labels": (xgboost.XGBClassifier, np.c_[Y > 0.2, Y > 0.5, Y < 0.1], {}),
    "vector leaves": (xgboost.XGBRegressor, SEVERAL, VECTORS),
    "vector leaves of classes": (xgboost.XGBClassifier, (Y * 3).astype(int), VECTORS),
    "class as a number": (
        xgboost.XGBRegressor,
        (Y * 3).astype(int),
        {"objective": "multi:softmax", "num_class": 3},
    ),
    "quantiles": (
        xgboost.XGBRegressor,
        Y,
        {"objective": "reg:quantileerror", "quantile_alpha": [0.1, 0.5, 0.9]},
    ),
}


@pytest.mark.parametrize("name", OTHERS)
def test_other_kinds_of_model(name, tmp_path):
    kind, y, options = OTHERS[name]
    assert_imports(kind(**SMALL | options).fit(X, y), tmp_path)


@pytest.mark.parametrize("objective", ["rank:map", "rank:ndcg", "rank:pairwise"])
def test_a_ranker(objective, tmp_path):
    model = xgboost.XGBRanker(**SMALL, objective=objective).fit(X, Y > 0.7, group=[20] * 15)
    assert_imports(model, tmp_path)


@pytest.mark.parametrize("objective", ["binary:logistic", "rank:ndcg", "survival:aft"])
def test_a_booster_uses_all_its_trees(objective):
    y = np.round(Y) + (objective == "survival:aft")
    data = xgboost.DMatrix(X, y, label_lower_bound=y, label_upper_bound=y + 1)
    booster = xgboost.train({"objective": objective, "nthread": 1}, data, 3)
    booster.set_attr(best_iteration="0")
    names = ["label", "probabilities"] if objective == "binary:logistic" else ["variable"]
    for proto in imported(booster), onnxjit.to_onnx(bytes(booster.save_raw())):
        assert [port.name for port in proto.graph.output] == names
        assert_same([on_peer(proto, X)[-1][:, -1]], [booster.predict(data)])


@settings(max_examples=10)
@given(
    max_cat_to_onehot=st.sampled_from([1, 99]),
    missing=st.sampled_from([np.nan, 0.0, 3.0]),
    method=st.sampled_from(["hist", "approx"]),
)
def test_codes_of_categories_valid_or_not(max_cat_to_onehot, missing, method, tmp_path):
    options = {"max_cat_to_onehot": max_cat_to_onehot, "missing": missing, "tree_method": method}
    kinds = {"feature_types": ["q", "c", "c"], "enable_categorical": True}
    model, x = fit(xgboost.XGBRegressor, X, Y, **options, **kinds), table(1, 900)[0]
    odd = [-1, -0.5, -0.0, 0.5, 2.9, 3.5, 39.5, 40, 64, 2**24, 3e38, np.inf, -np.inf]
    x[:600, 1:] = np.random.default_rng(0).choice(odd, (600, 2))
    assert_imports(model, tmp_path, x)


@pytest.fixture(scope="module")
def by_city():
    model = fit(xgboost.XGBClassifier, frame(X), Y > 0.5, enable_categorical=True)
    return model, onnxjit.from_estimator(model)


def test_categories_go_by_name(by_city):
    (model, function), rows = by_city, frame(table(1)[0], CITIES[::-1])
    assert_agrees(function(rows[rows.columns[::-1]]), model, rows)
    assert_agrees(function(rows.astype({"city": object})), model, rows)
    assert_agrees(function(rows.iloc[0].to_dict()), model, rows[:1])
    assert_agrees(function(X), model, X)
    with pytest.raises(onnxjit.InputError, match="column 'city' holds 'a new town'"):
        function(rows.assign(city="a new town"))


def test_a_file_needs_no_xgboost(by_city, tmp_path):
    script = """
        sys.modules["xgboost"] = None
        print(onnxjit.compile(sys.argv[1])({"age": 0.5, "visits": 7, "city": "city 5"})[1][0, 1])
    """
    (printed,) = processes.run(script, saved(by_city[0], tmp_path, "model.ubj"))
    want = by_city[0].predict_proba(np.array([[0.5, 2, 5]]))[0, 1]
    assert float(printed) == pytest.approx(want, rel=1e-5)


def test_names_that_xgboost_garbles_are_not_trusted():
    rows = frame(X, ["Zürich", *CITIES[1:]])
    model = fit(xgboost.XGBClassifier, rows, Y > 0.5, enable_categorical=True)
    with pytest.raises(onnxjit.UnsupportedError, match=r"column 'city'.*cat\.codes"):
        onnxjit.from_estimator(model, rows)
    assert_agrees(onnxjit.from_estimator(model)(rows.assign(city=X[:, 2])), model, rows)


@pytest.fixture(scope="module")
def plain():
    model = fit(xgboost.XGBRegressor, X, Y)
    return model, onnxjit.from_estimator(model)


def test_kernels_reach_the_same_leaves(plain):
    model, function = plain
    x = np.r_[edges(model), np.float32([[np.inf, -np.inf, np.inf]])]
    assert_agrees(function(x), model, x)
    beside = x.astype(float) * (1 - 1e-9)  # which rounds back up
    assert_agrees(function(beside), model, beside)


def test_what_a_sparse_matrix_lacks_is_missing(plain):
    (model, function), x = plain, sparse.csr_matrix(np.nan_to_num(X))
    x.data[::5] = 0  # a zero that is stored is a zero
    assert_agrees(function(x), model, x)


BOOSTER = xgboost.XGBRegressor(**SMALL)


@pytest.mark.parametrize(
    ("model", "absent"),
    [
        (make_pipeline(MaxAbsScaler(), BOOSTER), "missing"),
        (make_pipeline(SimpleImputer(), BOOSTER), "ambiguous"),
        (make_pipeline(SimpleImputer(), TruncatedSVD(), BOOSTER), "zero"),
        (VotingRegressor([("a", BOOSTER), ("b", DecisionTreeRegressor())]), "ambiguous"),
    ],
)
def test_only_a_scale_keeps_a_sparse_matrix_s_gaps(model, absent):
    proto = imported(model.fit(X, Y))
    schema = Schema.read({entry.key: entry.value for entry in proto.metadata_props})
    assert schema.absent == absent
    assert [port.name for port in proto.graph.input] == ["X"]


@pytest.mark.parametrize("is_sparse", [False, True])
def test_a_sparse_step_leaves_gaps(is_sparse):
    x, encoder = np.nan_to_num(X[:, 1:]), OneHotEncoder(sparse_output=is_sparse)
    model = make_pipeline(encoder, xgboost.XGBRegressor(**SMALL)).fit(x, Y)
    assert_agrees(on_peer(imported(model), x), model, x)


def test_boosters_within_another_model_take_no_margin():
    members = [(name, xgboost.XGBRegressor(**SMALL)) for name in "ab"]
    assert len(imported(VotingRegressor(members).fit(X, Y)).graph.input) == 1


def test_a_linear_booster_refuses_an_infinity():
    function = onnxjit.from_estimator(fit(xgboost.XGBRegressor, X, Y, booster="gblinear"))
    with pytest.raises(onnxjit.InputError, match="column '1' is infinite"):
        function([0, np.inf, 0])


@pytest.mark.parametrize("booster", ["gbtree", "dart", "gblinear"])
def test_a_margin_for_each_class(booster):
    model = fit(xgboost.XGBClassifier, X, (Y * Y * 3).astype(int), booster=booster)
    margin = np.nan_to_num(table(1)[0]) % 2
    # Through a DMatrix, since in place dart adds the margin again for each tree.
    want = model.get_booster().predict(xgboost.DMatrix(X, base_margin=margin))
    assert_same(on_peer(imported(model), X, base_margin=margin)[1:], [want])


def test_a_margin_replaces_the_base_score(by_city):
    (model, function), rows, margin = by_city, frame(X), np.linspace(-3, 3, len(X))
    for got in function(rows, base_margin=margin), function(rows, pd.DataFrame(margin)):
        assert_agrees(got, model, rows, base_margin=margin)
    assert_agrees(function(X, base_margin=margin[:, None]), model, X, base_margin=margin)
    record = rows.iloc[0].to_dict()
    for got in function(record, base_margin=-3), function(**record, base_margin=-3):
        assert_agrees(got, model, rows[:1], base_margin=margin[:1])
    assert_agrees(function(rows, base_margin=None), model, rows)
    for wrong in margin[:1], margin[:7], np.c_[margin, margin]:
        with pytest.raises(onnxjit.InputError, match="base_margin"):
            function(rows, base_margin=wrong)


def test_a_margin_that_is_left_out_is_not_in_the_way(plain, tmp_path):
    model, path = plain[0], saved(plain[0], tmp_path)
    function = onnxjit.compile(path)
    assert [(port.name, port.shape) for port in function.outputs] == [("variable", ("N", 1))]
    for call in function, function.as_njit(), pickle.loads(pickle.dumps(function)):
        assert_agrees(call(X), model, X)
    assert not host_steps(function) and function.explain().count("for inputs") == 1
    assert_agrees(onnxjit.InferenceSession(path).run(None, {"X": X}), model, X)
    np.save(rows := tmp_path / "rows.npy", X)
    assert main(["run", str(path), str(rows), "-o", str(tmp_path / "y.npy")]) == 0
    assert_agrees(np.load(tmp_path / "y.npy").reshape(-1, 1), model, X)
    assert main(["bench", str(path), str(rows), "--rows=1"]) == 0


def rewritten(model, change):
    """The model's JSON, after a change to its learner and its booster's model."""
    whole = document(model)
    change(whole["learner"], whole["learner"]["gradient_booster"]["model"])
    return json.dumps(whole).encode()


def test_a_file_of_version_1():
    options = {"base_score": 0.3, "missing": 0.0, "num_parallel_tree": 2, "subsample": 0.6}
    model = fit(xgboost.XGBClassifier, X, (Y * 3).astype(int), **options)
    wrapper = {"type": "XGBClassifier", "missing": 0, "classes_": ["a", "b", "c"]}

    def age(learner, booster):
        learner["learner_model_param"] = {"base_score": "0.3", "num_class": "3", "num_feature": "3"}
        best = {"best_iteration": "1", "best_ntree_limit": "4"}
        learner["attributes"] = best | {"scikit_learn": json.dumps(wrapper)}
        del learner["feature_names"], learner["feature_types"], booster["cats"]
        del booster["iteration_indptr"], booster["gbtree_model_param"]["num_parallel_tree"]
        for tree in booster["trees"]:
            tree["default_left"] = list(map(bool, tree["default_left"]))
            for name in [name for name in tree if name.startswith(("categories", "split_type"))]:
                del tree[name]

    label, probabilities = on_peer(onnxjit.to_onnx(rewritten(model, age)), X)
    assert_same([probabilities], [model.predict_proba(X, iteration_range=(0, 2))])
    assert label.tolist() == ["abc"[at] for at in model.predict(X, iteration_range=(0, 2))]


def test_vector_leaves_before_they_had_a_list_of_their_own():
    model = fit(xgboost.XGBRegressor, X, SEVERAL, **VECTORS)

    def age(learner, booster):
        for tree in booster["trees"]:
            is_leaf = np.equal(tree["left_children"], -1)
            leaves = np.reshape(tree.pop("leaf_weights"), (-1, 3))
            places = np.where(is_leaf, tree["right_children"], 0)
            tree["base_weights"] = leaves[places].ravel().tolist()
            tree["right_children"] = np.where(is_leaf, -1, tree["right_children"]).tolist()

    assert_agrees(on_peer(onnxjit.to_onnx(rewritten(model, age)), X), model, X)


@pytest.mark.parametrize("condition", [-np.inf, np.inf, -0.0])
def test_an_extreme_condition(plain, condition):
    def change(learner, booster):
        booster["trees"][0]["split_conditions"][0] = condition

    contents = rewritten(plain[0], change)
    x = np.float32([[-np.inf], [np.inf], [0], [-1e-45], [np.nan]]).repeat(3, axis=1)
    want = xgboost.Booster(model_file=bytearray(contents)).inplace_predict(x)
    assert_same(on_peer(onnxjit.to_onnx(contents), x), [want[:, None]])


def test_a_decimal_is_rounded_once():
    texts = ["7.038531E-26", "-7.038531E-26", "1.00000005960464477539062500001", "1E-45", "0.1"]
    for text, found in zip(texts, floats(texts), strict=True):
        near = [np.nextafter(found, np.float32(end)) for end in (-np.inf, np.inf)]
        error, *others = (abs(Fraction(float(x)) - Fraction(text)) for x in (found, *near))
        assert error < min(others)


def test_ubjson_of_other_writers():
    contents = b"{i\1a[U\xffI\1\0TZ]U\1b{$d#i\1i\1c?\x80\0\0i\1d[$S#i\1i\2\xc3\xa9}"
    assert ubjson.loads(contents) == {"a": [255, 256, True, None], "b": {"c": 1.0}, "d": ["é"]}


@pytest.mark.parametrize("form", ["json", "ubj"])
def test_a_file_that_is_cut_is_refused(plain, form):
    contents = bytes(plain[0].get_booster().save_raw(form))
    for length in [*range(0, len(contents), 37), len(contents) - 1]:
        with pytest.raises(onnxjit.ModelError):
            onnxjit.to_onnx(contents[:length])


@pytest.mark.parametrize("items", [b"[$Z#", b"[$d#", b"[#", b"{#", b"S"])
def test_a_vast_count_allocates_nothing(items):
    with pytest.raises(onnxjit.ModelError, match="damaged XGBoost model"):
        onnxjit.compile(b"{i\7learner" + items + b"L" + struct.pack(">q", 1 << 40))


DAMAGE = {
    "columns": lambda learner, _: learner["learner_model_param"].update(num_feature="900000"),
    "outputs": lambda _, booster: booster.update(tree_info=[0, 0, 0, 5]),
    "trees": lambda _, booster: booster["trees"].pop(),
    "cycle": lambda _, booster: booster["trees"][0]["left_children"].__setitem__(1, 0),
    "feature": lambda _, booster: booster["trees"][0]["split_indices"].__setitem__(0, 3),
}


@pytest.mark.parametrize("part", DAMAGE)
def test_a_file_that_contradicts_itself_is_refused(plain, part):
    with pytest.raises(onnxjit.ModelError, match="damaged XGBoost model"):
        onnxjit.compile(rewritten(plain[0], DAMAGE[part]))


def test_what_cannot_be_read_is_named(plain):
    binary = bytes(136) + struct.pack("<Q", 15) + b"binary:logistic" + bytes(200)
    dump = f"[{plain[0].get_booster().get_dump(dump_format='json')[0]}]".encode()
    other = b'{"version": [1], "model": {}}'
    for contents, kind in (binary, "old binary"), (dump, "dump"), (other, "not a model that XGB"):
        with pytest.raises(onnxjit.ModelError, match=kind):
            onnxjit.compile(contents)
    unknown = rewritten(plain[0], lambda learner, _: learner["objective"].update(name="reg:new"))
    with pytest.raises(onnxjit.UnsupportedError, match="'reg:new'"):
        onnxjit.compile(unknown)


def test_categories_in_a_step_of_another_model():
    table, y = orders(200)
    model = make_pipeline(xgboost.XGBRegressor(enable_categorical=True, **SMALL))
    model.fit(table := table[["u", "town"]], y)
    np.testing.assert_allclose(
        onnxjit.from_estimator(model)(table).ravel(), model.predict(table), 1e-5
    )
