"""Reads ONNX models and lowers them to the IR. Operators and opsets end here."""
