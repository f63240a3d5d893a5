"""Kernels that are nests of loops: maps, reductions, copies and their fusions."""
