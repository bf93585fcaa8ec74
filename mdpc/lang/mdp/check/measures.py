"""Checks `measure`, `require`, the step `fuel += …`, and `total(fuel)` in a claim."""

from collections.abc import Iterator
from contextlib import suppress

from mdpc.base.diagnostics import suggest
from mdpc.lang.ir.expressions import Apply, Const
from mdpc.lang.mdp import checked, syntax
from mdpc.lang.mdp.check.scope import AlreadyReported, Scope
from mdpc.lang.mdp.types import NUMBER, Typed
from mdpc.model.measures import Order, Requirement

_FORM = "a requirement is written `require total(fuel) <= 2.5`, or with `>=`"


def declare_measures(tree: syntax.SyntaxTree, scope: Scope) -> None:
    context = scope.context
    for node in tree.find(syntax.MeasureDecl):
        for name in node.names:
            if first := context.measures.get(name.text) or context.declarations.get(name.text):
                note = f"it is also declared on line {first.span.line}"
                context.error(f"`{name.text}` is declared twice", name.span, note)
            context.measures.setdefault(name.text, name)


def check_accumulate(node: syntax.AccumulateStep, scope: Scope) -> checked.AddToMeasure:
    context, target = scope.context, node.target.text
    if target not in context.measures:
        if target in context.variables or target in scope.locals:
            name = target + "'" * (target in context.variables)
            advice = f"type `{name} = {name} + …`"
            scope.fail("`+=` adds only to a measure", node.target.span, advice)
        if target in ("reward", "cost"):
            advice = f"each `{target}` step adds to the total: type `{target} …`"
            scope.fail("`+=` adds only to a measure", node.target.span, advice)
    measure = _measure(node.target, scope)
    return checked.AddToMeasure(measure, scope.expect(node.amount, NUMBER).expr)


def check_total(call: syntax.CallExpr, scope: Scope) -> Typed:
    if scope.oracle is None:
        advice = "`sum` adds up a list"
        scope.fail("`total(…)` may stand only in a claim or after `require`", call.span, advice)
    question = scope.oracle, Const("total"), Const(_measure_in(call, scope))
    return Typed(Apply("ask", question, False, call.span), NUMBER)


def check_requirements(tree: syntax.SyntaxTree, scope: Scope) -> Iterator[Requirement]:
    apart = {x.text for node in tree.find(syntax.MeasureDecl) if node.discount for x in node.names}
    seen: dict[tuple[str, str], syntax.RequireDecl] = {}
    for node in tree.find(syntax.RequireDecl):
        with suppress(AlreadyReported):
            for requirement in _requirements(node, scope):
                name, order = requirement.measure, requirement.order
                if name in apart:
                    message = f"`{name}` has a discount of its own, so it cannot be required"
                    scope.fail(message, node.condition.span)
                if first := seen.get((name, order)):
                    note = f"the other is on line {first.span.line}"
                    scope.fail(f"`total({name}) {order} …` is required twice", node.span, note)
                seen[name, order] = node
                yield requirement


def _requirements(node: syntax.RequireDecl, scope: Scope) -> Iterator[Requirement]:
    """One for each comparison of a chain, as in `1 <= total(fuel) <= 2`."""
    chain = node.condition
    if not isinstance(chain, syntax.ComparisonExpr):
        scope.fail("this is not a comparison", chain.span, _FORM, "give each a line of its own")
    sides = zip(chain.operands, chain.operators, chain.operands[1:], strict=False)
    for left, operator, right in sides:
        if operator.sign not in ("<=", ">="):
            advice = "for a range, write `require 1 <= total(fuel) <= 2`"
            scope.fail(f"a requirement cannot use `{operator.sign}`", operator.span, _FORM, advice)
        match left, right:
            case syntax.CallExpr(function=syntax.Identifier(text="total")) as call, bound:
                is_upper = operator.sign == "<="
            case bound, syntax.CallExpr(function=syntax.Identifier(text="total")) as call:
                is_upper = operator.sign == ">="
            case _:
                advice = "to bound a sum of measures, declare a measure for that sum"
                scope.fail("one side must be a measure's total", chain.span, _FORM, advice)
        order: Order = "<=" if is_upper else ">="
        name = _measure_in(call, scope)
        value = scope.evaluate(scope.expect(bound, NUMBER), bound.span)
        yield Requirement(name, order, value, chain.span)


def _measure_in(call: syntax.CallExpr, scope: Scope) -> str:
    if len(call.arguments) != 1 or not isinstance(call.arguments[0], syntax.NameExpr):
        scope.fail("`total` takes the name of one measure", call.span, "as in `total(fuel)`")
    return _measure(call.arguments[0], scope)


def _measure(name: syntax.SyntaxNode, scope: Scope) -> str:
    known = scope.context.measures
    if name.text not in known:
        notes = suggest(name.text, known) or (f"declare it with `measure {name.text}`",)
        scope.undeclared(f"there is no measure `{name.text}`", name, *notes)
    scope.context.definitions[name] = known[name.text]
    return name.text
