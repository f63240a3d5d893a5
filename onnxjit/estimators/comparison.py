"""Holds a compiled function to the estimator that it was imported from."""

from __future__ import annotations

import warnings
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from onnxjit.errors import InputError, UnsupportedError
from onnxjit.estimators.probes import Probes
from onnxjit.function.callable import Function
from onnxjit.importers.model import Imported, Model
from onnxjit.ir.types import FLOAT32, Array
from onnxjit.runtime.outputs import listed

# An answer may be off by this share of itself plus the usual size in its column.
# A row in the wrong leaf is off by far more.
TOLERANCE, FLOAT32_TOLERANCE = 1e-6, 1e-4
MAX_REFUSALS = 12  # rows that the estimator is asked to refuse, each in a call of its own
MAX_ATTEMPTS = 40  # calls in search of the rows that the estimator takes


class Comparison:
    """Proves a compiled function against the estimator that it came from."""

    def __init__(
        self, estimator: Any, model: Model, imported: Imported, function: Function
    ) -> None:
        self._estimator, self._function, self._name = estimator, function, type(estimator).__name__
        self._own_answers, self._is_approximate = model.answers, imported.is_approximate
        names = [source.name for source in imported.sources] if model.names else ()
        self._probes = Probes(imported.sources, names, model.is_flat)

    def prove(self, example: Any) -> None:
        """Raises an UnsupportedError unless they agree, on what they refuse too."""
        if example is not None:
            try:
                answers = self._answers(example)
            except Exception as error:  # libraries raise every kind
                raise InputError(f"{self._name} refuses example_rows: {error}") from error
            self._compare(example, answers, "example rows")
        columns, what = self._probes.ordinary(), "rows that were made to check it"
        table = self._probes.table(columns)
        # A made-up row may be outside what a step takes, as a negative is for a logarithm.
        rows = self._taken(self._answers, table, self._not_refused(table, what), MAX_ATTEMPTS)
        if rows:
            self._compare(table := self._probes.pick(table, rows), self._answers(table), what)
            self._compare_gaps(self._probes.with_gaps([column[rows] for column in columns]))
        elif example is None:
            raise UnsupportedError(f"{self._name} refuses the {what}. Pass example_rows.")

    def _compare_gaps(self, columns: Sequence[Array]) -> None:
        table, what = self._probes.table(columns), "rows with a missing value or a new category"
        if rows := self._not_refused(table, what):
            try:
                answers = self._answers(table := self._probes.pick(table, rows))
            except Exception as error:
                raise self._refusal(f"refuses {what} that the import answers: {error}") from error
            self._compare(table, answers, what)

    def _not_refused(self, table: Any, what: str) -> list[int]:
        """The rows that the function takes. The estimator must refuse a sample of the others."""
        every = range(len(table))
        taken = self._taken(self._function, table, every, 2 * len(every))
        for row in sorted({*every}.difference(taken))[:MAX_REFUSALS]:
            if self._taken(self._answers, table, [row], 1):
                self._compare(self._probes.pick(table, [row]), [], what)
        return taken

    def _taken(
        self, call: Callable[[Any], Any], table: Any, rows: Sequence[int], calls: int
    ) -> list[int]:
        """The rows that a call does not refuse, as far as halving finds them in so many calls."""
        taken, waiting = list[int](), [rows] * bool(rows)
        refusal = InputError if call is self._function else Exception  # libraries raise any kind
        while waiting and calls:
            rows, calls = waiting.pop(), calls - 1
            try:
                call(self._probes.pick(table, rows))
                taken += rows
            except refusal:
                half = len(rows) // 2
                waiting += [rows[half:], rows[:half]] * bool(half)
        return taken

    def _answers(self, rows: Any) -> Sequence[Any]:
        """The estimator's own result for each output, or None where it has none."""
        estimator = self._estimator
        with warnings.catch_warnings(action="ignore"), np.errstate(all="ignore"):
            if self._own_answers:
                return self._own_answers(rows)
            if not hasattr(estimator, "predict"):
                return [estimator.transform(rows)]
            methods = ["predict_proba", "decision_function"]
            methods += [] if hasattr(estimator, "classes_") else ["transform"]  # as clusters have
            own = [getattr(estimator, name) for name in methods if hasattr(estimator, name)]
            scores = own[0](rows) if own and len(self._function.outputs) > 1 else None
            return [estimator.predict(rows), scores]

    def _compare(self, rows: Any, answers: Sequence[Any], what: str) -> None:
        try:
            outputs, count = listed(self._function(rows)), rows.shape[0]
        except InputError as error:
            raise self._refusal(f"answers {what} that the import refuses: {error}") from None
        is_tied = np.zeros(count, bool)
        for port, y, answer in reversed(
            [*zip(self._function.outputs, outputs, answers, strict=False)]
        ):
            if answer is None:
                continue
            ours, theirs = _aligned(y, answer, count)
            if ours.shape != theirs.shape:
                raise self._refusal(f"gives {theirs.shape[1]} values a row, not {ours.shape[1]}")
            if ours.dtype.kind == "f" and not (port.name.endswith("label") and len(outputs) > 1):
                narrow = self._is_approximate or FLOAT32 in (ours.dtype, theirs.dtype)
                slack = _slack(theirs, FLOAT32_TOLERANCE if narrow else TOLERANCE)
                with np.errstate(invalid="ignore"):
                    is_same = (ours == theirs) | (abs(ours - theirs) <= slack)
                is_wrong = ~(is_same | (np.isnan(ours) & np.isnan(theirs))).all(axis=1)
                is_tied = _is_tied(theirs, slack)
            else:
                is_wrong = (ours != theirs).any(axis=1) & ~is_tied
            if is_wrong.any():
                row = is_wrong.argmax()
                shown = (
                    np.array2string(own[row], precision=9, threshold=12) for own in (theirs, ours)
                )
                raise self._refusal(
                    f"differs from it on {is_wrong.sum():,} of {count:,} {what}. Its {port.name} "
                    f"for row {row} is {next(shown)}, not {next(shown)}"
                )

    def _refusal(self, fault: str) -> UnsupportedError:
        fault = fault.splitlines()[0].rstrip(".")
        return UnsupportedError(f"{self._name} cannot be imported exactly. The library {fault}.")


