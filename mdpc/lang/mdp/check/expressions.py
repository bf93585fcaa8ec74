"""Checks literals, names, arithmetic, comparisons and logic."""

import re
from collections.abc import Sequence
from itertools import pairwise
from typing import NoReturn

from mdpc.base.diagnostics import Span, suggest
from mdpc.base.numbers.arithmetic import PI
from mdpc.base.numbers.numerals import parse_decimal
from mdpc.base.numbers.reals import INFINITY
from mdpc.lang.ir.expressions import FALSE, TRUE, Const, Expr
from mdpc.lang.ir.folding import all_of, any_of, apply, first_that_holds, total
from mdpc.lang.mdp import syntax
from mdpc.lang.mdp.check.scope import (
    NAMED_STATE,
    AlreadyReported,
    Namespace,
    ReadsStep,
    Scope,
    StateVariable,
    check_both,
    checks,
    gather,
)
from mdpc.lang.mdp.syntax import Expression, SyntaxNode
from mdpc.lang.mdp.types import (
    ACTION,
    BOOL,
    INTEGER,
    NUMBER,
    POWER,
    STATE,
    STRING,
    Type,
    Typed,
    join,
    typed,
)
from mdpc.render.columns import counted

BUILT_IN_VALUES = {
    "true": Typed(TRUE, BOOL),
    "false": Typed(FALSE, BOOL),
    "bool": Typed(Const(range(2)), Type("range", BOOL)),
    "pi": Typed(Const(PI), NUMBER),
}
_PRODUCTS = {"*": "multiply", "/": "divide", "//": "floor_divide", "%": "modulo"}
_COMPARISONS = {"==": "eq", "!=": "ne", "<": "lt", "<=": "le", ">": "gt", ">=": "ge"}
_MOST_ALTERNATIVES = 32

# Literals and names


@checks(syntax.NumberLiteral)
def _number(node: syntax.NumberLiteral, scope: Scope) -> Typed:
    return typed(Const(parse_decimal(node.text)), NUMBER)


@checks(syntax.StringLiteral)
def _string(node: syntax.StringLiteral, scope: Scope) -> Typed:
    return Typed(Const(re.sub(r'\\(["\\])', r"\1", node.text[1:-1])), STRING)


@checks(syntax.NameExpr)
def _name(node: syntax.NameExpr, scope: Scope) -> Typed:
    name, context = node.text, scope.context
    if scope.namespace == "action" and (name in context.signatures or name not in scope.locals):
        return action_value(node, [], scope)
    if name in scope.locals:
        context.definitions[node], value = scope.locals[name]
        if value is None:
            raise AlreadyReported
        return value
    declaration = context.resolve(node)
    if name in context.values:
        return context.values[name]()
    match declaration:
        case syntax.VarDecl():
            return _current_value(name, node, scope)
        case syntax.StateDecl():
            number = Const(context.state_numbers[name])
            if scope.namespace == "state":
                return Typed(number, STATE)
            here = _current_value(NAMED_STATE, node, scope)
            return Typed(apply("eq", here.expr, number, whole=True), BOOL)
        case syntax.FunctionDecl():
            scope.fail(f"`{name}` is a function", node.span, f"call it, as in `{name}(…)`")
    if name == "inf" and scope.oracle is not None:
        return Typed(Const(INFINITY), NUMBER)
    if name == "step" and scope.namespace != "state" and name not in context.past_locals:
        return _step(node, scope)
    known = None if name == "pi" and name in context.past_locals else BUILT_IN_VALUES.get(name)
    return known or _unknown_name(node, scope)


def _step(node: syntax.NameExpr, scope: Scope) -> Typed:
    if not scope.context.has_horizon:
        advice = "add a line such as `horizon 10`, or count in a variable of your own"
        scope.undeclared("`step` needs a horizon", node, advice)
    if scope.step is not None:
        return Typed(scope.step, INTEGER)
    if scope.state is None:
        if scope.next_state is None:
            scope.fail("`step` changes as the state does", node.span, scope.no_state_because)
        return Typed(Const(0), INTEGER)
    if not scope.context.has_step:
        raise ReadsStep
    return Typed(scope.state[0], INTEGER)


@checks(syntax.PrimedExpr)
def _primed(node: syntax.PrimedExpr, scope: Scope) -> Typed:
    variable = state_variable(node.name, scope)
    if scope.next_state is None:
        scope.fail(f"`{node.text}` has a meaning only among steps", node.span)
    return variable.read(scope.next_state)


