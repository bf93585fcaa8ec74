"""Lowers literals and names."""

import re
from typing import NoReturn

from mdpc.base.diagnostics import suggest
from mdpc.base.numbers.numerals import parse_decimal
from mdpc.base.numbers.reals import INFINITY
from mdpc.lang.ir.expressions import FALSE, TRUE, Const
from mdpc.lang.ir.folding import apply
from mdpc.lang.mdp.scope import Abandoned, Scope, gather, lowers
from mdpc.lang.mdp.types import ACTION, BOOL, NUMBER, STRING, Type, Typed, typed
from mdpc.lang.parsing import Node
from mdpc.render.columns import counted

# The variable that holds the named state.
NAMED_STATE = ""

_BUILT_IN = {
    "true": Typed(TRUE, BOOL),
    "false": Typed(FALSE, BOOL),
    "bool": Typed(Const(range(2)), Type("range", BOOL)),
}


@lowers("number")
def _number(node: Node, scope: Scope) -> Typed:
    return typed(Const(parse_decimal(node.text)), NUMBER)


@lowers("string")
def _string(node: Node, scope: Scope) -> Typed:
    return Typed(Const(re.sub(r'\\(["\\])', r"\1", node.text[1:-1])), STRING)


@lowers("name")
def _name(node: Node, scope: Scope) -> Typed:
    name, declared = node.text, scope.declared
    if scope.naming == "action" and (name in declared.families or name not in scope.locals):
        return action_value(node, [], scope)
    if name in scope.locals:
        value = scope.locals[name]
        if value is None:
            raise Abandoned
        return value
    if name in declared.values:
        return declared.values[name]()
    match declared.nodes.get(name):
        case Node("variable"):
            return current_value(name, node, scope)
        case Node("state"):
            return _state(node, scope)
        case Node("function"):
            scope.fail(f"`{name}` is a function", node.span, f"call it, as in `{name}(…)`")
    if name == "inf" and scope.oracle is not None:
        return Typed(Const(INFINITY), NUMBER)
    return _BUILT_IN.get(name) or unknown_name(node, scope)


@lowers("next")
def _next(node: Node, scope: Scope) -> Typed:
    name = node.children[0]
    check_is_variable(name, scope)
    if scope.next_values is None:
        scope.fail(f"`{node.text}` has a meaning only among steps", node.span)
    variable = scope.declared.variables[name.text]
    return variable.read([scope.next_values[slot] for slot in variable.slots])


def check_is_variable(name: Node, scope: Scope) -> None:
    declared = scope.declared
    if name.text in declared.variables:
        return
    if name.text in declared.nodes and declared.nodes[name.text].kind == "variable":
        raise Abandoned
    known = [variable for variable in declared.variables if variable != NAMED_STATE]
    scope.fail(f"`{name.text}` is not a state variable", name.span, *suggest(name.text, known))


def current_value(name: str, node: Node, scope: Scope) -> Typed:
    if scope.state is None:
        scope.fail(f"`{node.text}` is part of the state", node.span, scope.no_state_because)
    if name not in scope.declared.variables:
        raise Abandoned
    variable = scope.declared.variables[name]
    return variable.read([scope.state[slot] for slot in variable.slots])


def _state(node: Node, scope: Scope) -> Typed:
    if scope.naming != "state":
        here = current_value(NAMED_STATE, node, scope)
        number = scope.lower(node, "state").expr
        return Typed(apply("eq", here.expr, number, whole=True), BOOL)
    return Typed(Const(scope.declared.state_numbers[node.text]), Type("state"))


def action_value(name: Node, arguments: list[Node], scope: Scope) -> Typed:
    families = scope.declared.families
    if name.text not in families:
        scope.fail(f"there is no action `{name.text}`", name.span, *suggest(name.text, families))
    family = families[name.text]
    if family is None:
        raise Abandoned
    if len(arguments) != len(family.arguments):
        wrong_count(name, len(family.arguments), len(arguments), scope)
    values = gather(lambda x: scope.expect(*x), zip(arguments, family.arguments, strict=True))
    for value, argument in zip(values, arguments, strict=True):
        scope.forbid_parameters(value, argument.span, "an action's argument")
    parts = [value.expr for value in values]
    return Typed(apply("pack", Const(family.number), *parts, whole=False), ACTION)


def wrong_count(name: Node, wanted: int, given: int, scope: Scope, *notes: str) -> NoReturn:
    scope.fail(
        f"`{name.text}` takes {counted(wanted, 'argument')}, but is given {given}",
        name.span,
        *notes,
    )


def unknown_name(node: Node, scope: Scope) -> NoReturn:
    name, declared = node.text, scope.declared
    if scope.naming == "state":
        if name.lower() == "end" and name.lower() not in map(str.lower, declared.state_numbers):
            scope.fail(
                f"there is no state `{name}`", node.span, "to end the episode, type just `end`"
            )
        declare = f"declare it with `state {name} {{ … }}` or `terminal state {name}`"
        notes = suggest(name, declared.state_numbers) or (declare,)
        scope.fail(f"there is no state `{name}`", node.span, *notes)
    if name == "inf":
        scope.fail("`inf` may stand only in a claim", node.span)
    notes = suggest(name, [*scope.locals, *declared.nodes, *_BUILT_IN])
    if made := declared.made_locals.get(name):
        lasts = f"the local `{name}` of line {made.line} lasts only to the end of its block"
        notes = (lasts, f"to use it later, write `let {name} = …` before that block")
    elif name in declared.families:
        notes = (f"`{name}` is an action, which only a policy, `Q` and `best` can name",)
    scope.fail(f"unknown name `{name}`", node.span, *notes)
