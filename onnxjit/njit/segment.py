"""Writes numba source that plans a segment and drives it, as a call from Python does.

def run(x0, s1):
    plan = copy_of(template)
    plan[71] = s1
    if planner(data_of(plan), ...): raise InputError(...)
    y0 = empty((s1, 1), dtype0)
    memory, workspace = lay(plan[WORKSPACE], (data_of(x0), data_of(y0)))
    while step > 0: step = driver(step, 0, workspace)
"""

from __future__ import annotations

from collections.abc import Sequence

from onnxjit.executable import layout
from onnxjit.ir import sizes
from onnxjit.njit.source import Writer
from onnxjit.runtime.cpu.plan import Linked
from onnxjit.support import limits

_TOO_LARGE = "These inputs need more memory than there is. Pass fewer rows at a time."
_TOO_LONG = (
    f"The work is too large, and would take over {limits.STEP_SECONDS:,} seconds. "
    "Check the sizes of the inputs."
)


def write_call(out: Writer, linked: Linked, inputs: Sequence[str]) -> list[str]:
    """Runs the segment on the named arrays, and gives the names of its outputs.

    numba neither caches nor pickles code that calls through a pointer of ctypes, which is just as
    well, since every address here holds in this process only.
    """
    segment, formulas = linked.segment, linked.formulas
    out.lines.append(f"plan = copy_of({linked.template.ctypes.data}, {len(linked.template)})")
    for position, symbol in enumerate(segment.needs, segment.first_symbol):
        out.lines.append(f"plan[{position}] = {out.text(sizes.of(symbol))}")
    out.lines.append(f"refusal = {out.bring(linked.planner)}(data_of(plan), 0, {formulas})")
    out.refuse(f"refusal == {layout.TOO_LARGE}", _TOO_LARGE)
    out.refuse("refusal", _TOO_LONG)

    outputs = [f"y{number}" for number in range(len(segment.outputs))]
    for name, value in zip(outputs, segment.outputs, strict=True):
        shape = "".join(f"{out.text(size)}, " for size in value.shape)
        out.lines.append(f"{name} = empty(({shape}), {out.bring(value.dtype.type)})")
    arrays = [*inputs, *outputs]
    addresses = "".join(f"data_of({name}), " for name in arrays)
    out.lines += [
        f"memory, workspace = lay(plan[{layout.WORKSPACE}], ({addresses}))",
        f"step = data_of(plan) + {8 * layout.PLAN_HEADER}",
        f"while step > 0: step = {out.bring(linked.driver)}(step, 0, workspace)",
        f"keep((memory, plan, {', '.join(arrays)}))",
    ]
    for offset, step in linked.steps.items():
        if step.check:
            message = f"{', '.join(step.node.origins)}: an index is out of range."
            out.refuse(f"-step == data_of(plan) + {offset}", message)
    return outputs
