"""Compiles IR statements to a Python function on floats, or on NumPy arrays of them.

The source has one operation to a line, so that a line's number locates an error in the spec. It
holds no text of the spec: constants and functions are passed by numbered names.
"""

import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import cached_property, partial
from itertools import count
from traceback import walk_tb

import numpy as np

from mdpc.base.diagnostics import Diagnostic, Fault, LimitError, MdpcError, Span, SpecError
from mdpc.control.floats import ON_ARRAYS, ON_NUMBERS, Value, in_floats
from mdpc.lang.ir import statements as ir
from mdpc.lang.ir.distributions import Distribution
from mdpc.lang.ir.expressions import Apply, Const, Expr, Fold, Let, Local, Select, Within
from mdpc.lang.nesting import deep_recursion
from mdpc.native.kernels import Array

FAULTS = Fault, ArithmeticError, ValueError
_FILE = "<compiled spec>"
# Below this many copies, NumPy's cost per call outweighs what it saves.
_FEWEST_IN_ARRAYS = 16
_INLINE = {
    "add": "{} + {}",
    "subtract": "{} - {}",
    "multiply": "{} * {}",
    "divide": "{} / {}",
    "eq": "{} == {}",
    "ne": "{} != {}",
    "lt": "{} < {}",
    "le": "{} <= {}",
    "gt": "{} > {}",
    "ge": "{} >= {}",
    "negate": "-{}",
    "not": "not {}",
    "modulo": "{} % {}",
    "min": "{1} if {1} < {0} else {0}",
    "max": "{1} if {1} > {0} else {0}",
}


class Routine:
    """Runs `body` with the registers `inputs` set, and gives the values of `outputs`.

    `run(generator, None, *inputs)` does so once, and raises one of `FAULTS`, for `error` to word.
    """

    def __init__(self, inputs: Sequence[Local], body: ir.Body, outputs: Sequence[Expr]) -> None:
        self._program = inputs, body, outputs
        self._spans: dict[str, list[Span | None]] = {}
        self.run = self._compiled(_ScalarWriter())

    def on_rows(self, generator: np.random.Generator, rows: Array) -> Array:
        """From inputs of shape (copies, inputs) to numeric outputs, (copies, outputs)."""
        results = np.empty((len(rows), len(self._program[2])))
        try:
            if len(rows) >= _FEWEST_IN_ARRAYS and self._vectorised:
                with np.errstate(divide="raise", invalid="raise", over="ignore"):
                    for at, column in enumerate(self._vectorised(generator, len(rows), *rows.T)):
                        results[:, at] = column
            elif len(rows):
                results[:] = self.each(generator, rows)
        except FAULTS as fault:
            raise self.error(fault) from None
        return results

    def each(self, generator: np.random.Generator, rows: Array) -> list[tuple[Value, ...]]:
        """The outputs for each row, which may be of any type."""
        pairs = zip(self._program[0], rows.T, strict=True)
        columns = [(column.astype(int) if x.whole else column).tolist() for x, column in pairs]
        inputs = zip(*columns, strict=True) if columns else [()] * len(rows)
        try:
            return [self.run(generator, None, *row) for row in inputs]
        except FAULTS as fault:
            raise self.error(fault) from None

    def error(self, fault: Exception, *notes: str) -> MdpcError:
        if isinstance(fault, MdpcError):
            return fault
        frames = [(x.f_code, line) for x, line in walk_tb(fault.__traceback__)]
        spans = [self._spans[x.co_name][line - 1] for x, line in frames if x.co_filename == _FILE]
        message = str(fault) if isinstance(fault, Fault) else f"this has no value: {fault}"
        return SpecError(Diagnostic(message, spans[-1] if spans else None, notes))

    @cached_property
    def _vectorised(self) -> Callable[..., tuple[Value, ...]] | None:
        try:
            return self._compiled(_ArrayWriter())
        except NotImplementedError:
            return None

    def _compiled(self, writer: "_ScalarWriter") -> Callable[..., tuple[Value, ...]]:
        (inputs, body, outputs), name = self._program, type(writer).__name__
        registers = "".join(f", {_register(x)}" for x in inputs)
        with deep_recursion(), writer.indented(f"def {name}(generator, size{registers}):"):
            writer.body(body)
            writer.emit(f"return ({''.join(f'{writer.value(x)}, ' for x in outputs)})")
        self._spans[name] = writer.spans
        try:
            exec(compile("\n".join(writer.lines), _FILE, "exec"), writer.names)
        except SyntaxError:
            raise LimitError("these steps are nested too deeply to simulate") from None
        function: Callable[..., tuple[Value, ...]] = writer.names[name]
        return function


