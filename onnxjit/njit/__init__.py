"""`as_njit`: a compiled model as a function that users' own numba code can call."""
