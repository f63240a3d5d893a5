"""Runs segments on the CPU: plans, the native driver, and the pool of threads."""
