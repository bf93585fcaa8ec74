"""The checker's symbol tables, and the checks that all constructs share."""

import re
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import cached_property
from typing import Any, Literal, NamedTuple, NoReturn, TypeVar

from mdpc.base import limits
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
from mdpc.lang.ir.expressions import Const, Expr, Local, locals_read, subexpressions
from mdpc.lang.ir.folding import apply
from mdpc.lang.mdp import syntax
from mdpc.lang.mdp.checked import ActionSignature
from mdpc.lang.mdp.data import DataReader
from mdpc.lang.mdp.syntax import Expression, SyntaxNode
from mdpc.lang.mdp.types import BOOL, INTEGER, NOTHING, POWER, STRING, Type, Typed, join, typed

_T = TypeVar("_T")
_U = TypeVar("_U")
_Check = TypeVar("_Check", bound=Callable[..., Typed])
# A bare name is read as an action or a state only where one is wanted.
Namespace = Literal["action", "state"] | None

# The variable that holds the named state.
NAMED_STATE = ""

_CHECKS: dict[type, Callable[..., Typed]] = {}
_MOST_DIAGNOSTICS = 100
# Fewer terms than this cannot make a large expression, however often they repeat their parts.
_FEW_TERMS = 8
_TOO_DEEP = "this is nested too deeply, counting the functions and constants that it uses"


def checks(*classes: type[Expression]) -> Callable[[_Check], _Check]:
    """Register the function `(node, scope) -> Typed` that checks these kinds of expression."""

    def register(check: _Check) -> _Check:
        _CHECKS.update(dict.fromkeys(classes, check))
        return check

    return register


class AlreadyReported(Exception):
    """Abandons a construct whose error has been recorded, here or where a name was declared."""


class ReadsStep(Exception):
    """The spec reads `step`, so it has to be checked again with the step as part of the state."""


class StateVariable(syntax.Record):
    """A variable's type, or that of its elements, and its slots in the state."""

    type: Type
    slots: range
    is_array: bool

    def read(self, registers: Sequence[Expr] | Mapping[int, Expr]) -> Typed:
        parts = [registers[slot] for slot in self.slots]
        if not self.is_array:
            return Typed(parts[0], self.type)
        return Typed(apply("pack", *parts, whole=False), Type("list", self.type))


class SizeBudget:
    """Bounds inlining and unrolling, to one term per character and a fixed number more."""

    def __init__(self, characters: int) -> None:
        self.count, self.most = 0, characters + limits.EXPRESSION_COUNT
        # Each entry holds its expression, so that no other can take its id.
        self._measured: dict[int, tuple[int, int, Expr]] = {}

    def has_room(self, more: int = 0) -> bool:
        """Whether to unroll a loop, which is only ever done for speed."""
        return self.count + more < self.most - limits.EXPRESSION_COUNT // 2

    def check(self, expression: Expr) -> None:
        """A subexpression that is used twice is built once, but is compiled and run twice."""
        size, depth = self._measure(expression)
        if size > self.most:
            raise self.exceeded()
        if depth > 500 + 8 * limits.NESTING:
            raise OverLimit(_TOO_DEEP, limit="NESTING")

    def exceeded(self) -> OverLimit:
        message = f"written out, this adds over {limits.EXPRESSION_COUNT:,} terms to the spec"
        return OverLimit(message, limit="EXPRESSION_COUNT")

    def _measure(self, expression: Expr) -> tuple[int, int]:
        if type(expression) in (Const, Local):
            return 1, 1
        if id(expression) not in self._measured:
            size = depth = 0
            for part in subexpressions(expression):
                part_size, part_depth = self._measure(part)
                size, depth = size + part_size, max(depth, part_depth)
            self._measured[id(expression)] = size + 1, depth + 1, expression
        return self._measured[id(expression)][:2]


