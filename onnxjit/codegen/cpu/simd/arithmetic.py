"""The exact functions that only CPUs have, or that they spell in their own way."""

from __future__ import annotations

import math
import operator
from collections.abc import Callable
from typing import Any

from onnxjit.codegen.llvm.builtin import builtin, element, lanewise, numeric
from onnxjit.codegen.llvm.registers import Reg

absolute = lanewise(lambda x: abs(x))
floor = lanewise(lambda x: x.intrinsic("floor"))
ceil = lanewise(lambda x: x.intrinsic("ceil"))
rint = lanewise(lambda x: x.intrinsic("rint"))
multiply_add = lanewise(lambda a, b, c: a.times_plus(b, c))


def _across(combine: Callable[[Reg, Reg], Reg], drops_nan: bool = False) -> Any:
    def emit(vector: Reg) -> Reg:
        total = vector
        while total.lanes and total.lanes > 1:
            total = combine(*total.pieces(total.lanes // 2))
        if drops_nan and vector.dtype.kind == "f":  # one test for all, not one in each round
            return vector.compare("!=", vector).any().select(math.nan, total.lane(0))
        return total.lane(0)

    return builtin(lambda vector: (numeric(element(vector)), emit))


add_lanes, mul_lanes = _across(operator.add), _across(operator.mul)
max_lanes = _across(lambda a, b: (a < b).select(b, a), drops_nan=True)
min_lanes = _across(lambda a, b: (a > b).select(b, a), drops_nan=True)
