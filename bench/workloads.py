"""What is timed: each model, how its inputs are drawn, and at which batch sizes."""

from __future__ import annotations

import pickle
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from numpy.typing import NDArray

from bench import networks, tabular
from bench.engines import BOOSTER, ESTIMATOR, GRAPH

BUILD = Path(__file__).parent.parent / "build"
ROTATED_ROWS = 2000  # far more paths through trees or strings than a branch predictor remembers

Draw = Callable[[int, np.random.Generator], NDArray[Any]]


@dataclass(frozen=True)
class Workload:
    """A model to time, and how to draw its inputs."""

    name: str
    build: Callable[[], onnx.ModelProto | tabular.Trained]
    peers: tuple[str, ...]  # besides onnxruntime
    draw: Draw = tabular.clean_rows
    batches: tuple[int, ...] = (1, 10, 100, 1000, 10_000)

    @property
    def is_forest(self) -> bool:
        return "tl2cgen" in self.peers

    def folder(self) -> Path:
        """Holds the model as each engine reads it, and is filled on first use."""
        folder = BUILD / "models" / self.name
        if not (folder / GRAPH).exists():
            folder.mkdir(parents=True, exist_ok=True)
            if isinstance(model := self.build(), tabular.Trained):
                model, estimator = model
                (folder / ESTIMATOR).write_bytes(pickle.dumps(estimator))
                if "LightGBM" in self.peers:
                    estimator.booster_.save_model(folder / BOOSTER)
            onnx.save(model, folder / "unfinished.onnx")
            (folder / "unfinished.onnx").rename(folder / GRAPH)
        return folder

    def inputs(self, batch: int, rng: np.random.Generator) -> list[NDArray[Any]]:
        first = self.draw(batch, rng)
        count = ROTATED_ROWS // batch if self.is_forest or first.dtype == object else 0
        return [first, *(self.draw(batch, rng) for _ in range(1, max(count, 2)))]


def noise(*shape: int) -> Draw:
    return lambda batch, rng: rng.standard_normal((batch, *shape), np.float32)


def network(
    name: str, build: Callable[[], onnx.ModelProto], *shape: int, batches: tuple[int, ...] = (1,)
) -> Workload:
    return Workload(name, build, ("OpenVINO",), noise(*shape), batches)


LIGHTGBM = "oneDAL", "lleaves", "tl2cgen", "LightGBM"
XGBOOST = "oneDAL", "tl2cgen", "XGBoost"
SCIKIT_LEARN = ("scikit-learn",)
PHOTO = 3, 224, 224

WORKLOADS = [
    Workload("lightgbm-500x31", partial(tabular.lightgbm, 500, 31), LIGHTGBM),
    Workload("lightgbm-200x255", partial(tabular.lightgbm, 200, 255), LIGHTGBM),
    Workload("lightgbm-categories", tabular.lightgbm_with_categories, LIGHTGBM, tabular.messy_rows),
    Workload(
        "lightgbm-1000-features", partial(tabular.lightgbm, 500, 31, 1000), LIGHTGBM, noise(1000)
    ),
    Workload("xgboost-500x6", partial(tabular.xgboost, 500), XGBOOST),
    Workload("xgboost-10-classes", partial(tabular.xgboost, 100, classes=10), XGBOOST),
    Workload("xgboost-100-classes", partial(tabular.xgboost, 10, classes=100), XGBOOST),
    Workload("random-forest", tabular.random_forest, ("oneDAL", "tl2cgen", "scikit-learn")),
    Workload("scaled-logistic", tabular.logistic, SCIKIT_LEARN, batches=(1, 100, 10_000)),
    Workload("mlp", tabular.mlp, SCIKIT_LEARN, batches=(1, 100, 10_000)),
    Workload(
        "one-hot-logistic",
        tabular.one_hot_logistic,
        SCIKIT_LEARN,
        tabular.named_rows,
        (1, 100, 10_000),
    ),
    Workload(
        "text-logistic", tabular.text_logistic, SCIKIT_LEARN, tabular.messages, (1, 100, 1000)
    ),
    network("mnist-dense", networks.mnist_dense, 784, batches=(1, 8, 64)),
    network("mnist-cnn", networks.mnist, 1, 28, 28, batches=(1, 8, 64)),
    network("resnet-18", partial(networks.resnet, (2, 2, 2, 2), side=224), *PHOTO),
    network("resnet-50", partial(networks.resnet, (3, 4, 6, 3), True, side=224), *PHOTO),
    network("mobilenet-v2", partial(networks.mobilenet_v2, 224), *PHOTO),
    network("yolox-tiny", partial(networks.yolox, side=416), 3, 416, 416),
    network("rtmpose-s", networks.rtmpose, 3, 256, 192),
    network("encoder-16-tokens", networks.encoder, 16, 384),
    network("encoder-128-tokens", networks.encoder, 128, 384, batches=(1, 8)),
]