class SpecContext:
    """The global names of a spec, and what the checker has found so far."""

    def __init__(self, tree: syntax.SyntaxTree, reader: DataReader | None) -> None:
        self.reader, self._tree = reader, tree
        # The data that each call has read, by file; that of settings; and why columns are text.
        self.data_read: dict[SyntaxNode, dict[str, Typed]] = {}
        self.data_set: dict[str, Typed] = {}
        self.text_cells: tuple[str, ...] = ()
        # With `has_step`, slot 0 of the state holds the step.
        self.has_horizon = self.has_step = False
        # Each `real` that is written as a domain. With any, the spec is continuous.
        self.real_domains: list[Expression] = []
        # An enum's symbol is declared by its identifier alone.
        self.declarations: dict[str, syntax.NamedDecl | syntax.Identifier] = {}
        self.values: dict[str, Callable[[], Typed]] = {}
        self.variables: dict[str, StateVariable] = {}
        self.state_numbers: dict[str, int] = {}
        self.measures: dict[str, syntax.Identifier] = {}
        self.action_names: dict[str, syntax.Identifier] = {}
        # None stands for an action whose parameters have an error.
        self.signatures: dict[str, ActionSignature | None] = {}
        # The locals that the current action has declared so far, whether still in scope or not.
        self.past_locals: dict[str, Span] = {}
        self.skipped_words = {word for x in tree.skipped for word in re.findall(r"\w+", x.text)}
        self.diagnostics: dict[tuple[int, str], Diagnostic] = {}
        self.types: dict[SyntaxNode, Type] = {}
        self.definitions: dict[SyntaxNode, SyntaxNode] = {}
        self.budget, self.register_count = SizeBudget(len(tree.span.source.text)), 0

    @cached_property
    def titles(self) -> set[str]:
        """The strings that the spec looks up, among which are the titles of its data's columns."""
        indices = (x.index for x in self._tree.walk() if isinstance(x, syntax.IndexExpr))
        return {x.text[1:-1] for x in indices if isinstance(x, syntax.StringLiteral)}

    def fresh(self, whole: bool = True) -> Local:
        self.register_count += 1
        return Local(-self.register_count, whole)

    def names_of(self, *kinds: type[syntax.NamedDecl]) -> list[str]:
        return [name for name, node in self.declarations.items() if isinstance(node, kinds)]

    def function(self, name: str) -> syntax.FunctionDecl | None:
        node = self.declarations.get(name)
        return node if isinstance(node, syntax.FunctionDecl) else None

    def resolve(self, use: SyntaxNode) -> SyntaxNode | None:
        """The declaration of a global name, which is recorded as this use's definition."""
        if (node := self.declarations.get(use.text)) is not None:
            self.definitions[use] = node.name if isinstance(node, syntax.NamedDecl) else node
        return node

    def resolve_unchecked(
        self,
        root: SyntaxNode,
        policies: Mapping[str, SyntaxNode],
        parameters: Sequence[SyntaxNode] = (),
    ) -> None:
        """Find definitions where types are not known, as in a function that is never called."""
        waiting = [(root, {x.text: x for x in parameters})]
        for node, bound in waiting:
            found: dict[SyntaxNode, SyntaxNode | None] = {}
            if generator := getattr(node, "generator", None):
                bound = bound | {x.binding.name.text: x.binding.name for x in generator.clauses}
            if isinstance(node, syntax.UnderClause):
                found[node.policy] = policies.get(node.policy.text)
            elif isinstance(node, syntax.ForAllClause):
                found = {name: self._declared_name(name.text) for name in node.parameters}
            elif isinstance(node, syntax.NameExpr):
                found[node] = bound.get(node.text) or self._declared_name(node.text)
            elif isinstance(node, syntax.CallExpr):
                function = self.function(name := node.function.text)
                found[node.function] = function.name if function else self.action_names.get(name)
                own = {x.text: x for x in function.parameters} if function else {}
                named = [x.target for x in node.arguments if isinstance(x, syntax.NamedArgument)]
                found |= {target: own.get(target.text) for target in named}
            for use, definition in found.items():
                if definition:
                    self.definitions.setdefault(use, definition)
            waiting += [(child, bound) for child in node.children()]

    def _declared_name(self, name: str) -> SyntaxNode | None:
        node = self.declarations.get(name) or self.action_names.get(name)
        return node.name if isinstance(node, syntax.NamedDecl) else node

    def set_type(self, node: SyntaxNode, kind: Type) -> None:
        """A node that is checked again, as in a function or a loop, gets the join of its types."""
        if (known := self.types.setdefault(node, kind)) is not kind:
            self.types[node] = join(known, kind) or known

    def error(self, message: str, span: Span | None, *notes: str) -> None:
        self._record(Diagnostic(message, span, notes))
        if len(self.diagnostics) > _MOST_DIAGNOSTICS:
            raise SpecError(*self.drain(), Diagnostic("checking stopped here", severity="note"))

    def warn(self, message: str, span: Span, *notes: str) -> None:
        self._record(Diagnostic(message, span, notes, "warning"))

    def note(self, message: str, span: Span) -> None:
        self._record(Diagnostic(message, span, (), "note"))

    def drain(self) -> list[Diagnostic]:
        found = in_source_order(self.diagnostics.values())
        self.diagnostics.clear()
        return found

    def _record(self, diagnostic: Diagnostic) -> None:
        start = diagnostic.span.start if diagnostic.span else -1
        self.diagnostics.setdefault((start, diagnostic.message), diagnostic)


