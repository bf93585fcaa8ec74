"""What names mean at a place in a spec, and the type checks that every lowering shares."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any, Literal, NamedTuple, NoReturn, TypeVar

from mdpc.base.diagnostics import (
    Diagnostic,
    Fault,
    LimitError,
    OverLimit,
    Span,
    SpecError,
    in_source_order,
    listing,
)
from mdpc.lang.ir.closures import closure
from mdpc.lang.ir.expressions import Const, Expr, Local, locals_read
from mdpc.lang.ir.folding import apply
from mdpc.lang.mdp.expansion import Expansion
from mdpc.lang.mdp.types import BOOL, INTEGER, NOTHING, POWER, Type, Typed, join, typed
from mdpc.lang.parsing import Node

_T = TypeVar("_T")
_Lowering = Callable[[Node, "Scope"], Typed]
# Actions and states are values only where one is wanted.
Naming = Literal["action", "state"] | None

_LOWERINGS: dict[str, _Lowering] = {}
_MOST_DIAGNOSTICS = 100
# Fewer terms than this cannot make a large expression, however often they repeat their parts.
_FEW_TERMS = 8
_TOO_DEEP = "this is nested too deeply, counting the functions and constants that it uses"


def lowers(*kinds: str) -> Callable[[_Lowering], _Lowering]:
    """Register how expressions of these kinds of node are lowered."""

    def register(lowering: _Lowering) -> _Lowering:
        _LOWERINGS.update(dict.fromkeys(kinds, lowering))
        return lowering

    return register


class Abandoned(Exception):
    """Leaves a construct whose error has been recorded, here or where a name was declared."""


class StateVariable(NamedTuple):
    """A variable's type, or its elements', and its slots."""

    type: Type
    slots: range
    is_array: bool

    def read(self, registers: Sequence[Expr]) -> Typed:
        if not self.is_array:
            return Typed(registers[0], self.type)
        return Typed(apply("pack", *registers, whole=False), Type("list", self.type))


class Family(NamedTuple):
    """All the actions of one name."""

    number: int
    arguments: tuple[Type, ...]


class Declared:
    """What the whole spec declares, and what has gone wrong so far."""

    def __init__(self, characters: int) -> None:
        self.nodes: dict[str, Node] = {}
        self.values: dict[str, Callable[[], Typed]] = {}
        self.variables: dict[str, StateVariable] = {}
        self.state_numbers: dict[str, int] = {}
        self.families: dict[str, Family | None] = {}
        # Where the action at hand has made its locals so far.
        self.made_locals: dict[str, Span] = {}
        self.diagnostics: dict[tuple[int, str], Diagnostic] = {}
        self.expansion = Expansion(characters)
        self._register_count = 0

    def fresh(self, whole: bool = True) -> Local:
        self._register_count += 1
        return Local(-self._register_count, whole)

    def is_function(self, name: str) -> bool:
        return name in self.nodes and self.nodes[name].kind == "function"

    def record(self, diagnostic: Diagnostic) -> None:
        start = diagnostic.span.start if diagnostic.span else -1
        self.diagnostics.setdefault((start, diagnostic.message), diagnostic)
        if len(self.diagnostics) > _MOST_DIAGNOSTICS and diagnostic.severity == "error":
            found = in_source_order(self.diagnostics.values())
            self.diagnostics.clear()
            raise SpecError(*found, Diagnostic("checking stopped here", severity="note"))


class Scope(NamedTuple):
    declared: Declared
    # A name whose declaration failed stands for None.
    locals: Mapping[str, Typed | None] = {}
    state: Sequence[Expr] | None = None
    no_state_because: str = "a constant cannot depend on the state"
    next_values: Mapping[int, Expr] | None = None
    oracle: Local | None = None
    naming: Naming = None
    calls: tuple[str, ...] = ()
    # How often the loops around this place run it.
    rounds: int = 1

    def fail(self, message: str, span: Span | None, *notes: str) -> NoReturn:
        self.declared.record(Diagnostic(message, span, notes))
        raise Abandoned

    def warn(self, message: str, span: Span, *notes: str) -> None:
        self.declared.record(Diagnostic(message, span, notes, "warning"))

    def bind(self, name: Node, value: Typed | None) -> "Scope":
        if name.text in self.locals or name.text in self.declared.nodes:
            message = f"`{name.text}` is already a name here, and locals do not shadow"
            self.declared.record(Diagnostic(message, name.span, ("choose another name",)))
        return self._replace(locals={**self.locals, name.text: value})

    def lower(self, node: Node, naming: Naming = None) -> Typed:
        expansion = self.declared.expansion
        before = expansion.count
        scope = self if naming == self.naming else self._replace(naming=naming)
        try:
            expansion.add_one()
            value = _LOWERINGS[node.kind](node, scope)
            if expansion.count - before > _FEW_TERMS:
                expansion.check(value.expr)
            return value
        except OverLimit as fault:
            raise fault.refusal(node.span) from None
        except RecursionError:
            raise LimitError(Diagnostic(_TOO_DEEP, node.span)) from None

    def each(self, nodes: Iterable[Node], naming: Naming = None) -> list[Typed]:
        return gather(lambda node: self.lower(node, naming), nodes)

    def conform(self, value: Typed, wanted: Type, span: Span) -> Typed:
        """The value as one of the wanted type."""
        if value.type is wanted and not value.parametric:
            return value
        if wanted == INTEGER and value.parametric:
            self.forbid_parameters(value, span, "an integer")
        if wanted == INTEGER and value.type == POWER:
            return typed(apply("whole", value.expr, whole=True, span=span), INTEGER)
        if join(value.type, wanted) != wanted:
            self.fail(
                f"expected {'a number' if wanted.kind == 'number' else wanted}, "
                f"but this is {value.type}",
                span,
                *_conversion(value.type, wanted),
            )
        return value

    def expect(self, node: Node, wanted: Type) -> Typed:
        naming: Naming = "action" if wanted.kind == "action" else None
        naming = "state" if wanted.kind == "state" else naming
        return self.conform(self.lower(node, naming), wanted, node.span)

    def expect_each(self, nodes: Iterable[Node], wanted: Type) -> list[Typed]:
        return gather(lambda node: self.expect(node, wanted), nodes)

    def condition(self, node: Node) -> Expr:
        return self.expect(node, BOOL).expr

    def common_type(self, values: Sequence[Typed], nodes: Sequence[Node]) -> Type:
        common = NOTHING
        for value, node in zip(values, nodes, strict=True):
            joined = join(common, value.type)
            if joined is None:
                self.fail(f"this is {value.type}, but what comes before is {common}", node.span)
            common = joined
        return common

    def forbid_parameters(self, value: Typed, span: Span, role: str) -> None:
        if value.parametric and self.oracle is None:
            self.fail(
                f"this depends on a parameter, so it cannot be {role}",
                span,
                "a `param` may appear in probabilities, rewards, the discount, policy weights and "
                "claims; use `const` for anything else",
            )

    def constant(self, value: Typed, span: Span) -> Any:
        if isinstance(value.expr, Const):
            return value.expr.value
        if locals_read(value.expr):
            self.fail("this must be a constant, but it depends on the state or a local", span)
        with self.reporting_faults(span):
            return closure(value.expr)({})

    @contextmanager
    def reporting_faults(self, span: Span) -> Iterator[None]:
        try:
            yield
        except OverLimit as fault:
            raise fault.refusal(span) from None
        except Fault as fault:
            self.fail(str(fault), fault.span or span, *fault.notes)


def gather(attempt: Callable[[Any], _T], items: Iterable[Any]) -> list[_T]:
    """Attempt every item, so that all their errors are recorded, before giving up on any."""
    results, tried = [], 0
    for item in items:
        tried += 1
        try:  # noqa: SIM105 (`suppress` is slower, and this runs for every term)
            results.append(attempt(item))
        except Abandoned:
            pass
    if len(results) < tried:
        raise Abandoned
    return results


def _conversion(found: Type, wanted: Type) -> tuple[str, ...]:
    if found == BOOL and wanted.is_numeric:
        return ("a bool is not a number: write `1 if … else 0`",)
    if found.is_numeric and wanted == INTEGER:
        return ("`//`, `floor` and `ceil` give integers",)
    if found.is_numeric and wanted == BOOL:
        return ("compare it, as in `… != 0`",)
    if wanted.kind == "state":
        return ("name one state; to pick one by chance, write branches such as `0.5: goto A`",)
    if wanted.kind == "enum":
        return (f"its values are {listing(wanted.labels or ())}",)
    if found.kind == "distribution" != wanted.kind:
        return ("draw from it first, as in `n ~ …`, and then use `n`",)
    if found.kind == "table":
        return ("look a key up with `[…]`, or draw from a table of probabilities with `~`",)
    return ()
