"""Checks and lowers expressions. An error is a Fault with its span."""

from collections.abc import Callable, Mapping
from typing import Any, Protocol

from mdpc.base import limits
from mdpc.base.diagnostics import Fault, OverLimit, Span, suggest
from mdpc.base.numbers.numerals import parse_decimal
from mdpc.lang.ir.closures import closure
from mdpc.lang.ir.expressions import FALSE, TRUE, Const, Expr, locals_read
from mdpc.lang.ir.folding import all_of, any_of, apply, select, total
from mdpc.lang.parsing import Node
from mdpc.lang.prism.operators import (
    FUNCTIONS,
    Type,
    Typed,
    first_that_holds,
    operate,
    power,
    widest,
)

_COMPARISONS = {"=": "eq", "!=": "ne", "<": "lt", "<=": "le", ">": "gt", ">=": "ge"}
_ARTICLES = {"bool": "a bool", "int": "an int", "double": "a double"}
_LONGEST_SHORT_INTEGER = 18


class Names(Protocol):
    """`size` counts the nodes lowered so far, each formula as often as it is used."""

    size: int

    def look_up(self, name: str, span: Span, scope: "Scope") -> Typed: ...


class Scope:
    """The names of a model, as a module that renames some of them sees them."""

    def __init__(self, names: Names, renamed: Mapping[str, str] | None = None) -> None:
        self.names, self.renamed = names, renamed or {}
        # What each name or number came to, and its size.
        self._atoms: dict[str, tuple[Typed, int]] = {}

    def rename(self, name: str) -> str:
        return self.renamed.get(name, name)

    def lower(self, node: Node) -> Typed:
        return _RULES[node.kind](self, node)

    def expect(self, node: Node, wanted: Type) -> Typed:
        """An int serves as a double."""
        value = _RULES[node.kind](self, node)
        if value.type != wanted and (value.type, wanted) != ("int", "double"):
            needed = "a number" if wanted == "double" else _ARTICLES[wanted]
            is_fraction = (value.type, wanted) == ("double", "int")
            notes = ["`/` always gives a double; `floor(…)` makes an int"] if is_fraction else []
            message = f"{needed} is needed here, but this is {_ARTICLES[value.type]}"
            raise Fault(message, *notes, span=node.span)
        return value

    def condition(self, node: Node) -> Expr:
        return self.expect(node, "bool").expr

    def constant(self, node: Node, wanted: Type) -> Any:
        value = self.expect(node, wanted).expr
        if locals_read(value):
            raise Fault("this must be a constant, but it depends on a variable", span=node.span)
        return closure(value)({})

    def atom(self, node: Node) -> Typed:
        source, start, end = node.span
        text, names = source.text[start:end], self.names
        if (known := self._atoms.get(text)) is None:
            before = names.size
            value = _number(node) if node.kind == "NUMBER" else names.look_up(text, node.span, self)
            size = 1 if isinstance(value.expr, Const) else names.size - before + 1
            known, names.size = self._atoms.setdefault(text, (value, size)), before
        names.size += known[1]
        if names.size > limits.PRISM_EXPRESSION_COUNT:
            most = f"{limits.PRISM_EXPRESSION_COUNT:,} terms"
            raise OverLimit(
                f"with formulas written out, the model has over {most}",
                span=node.span,
                limit="PRISM_EXPRESSION_COUNT",
            )
        return known[0]


def _number(node: Node) -> Typed:
    text = node.text
    if text.isdigit() and len(text) <= _LONGEST_SHORT_INTEGER:
        return Typed(Const(int(text)), "int")
    try:
        return Typed(Const(parse_decimal(text)), "int" if text.isdigit() else "double")
    except OverLimit as fault:
        fault.span = node.span
        raise


def operands(node: Node) -> list[Node]:
    """The parts of a conjunction or disjunction, however a generator has bracketed them."""
    parts, waiting = [], [node]
    while waiting:
        if (part := waiting.pop()).kind == node.kind:
            waiting += part.children[::-1]
        else:
            parts.append(part)
    return parts


def _connective(scope: Scope, node: Node) -> Typed:
    connect = all_of if node.kind == "conjunction" else any_of
    return Typed(connect([scope.condition(part) for part in operands(node)]), "bool")


def _not(scope: Scope, node: Node) -> Typed:
    return Typed(operate("not", node.span, scope.condition(node.children[0])), "bool")


