"""Threshold rewriting. Every step is exact: each row reaches the leaf that it reached before."""
