"""Operators outside the standard that onnxruntime runs."""
