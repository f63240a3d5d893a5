"""The inner modules of onnxruntime that libraries import. Each has every name."""

import sys

from onnxjit.ort.capi import onnxruntime_pybind11_state

_pybind_state = onnxruntime_inference_collection = onnxruntime_pybind11_state
for _name in "_pybind_state", "onnxruntime_inference_collection":
    sys.modules[f"{__name__}.{_name}"] = onnxruntime_pybind11_state
