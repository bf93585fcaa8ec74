"""Lowers arithmetic, comparisons and logic."""

from itertools import pairwise

from mdpc.base.diagnostics import Span
from mdpc.lang.ir.expressions import Const, Expr
from mdpc.lang.ir.folding import all_of, any_of, apply, first_that_holds, total
from mdpc.lang.mdp.scope import Naming, Scope, gather, lowers
from mdpc.lang.mdp.types import BOOL, INTEGER, NUMBER, POWER, Type, Typed, join, typed
from mdpc.lang.parsing import Node

_PRODUCTS = {"*": "multiply", "/": "divide", "//": "floor_divide", "%": "modulo"}
COMPARISONS = {"==": "eq", "!=": "ne", "<": "lt", "<=": "le", ">": "gt", ">=": "ge"}
_MOST_ALTERNATIVES = 32


def operate(operation: str, kind: Type, span: Span, *operands: Typed) -> Typed:
    if kind.is_numeric and any(operand.parametric for operand in operands):
        kind = NUMBER
    parts = [operand.expr for operand in operands]
    return typed(apply(operation, *parts, whole=kind.is_whole, span=span), kind, *operands)


def widest(*values: Typed) -> Type:
    kinds = {value.type for value in values}
    return NUMBER if NUMBER in kinds else POWER if POWER in kinds else INTEGER


def add_up(terms: list[Typed], span: Span) -> Typed:
    return typed(total([term.expr for term in terms], span), widest(*terms), *terms)


@lowers("sum")
def _sum(node: Node, scope: Scope) -> Typed:
    first, *rest = scope.expect_each(node.children[::2], NUMBER)
    signed = [
        operate("negate", term.type, node.span, term) if sign.kind == "-" else term
        for sign, term in zip(node.children[1::2], rest, strict=True)
    ]
    return add_up([first, *signed], node.span)


@lowers("product")
def _product(node: Node, scope: Scope) -> Typed:
    result, *factors = scope.expect_each(node.children[::2], NUMBER)
    for sign, operand, factor in zip(
        node.children[1::2], node.children[2::2], factors, strict=True
    ):
        kind = {"/": NUMBER, "//": INTEGER}.get(sign.kind) or widest(result, factor)
        result = operate(_PRODUCTS[sign.kind], kind, node.span.to(operand.span), result, factor)
    return result


@lowers("signed")
def _signed(node: Node, scope: Scope) -> Typed:
    sign, operand = node.children
    value = scope.expect(operand, NUMBER)
    return operate("negate", value.type, node.span, value) if sign.kind == "-" else value


@lowers("power")
def _power(node: Node, scope: Scope) -> Typed:
    base, exponent = scope.expect_each(node.children, NUMBER)
    kind = NUMBER if NUMBER in (base.type, exponent.type) else POWER
    match exponent.expr:
        case Const(int(times)) if times == 2:
            return operate("multiply", base.type, node.span, base, base)
        case Const(int(times)):
            kind = base.type if times >= 0 else NUMBER
    return operate("power", kind, node.span, base, exponent)


@lowers("range")
def _range(node: Node, scope: Scope) -> Typed:
    ends = scope.each(node.children)
    for end, operand in zip(ends, node.children, strict=True):
        scope.forbid_parameters(end, operand.span, "the end of a range")
    ends = [scope.conform(x, INTEGER, n.span) for x, n in zip(ends, node.children, strict=True)]
    return operate("range", Type("range", INTEGER), node.span, *ends)


@lowers("not")
def _not(node: Node, scope: Scope) -> Typed:
    return operate("not", BOOL, node.span, scope.expect(node.children[0], BOOL))


@lowers("conjunction", "disjunction")
def _connective(node: Node, scope: Scope) -> Typed:
    connect = all_of if node.kind == "conjunction" else any_of
    return Typed(connect(gather(scope.condition, node.children)), BOOL)


@lowers("conditional")
def _conditional(node: Node, scope: Scope) -> Typed:
    options, tests = [], []
    while node.kind == "conditional":
        yes, test, node = node.children
        options.append(yes)
        tests.append(test)
    options.append(node)
    values, conditions = gather(
        lambda lower: lower(),
        [lambda: scope.each(options, scope.naming), lambda: scope.expect_each(tests, BOOL)],
    )
    picked = first_that_holds([x.expr for x in conditions], [x.expr for x in values])
    return typed(picked, scope.common_type(values, options), *values)


@lowers("comparison")
def _comparison(node: Node, scope: Scope) -> Typed:
    nodes = node.children[::2]
    sides = list(zip(comparison_sides(node, scope), nodes, strict=True))
    for value, operand in sides:
        scope.forbid_parameters(value, operand.span, "part of a condition")
    tests = [
        compare(comparator(sign), left, right, left_node.span.to(right_node.span), scope)
        for sign, ((left, left_node), (right, right_node)) in zip(
            node.children[1::2], pairwise(sides), strict=True
        )
    ]
    return Typed(all_of(tests), BOOL)


def comparator(sign: Node) -> str:
    return " ".join(word.kind for word in sign.children)


def comparison_sides(node: Node, scope: Scope) -> list[Typed]:
    """Names are read as actions when they are compared with `best(…)`."""
    nodes = node.children[::2]
    is_best = [x.kind == "call" and x.children[0].text == "best" for x in nodes]
    naming: Naming = "action" if scope.oracle is not None and any(is_best) else None
    return gather(
        lambda x: scope.lower(x[0], None if x[1] else naming), zip(nodes, is_best, strict=True)
    )


def compare(sign: str, left: Typed, right: Typed, span: Span, scope: Scope) -> Expr:
    if sign in ("in", "not in"):
        found = _contains(left, right, span, scope)
        return found if sign == "in" else apply("not", found, whole=True)
    common = join(left.type, right.type)
    if common is None:
        scope.fail(f"{left.type} cannot be compared with {right.type}", span, *_why(left, right))
    is_ordered = common.is_numeric or common.is_whole or common.kind in ("string", "set")
    if sign not in ("==", "!=") and not is_ordered:
        scope.fail(f"`{sign}` has no meaning for {common}", span)
    return apply(COMPARISONS[sign], left.expr, right.expr, whole=True, span=span)


def _why(left: Typed, right: Typed) -> tuple[str, ...]:
    kinds = {left.type.kind, right.type.kind}
    if kinds == {"set", "action"}:
        return ("there may be several best actions: write `best(…) == {a}` or `a in best(…)`",)
    if kinds == {"enum", "string"}:
        return ("a symbol is written without quotes",)
    if kinds == {"bool", "integer"}:
        return ("a bool is not a number: it is `true` or `false`",)
    return ()


def _contains(item: Typed, items: Typed, span: Span, scope: Scope) -> Expr:
    member = items.type.member
    if member is None or join(item.type, member) is None:
        scope.fail(f"{item.type} cannot be looked for in {items.type}", span)
    if item.type.is_whole and (ends := items.ends()):
        low, high = ends
        bounds = [apply("le", low, item.expr, whole=True), apply("le", item.expr, high, whole=True)]
        return all_of(bounds)
    options = items.elements() if item.type.is_whole else None
    if options and len(options) <= _MOST_ALTERNATIVES:
        return any_of([apply("eq", item.expr, x.expr, whole=True, span=span) for x in options])
    return apply("contains", item.expr, items.expr, whole=True, span=span)
