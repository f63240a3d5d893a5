"""How many examples a property gets where each compiles a kernel."""

from hypothesis import settings


def examples(count):
    return settings(max_examples=count)
