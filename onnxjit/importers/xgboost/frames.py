"""The names of a frame's categories, which XGBoost has stored since 3.1."""

from __future__ import annotations

import itertools
from typing import Any

from onnxjit.errors import UnsupportedError
from onnxjit.importers.features import Features
from onnxjit.importers.xgboost.file import Fields, File, integers
from onnxjit.support.schema import Encoding

# Up to this version, a pandas category's length is counted in characters and its text is cut in
# bytes. One character outside ASCII thus garbles every later name, and the last are lost.
_LAST_TO_GARBLE = 3, 2, 0


def categories(file: File) -> dict[int, list[Any]]:
    """For the columns that have them."""
    stored = enumerate(file.model.get("cats", {}).get("enc", ()))
    found = {place: _names(own, file) for place, own in stored if len(own["values"])}
    if not found.keys() <= {*file.categorical}:
        raise ValueError("it names the categories of a column that has none")
    return {place: names for place, names in found.items() if names}


def encodings(file: File, features: Features) -> dict[int, Encoding]:
    known = categories(file)
    for place in {*file.categorical}.difference(known):
        column = features.columns[place]
        if column.source and column.source.is_categorical and column.tensor is None:
            raise UnsupportedError(
                f"XGBoost has not kept the categories of {features.subject(place)}, as it does "
                "not before 3.1, or if some are not ASCII. Pass the column's `cat.codes` instead."
            )
    return {place: Encoding(names, refuses_unseen=True) for place, names in known.items()}


def _names(column: Fields, file: File) -> list[Any]:
    values = integers(column["values"])
    if "offsets" not in column:
        return values.tolist()
    text = values.astype("u1").tobytes()
    if not text.isascii() and file.version <= _LAST_TO_GARBLE:
        return []
    offsets = integers(column["offsets"]).tolist()
    if offsets != sorted(offsets) or (offsets[0], offsets[-1]) != (0, len(text)):
        raise ValueError("the names of a column's categories overlap")
    return [text[start:stop].decode() for start, stop in itertools.pairwise(offsets)]
