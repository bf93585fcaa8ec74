"""Type-checks and lowers PRISM expressions. A `double` is an exact number here.

An error is raised as a Fault with its span.
"""

import math
from collections.abc import Callable, Mapping, Sequence
from fractions import Fraction
from typing import Literal, NamedTuple, Protocol

from flint import fmpq

from mdpc.base import limits
from mdpc.base.diagnostics import Fault, OverLimit, Span, suggest
from mdpc.base.numbers import arithmetic
from mdpc.base.numbers.derived import Derived, Number
from mdpc.base.numbers.numerals import parse_decimal
from mdpc.base.numbers.parametric import Parametric
from mdpc.lang.ir.closures import closure
from mdpc.lang.ir.expressions import FALSE, TRUE, Apply, Const, Expr, locals_read, subexpressions
from mdpc.lang.ir.folding import (
    all_of,
    any_of,
    apply,
    balanced,
    first_that_holds,
    select,
    total,
    within,
)
from mdpc.lang.parsing import Node
from mdpc.lang.prism.infinities import with_infinities

PrismType = Literal["bool", "int", "double"]

_LARGEST_LOGARITHM_DENOMINATOR = 64


class PrismValue(NamedTuple):
    expr: Expr
    type: PrismType


def widest(values: Sequence[PrismValue]) -> PrismType:
    return "double" if any(value.type == "double" for value in values) else values[0].type


def operate(operation: str, span: Span, *operands: Expr) -> Expr:
    """An operation that takes integers to an integer."""
    return apply(operation, *operands, whole=all(x.whole for x in operands), span=span)


def power(span: Span, base: PrismValue, exponent: PrismValue) -> PrismValue:
    kind, times = widest([base, exponent]), exponent.expr
    if times == Const(2):
        return PrismValue(operate("multiply", span, base.expr, base.expr), kind)
    if kind == "int":
        complaint = "a power of two ints cannot have the exponent {}; make the base a double"
        times = within(times, 0, 2**62, complaint.format, span)
    return PrismValue(apply("power", base.expr, times, whole=kind == "int", span=span), kind)


def _extreme(name: str) -> Callable[..., PrismValue]:
    def function(span: Span, *values: PrismValue) -> PrismValue:
        parts = [value.expr for value in values]
        result = balanced(lambda x, y: operate(name, span, x, y), parts, parts[0])
        return PrismValue(with_infinities(result, span), widest(values))

    return function


def _refuse_parameters(span: Span, expression: Expr) -> None:
    if isinstance(expression, Const) and isinstance(expression.value, Parametric):
        raise Fault("a constant that is rounded to an int cannot stay symbolic", span=span)
    for part in subexpressions(expression):
        _refuse_parameters(span, part)


def _floor(span: Span, value: PrismValue) -> PrismValue:
    _refuse_parameters(span, value.expr)
    match value.expr:
        case Apply("divide", (top, bottom)) if top.whole and bottom.whole:
            return PrismValue(operate("floor_divide", span, top, bottom), "int")
    return PrismValue(apply("floor", value.expr, whole=True, span=span), "int")


def _ceil(span: Span, value: PrismValue) -> PrismValue:
    _refuse_parameters(span, value.expr)
    return PrismValue(apply("ceil", value.expr, whole=True, span=span), "int")


def _round(span: Span, value: PrismValue) -> PrismValue:
    """A tie goes up, so `round(-1.5)` is -1."""
    return _floor(span, PrismValue(operate("add", span, value.expr, Const(fmpq(1, 2))), "double"))


def _mod(span: Span, value: PrismValue, modulus: PrismValue) -> PrismValue:
    if "double" in (value.type, modulus.type):
        raise Fault("`mod` needs two ints", "`floor(x)` makes an int of a double", span=span)
    complaint = "`mod` needs a positive modulus, but got {}".format
    positive = within(modulus.expr, 1, 2**62, complaint, span)
    return PrismValue(operate("modulo", span, value.expr, positive), "int")


def _log(span: Span, value: PrismValue, base: PrismValue) -> PrismValue:
    question = Const(_logarithm), Const("__call__"), value.expr, base.expr
    return PrismValue(apply("ask", *question, whole=False, span=span), "double")


