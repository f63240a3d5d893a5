"""Tabular models, trained on seeded synthetic data and converted by their usual converters."""

from __future__ import annotations

import warnings
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
import onnx
import onnxmltools
from lightgbm import LGBMClassifier, LGBMRegressor
from numpy.typing import NDArray
from onnxmltools.convert.common.data_types import FloatTensorType
from skl2onnx import to_onnx
from skl2onnx.common.data_types import StringTensorType
from sklearn.ensemble import RandomForestRegressor
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.neural_network import MLPClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler
from xgboost import XGBClassifier, XGBRegressor

FEATURES = 50
CATEGORICAL = list(range(5))
WORDS = 5000


class Trained(NamedTuple):
    """A fitted estimator and its ONNX graph."""

    graph: onnx.ModelProto
    estimator: Any


def clean_rows(count: int, rng: np.random.Generator) -> NDArray[np.float32]:
    return rng.standard_normal((count, FEATURES), np.float32)


def messy_rows(count: int, rng: np.random.Generator) -> NDArray[np.float32]:
    """A tenth of the numbers are missing, and a few columns hold one of 24 categories."""
    x = clean_rows(count, rng)
    x[rng.random(x.shape) < 0.1] = np.nan
    x[:, CATEGORICAL] = rng.integers(24, size=(count, len(CATEGORICAL)))
    return x


def named_rows(count: int, rng: np.random.Generator) -> NDArray[Any]:
    """Ten columns, each of which holds one of 24 names."""
    return np.char.add("kind ", rng.integers(24, size=(count, 10)).astype(str)).astype(object)


def messages(count: int, rng: np.random.Generator) -> NDArray[Any]:
    """Of 5 to 60 made-up words, whose frequencies follow Zipf's law."""

    def message(length: int) -> str:
        ranks = (WORDS ** rng.random(length)).astype(int)
        return " ".join(np.base_repr(rank**2 + 36, 36) for rank in ranks).capitalize() + "."

    return np.array(list(map(message, rng.integers(5, 61, count))), object)


def _examples(
    count: int, classes: int = 0, messy: bool = False, features: int = FEATURES
) -> tuple[Any, Any]:
    """A noisy target in which every feature matters, and neighbouring ones interact."""
    rng = np.random.default_rng(0)
    x = messy_rows(count, rng) if messy else rng.standard_normal((count, features), np.float32)
    waves = np.cos(1.7 * np.nan_to_num(x) + rng.uniform(0, 6, features))
    y = (waves + waves * np.roll(waves, 1, axis=1)) @ np.geomspace(1, 0.15, features)
    y += rng.normal(0, 0.3, count)
    return x, np.digitize(y, np.quantile(y, np.arange(1, classes) / classes)) if classes else y


def lightgbm(trees: int, leaves: int, features: int = FEATURES) -> Trained:
    model = LGBMRegressor(n_estimators=trees, num_leaves=leaves, verbose=-1)
    model.fit(*_examples(30_000 if features == FEATURES else 5000, features=features))
    return _boosted(onnxmltools.convert_lightgbm, model)


def lightgbm_with_categories() -> Trained:
    model = LGBMClassifier(n_estimators=300, verbose=-1)
    model.fit(*_examples(30_000, classes=2, messy=True), categorical_feature=CATEGORICAL)
    return _boosted(onnxmltools.convert_lightgbm, model, zipmap=False)


def xgboost(rounds: int, classes: int = 0) -> Trained:
    model = (XGBClassifier if classes else XGBRegressor)(n_estimators=rounds, learning_rate=0.1)
    return _boosted(onnxmltools.convert_xgboost, model.fit(*_examples(30_000, classes)))


def random_forest() -> Trained:
    model = RandomForestRegressor(max_features=10, n_jobs=-1, random_state=0)
    return _scikit_learn(model, *_examples(8000))


def logistic() -> Trained:
    model = make_pipeline(StandardScaler(), LogisticRegression())
    return _scikit_learn(model, *_examples(5000, classes=2), zipmap=False)


def mlp() -> Trained:
    model = MLPClassifier((128, 64), max_iter=10, random_state=0)
    with warnings.catch_warnings(action="ignore"):  # it need not converge to be timed
        return _scikit_learn(model, *_examples(5000, classes=10), zipmap=False)


def one_hot_logistic() -> Trained:
    return _on_strings(OneHotEncoder(), named_rows)


def text_logistic() -> Trained:
    return _on_strings(TfidfVectorizer(ngram_range=(1, 2), max_features=WORDS), messages)


def _on_strings(encoder: Any, draw: Callable[[int, np.random.Generator], Any]) -> Trained:
    rng, model = np.random.default_rng(0), make_pipeline(encoder, LogisticRegression())
    x, y = draw(5000, rng), rng.integers(3, size=5000)
    ports = [("X", StringTensorType([None, *x.shape[1:]]))]
    # onnxruntime's default locale is not on every machine.
    options = {LogisticRegression: {"zipmap": False}, TfidfVectorizer: {"locale": "C.UTF-8"}}
    return Trained(to_onnx(model.fit(x, y), initial_types=ports, options=options), model)


def _boosted(convert: Any, model: Any, **options: bool) -> Trained:
    ports = [("X", FloatTensorType([None, model.n_features_in_]))]
    return Trained(convert(model, initial_types=ports, **options), model)


def _scikit_learn(model: Any, x: Any, y: Any, **options: bool) -> Trained:
    return Trained(to_onnx(model.fit(x, y), x[:1], options=options or None), model)
