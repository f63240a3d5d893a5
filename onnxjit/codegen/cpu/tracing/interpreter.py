"""Runs the syntax tree of a kernel once. Every statement that is reached leaves its instructions.

A branch on a literal is taken now, and a call of one of the module's functions is inlined.
"""

from __future__ import annotations

import ast
import operator
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, NamedTuple

from llvmlite import ir

from onnxjit.codegen.cpu.tracing.paths import Join, Path
from onnxjit.codegen.cpu.tracing.values import Traced, apply, constant, held, of
from onnxjit.ir.types import BOOL, INT64

_OPERATORS: dict[type, Callable[..., Any]] = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.Div: operator.truediv,
    ast.FloorDiv: operator.floordiv,
    ast.Mod: operator.mod,
    ast.BitAnd: operator.and_,
    ast.BitOr: operator.or_,
    ast.BitXor: operator.xor,
    ast.LShift: operator.lshift,
    ast.RShift: operator.rshift,
    ast.USub: operator.neg,
    ast.Lt: operator.lt,
    ast.LtE: operator.le,
    ast.Gt: operator.gt,
    ast.GtE: operator.ge,
    ast.Eq: operator.eq,
    ast.NotEq: operator.ne,
}
_RESULT = "<result>"  # the variable that carries a value through a join


def read_module(source: str) -> dict[str, Any]:
    """The globals of a kernel's module. Its functions stay syntax trees."""
    statements, names = ast.parse(source).body, dict[str, Any]()
    others = [item for item in statements if not isinstance(item, ast.FunctionDef)]
    exec(compile(ast.Module(others, []), "<onnxjit kernel>", "exec"), names)
    return names | {item.name: item for item in statements if isinstance(item, ast.FunctionDef)}


def trace(
    builder: ir.IRBuilder,
    names: dict[str, Any],
    function: ast.FunctionDef,
    arguments: Sequence[Any],
) -> Any:
    """Emits a call of a module's function in line, and gives its result."""
    parameters = (parameter.arg for parameter in function.args.args)
    path = Path(builder, dict(zip(parameters, arguments, strict=True)))
    end = path.new_join()
    _Interpreter(path, names, end).run(function.body)
    path.jump(end)
    path.resume(end)
    return path.variables.get(_RESULT)


class _Loop(NamedTuple):
    """Where `continue` and `break` lead."""

    latch: Join
    end: Join


