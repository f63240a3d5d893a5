"""Turns primitives into numba kernels. What is here serves every target; `cpu` is one of them."""