def _implication(scope: Scope, node: Node) -> Typed:
    if len(node.children) > 2:
        note = "tools differ on which way it groups"
        raise Fault("a chain of `=>` needs brackets", note, span=node.span)
    premise, conclusion = map(scope.condition, node.children)
    return Typed(select(premise, (TRUE, conclusion)), "bool")


def _equivalence(scope: Scope, node: Node) -> Typed:
    result, *rest = map(scope.condition, node.children)
    for other in rest:
        result = operate("eq", node.span, result, other)
    return Typed(result, "bool")


def _comparison(scope: Scope, node: Node) -> Typed:
    children = node.children
    if node.kind == "relation" and len(children) > 3:
        raise Fault("comparisons do not chain", "write `a < b & b < c`", span=node.span)
    left = (
        scope.expect(children[0], "double") if node.kind == "relation" else scope.lower(children[0])
    )
    for at in range(1, len(children), 2):
        right = scope.expect(children[at + 1], "bool" if left.type == "bool" else "double")
        operation = _COMPARISONS[children[at].kind]
        left = Typed(apply(operation, left.expr, right.expr, whole=True, span=node.span), "bool")
    return left


def _conditional(scope: Scope, node: Node) -> Typed:
    conditions, results = [], []
    while node.kind == "conditional":
        test, result, node = node.children
        conditions.append(scope.condition(test))
        results.append(result)
    first = scope.lower(results[0])
    kind: Type = "bool" if first.type == "bool" else "double"
    values = [first, *(scope.expect(result, kind) for result in [*results[1:], node])]
    return Typed(first_that_holds(conditions, [value.expr for value in values]), widest(values))


def _sum(scope: Scope, node: Node) -> Typed:
    values = [scope.expect(part, "double") for part in node.children[::2]]
    terms = [values[0].expr]
    for sign, (term, _) in zip(node.children[1::2], values[1:], strict=True):
        terms.append(operate("negate", node.span, term) if sign.kind == "-" else term)
    return Typed(total(terms, node.span), widest(values))


def _product(scope: Scope, node: Node) -> Typed:
    values = [scope.expect(part, "double") for part in node.children[::2]]
    result, kind = values[0].expr, widest(values)
    for sign, (factor, _) in zip(node.children[1::2], values[1:], strict=True):
        if sign.kind == "*":
            result = operate("multiply", node.span, result, factor)
        else:
            result, kind = apply("divide", result, factor, whole=False, span=node.span), "double"
    return Typed(result, kind)


def _power(scope: Scope, node: Node) -> Typed:
    if len(node.children) > 2:
        note = "tools differ on which way it groups"
        raise Fault("a chain of `^` needs brackets", note, span=node.span)
    if node.text.startswith("-"):
        note = "tools differ on whether this is `(-x)^y` or `-(x^y)`"
        raise Fault("a power after a minus sign needs brackets", note, span=node.span)
    return power(node.span, *(scope.expect(part, "double") for part in node.children))


def _negative(scope: Scope, node: Node) -> Typed:
    value = scope.expect(node.children[0], "double")
    return Typed(operate("negate", node.span, value.expr), value.type)


def _call(scope: Scope, node: Node) -> Typed:
    head, *arguments = node.children
    name = scope.rename(head.text)
    if name not in FUNCTIONS:
        raise Fault(f"there is no function `{name}`", *suggest(name, FUNCTIONS), span=head.span)
    arity, lower = FUNCTIONS[name]
    if len(arguments) != (arity or max(2, len(arguments))):
        wanted = {None: "two or more arguments", 1: "one argument", 2: "two arguments"}[arity]
        raise Fault(f"`{name}` takes {wanted}", span=node.span)
    return lower(node.span, *(scope.expect(argument, "double") for argument in arguments))


_RULES: dict[str, Callable[[Scope, Node], Typed]] = {
    **dict.fromkeys(["NAME", "NUMBER", "STRING"], Scope.atom),
    "true": lambda *_: Typed(TRUE, "bool"),
    "false": lambda *_: Typed(FALSE, "bool"),
    "conditional": _conditional,
    "implication": _implication,
    "equivalence": _equivalence,
    "disjunction": _connective,
    "conjunction": _connective,
    "not": _not,
    "equality": _comparison,
    "relation": _comparison,
    "sum": _sum,
    "product": _product,
    "power": _power,
    "negative": _negative,
    "call": _call,
}