def state_variable(name: SyntaxNode, scope: Scope) -> StateVariable:
    variables, declaration = scope.context.variables, scope.context.resolve(name)
    if not isinstance(declaration, syntax.VarDecl):
        near = suggest(name.text, [known for known in variables if known != NAMED_STATE])
        scope.undeclared(f"`{name.text}` is not a state variable", name, *near)
    if name.text not in variables:
        raise AlreadyReported
    return variables[name.text]


def _current_value(name: str, node: syntax.NameExpr, scope: Scope) -> Typed:
    if scope.state is None:
        scope.fail(f"`{node.text}` is part of the state", node.span, scope.no_state_because)
    if name not in scope.context.variables:
        raise AlreadyReported
    return scope.context.variables[name].read(scope.state)


def action_value(name: SyntaxNode, arguments: Sequence[Expression], scope: Scope) -> Typed:
    """An action's value is a tuple of its number and its arguments."""
    context = scope.context
    if name.text not in context.signatures:
        near = suggest(name.text, context.signatures)
        scope.undeclared(f"there is no action `{name.text}`", name, *near)
    context.definitions[name] = context.action_names[name.text]
    if (signature := context.signatures[name.text]) is None:
        raise AlreadyReported
    values = expect_arguments(name, arguments, signature.parameters, scope)
    for value, argument, kind in zip(values, arguments, signature.parameters, strict=True):
        if not (context.real_domains and kind == NUMBER):
            scope.forbid_parameters(value, argument.span, "an action's argument")
    parts = [value.expr for value in values]
    return Typed(apply("pack", Const(signature.number), *parts, whole=False), ACTION)


def expect_arguments(
    name: SyntaxNode, arguments: Sequence[Expression], types: Sequence[Type], scope: Scope
) -> list[Typed]:
    check_count(name, len(types), len(arguments), scope)
    return gather(lambda pair: scope.expect(*pair), zip(arguments, types, strict=True))


def check_count(name: SyntaxNode, wanted: int, given: int, scope: Scope, *notes: str) -> None:
    if given != wanted:
        message = f"`{name.text}` takes {counted(wanted, 'argument')}, but is given {given}"
        scope.fail(message, name.span, *notes)


def _unknown_name(node: syntax.NameExpr, scope: Scope) -> NoReturn:
    name, context = node.text, scope.context
    if scope.namespace == "state":
        declare = f"declare it with `state {name} {{ … }}` or `terminal state {name}`"
        notes = suggest(name, context.state_numbers) or (declare,)
        if name.lower() == "end" and "end" not in map(str.lower, context.state_numbers):
            notes = ("to end the episode, type just `end`",)
        scope.undeclared(f"there is no state `{name}`", node, *notes)
    if name == "inf":
        scope.fail("`inf` may stand only in a claim", node.span)
    notes = suggest(name, [*scope.locals, *context.declarations, *BUILT_IN_VALUES])
    if past := context.past_locals.get(name):
        lasts = f"the local `{name}` of line {past.line} lasts only to the end of its block"
        notes = (lasts, f"to use it later, write `let {name} = …` before that block")
    elif name in context.measures:
        notes = (f"`{name}` is a measure: steps add to it, and only `total({name})` reads it",)
    elif name in context.signatures:
        notes = (f"`{name}` is an action, which only a policy, `Q` and `best` can name",)
    scope.undeclared(f"unknown name `{name}`", node, *notes)


# Arithmetic


def operate(operation: str, kind: Type, span: Span, *operands: Typed) -> Typed:
    """An operation of the IR on checked operands, with a result of this type."""
    if kind.is_numeric and any(operand.parametric for operand in operands):
        kind = NUMBER
    parts = [operand.expr for operand in operands]
    return typed(apply(operation, *parts, whole=kind.is_whole, span=span), kind, *operands)


def widest(*values: Typed) -> Type:
    kinds = {value.type for value in values}
    return NUMBER if NUMBER in kinds else POWER if POWER in kinds else INTEGER


def add_up(terms: list[Typed], span: Span) -> Typed:
    return typed(total([term.expr for term in terms], span), widest(*terms), *terms)


@checks(syntax.SumExpr)
def _sum(node: syntax.SumExpr, scope: Scope) -> Typed:
    first, *rest = scope.expect_each(node.operands, NUMBER)
    signed = [
        operate("negate", term.type, node.span, term) if operator.sign == "-" else term
        for operator, term in zip(node.operators, rest, strict=True)
    ]
    return add_up([first, *signed], node.span)


@checks(syntax.ProductExpr)
def _product(node: syntax.ProductExpr, scope: Scope) -> Typed:
    result, *factors = scope.expect_each(node.operands, NUMBER)
    for operator, operand, factor in zip(node.operators, node.operands[1:], factors, strict=True):
        kind = {"/": NUMBER, "//": INTEGER}.get(operator.sign) or widest(result, factor)
        result = operate(_PRODUCTS[operator.sign], kind, node.span.to(operand.span), result, factor)
    return result


