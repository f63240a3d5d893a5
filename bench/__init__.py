"""Benchmarks of onnxjit beside its peers. Run `python -m bench --help`."""

import os

os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
