"""Operator definitions, by family. Importing a module registers its operators."""

from onnxjit.frontend.ops import (  # noqa: F401
    activations,
    attention,
    classifiers,
    control,
    convolutions,
    einsum,
    elementwise,
    forests,
    generators,
    indexing,
    linear,
    normalizations,
    padding,
    pooling,
    preprocessing,
    reductions,
    resizing,
    shapes,
)
