"""Benchmarks of onnxjit beside onnxruntime. Run `python -m bench --help`."""

import os

os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
