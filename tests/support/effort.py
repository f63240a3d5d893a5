"""How many examples a property gets where each compiles a kernel."""

import os

from hypothesis import settings

DIVISOR = "ONNXJIT_TEST_DIVISOR"


def examples(count):
    return settings(max_examples=max(count // int(os.environ.get(DIVISOR, 1)), 2))
