"""Reads the text that LightGBM saves: sections of `key=value` lines."""

from __future__ import annotations

import json
import re
from typing import Any, NamedTuple

import numpy as np

from onnxjit.ir.types import Array


class Section(dict[str, str]):
    """Lines of `key=value`: the header, or one tree."""

    def __init__(self, text: str) -> None:
        super().__init__(line.partition("=")[::2] for line in text.split("\n"))

    def integers(self, key: str) -> Array:
        return np.array(self[key].split(), np.int64)

    def floats(self, key: str) -> Array:
        return np.array(self[key].split(), np.float64)


class File(NamedTuple):
    """A LightGBM model's text, in parts."""

    header: Section
    trees: list[Section]
    declared_categorical: list[int]
    pandas_categories: list[list[Any]]  # for each column of pandas' categorical type, in order


def read(text: str) -> File:
    body, end, tail = text.replace("\r\n", "\n").partition("\nend of trees")
    if not end or ("\nparameters:" in tail and "\nend of parameters" not in tail):
        raise ValueError("it is cut short")
    header, *trees = map(Section, re.split(r"\nTree=\d+\n", body))
    if "tree_sizes" in header and len(header["tree_sizes"].split()) != len(trees):
        raise ValueError("some of its trees are missing")
    declared = re.search(r"(?m)^\[categorical_feature: ([\d,]+)\]", tail)
    categories = re.search(r"(?m)^pandas_categorical:(.*)", tail)
    return File(
        header,
        trees,
        list(map(int, declared[1].split(","))) if declared else [],
        (json.loads(categories[1]) if categories else None) or [],
    )