@checks(syntax.SignedExpr)
def _signed(node: syntax.SignedExpr, scope: Scope) -> Typed:
    value = scope.expect(node.operand, NUMBER)
    return operate("negate", value.type, node.span, value) if node.operator.sign == "-" else value


@checks(syntax.PowerExpr)
def _power(node: syntax.PowerExpr, scope: Scope) -> Typed:
    base, exponent = scope.expect_each([node.base, node.exponent], NUMBER)
    kind = NUMBER if NUMBER in (base.type, exponent.type) else POWER
    match exponent.expr:
        case Const(int(times)) if times == 2:
            return operate("multiply", base.type, node.span, base, base)
        case Const(int(times)):
            kind = base.type if times >= 0 else NUMBER
    return operate("power", kind, node.span, base, exponent)


@checks(syntax.RangeExpr)
def _range(node: syntax.RangeExpr, scope: Scope) -> Typed:
    low, high = scope.infer_each([node.low, node.high])
    ends = (low, node.low.span), (high, node.high.span)
    for end, span in ends:
        scope.forbid_parameters(end, span, "the end of a range")
    integers = [scope.coerce(end, INTEGER, span) for end, span in ends]
    return operate("range", Type("range", INTEGER), node.span, *integers)


# Conditions


@checks(syntax.NotExpr)
def _not(node: syntax.NotExpr, scope: Scope) -> Typed:
    return operate("not", BOOL, node.span, scope.expect(node.operand, BOOL))


@checks(syntax.AndExpr, syntax.OrExpr)
def _connective(node: syntax.AndExpr | syntax.OrExpr, scope: Scope) -> Typed:
    connect = all_of if isinstance(node, syntax.AndExpr) else any_of
    return Typed(connect(gather(scope.condition, node.operands)), BOOL)


@checks(syntax.ConditionalExpr)
def _conditional(node: Expression, scope: Scope) -> Typed:
    """A chain of them is checked as one, so that its length is no depth."""
    options, tests = [], []
    while isinstance(node, syntax.ConditionalExpr):
        options.append(node.then)
        tests.append(node.condition)
        node = node.otherwise
    options.append(node)
    values, conditions = check_both(
        lambda: scope.infer_each(options, scope.namespace), lambda: gather(scope.condition, tests)
    )
    picked = first_that_holds(conditions, [value.expr for value in values])
    return typed(picked, scope.common_type(values, options), *values)


@checks(syntax.ComparisonExpr)
def _comparison(node: syntax.ComparisonExpr, scope: Scope) -> Typed:
    sides = list(zip(comparison_sides(node, scope), node.operands, strict=True))
    for value, operand in sides:
        scope.forbid_parameters(value, operand.span, "part of a condition")
    tests = [
        compare(operator.sign, left, right, left_node.span.to(right_node.span), scope)
        for operator, ((left, left_node), (right, right_node)) in zip(
            node.operators, pairwise(sides), strict=True
        )
    ]
    return Typed(all_of(tests), BOOL)


def comparison_sides(node: syntax.ComparisonExpr, scope: Scope) -> list[Typed]:
    """Names are read as actions when they are compared with `best(…)`."""

    def is_best(side: syntax.Expression) -> bool:
        return (
            is_best(side.body) if isinstance(side, syntax.QualifiedExpr) else is_call(side, "best")
        )

    best = list(filter(is_best, node.operands))
    namespace: Namespace = "action" if scope.oracle is not None and best else None
    return gather(lambda x: scope.infer(x, None if x in best else namespace), node.operands)


def is_call(node: SyntaxNode, *functions: str) -> bool:
    return isinstance(node, syntax.CallExpr) and node.function.text in functions


def compare(sign: str, left: Typed, right: Typed, span: Span, scope: Scope) -> Expr:
    if sign in ("in", "not in"):
        found = _contains(left, right, span, scope)
        return found if sign == "in" else apply("not", found, whole=True)
    common = join(left.type, right.type)
    if common is None:
        scope.fail(f"{left.type} cannot be compared with {right.type}", span, *_advice(left, right))
    is_ordered = common.is_numeric or common.is_whole or common.kind in ("string", "set")
    if sign not in ("==", "!=") and not is_ordered:
        scope.fail(f"`{sign}` has no meaning for {common}", span)
    return apply(_COMPARISONS[sign], left.expr, right.expr, whole=True, span=span)


def _advice(left: Typed, right: Typed) -> tuple[str, ...]:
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