class _Interpreter:
    """One call of one function."""

    def __init__(self, path: Path, names: dict[str, Any], end: Join) -> None:
        self._path, self._builder, self._names, self._end = path, path.builder, names, end
        self._loops: list[_Loop] = []

    def run(self, statements: Sequence[ast.stmt]) -> None:
        for statement in statements:
            if self._path.is_live:
                self._statement(statement)

    def _statement(self, statement: ast.stmt) -> None:
        path = self._path
        match statement:
            case ast.Assign(targets, value):
                result = self._value(value)
                for target in targets:
                    self._assign(target, result)
            case ast.AugAssign(target, op, value):
                self._assign(target, self._operate(op, self._value(target), self._value(value)))
            case ast.Expr(value):
                self._value(value)
            case ast.If(test, body, orelse):
                self._choose(self._truth(test), lambda: self.run(body), lambda: self.run(orelse))
            case ast.While(test):
                self._loop(statement, lambda: self._truth(test))
            case ast.For():
                self._count(statement)
            case ast.Continue():
                path.jump(self._loops[-1].latch)
            case ast.Break():
                path.jump(self._loops[-1].end)
            case ast.Return(value):
                result = value and self._value(value)
                path.variables = {_RESULT: result}
                path.jump(self._end)
            case _:
                raise NotImplementedError(f"a kernel cannot say {ast.unparse(statement)}")

    def _assign(self, target: ast.expr, value: Any) -> None:
        match target:
            case ast.Name(name):
                self._path.variables[name] = value
            case ast.Tuple(parts):
                for part, item in zip(parts, value, strict=True):
                    self._assign(part, item)
            case _:
                self._element(target).store(held(self._builder, value))

    def _value(self, node: ast.expr) -> Any:
        match node:
            case ast.Name(name):
                variables = self._path.variables
                return variables[name] if name in variables else constant(self._names[name])
            case ast.Constant(item):
                return constant(item)
            case ast.UnaryOp(ast.USub(), ast.Constant(int(number) | float(number))):
                return constant(-number)
            case ast.Call(callee, arguments):
                function, operands = self._value(callee), list(map(self._value, arguments))
                if isinstance(function, ast.FunctionDef):
                    return trace(self._builder, self._names, function, operands)
                return apply(self._builder, function, operands)
            case ast.BinOp(left, op, right):
                return self._operate(op, self._value(left), self._value(right))
            case ast.Compare(left, ops, others):
                return self._compare(self._value(left), ops, others)
            case ast.BoolOp() | ast.UnaryOp(ast.Not()):
                return self._truth(node)
            case ast.UnaryOp(op, operand):
                return self._operate(op, self._value(operand))
            case ast.IfExp(test, body, orelse):
                branches = lambda: self._value(body), lambda: self._value(orelse)
                return self._choose(self._truth(test), *branches)
            case ast.Tuple(parts):
                return tuple(map(self._value, parts))
            case ast.Attribute(record, name):
                return getattr(self._value(record), name)
            case ast.Subscript():
                return of(self._element(node).load())
        raise NotImplementedError(f"a kernel cannot say {ast.unparse(node)}")

    def _element(self, node: ast.expr) -> Any:
        assert isinstance(node, ast.Subscript)
        pointer, index = self._value(node.value), self._value(node.slice)
        return held(self._builder, pointer) + held(self._builder, index)

    def _operate(self, op: ast.AST, *operands: Traced) -> Traced:
        return apply(self._builder, _OPERATORS[type(op)], operands)

    def _compare(self, left: Traced, ops: Sequence[ast.cmpop], others: Sequence[ast.expr]) -> Any:
        right = self._value(others[0])
        holds = self._operate(ops[0], left, right)
        if len(ops) == 1:
            return holds
        return self._choose(holds, lambda: self._compare(right, ops[1:], others[1:]), lambda: holds)

    def _truth(self, node: ast.expr) -> Traced:
        """A bool. `and` and `or` give one too, and not one of their operands."""
        match node:
            case ast.BoolOp(op, [first, *others]):
                rest = partial(self._truth, ast.BoolOp(op, others) if others[1:] else others[0])
                if isinstance(op, ast.And):
                    return self._choose(self._truth(first), rest, lambda: constant(False))
                return self._choose(self._truth(first), lambda: constant(True), rest)
            case ast.UnaryOp(ast.Not(), operand):
                holds = self._truth(operand)
                is_open = holds.literal is None
                return of(~held(self._builder, holds)) if is_open else constant(not holds.literal)
        value = self._value(node)
        if value.literal is not None:
            return constant(bool(value.literal))
        return of(held(self._builder, value).cast(BOOL))

    def _choose(self, test: Traced, then: Callable[[], Any], otherwise: Callable[[], Any]) -> Any:
        if test.literal is not None:
            return then() if test.literal else otherwise()
        path = self._path
        *starts, end = path.new_join(), path.new_join(), path.new_join()
        path.branch(test.value, *starts)
        for start, branch in zip(starts, (then, otherwise), strict=True):
            path.resume(start)
            result = branch()
            if path.is_live:
                path.variables[_RESULT] = result
            path.jump(end)
        return path.variables.pop(_RESULT) if path.resume(end) else None

    def _count(self, loop: ast.For) -> None:
        """A loop over a range, whose step is positive unless it is a literal."""
        assert isinstance(loop.iter, ast.Call) and ast.unparse(loop.iter.func) == "range"
        path, counter = self._path, f"<counter {len(self._loops)}>"
        bounds = list(map(self._value, loop.iter.args))
        bounds = [constant(0)] * (len(bounds) == 1) + bounds + [constant(1)] * (len(bounds) < 3)
        start, stop, step = (held(self._builder, bound).cast(INT64) for bound in bounds)
        relation = ">" if (bounds[2].literal or 0) < 0 else "<"
        path.variables[counter] = of(start)

        def goes_on() -> Traced:
            return of(held(self._builder, path.variables[counter]).compare(relation, stop))

        def begin() -> None:
            number = path.variables[counter]
            self._assign(loop.target, number)
            following = self._builder.add(number.value, step.value, flags=["nsw"])
            path.variables[counter] = Traced(number.kind, following)

        self._loop(loop, goes_on, begin, [counter])

    def _loop(
        self,
        loop: ast.For | ast.While,
        goes_on: Callable[[], Traced],
        begin: Callable[[], None] = lambda: None,
        hidden: Sequence[str] = (),
    ) -> None:
        path = self._path
        header = path.open_loop(dict.fromkeys([*hidden, *_assigned(loop)]))
        body, latch, finished, end = (path.new_join() for _ in range(4))
        path.branch(goes_on().value, body, finished)

        path.resume(body)
        self._loops.append(_Loop(latch, end))
        begin()
        self.run(loop.body)
        self._loops.pop()
        path.jump(latch)
        if path.resume(latch):
            path.close_loop(header)

        path.resume(finished)
        self.run(loop.orelse)
        path.jump(end)
        path.resume(end)


def _assigned(node: ast.AST) -> list[str]:
    """The names that a statement may assign to, at any depth."""
    match node:
        case ast.Name(name):
            return [name]
        case ast.Tuple(parts) | ast.Assign(parts):
            return [name for part in parts for name in _assigned(part)]
        case ast.AugAssign(target):
            return _assigned(target)
        case ast.For(target, _, body, orelse):
            return [name for part in (target, *body, *orelse) for name in _assigned(part)]
        case ast.While(_, body, orelse) | ast.If(_, body, orelse):
            return [name for part in (*body, *orelse) for name in _assigned(part)]
    return []
