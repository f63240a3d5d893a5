"""Turns a kernel's source into LLVM by running it once, over values that emit instructions.

Kernels are valid numba source, and this gives them numba's meaning. It skips numba's bytecode
analysis, type inference and lowering, which took most of a kernel's compile. It can do so because
kernels keep to a small language, in which every type follows from the operands.
"""