def _aligned(ours: Any, theirs: Any, count: int) -> tuple[Array, Array]:
    """Both as matrices, with the columns that they share."""
    if isinstance(theirs, list):  # a matrix for each of several labels
        widths = (part.shape[1] for part in theirs)
        ours = np.hstack([part[:, :width] for part, width in zip(ours, widths, strict=True)])
        theirs = np.hstack(theirs)
    theirs = theirs.toarray() if hasattr(theirs, "toarray") else theirs
    is_one_score = np.ndim(theirs) == 1 and np.shape(ours)[1:] == (2,)
    ours, theirs = np.reshape(ours, (count, -1)), np.reshape(np.asarray(theirs), (count, -1))
    if ours.dtype.kind == "f" and theirs.dtype.kind != "f":
        theirs = theirs.astype(float)
    if is_one_score:  # of two classes, which converters give in either order
        sign = np.sign(np.vdot(ours[:, 1], theirs[:, 0]))
        ours = ours[:, 1:] if sign >= 0 else ours[:, :1]
    return ours, theirs


def _slack(theirs: Array, tolerance: float) -> Array:
    size = np.abs(np.nan_to_num(theirs.astype(float), posinf=0, neginf=0))
    return tolerance * (size + size.mean(axis=0) + 0.01 * size.mean())


def _is_tied(scores: Array, slack: Array) -> Array:
    """The rows whose label rounding may decide."""
    if scores.shape[1] == 1:
        return abs(scores[:, 0]) <= slack[:, 0]
    with np.errstate(invalid="ignore"):
        return (np.diff(np.sort(scores)) <= 2 * slack.max(axis=1, keepdims=True))[:, [0, -1]].any(
            axis=1
        )
