"""Turns data frames, records and other tables into a model's inputs."""

from onnxjit.runtime.tables.columns import Columns
from onnxjit.runtime.tables.forms import read
from onnxjit.runtime.tables.frames import as_table, is_frame
from onnxjit.runtime.tables.names import find

__all__ = ["Columns", "as_table", "find", "is_frame", "read"]
