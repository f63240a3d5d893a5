"""Operators that decode, resize and sample images."""
