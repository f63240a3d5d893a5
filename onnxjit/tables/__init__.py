"""Turns data frames, records and other tables into a model's inputs."""

from onnxjit.tables.columns import Columns
from onnxjit.tables.forms import read
from onnxjit.tables.frames import as_table, is_frame
from onnxjit.tables.names import find

__all__ = ["Columns", "as_table", "find", "is_frame", "read"]
