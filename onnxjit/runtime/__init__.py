"""Runs executables: binds inputs, plans memory and calls kernels. It never compiles."""
