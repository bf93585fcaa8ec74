"""Reward structures. Every item whose guard holds is paid."""

from collections.abc import Collection, Mapping, Sequence
from typing import NamedTuple

from mdpc.base.diagnostics import Fault, listing, suggest
from mdpc.lang.ir.guards import Guard, Guarded, dispatch
from mdpc.lang.ir.statements import Body, Reward
from mdpc.lang.parsing import Node
from mdpc.lang.prism.expressions import Scope
from mdpc.lang.prism.operators import operate


class UnknownLabel(Fault):
    """An action reward that can never be paid."""


class Rewards(NamedTuple):
    """What a step pays for the state that it leaves, and besides for its label."""

    in_state: Body = ()
    by_label: Mapping[str | None, Body] = {}


def lower_rewards(node: Node, scope: Scope, labels: Collection[str], is_cost: bool) -> Rewards:
    in_state: list[Guarded] = []
    by_label: dict[str | None, list[Guarded]] = {}
    for item in node.children[1:]:
        guard, written = item.children[-2:]
        items = in_state
        if item.kind == "action_reward":
            label = item.children[0] and item.children[0].text
            if label is not None and label not in labels:
                message = f"no command has the label `{label}`"
                raise UnknownLabel(message, *suggest(label, labels), span=item.children[0].span)
            items = by_label.setdefault(label, [])
        condition, amount = scope.condition(guard), scope.expect(written, "double").expr
        amount = operate("negate", written.span, amount) if is_cost else amount
        items.append((Guard.of(condition), (Reward(amount),)))
    return Rewards(dispatch(in_state), {label: dispatch(x) for label, x in by_label.items()})


def find_structure(
    structures: Sequence[Node], wanted: Node | None, asker: Node, scope: Scope
) -> Node:
    """The one with this name or number, or else the first."""
    if not structures:
        raise Fault("the model has no `rewards`", span=asker.span)
    if wanted is None:
        return structures[0]
    if wanted.kind != "STRING":
        if not 1 <= (number := scope.constant(wanted, "int")) <= len(structures):
            raise Fault(f"reward structures are numbered 1..{len(structures)}", span=wanted.span)
        return structures[int(number) - 1]
    named = {node.children[0].text: node for node in structures if node.children[0]}
    if wanted.text not in named:
        known = f"the model has {listing(named)}" if named else "the model's have no names"
        message = f"there is no reward structure {wanted.text}"
        raise Fault(message, *suggest(wanted.text, named), known, span=wanted.span)
    return named[wanted.text]
