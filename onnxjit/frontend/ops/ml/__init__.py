"""Classical machine learning: ai.onnx.ml, and what our importers add to it."""
