"""Runs segments on an NVIDIA GPU, or under the simulator of numba.cuda."""