def _logarithm(number: Number, base: Number) -> Number:
    """Exact if the result is rational, so that `floor(log(8, 2))` can be decided."""
    quotient = arithmetic.divide(arithmetic.log(number), arithmetic.log(base))
    if isinstance(number, Derived) or isinstance(base, Derived):
        return quotient
    estimate = float(quotient)
    near = Fraction(estimate).limit_denominator(_LARGEST_LOGARITHM_DENOMINATOR)
    if math.isclose(near, estimate):
        exponent = fmpq(near.numerator, near.denominator)
        raised = arithmetic.power(base, exponent)
        if not isinstance(raised, Derived) and raised == number:
            return exponent
    return quotient


class BuiltIn(NamedTuple):
    """`arity` is None for one or more arguments."""

    arity: int | None
    lower: Callable[..., PrismValue]


FUNCTIONS = {
    "min": BuiltIn(None, _extreme("min")),
    "max": BuiltIn(None, _extreme("max")),
    "floor": BuiltIn(1, _floor),
    "ceil": BuiltIn(1, _ceil),
    "round": BuiltIn(1, _round),
    "pow": BuiltIn(2, power),
    "mod": BuiltIn(2, _mod),
    "log": BuiltIn(2, _log),
}


_COMPARISONS = {"=": "eq", "!=": "ne", "<": "lt", "<=": "le", ">": "gt", ">=": "ge"}
_ARTICLES = {"bool": "a bool", "int": "an int", "double": "a double"}
_LONGEST_SHORT_INTEGER = 18


class NameResolver(Protocol):
    """`size` counts the nodes lowered so far, each formula as often as it is used."""

    size: int

    def look_up(self, name: str, span: Span, scope: "ModuleScope") -> PrismValue: ...


class ModuleScope:
    """The names of a model, as a module that renames some of them sees them."""

    def __init__(self, names: NameResolver, renamed: Mapping[str, str] | None = None) -> None:
        self.names, self.renamed = names, renamed or {}
        # The value of each name or number met so far, and its size with formulas inlined.
        self._atoms: dict[str, tuple[PrismValue, int]] = {}

    def rename(self, name: str) -> str:
        return self.renamed.get(name, name)

    def lower(self, node: Node) -> PrismValue:
        return _RULES[node.kind](self, node)

    def expect(self, node: Node, wanted: PrismType) -> PrismValue:
        """An int serves as a double."""
        value = self.lower(node)
        if value.type != wanted and (value.type, wanted) != ("int", "double"):
            needed = "a number" if wanted == "double" else _ARTICLES[wanted]
            is_fraction = (value.type, wanted) == ("double", "int")
            notes = ["`/` always gives a double; `floor(…)` makes an int"] if is_fraction else []
            message = f"{needed} is needed here, but this is {_ARTICLES[value.type]}"
            raise Fault(message, *notes, span=node.span)
        return value

    def condition(self, node: Node) -> Expr:
        return self.expect(node, "bool").expr

    def constant(self, node: Node, wanted: PrismType) -> Number:
        value = self.expect(node, wanted).expr
        if locals_read(value):
            raise Fault("this must be a constant, but it depends on a variable", span=node.span)
        return closure(value)({})

    def integer(self, node: Node) -> int:
        return int(self.constant(node, "int"))

    def atom(self, node: Node) -> PrismValue:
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


def _number(node: Node) -> PrismValue:
    text = node.text
    if text.isdigit() and len(text) <= _LONGEST_SHORT_INTEGER:
        return PrismValue(Const(int(text)), "int")
    try:
        return PrismValue(Const(parse_decimal(text)), "int" if text.isdigit() else "double")
    except OverLimit as fault:
        fault.span = node.span
        raise


def operands(node: Node) -> list[Node]:
    """The parts of a conjunction or disjunction, however they are bracketed."""
    parts, waiting = [], [node]
    while waiting:
        if (part := waiting.pop()).kind == node.kind:
            waiting += part.children[::-1]
        else:
            parts.append(part)
    return parts


def _connective(scope: ModuleScope, node: Node) -> PrismValue:
    connect = all_of if node.kind == "conjunction" else any_of
    return PrismValue(connect([scope.condition(part) for part in operands(node)]), "bool")


def _not(scope: ModuleScope, node: Node) -> PrismValue:
    return PrismValue(operate("not", node.span, scope.condition(node.children[0])), "bool")


def _implication(scope: ModuleScope, node: Node) -> PrismValue:
    if len(node.children) > 2:
        note = "tools differ on which way it groups"
        raise Fault("a chain of `=>` needs brackets", note, span=node.span)
    premise, conclusion = map(scope.condition, node.children)
    return PrismValue(select(premise, (TRUE, conclusion)), "bool")


