"""Operator definitions, by family. Importing a module registers its operators."""

from onnxjit.frontend.ops import (  # noqa: F401
    activations,
    classifiers,
    control,
    elementwise,
    forests,
    generators,
    indexing,
    linear,
    preprocessing,
    reductions,
    shapes,
)
