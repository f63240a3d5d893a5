"""Tabular models, trained on seeded synthetic data and converted by their usual converters."""

from __future__ import annotations

import warnings
from typing import Any

import numpy as np
import onnx
import onnxmltools
from lightgbm import LGBMClassifier, LGBMRegressor
from numpy.typing import NDArray
from onnxmltools.convert.common.data_types import FloatTensorType
from skl2onnx import to_onnx
from sklearn.ensemble import RandomForestRegressor
from sklearn.linear_model import LogisticRegression
from sklearn.neural_network import MLPClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from xgboost import XGBClassifier, XGBRegressor

FEATURES = 50
CATEGORICAL = list(range(5))
PORTS = [("X", FloatTensorType([None, FEATURES]))]


def clean_rows(count: int, rng: np.random.Generator) -> NDArray[np.float32]:
    return rng.standard_normal((count, FEATURES), np.float32)


def messy_rows(count: int, rng: np.random.Generator) -> NDArray[np.float32]:
    """A tenth of the numbers are missing, and a few columns hold one of 24 categories."""
    x = clean_rows(count, rng)
    x[rng.random(x.shape) < 0.1] = np.nan
    x[:, CATEGORICAL] = rng.integers(24, size=(count, len(CATEGORICAL)))
    return x


def _examples(count: int, classes: int = 0, messy: bool = False) -> tuple[Any, Any]:
    """A noisy target in which every feature matters, and neighbouring ones interact."""
    rng = np.random.default_rng(0)
    x = (messy_rows if messy else clean_rows)(count, rng)
    waves = np.cos(1.7 * np.nan_to_num(x) + rng.uniform(0, 6, FEATURES))
    y = (waves + waves * np.roll(waves, 1, axis=1)) @ np.geomspace(1, 0.15, FEATURES)
    y += rng.normal(0, 0.3, count)
    return x, np.digitize(y, np.quantile(y, np.arange(1, classes) / classes)) if classes else y


def lightgbm(trees: int, leaves: int) -> onnx.ModelProto:
    model = LGBMRegressor(n_estimators=trees, num_leaves=leaves, verbose=-1)
    return onnxmltools.convert_lightgbm(model.fit(*_examples(30_000)), initial_types=PORTS)


def lightgbm_with_categories() -> onnx.ModelProto:
    model = LGBMClassifier(n_estimators=300, verbose=-1)
    model.fit(*_examples(30_000, classes=2, messy=True), categorical_feature=CATEGORICAL)
    return onnxmltools.convert_lightgbm(model, initial_types=PORTS, zipmap=False)


def xgboost(rounds: int, classes: int = 0) -> onnx.ModelProto:
    model = (XGBClassifier if classes else XGBRegressor)(n_estimators=rounds, learning_rate=0.1)
    return onnxmltools.convert_xgboost(model.fit(*_examples(30_000, classes)), initial_types=PORTS)


def random_forest() -> onnx.ModelProto:
    model = RandomForestRegressor(max_features=10, n_jobs=-1, random_state=0)
    return _scikit_learn(model, *_examples(8000))


def logistic() -> onnx.ModelProto:
    model = make_pipeline(StandardScaler(), LogisticRegression())
    return _scikit_learn(model, *_examples(5000, classes=2), zipmap=False)


def mlp() -> onnx.ModelProto:
    model = MLPClassifier((128, 64), max_iter=10, random_state=0)
    with warnings.catch_warnings(action="ignore"):  # it need not converge to be timed
        return _scikit_learn(model, *_examples(5000, classes=10), zipmap=False)


def _scikit_learn(model: Any, x: Any, y: Any, **options: bool) -> onnx.ModelProto:
    return to_onnx(model.fit(x, y), x[:1], options=options or None)