def _equivalence(scope: ModuleScope, node: Node) -> PrismValue:
    result, *rest = map(scope.condition, node.children)
    for other in rest:
        result = operate("eq", node.span, result, other)
    return PrismValue(result, "bool")


def _comparison(scope: ModuleScope, node: Node) -> PrismValue:
    children = node.children
    if node.kind == "relation" and len(children) > 3:
        raise Fault("comparisons do not chain", "write `a < b & b < c`", span=node.span)
    left = (
        scope.expect(children[0], "double") if node.kind == "relation" else scope.lower(children[0])
    )
    for at in range(1, len(children), 2):
        right = scope.expect(children[at + 1], "bool" if left.type == "bool" else "double")
        operation = _COMPARISONS[children[at].kind]
        test = apply(operation, left.expr, right.expr, whole=True, span=node.span)
        if "double" in (left.type, right.type):
            test = with_infinities(test, node.span)
        left = PrismValue(test, "bool")
    return left


def _conditional(scope: ModuleScope, node: Node) -> PrismValue:
    conditions, results = [], []
    while node.kind == "conditional":
        test, result, node = node.children
        conditions.append(scope.condition(test))
        results.append(result)
    first = scope.lower(results[0])
    kind: PrismType = "bool" if first.type == "bool" else "double"
    values = [first, *(scope.expect(result, kind) for result in [*results[1:], node])]
    return PrismValue(
        first_that_holds(conditions, [value.expr for value in values]), widest(values)
    )


def _sum(scope: ModuleScope, node: Node) -> PrismValue:
    values = [scope.expect(part, "double") for part in node.children[::2]]
    terms = [values[0].expr]
    for sign, (term, _) in zip(node.children[1::2], values[1:], strict=True):
        terms.append(operate("negate", node.span, term) if sign.kind == "-" else term)
    return PrismValue(total(terms, node.span), widest(values))


def _product(scope: ModuleScope, node: Node) -> PrismValue:
    values = [scope.expect(part, "double") for part in node.children[::2]]
    result, kind = values[0].expr, widest(values)
    for sign, (factor, _) in zip(node.children[1::2], values[1:], strict=True):
        if sign.kind == "*":
            result = operate("multiply", node.span, result, factor)
        else:
            result, kind = apply("divide", result, factor, whole=False, span=node.span), "double"
    return PrismValue(result, kind)


def _power(scope: ModuleScope, node: Node) -> PrismValue:
    if len(node.children) > 2:
        note = "tools differ on which way it groups"
        raise Fault("a chain of `^` needs brackets", note, span=node.span)
    if node.text.startswith("-"):
        note = "tools differ on whether this is `(-x)^y` or `-(x^y)`"
        raise Fault("a power after a minus sign needs brackets", note, span=node.span)
    return power(node.span, *(scope.expect(part, "double") for part in node.children))


def _negative(scope: ModuleScope, node: Node) -> PrismValue:
    value = scope.expect(node.children[0], "double")
    return PrismValue(operate("negate", node.span, value.expr), value.type)


def _call(scope: ModuleScope, node: Node) -> PrismValue:
    head, *arguments = node.children
    name = scope.rename(head.text)
    if name not in FUNCTIONS:
        raise Fault(f"there is no function `{name}`", *suggest(name, FUNCTIONS), span=head.span)
    arity, lower = FUNCTIONS[name]
    if len(arguments) != (arity or len(arguments)):
        wanted = "one argument" if arity == 1 else "two arguments"
        raise Fault(f"`{name}` takes {wanted}", span=node.span)
    return lower(node.span, *(scope.expect(argument, "double") for argument in arguments))


def _misplaced(_: ModuleScope, node: Node) -> PrismValue:
    note = "it belongs in a property, and a path formula within the `[ … ]` of P, R, A or E"
    raise Fault("this operator cannot be used here", note, span=node.span)


_RULES: dict[str, Callable[[ModuleScope, Node], PrismValue]] = {
    **dict.fromkeys(["NAME", "NUMBER", "STRING"], ModuleScope.atom),
    "true": lambda *_: PrismValue(TRUE, "bool"),
    "false": lambda *_: PrismValue(FALSE, "bool"),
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
    **dict.fromkeys(["query", "quantified", "filter", "multi", "temporal"], _misplaced),
}
