"""Runs compiled graphs: binds inputs, plans memory, and drives kernels on one or many threads."""
