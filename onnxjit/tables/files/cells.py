"""Turns the text of cells into what a model takes."""

from __future__ import annotations

import contextlib
import unicodedata
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from onnxjit.errors import InputError
from onnxjit.ir.types import DType, dtype_name
from onnxjit.runtime.vocabulary import Vocabulary

_NO_NUMBER = ["", "na", "n/a", "#n/a", "null", "none"]


class Cells:
    """How numbers and text are spelled in one file, for one model."""

    def __init__(self, decimal: str, trim: bool | None, vocabulary: Vocabulary) -> None:
        self.decimal, self._trim, self.categories = decimal, trim, vocabulary.categories
        # A model that was fit on `a, b` as pandas reads it knows " b", and needs that space.
        fit_on_spaces = any(word.startswith(" ") for words in vocabulary for word in words)
        self.drops_spaces = not fit_on_spaces if trim is None else trim

    def is_number(self, cell: str) -> bool:
        """Or the mark of a missing one. Points and commas may be anywhere: this finds headers."""
        plain = cell.strip().lower()
        try:
            float(plain.replace(",", "").replace(".", ""))
        except ValueError:
            return plain in (*_NO_NUMBER, "true", "false")
        return True

    def texts(self, texts: Any) -> Any:
        if self._trim is not None:
            return pc.utf8_trim_whitespace(texts) if self._trim else texts
        coded = texts.dictionary_encode()
        known = [self._as_known(text) for text in coded.dictionary.to_pylist()]
        return pa.array(known, pa.string()).take(coded.indices)

    def _as_known(self, text: str) -> str:
        """A category that differs at most in outer spaces or the form of accents, if one does."""
        if text in self.categories:
            return text
        trimmed = text.strip()
        for spelling in trimmed, unicodedata.normalize("NFC", trimmed), f" {trimmed}":
            if spelling in self.categories:
                return spelling
        return trimmed if self.drops_spaces else text

    def numbers(self, name: str, texts: Any, dtype: DType, done: int) -> Any:
        """`done` is the number of rows before these."""
        is_whole = dtype.kind in "iu"
        kind = pa.from_numpy_dtype(f"{dtype.kind}8") if is_whole else pa.float64()
        if self.decimal == ".":
            with contextlib.suppress(pa.ArrowInvalid):
                return texts.cast(kind)
        plain = pc.utf8_lower(pc.utf8_trim_whitespace(texts))
        plain = pc.if_else(pc.is_in(plain, pa.array(_NO_NUMBER)), None, plain)
        spellings = {"^true$": "1", "^false$": "0", r"^\+": ""}
        spellings |= {r"\.": "?", ",": "."} if self.decimal == "," else {}
        for pattern, replacement in spellings.items():
            plain = pc.replace_substring_regex(plain, pattern, replacement)

        def cast(cells: Any) -> Any:
            """A whole number may be written 2.0 or 2e3. A decimal holds it exactly."""
            with contextlib.suppress(pa.ArrowInvalid):
                return (cells.cast(pa.decimal256(76, 38)) if is_whole else cells).cast(kind)
            return None

        if (numbers := cast(plain)) is not None:
            return numbers
        row = next(row for row in range(len(plain)) if cast(plain[row : row + 1]) is None)
        text = texts[row].as_py()
        advice = " Remove any thousands separators, and pass --decimal ',' for decimal commas."
        raise InputError(
            f"column {name!r} holds {text!r} in row {done + row + 1:,}, "
            f"but the model needs {dtype_name(dtype)}.{advice * (',' in text)}"
        )
