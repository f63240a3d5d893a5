"""Einsum, as matrix products of its operands from left to right."""

from __future__ import annotations

import re
from collections.abc import Sequence
from typing import NamedTuple

from onnxjit.frontend.ops.arithmetic.linear import matmul
from onnxjit.frontend.registry import operator
from onnxjit.frontend.tensor import Tensor
from onnxjit.ir import sizes
from onnxjit.ir.guard import equal
from onnxjit.ir.sizes import Size
from onnxjit.ir.types import Mismatch

Label = str | int  # a letter, or the place of an ellipsis's axis counted from its end


class _Term(NamedTuple):
    """An operand, with a label for each axis."""

    tensor: Tensor
    labels: list[Label]

    def keeping(self, wanted: set[Label]) -> _Term:
        summed = [axis for axis, label in enumerate(self.labels) if label not in wanted]
        return _Term(self.tensor.sum(summed), [x for x in self.labels if x in wanted])

    def arranged(self, labels: Sequence[Label]) -> Tensor:
        return self.tensor.transpose(*map(self.labels.index, labels))


@operator("Einsum", since=12)
def einsum(*operands: Tensor, equation: str) -> Tensor:
    left, arrow, right = equation.replace(" ", "").partition("->")
    texts = left.split(",")
    if len(texts) != len(operands):
        raise Mismatch(f"its equation {equation!r} does not fit {len(operands)} operands")
    labelled = [_labels(text, x.rank) for text, x in zip(texts, operands, strict=True)]
    extents: dict[Label, Size] = {}
    for x, labels in zip(operands, labelled, strict=True):
        for label, size in zip(labels, x.shape, strict=True):
            (extents[label],) = x.tracer.broadcast((extents.get(label, 1),), (size,))
    if not arrow:
        right = "..." + "".join(sorted(c for c in left if c.isalpha() and left.count(c) == 1))
    unnamed = sum(isinstance(label, int) for label in extents) * ("..." in right)
    result = _labels(right, len(right.replace("...", "")) + unnamed)
    if len(set(result)) < len(result) or not extents.keys() >= set(result):
        raise Mismatch(f"its equation {equation!r} has a repeated or unknown output label")

    total, *rest = (_distinct(*pair, extents) for pair in zip(operands, labelled, strict=True))
    for number, term in enumerate(rest):
        later = set(result).union(*(other.labels for other in rest[number + 1 :]))
        total = _contract(total, term, later, extents)
    return total.keeping(set(result)).arranged(result)


def _labels(text: str, rank: int) -> list[Label]:
    match = re.fullmatch(r"([A-Za-z]*)(\.\.\.)?([A-Za-z]*)", text)
    unnamed = rank - len(text.replace("...", ""))
    if not match or unnamed < 0 or (unnamed and not match[2]):
        raise Mismatch(f"the term {text!r} does not fit {rank} dimensions")
    return [*match[1], *range(-unnamed, 0), *match[3]]


def _distinct(x: Tensor, labels: list[Label], extents: dict[Label, Size]) -> _Term:
    """Takes diagonals and broadcasts, so that each label appears once and at its full size."""
    unique = list(dict.fromkeys(labels))
    full = [x.env.decide(equal(n, extents[k]), True) for k, n in zip(labels, x.shape, strict=True)]
    tensor = x.tracer.build(
        (extents[label] for label in unique),
        lambda *at: x[[at[unique.index(k)] * moves for k, moves in zip(labels, full, strict=True)]],
    )
    return _Term(tensor, unique)


def _contract(a: _Term, b: _Term, later: set[Label], extents: dict[Label, Size]) -> _Term:
    a, b = a.keeping(later | set(b.labels)), b.keeping(later | set(a.labels))
    batch = [label for label in a.labels if label in b.labels and label in later]
    inner = [label for label in a.labels if label not in later]
    rows, columns = ([k for k in x.labels if k not in y.labels] for x, y in ((a, b), (b, a)))

    def matrices(term: _Term, *groups: list[Label]) -> Tensor:
        merged = (sizes.product(extents[label] for label in group) for group in groups)
        return term.arranged([*batch, *groups[0], *groups[1]]).reshape(
            *map(extents.__getitem__, batch), *merged
        )

    labels = [*batch, *rows, *columns]
    product = matmul(matrices(a, rows, inner), matrices(b, inner, columns))
    return _Term(product.reshape(*(extents[label] for label in labels)), labels)
