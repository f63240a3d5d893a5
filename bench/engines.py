"""How each engine loads a model, in the quickest way that it documents for float32.

lleaves' own environment imports this module too, so each engine imports its libraries itself.
"""

from __future__ import annotations

import pickle
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple, TypeAlias

Call: TypeAlias = Callable[[Any], Any]

GRAPH, ESTIMATOR, BOOSTER = "model.onnx", "estimator.pickle", "lightgbm.txt"


class Setting(NamedTuple):
    """What an engine is loaded with."""

    model: Path  # a folder with the files named above
    cache: Path  # a folder for whatever shortens the next start
    threads: int

    def estimator(self) -> Any:
        return pickle.loads((self.model / ESTIMATOR).read_bytes())


def _onnxjit(setting: Setting) -> Call:
    import onnxjit

    return onnxjit.compile(setting.model / GRAPH, threads=setting.threads)


def _onnxruntime(setting: Setting) -> Call:
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = setting.threads, 3
    session = onnxruntime.InferenceSession(setting.model / GRAPH, options, ["CPUExecutionProvider"])
    name, outputs = session.get_inputs()[0].name, [port.name for port in session.get_outputs()]
    return lambda x: session.run(outputs, {name: x})


def _openvino(setting: Setting) -> Call:
    import openvino

    options = {
        "CACHE_DIR": str(setting.cache),
        "INFERENCE_NUM_THREADS": setting.threads,
        "INFERENCE_PRECISION_HINT": "f32",  # the default may be bfloat16
        "PERFORMANCE_HINT": "LATENCY",
    }
    model = openvino.Core().compile_model(setting.model / GRAPH, "CPU", options)
    request = model.create_infer_request()
    return lambda x: request.infer(x).to_tuple()


def _lightgbm(setting: Setting) -> Call:
    import lightgbm

    booster = lightgbm.Booster(model_file=setting.model / BOOSTER)
    return lambda x: booster.predict(x, num_threads=setting.threads)


def _xgboost(setting: Setting) -> Call:
    booster = setting.estimator().get_booster()
    booster.set_param("nthread", setting.threads)
    return booster.inplace_predict


def _scikit_learn(setting: Setting) -> Call:
    estimator = setting.estimator()
    if hasattr(estimator, "n_jobs"):
        estimator.n_jobs = setting.threads
    return _scorer(estimator)


def _onedal(setting: Setting) -> Call:
    import daal4py

    daal4py.daalinit(setting.threads)
    estimator = setting.estimator()
    boosted = hasattr(estimator, "booster_") or hasattr(estimator, "get_booster")
    model = daal4py.mb.convert_model(estimator if boosted else _treelite(estimator))
    return _scorer(model)


def _lleaves(setting: Setting) -> Call:
    import lleaves

    model = lleaves.Model(str(setting.model / BOOSTER))
    model.compile(cache=str(setting.cache / "forest.o"), use_fp64=False)
    return lambda x: model.predict(x, n_jobs=setting.threads)


def _tl2cgen(setting: Setting) -> Call:
    import tl2cgen

    library = setting.cache / "forest.so"
    if not library.exists():
        options = {"parallel_comp": 32, "quantize": 1}
        tl2cgen.export_lib(_treelite(setting.estimator()), "gcc", library, options)
    predictor = tl2cgen.Predictor(library, nthread=setting.threads)
    return lambda x: predictor.predict(
        tl2cgen.DMatrix(x.astype(predictor.threshold_type, copy=False))
    )


def _scorer(model: Any) -> Call:
    return getattr(model, "predict_proba", model.predict)


def _treelite(estimator: Any) -> Any:
    import treelite

    if hasattr(estimator, "booster_"):
        return treelite.frontend.from_lightgbm(estimator.booster_)
    if hasattr(estimator, "get_booster"):
        return treelite.frontend.from_xgboost(estimator.get_booster())
    return treelite.sklearn.import_model(estimator)


class Engine(NamedTuple):
    """A way to run models: ours, or a peer's."""

    package: str
    load: Callable[[Setting], Call]
    reads_onnx: bool = False  # the others give scores alone, from the library's own thresholds


SUBJECT, REFERENCE = "onnxjit", "onnxruntime"
ENGINES = {
    SUBJECT: Engine("onnxjit", _onnxjit, reads_onnx=True),
    REFERENCE: Engine("onnxruntime", _onnxruntime, reads_onnx=True),
    "OpenVINO": Engine("openvino", _openvino, reads_onnx=True),
    "oneDAL": Engine("scikit-learn-intelex", _onedal),
    "lleaves": Engine("lleaves", _lleaves),
    "tl2cgen": Engine("tl2cgen", _tl2cgen),
    "LightGBM": Engine("lightgbm", _lightgbm),
    "XGBoost": Engine("xgboost-cpu", _xgboost),
    "scikit-learn": Engine("scikit-learn", _scikit_learn),
}
