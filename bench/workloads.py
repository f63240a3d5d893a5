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

from bench import tabular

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


WORKLOADS = [
    Workload("lightgbm-500x31", partial(tabular.lightgbm, 500, 31)),
    Workload("lightgbm-200x255", partial(tabular.lightgbm, 200, 255)),
    Workload("lightgbm-categories", tabular.lightgbm_with_categories, tabular.messy_rows),
    Workload("xgboost-500x6", partial(tabular.xgboost, 500)),
    Workload("xgboost-10-classes", partial(tabular.xgboost, 100, classes=10)),
    Workload("random-forest", tabular.random_forest),
    Workload("scaled-logistic", tabular.logistic),
    Workload("mlp", tabular.mlp),
]
