"""A seeded fuzzer. Run `python -m tools.fuzz --help`."""

import os

os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
