"""Lowers the right side of `~`."""

from mdpc.lang.ir.expressions import Apply, Const, Expr
from mdpc.lang.ir.folding import apply, select, total
from mdpc.lang.ir.statements import Body, Draw
from mdpc.lang.mdp.arguments import positional_arguments
from mdpc.lang.mdp.collections import table_pairs
from mdpc.lang.mdp.functions import CONTINUOUS
from mdpc.lang.mdp.names import wrong_count
from mdpc.lang.mdp.operators import operate
from mdpc.lang.mdp.scope import Naming, Scope, gather
from mdpc.lang.mdp.types import NOTHING, NUMBER, Type, Typed, typed
from mdpc.lang.parsing import Node


def lower_draw(node: Node, scope: Scope) -> tuple[Body, Typed]:
    """The statements that draw, and the value drawn.

    Where it can, this draws a position and computes the value from it: the distribution is then
    the same in many states, and a value that has probability 0 is never computed.
    """
    span, position = node.span, scope.declared.fresh()
    if node.kind == "table":
        values_at, chances_at = zip(*(pair.children for pair in node.children), strict=True)
        values, chances = gather(
            lambda lower: lower(),
            [lambda: scope.each(values_at), lambda: scope.expect_each(chances_at, NUMBER)],
        )
        law = apply("branching", *(chance.expr for chance in chances), whole=False, span=span)
        value = select(position, [value.expr for value in values])
        return (Draw(position, law, span),), typed(
            value, scope.common_type(values, values_at), *values
        )
    distribution = lower_distribution(node, scope)
    kind = distribution.type.item or NOTHING
    match distribution.expr:
        case Apply("uniform", (Apply("range", (low, high)),)):
            count, value = apply("subtract", high, low, whole=True), total([low, position])
        case Apply("uniform", (Apply("in_order", (Apply("pack", options),)),)):
            count, value = Const(len(options) - 1), select(position, options)
        case _:
            drawn = scope.declared.fresh(kind.is_whole)
            return (Draw(drawn, distribution.expr, span),), Typed(drawn, kind)
    law = apply("uniform", apply("range", Const(0), count, whole=False), whole=False, span=span)
    return (Draw(position, law, span),), Typed(value, kind)


def lower_distribution(node: Node, scope: Scope, naming: Naming = None) -> Typed:
    """A distribution, or a table of probabilities as one."""
    if node.kind in ("table", "table_over"):
        pairs = table_pairs(node, scope._replace(naming=naming))
    else:
        value = scope.lower(node)
        if value.type.kind == "distribution":
            return value
        if value.type.kind != "table":
            advice = "for example `uniform(1..6)`, `bernoulli(0.3)` or `{0: 0.4, 1: 0.6}`"
            scope.fail(f"expected a distribution, but this is {value.type}", node.span, advice)
        pairs = operate("pairs", value.type, node.span, value)
    if not (pairs.type.item or NOTHING).is_numeric:
        scope.fail(f"a probability must be a number, but is {pairs.type.item} here", node.span)
    return operate("weighted", Type("distribution", pairs.type.key), node.span, pairs)


def is_continuous(node: Node, scope: Scope) -> bool:
    is_law = node.kind == "call" and node.children[0].text in CONTINUOUS
    return is_law and not scope.declared.is_function(node.children[0].text)


def continuous_reward(call: Node, scope: Scope) -> tuple[Expr, tuple[str, Expr]]:
    """The mean, and the family with its spread: the standard deviation, or the width."""
    name, arguments = call.children[0], positional_arguments(call, scope)
    if len(arguments) != 2:
        wrong_count(name, 2, len(arguments), scope)
    first, second = (value.expr for value in scope.expect_each(arguments, NUMBER))
    mean, spread = first, second
    if name.text == "uniform_real":
        mean = apply("divide", total([first, second]), Const(2), whole=False)
        spread = apply("subtract", second, first, whole=False)
    return total([mean, apply("check_spread", spread, whole=True, span=call.span)]), (
        name.text,
        spread,
    )
