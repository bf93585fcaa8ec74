"""A spec's named policy, from what its lines pick in each state."""

from collections.abc import Callable
from typing import Any

import numpy as np

from mdpc.base.diagnostics import Diagnostic, SpecError, in_source_order, listing
from mdpc.explore.search import Coded
from mdpc.lang.ir.distributions import Distribution
from mdpc.lang.ir.statements import Program
from mdpc.model.dynamics import Policy
from mdpc.model.graph import entries_of_rows, offsets, row_of_entries
from mdpc.model.model import Model
from mdpc.model.numbers import Numbers
from mdpc.native.kernels import Array


def build_policy(
    name: str, picks: Coded, program: Program, model: Model, notes: Callable[[int], list[str]]
) -> Policy:
    graph, numbers = model.graph, {action: n for n, action in enumerate(model.actions)}
    mixes = [_mix(pick) for pick in picks.values]
    flat = [pair for mix in mixes for pair in mix]
    first, entries = entries_of_rows(offsets([len(mix) for mix in mixes]), picks.codes)
    actions = np.array([numbers.get(program.action_name(a), -1) for a, _ in flat], np.int64)
    states = row_of_entries(first)
    choices = model.find_choices(states, actions[entries])

    def error(position: int, message: str, span: Any) -> Diagnostic:
        available = f"the actions there are: {listing(model.available(position))}"
        return Diagnostic(message, span, (*notes(position), available))

    errors: dict[object, Diagnostic] = {}
    has_no_line = np.array([pick is None for pick in picks.values])[picks.codes]
    for position in np.flatnonzero(has_no_line & (np.diff(graph.first_choice) > 1))[:1].tolist():
        message = f"the policy `{name}` has no line for a state with several actions"
        errors[None] = error(position, message, program.policies[name].span)
    wrong = np.flatnonzero(choices < 0)
    for at in np.sort(wrong[np.unique(entries[wrong], return_index=True)[1]]).tolist():
        span = picks.values[picks.codes[states[at]]][1]
        if span.start not in errors:
            action = program.action_name(flat[entries[at]][0])
            message = f"the policy `{name}` picks `{action}` where it is not available"
            errors[span.start] = error(int(states[at]), message, span)
    if errors:
        raise SpecError(*in_source_order(errors.values()))
    weights = Numbers.of(weight for _, weight in flat).take(entries)
    return _uniform_elsewhere(Policy(first, choices, weights), Policy.uniform(graph))


def _mix(pick: Any) -> tuple[tuple[Any, Any], ...]:
    if pick is None or pick[0] is None:
        return ()
    if not isinstance(pick[0], Distribution):
        return ((pick[0], 1),)
    weights: dict[Any, Any] = {}
    for action, weight in pick[0].outcomes:
        weights[action] = weights[action] + weight if action in weights else weight
    return tuple(weights.items())


def _uniform_elsewhere(policy: Policy, uniform: Policy) -> Policy:
    count = len(policy.first) - 1
    rows: Array = np.arange(count) + count * (np.diff(policy.first) == 0)
    stacked = np.concatenate([policy.first[:-1], uniform.first + policy.first[-1]])
    first, entries = entries_of_rows(stacked, rows)
    choices = np.concatenate([policy.choices, uniform.choices])[entries]
    return Policy(first, choices, policy.weights.followed_by(uniform.weights).take(entries))
