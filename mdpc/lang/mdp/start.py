"""Lowers the ways to say where episodes begin."""

from collections.abc import Callable

from mdpc.base.diagnostics import Span
from mdpc.lang.ir.expressions import Const, Expr
from mdpc.lang.ir.guards import start_in_all
from mdpc.lang.ir.statements import Act, Body
from mdpc.lang.mdp.declarations import Globals
from mdpc.lang.mdp.next_state import NextState
from mdpc.lang.mdp.queries import given_slots, missing_variables
from mdpc.lang.mdp.scope import Scope
from mdpc.lang.mdp.steps import lower_steps
from mdpc.lang.parsing import Node


def lower_start(node: Node, names: Globals) -> Body:
    content = node.children[0]
    if node.kind == "start_where":
        return start_where(lambda scope: scope.condition(content), node.span, names)
    scope = names.scope._replace(
        no_state_because="there is no current state at the start; `x'` reads what is set so far"
    )
    next_state = NextState(content, names.layout, scope)
    if node.kind == "start_steps":
        return (Act(Const(0), lower_steps(content, scope, next_state), node.span),)
    slots = given_slots(content.children, scope)
    if missing := missing_variables(slots, scope):
        advice = "set every variable, or write `start where …` to draw the others uniformly"
        scope.fail(f"the start does not set {missing}", node.span, advice)
    steps = [next_state.set(slot, value, node.span) for slot, value in slots.items()]
    return (Act(Const(0), (*next_state.begin(), *steps, next_state.arrive()), node.span),)


def start_where(condition: Callable[[Scope], Expr], span: Span, names: Globals) -> Body:
    """One choice for each state that meets the condition."""
    counters = [names.declared.fresh() for _ in names.layout.slots]
    test = condition(names.scope._replace(state=counters))
    advice = "name one, as in `start x = 0`, or draw one in `start { … }`"
    return start_in_all(test, counters, names.layout, span, advice)
