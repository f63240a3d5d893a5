"""What is timed: each model, how its inputs are drawn, and at which batch sizes."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from numpy.typing import NDArray

from bench import networks, tabular

MODELS = Path(__file__).parent.parent / "build" / "bench"


@dataclass(frozen=True)
class Workload:
    name: str
    build: Callable[[], onnx.ModelProto]
    draw: Callable[[int, np.random.Generator], NDArray[Any]] = tabular.clean_rows
    batches: tuple[int, ...] = (1, 100, 10_000)

    def model(self) -> Path:
        """The model's file, which is built on first use."""
        path = MODELS / f"{self.name}.onnx"
        if not path.exists():
            MODELS.mkdir(parents=True, exist_ok=True)
            onnx.save(self.build(), path)
        return path


def noise(*shape: int) -> Callable[[int, np.random.Generator], NDArray[Any]]:
    return lambda batch, rng: rng.standard_normal((batch, *shape), np.float32)


PHOTO = noise(3, 224, 224)

WORKLOADS = [
    Workload("lightgbm-500x31", partial(tabular.lightgbm, 500, 31)),
    Workload("lightgbm-200x255", partial(tabular.lightgbm, 200, 255)),
    Workload("lightgbm-categories", tabular.lightgbm_with_categories, tabular.messy_rows),
    Workload("xgboost-500x6", partial(tabular.xgboost, 500)),
    Workload("xgboost-10-classes", partial(tabular.xgboost, 100, classes=10)),
    Workload("random-forest", tabular.random_forest),
    Workload("scaled-logistic", tabular.logistic),
    Workload("mlp", tabular.mlp),
    Workload("mnist-cnn", networks.mnist, noise(1, 28, 28), (1, 64)),
    Workload("resnet-18", partial(networks.resnet, (2, 2, 2, 2), side=224), PHOTO, (1,)),
    Workload("resnet-50", partial(networks.resnet, (3, 4, 6, 3), True, side=224), PHOTO, (1,)),
    Workload("mobilenet-v2", partial(networks.mobilenet_v2, 224), PHOTO, (1,)),
    Workload("yolox-tiny", partial(networks.yolox, side=416), noise(3, 416, 416), (1,)),
    Workload("rtmpose-s", networks.rtmpose, noise(3, 256, 192), (1,)),
    Workload("encoder-16-tokens", networks.encoder, noise(16, 384), (1,)),
    Workload("encoder-128-tokens", networks.encoder, noise(128, 384), (1, 8)),
]
