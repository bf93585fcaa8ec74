"""Lowers actions and policies to menus."""

from collections.abc import Callable
from contextlib import suppress
from itertools import pairwise
from typing import Any

from mdpc.base.diagnostics import Diagnostic
from mdpc.lang.ir.expressions import TRUE, Apply, Const, Expr, Local
from mdpc.lang.ir.folding import apply
from mdpc.lang.ir.statements import (
    Act,
    Body,
    Cases,
    Choose,
    Lookup,
    NamedPolicy,
    Statement,
    Switch,
    when,
)
from mdpc.lang.mdp.collections import as_set, domain, repeating
from mdpc.lang.mdp.declarations import Globals
from mdpc.lang.mdp.draws import lower_distribution
from mdpc.lang.mdp.loops import Indexed, indexed
from mdpc.lang.mdp.next_state import NextState
from mdpc.lang.mdp.scope import Abandoned, Declared, Family, Scope, gather
from mdpc.lang.mdp.steps import lower_steps
from mdpc.lang.mdp.types import ACTION, Type, Typed, join
from mdpc.lang.parsing import Node


def lower_menu(declarations: list[Node], names: Globals) -> Body:
    declared = names.declared
    shared: list[Statement] = []
    by_state: list[list[Statement]] = [[] for _ in declared.state_numbers]
    numbers: dict[str, int] = {}
    for node in declarations:
        if node.kind == "action":
            shared += _action(node, names, numbers)
        elif node.kind == "state":
            is_terminal, name, *actions = node.children
            if is_terminal and actions:
                message = f"`{name.text}` is terminal, so it can have no actions"
                declared.record(Diagnostic(message, actions[0].children[0].span))
            for action in actions:
                body = _action(action, names, numbers)
                if name.text in declared.state_numbers:
                    by_state[declared.state_numbers[name.text]] += body
    own = (Switch(Local(0), tuple(map(tuple, by_state))),) if any(by_state) else ()
    return (*own, *shared)


def _action(node: Node, names: Globals, numbers: dict[str, int]) -> Body:
    name, bindings, test, block = node.children
    scope, declared = names.in_state, names.declared
    number = numbers.setdefault(name.text, len(numbers))
    loops, arguments = [], []
    parameters = bindings.children if bindings else []
    for binding in parameters:
        member: Typed | None = None
        with suppress(Abandoned):
            loop, scope = _parameter(binding.children[1], scope)
            loops.append(loop)
            member = loop.member
            arguments.append(member)
        scope = scope.bind(binding.children[0], member)
    body = lower_steps(block, scope._replace(rounds=1), NextState(block, names.layout, scope))
    with suppress(Abandoned):
        if len(arguments) < len(parameters):
            declared.families[name.text] = None
        else:
            _join_family(name, Family(number, tuple(x.type for x in arguments)), scope)
        action = apply("pack", Const(number), *(x.expr for x in arguments), whole=False)
        menu = when(
            scope._replace(rounds=1).condition(test) if test else TRUE,
            (Act(action, body, name.span),),
        )
        for loop in reversed(loops):
            menu = (Choose(loop.counter, loop.low, loop.high, (*loop.fetch, *menu)),)
        return menu
    return ()


def _parameter(over: Node, scope: Scope) -> tuple[Indexed, Scope]:
    items = domain(over, scope._replace(rounds=1))
    if items.type.kind != "range":
        items = as_set(items, "an action's argument", over.span, scope)
    items, scope = repeating(items, over.span, scope, "CHOICES_PER_STATE")
    return indexed(items, over.span, scope), scope


def _join_family(name: Node, family: Family, scope: Scope) -> None:
    families = scope.declared.families
    first = families.setdefault(name.text, family)
    if first is None:
        return
    kinds = [join(*pair) for pair in zip(first.arguments, family.arguments, strict=False)]
    if len(first.arguments) != len(family.arguments) or None in kinds:
        advice = "the same name is the same action, wherever it is declared"
        scope.fail(f"`{name.text}` has other parameters elsewhere", name.span, advice)
    families[name.text] = first._replace(arguments=tuple(filter(None, kinds)))


def action_namer(declared: Declared) -> Callable[[Any], str]:
    by_number = {f.number: (name, f.arguments) for name, f in declared.families.items() if f}

    def action_name(action: tuple[Any, ...]) -> str:
        name, kinds = by_number[action[0]]
        shown = [kind.spell(value) for kind, value in zip(kinds, action[1:], strict=True)]
        return f"{name}({','.join(shown)})" if shown else name

    return action_name


def lower_policy(node: Node, scope: Scope) -> NamedPolicy:
    def rule(line: Node) -> tuple[Expr, Body]:
        label, choice = line.children
        condition, value = gather(
            lambda part: part(),
            [
                lambda: TRUE if label.kind == "otherwise" else scope.condition(label),
                lambda: _choice(choice, scope),
            ],
        )
        return condition, (Act(value, (), choice.span),)

    name, *lines = node.children
    for above, line in pairwise(lines):
        if above.children[0].kind == "otherwise":
            advice = "the first line that matches decides, so put `otherwise` last"
            scope.warn("this line is never used, since it follows `otherwise`", line.span, advice)
    return NamedPolicy(_first_match(gather(rule, lines), scope), name.span)


def _first_match(rules: list[tuple[Expr, Body]], scope: Scope) -> Body:
    """Leading lines that each name a state are looked up, not tried in turn."""
    by_state: dict[int, Body] = {}
    named = 0
    for condition, body in rules:
        match condition:
            case Apply("eq", (Local(0), Const(int(state)))) if scope.declared.state_numbers:
                by_state.setdefault(state, body)
                named += 1
            case _:
                break
    if not by_state:
        return (Cases(tuple(rules)),)
    is_named = Const(tuple(n in by_state for n in range(len(scope.declared.state_numbers))))
    first = apply("index", is_named, Local(0), whole=True), (Lookup(Local(0), by_state),)
    return (Cases((first, *rules[named:])),)


def _choice(node: Node, scope: Scope) -> Expr:
    """What the policy picks, with the line that picks it."""
    if node.text == "uniform" and "uniform" not in scope.declared.families:
        picked: Expr = Const(None)
    elif node.kind in ("table", "table_over"):
        mix = lower_distribution(node, scope, "action")
        picked = scope.conform(mix, Type("distribution", ACTION), node.span).expr
    else:
        picked = scope.expect(node, ACTION).expr
    return apply("pack", picked, Const(node.span), whole=False)