class Scope(NamedTuple):
    """What an expression may read at one place in a spec."""

    context: SpecContext
    # Each local's declaration and value. The value is None if the declaration has an error.
    locals: Mapping[str, tuple[SyntaxNode, Typed | None]] = {}
    state: Sequence[Expr] | None = None
    no_state_because: str = "a constant cannot depend on the state"
    next_state: Mapping[int, Expr] | None = None
    # In a claim, the register of the object that answers V, Q and best.
    oracle: Local | None = None
    # In a claim, the step that it is about.
    step: Expr | None = None
    namespace: Namespace = None
    call_stack: tuple[str, ...] = ()
    # How often the loops around this place run it.
    rounds: int = 1

    def fail(self, message: str, span: Span | None, *notes: str) -> NoReturn:
        self.context.error(message, span, *notes)
        raise AlreadyReported

    def undeclared(self, message: str, name: SyntaxNode, *notes: str) -> NoReturn:
        """Silent if the name may be declared in text that a syntax error has spoilt."""
        if name.text in self.context.skipped_words:
            raise AlreadyReported
        self.fail(message, name.span, *notes)

    def bind(self, name: SyntaxNode, value: Typed | None) -> "Scope":
        text = name.text
        if text in self.locals or text in self.context.declarations:
            message = f"`{text}` is already a name here, and locals do not shadow"
            self.context.error(message, name.span, "choose another name")
        if value is not None:
            self.context.set_type(name, value.type)
        return self._replace(locals={**self.locals, text: (name, value)})

    def infer(self, node: Expression, namespace: Namespace = None) -> Typed:
        """Check an expression, whatever its type."""
        budget = self.context.budget
        before = budget.count
        scope = self if namespace == self.namespace else self._replace(namespace=namespace)
        try:
            budget.count += 1
            if budget.count > budget.most:
                raise budget.exceeded()
            value = _CHECKS[type(node)](node, scope)
            if budget.count - before > _FEW_TERMS:
                budget.check(value.expr)
        except OverLimit as fault:
            raise fault.refusal(node.span) from None
        except RecursionError:
            raise LimitError(Diagnostic(_TOO_DEEP, node.span)) from None
        self.context.set_type(node, value.type)
        return value

    def infer_each(self, nodes: Iterable[Expression], namespace: Namespace = None) -> list[Typed]:
        return gather(lambda node: self.infer(node, namespace), nodes)

    def expect(self, node: Expression, wanted: Type) -> Typed:
        """Check an expression against a type."""
        namespace: Namespace = "action" if wanted.kind == "action" else None
        namespace = "state" if wanted.kind == "state" else namespace
        return self.coerce(self.infer(node, namespace), wanted, node.span)

    def expect_each(self, nodes: Iterable[Expression], wanted: Type) -> list[Typed]:
        return gather(lambda node: self.expect(node, wanted), nodes)

    def condition(self, node: Expression) -> Expr:
        return self.expect(node, BOOL).expr

    def coerce(self, value: Typed, wanted: Type, span: Span) -> Typed:
        if value.type is wanted and not value.parametric:
            return value
        if wanted == INTEGER and value.parametric:
            self.forbid_parameters(value, span, "an integer")
        if wanted == INTEGER and value.type == POWER:
            return typed(apply("whole", value.expr, whole=True, span=span), INTEGER)
        if join(value.type, wanted) != wanted:
            shown = "a number" if wanted.kind == "number" else wanted
            advice = _conversion_advice(value.type, wanted)
            if value.type == STRING and wanted.is_numeric:
                advice += tuple(dict.fromkeys(self.context.text_cells))
            self.fail(f"expected {shown}, but this is {value.type}", span, *advice)
        return value

    def common_type(self, values: Sequence[Typed], nodes: Sequence[SyntaxNode]) -> Type:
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

    def evaluate(self, value: Typed, span: Span) -> Any:
        """The value of an expression that must be constant."""
        if isinstance(value.expr, Const):
            return value.expr.value
        if locals_read(value.expr):
            self.fail("this must be a constant, but it depends on the state or a local", span)
        with self.reporting_faults(span):
            return closure(value.expr)({})

    def integer(self, node: Expression) -> int:
        value: int = self.evaluate(self.expect(node, INTEGER), node.span)
        return value

    @contextmanager
    def reporting_faults(self, span: Span) -> Iterator[None]:
        try:
            yield
        except OverLimit as fault:
            raise fault.refusal(span) from None
        except Fault as fault:
            self.fail(str(fault), fault.span or span, *fault.notes)


def gather(check: Callable[[_T], _U], items: Iterable[_T]) -> list[_U]:
    """Check every item, so that all their errors are recorded, before giving up on any."""
    results, has_failed = [], False
    for item in items:
        try:
            results.append(check(item))
        except AlreadyReported:
            has_failed = True
    if has_failed:
        raise AlreadyReported
    return results


def attempt(check: Callable[[], _T]) -> _T | None:
    """The result of a check, or None if it finds an error."""
    try:
        return check()
    except AlreadyReported:
        return None


def check_both(first: Callable[[], _T], second: Callable[[], _U]) -> tuple[_T, _U]:
    """Run the second check even if the first finds an error."""
    try:
        result = first()
    except AlreadyReported:
        second()
        raise
    return result, second()


def _conversion_advice(found: Type, wanted: Type) -> tuple[str, ...]:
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