def _register(local: Local) -> str:
    return f"r{local.number}".replace("-", "_")


def _check(check: Within, value: Value) -> Value:
    values = np.ravel(value)
    for wrong in values[~((values >= check.low) & (values <= check.high))][:1].tolist():
        raise Fault(check.complaint(int(wrong) if isinstance(check.low, int) else wrong))
    return value


class _ScalarWriter:
    def __init__(self) -> None:
        self.lines: list[str] = []
        self.spans: list[Span | None] = []
        self.names: dict[str, Value] = {"__builtins__": {}}
        self._depth, self._temporaries = 0, map("t{}".format, count())

    def emit(self, line: str, span: Span | None = None) -> None:
        self.lines.append(" " * self._depth + line)
        self.spans.append(span)

    @contextmanager
    def indented(self, heading: str) -> Iterator[None]:
        self.emit(heading)
        self._depth += 1
        self.emit("pass")
        yield
        self._depth -= 1

    def named(self, value: object) -> str:
        self.names[name := f"k{len(self.names)}"] = value
        return name

    def computed(self, code: str, span: Span | None = None) -> str:
        self.emit(f"{(name := next(self._temporaries))} = {code}", span)
        return name

    # What differs for arrays

    def constant(self, value: Value) -> str:
        return self.named(in_floats(value))

    def assign(self, name: str, value: str) -> None:
        self.emit(f"{name} = {value}")

    @contextmanager
    def when(self, test: str) -> Iterator[None]:
        with self.indented(f"if {test}:"):
            yield

    @contextmanager
    def loop(self, heading: str) -> Iterator[None]:
        with self.indented(heading):
            yield

    def operate(self, operation: str, operands: Sequence[Expr], span: Span | None) -> str:
        values = self.values(operands)
        if operation in _INLINE:
            return self.computed(_INLINE[operation].format(*values), span)
        return self.computed(f"{self.named(ON_NUMBERS[operation])}({', '.join(values)})", span)

    def check(self, check: Within, value: str) -> None:
        with self.when(f"not {self.named(check.low)} <= {value} <= {self.named(check.high)}"):
            self.emit(f"{self.named(_check)}({self.named(check)}, {value})", check.span)

    def draw(self, distribution: Expr, span: Span) -> str:
        return self.computed(f"{self.value(distribution)}(generator, None)", span)

    # Expressions and statements

    def values(self, operands: Sequence[Expr]) -> list[str]:
        """A square has one operand twice, which is computed once."""
        names = {id(x): x for x in operands}
        found = {key: self.value(x) for key, x in names.items()}
        return [found[id(x)] for x in operands]

    def value(self, expression: Expr) -> str:
        match expression:
            case Const(value):
                return self.constant(value)
            case Local():
                return _register(expression)
            case Apply(operation, operands, _, span):
                return self.operate(operation, operands, span)
            case Select(selector, options):
                picked, result = self.value(selector), self.computed("0.0")
                for number, option in enumerate(options):
                    with self.when(f"{picked} == {number}"):
                        self.assign(result, self.value(option))
                return result
            case Let(local, bound, body):
                self.emit(f"{_register(local)} = {self.value(bound)}")
                return self.computed(self.value(body))
            case Within(inner):
                name = self.value(inner)
                if not expression.deferred:
                    self.check(expression, name)
                return name
            case Fold(operation, local, items, keep, body, _, span):
                terms = self.computed("[]")
                with (
                    self.loop(f"for {_register(local)} in {self.value(items)}:"),
                    self.when(self.value(keep)),
                ):
                    self.emit(f"{terms}.append({self.value(body)})")
                return self.computed(f"{self.named(ON_NUMBERS[operation])}({terms})", span)

    def body(self, body: ir.Body) -> None:
        for statement in body:
            match statement:
                case ir.Assign(local, value):
                    self.assign(_register(local), self.value(value))
                case ir.Draw(local, distribution, span):
                    self.assign(_register(local), self.draw(distribution, span))
                case ir.Switch(selector, cases):
                    picked = self.computed(self.value(selector))
                    for number, case in enumerate(cases):
                        with self.when(f"{picked} == {number}"):
                            self.body(case)
                case ir.Cases(arms):
                    taken = self.computed("0.0")
                    for test, arm in arms:
                        with self.when(f"{taken} == 0"), self.when(f"{self.value(test)} != 0"):
                            self.assign(taken, "1.0")
                            self.body(arm)
                case ir.While(condition, inner):
                    with self.loop("while True:"):
                        self.emit(f"if not {self.value(condition)}: break")
                        self.body(inner)
                case _:
                    raise TypeError(statement)


