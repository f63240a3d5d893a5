import gc
import os
import tempfile

import pytest
from hypothesis import HealthCheck, settings

pytest.register_assert_rewrite("tests.support")
os.environ["ORT_DISABLE_TELEMETRY"] = "1"
gc.set_threshold(100_000)  # compiling makes many objects, and a worker already holds millions

# Workers and child processes inherit the folder, so a kernel compiles once for the whole run.
if "ONNXJIT_TEST_CACHE" not in os.environ:
    _cache = tempfile.TemporaryDirectory(prefix="onnxjit-tests-")
    os.environ["ONNXJIT_TEST_CACHE"] = _cache.name
os.environ["ONNXJIT_CACHE_DIR"] = os.environ["ONNXJIT_TEST_CACHE"]

settings.register_profile(
    "seeded", derandomize=True, deadline=None, database=None, suppress_health_check=HealthCheck
)
settings.load_profile("seeded")
