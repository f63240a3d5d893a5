"""Finds the columns that were pandas categoricals. A file lists their categories, but not them."""

from __future__ import annotations

import functools
from collections.abc import Sequence

from onnxjit.errors import UnsupportedError
from onnxjit.importers.features import Features
from onnxjit.importers.lightgbm.file import File
from onnxjit.support.schema import Encoding


def encodings(file: File, features: Features) -> dict[int, Encoding]:
    lists = file.pandas_categories
    if not lists:
        return {}
    sources = (column.source for column in features.columns)
    places = [place for place, source in enumerate(sources) if source and source.is_categorical]
    if len(places) != len(lists):  # no example rows have told us
        places = _inferred(file, [len(categories) for categories in lists])
    return {place: Encoding(list(own)) for place, own in zip(places, lists, strict=True)}


def _inferred(file: File, counts: Sequence[int]) -> list[int]:
    """From the range of values that each column had in training.

    An ordered categorical is not declared. It is a column of numbers from 0, which are its codes.
    """
    ranges = file.header["feature_infos"].split()
    listed = (at for at, text in enumerate(ranges) if text != "none" and text[0] != "[")
    declared = {*listed, *file.declared_categorical}
    if len(declared) == len(counts):
        return sorted(declared)
    must_hold_all = len(declared) < len(counts)

    def fits(place: int, count: int) -> bool:
        if ranges[place] == "none":
            return must_hold_all or place in declared
        values = list(map(float, ranges[place].strip("[]").split(":")))
        is_codes = all(value.is_integer() and -1 <= value < count for value in values)
        return is_codes and (place in declared or (must_hold_all and values[0] >= 0))

    # The ways to place the first so many lists, as the columns go by. Two are one too many.
    ways: list[list[tuple[int, ...]]] = [[()], *([] for _ in counts)]
    for place in filter(functools.partial(fits, count=max(counts)), range(len(ranges))):
        may_skip = not (must_hold_all and place in declared)
        for done in reversed(range(len(counts) + 1)):
            before = ways[done - 1] if done and fits(place, counts[done - 1]) else []
            ways[done] = [*ways[done] * may_skip, *((*way, place) for way in before)][:2]
    if len(ways[-1]) != 1:
        raise UnsupportedError(
            "LightGBM does not record which of its columns were ordered pandas categoricals, and "
            "here several could be. Give from_estimator the model and some example rows."
        )
    return list(ways[-1][0])