def _masked(mask: Array, function: Callable[..., Value], *operands: Value) -> Array:
    """A function's value for the copies in `mask`. The others may be outside its domain."""
    result = np.zeros(len(mask))
    if mask.any():
        result[mask] = function(
            *(x[mask] if isinstance(x, np.ndarray) and x.ndim else x for x in operands)
        )
    return result


def _are_numbers(values: Sequence[object]) -> bool:
    return all(isinstance(in_floats(value), int | float) for value in values)


class _ArrayWriter(_ScalarWriter):
    """Runs every branch, on the copies that take it. Loops are not implemented, and nor are lists,
    except where they are written out, set once and indexed by constants."""

    def __init__(self) -> None:
        super().__init__()
        self._mask: str | None = None
        self._assigned: set[str] = set()
        # The items of each list, by a name that must never reach the code.
        self._lists: dict[str, list[str]] = {}

    def emit(self, line: str, span: Span | None = None) -> None:
        if self._lists and not self._lists.keys().isdisjoint(re.findall(r"\w+", line)):
            raise NotImplementedError
        super().emit(line, span)

    def constant(self, value: Value) -> str:
        if not _are_numbers([value]):
            raise NotImplementedError
        return self.named(np.float64(in_floats(value)))

    def assign(self, name: str, value: str) -> None:
        if value in self._lists and name not in self._lists and name not in self._assigned:
            self._lists[name] = self._lists[value]
            return
        if self._mask:
            if name not in self._assigned and name not in self.lines[0].strip("):").split(", "):
                self.lines[1] += f"; {name} = 0.0"
            value = f"{self.named(np.where)}({self._mask}, {value}, {name})"
        self._assigned.add(name)
        super().assign(name, value)

    @contextmanager
    def when(self, test: str) -> Iterator[None]:
        outer = self._mask
        everywhere = f"{self.named(np.ones)}(size, {self.named(bool)})"
        self._mask = self.computed(f"{outer or everywhere} & ({test})")
        yield
        self._mask = outer

    @contextmanager
    def loop(self, heading: str) -> Iterator[None]:
        raise NotImplementedError
        yield

    def _call(self, function: Callable[..., Value], values: list[str], span: Span | None) -> str:
        name, given = self.named(function), "".join(f"{value}, " for value in values)
        if self._mask:
            return self.computed(f"{self.named(_masked)}({self._mask}, {name}, {given})", span)
        return self.computed(f"{name}({given})", span)

    def operate(self, operation: str, operands: Sequence[Expr], span: Span | None) -> str:
        match operation, operands:
            case "index", [Const(tuple(items)), place] if _are_numbers(items):
                values = [self.named(in_floats(items)), self.value(place)]
            case "index", [items, Const(int(place))]:
                if not 0 <= place < len(known := self._lists.get(self.value(items), [])):
                    raise NotImplementedError
                return known[place]
            case "pack", _:
                copies = list(map(self.computed, self.values(operands)))
                self._lists[name := next(self._temporaries)] = copies
                return name
            case _ if operation in ON_ARRAYS and operation != "index":
                values = self.values(operands)
            case _:
                raise NotImplementedError
        return self._call(ON_ARRAYS[operation], values, span)

    def check(self, check: Within, value: str) -> None:
        self._call(partial(_check, check), [value], check.span)

    def draw(self, distribution: Expr, span: Span) -> str:
        match distribution:
            case Const(Distribution(outcomes)) if _are_numbers([x for x, _ in outcomes]):
                sampler = self.named(in_floats(distribution.value))
                return self.computed(f"{sampler}(generator, size)")
            case Apply(operation, operands) if operation in ON_ARRAYS and operation != "index":
                law = ON_ARRAYS[operation]
            case _:
                raise NotImplementedError

        def sample(generator: np.random.Generator, copies: Array, *given: Value) -> Value:
            return law(*given)(generator, len(copies))

        copies = f"{self.named(np.empty)}(size)"
        return self._call(sample, ["generator", copies, *self.values(operands)], span)
