"""Control flow in SSA form: where paths through a function meet, their variables become phis."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any, TypeAlias

from llvmlite import ir
from numba import types

from onnxjit.codegen.cpu.tracing.values import Traced

Variables: TypeAlias = dict[str, Any]


@dataclass
class Join:
    """A block that paths lead to, and the variables that each brings."""

    block: ir.Block
    arrivals: list[tuple[ir.Block, Variables]] = field(default_factory=list)


class Path:
    """The place in a function where instructions go now, and the variables there."""

    def __init__(self, builder: ir.IRBuilder, variables: Variables) -> None:
        self.builder, self.variables = builder, variables
        self.is_live = True  # False after a jump, until the next join

    def new_join(self) -> Join:
        return Join(self.builder.append_basic_block())

    def jump(self, join: Join) -> None:
        if self.is_live:
            self._leave_for(join)
            self.builder.branch(join.block)

    def branch(self, condition: ir.Value, then: Join, otherwise: Join) -> None:
        self._leave_for(then, otherwise)
        self.builder.cbranch(condition, then.block, otherwise.block)

    def resume(self, join: Join) -> bool:
        """Goes on from a join, if any path came. A variable lasts if all agree on its type."""
        self.builder.position_at_end(join.block)
        self.is_live = bool(join.arrivals)
        if not self.is_live:
            self.builder.unreachable()
            return False
        (_, first), *others = join.arrivals
        self.variables = dict(first)
        differing = (n for n, x in first.items() if any(own.get(n) is not x for _, own in others))
        for name in differing:
            if len({_kind(own.get(name)) for _, own in join.arrivals}) == 1 and _kind(first[name]):
                self.variables[name] = phi = self._phi(first[name])
                for block, own in join.arrivals:
                    phi.value.add_incoming(own[name].value, block)
            else:
                del self.variables[name]
        return True

    def open_loop(self, assigned: Iterable[str]) -> Join:
        """Starts a loop's header, with a phi for each variable that its body may change."""
        header, entry, before = self.new_join(), self.builder.block, self.variables
        self.builder.branch(header.block)
        self.builder.position_at_end(header.block)
        phis = {name: self._phi(before[name]) for name in assigned if name in before}
        for name, phi in phis.items():
            phi.value.add_incoming(before[name].value, entry)
        header.arrivals.append((entry, phis))
        self.variables = before | phis
        return header

    def close_loop(self, header: Join) -> None:
        ((_, phis),) = header.arrivals
        for name, phi in phis.items():
            if _kind(self.variables.get(name)) != phi.kind:
                raise TypeError(f"a kernel's variable {name} changes its type in a loop")
            phi.value.add_incoming(self.variables[name].value, self.builder.block)
        self.builder.branch(header.block)
        self.is_live = False

    def _leave_for(self, *joins: Join) -> None:
        for join in joins:
            join.arrivals.append((self.builder.block, self.variables))
        self.is_live = False

    def _phi(self, example: Traced) -> Traced:
        return Traced(_kind(example), self.builder.phi(example.value.type))


def _kind(item: Any) -> Any:
    return types.unliteral(item.kind) if isinstance(item, Traced) else None
