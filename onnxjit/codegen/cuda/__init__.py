"""The CUDA back end: kernels for numba.cuda, and the schedules that choose among them."""
