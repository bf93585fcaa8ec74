"""Policies by observation, as users give them."""

from collections.abc import Mapping, Sequence

import numpy as np

from mdpc.base.diagnostics import Diagnostic, SpecError, listing, suggest
from mdpc.io.controllers import observation_column, open_policy, with_states
from mdpc.io.policies import read_policy
from mdpc.io.sheets.sheet import Sheet, quoted
from mdpc.model.aliasing import Observations, acting_states
from mdpc.model.dynamics import Policy
from mdpc.model.graph import entries_of_rows, row_of_entries
from mdpc.model.model import Model
from mdpc.pomdp.controller import Controller
from mdpc.pomdp.solution import PomdpSolution


def as_controller(given: object) -> Controller | None:
    """From a controller, a solution with one, or a file of either. None for any other policy."""
    match data := open_policy(given):
        case Controller():
            return data
        case PomdpSolution():
            return data.controller
        case {"controller": Mapping()} | {"start": Mapping(), "nodes": [*_]}:
            return Controller.from_json(data)
    return None


def keyed_by_state(model: Model, given: object) -> object:
    """A mapping or a sheet by the names of observations as one by states. Anything else is
    unchanged."""
    table = open_policy(given)
    column = observation_column(table) if isinstance(table, Sheet) else None
    keys = list(table) if isinstance(table, Mapping) else column.cells if column else []
    keys = ["".join(str(key).split()) for key in keys]
    # Numbers stand for states, unless there are fewer observations than states to tell apart.
    if not keys or (all(map(str.isdigit, keys)) and not model.hides_state):
        return given
    seen = Observations(model)
    spell = str if any(key.startswith("step=") for key in keys) else seen.without_step
    names, alike = np.unique(["".join(spell(x).split()) for x in seen.names], return_inverse=True)
    number = {name: at for at, name in enumerate(names.tolist())}
    if unknown := [row for row, key in enumerate(keys) if key not in number]:
        if not (number.keys() & keys) - set(map(spell, model.states.names(seen.examples))):
            return given
        key, place = keys[unknown[0]], column.where(unknown[0]) if column else "the policy"
        notes = (*suggest(key, number), f"the observations are {listing(seen.names)}")
        raise SpecError(Diagnostic(f"{place}: {quoted(key)} is not an observation", notes=notes))
    of_state = np.append(alike, -1)[seen.of_state]
    order = np.argsort(of_state, kind="stable")
    first = np.searchsorted(of_state[order], np.arange(len(names) + 1))
    first, at = entries_of_rows(first, np.array([number[key] for key in keys]))
    rows, states = row_of_entries(first), model.states.names(order[at])
    if isinstance(table, Sheet):
        return with_states(table, rows, states)
    assert isinstance(table, Mapping)
    entries = list(table.values())
    return {name: entries[row] for name, row in zip(states, rows.tolist(), strict=True)}


def read_memoryless(
    model: Model, given: object, observation: str | None = None
) -> Policy | list[Policy]:
    """As `read_policy`, but a table may also go by observation."""
    if model.has_observe:
        if as_controller(given) is not None:
            raise SpecError("a controller has memory, and this takes a policy without any")
        given = keyed_by_state(model, given)
    return read_policy(model, given, observation)


def check_by_observation(model: Model, policy: Policy | Sequence[Policy]) -> None:
    """Raise if the policy acts differently in two states that look alike."""
    seen = Observations(model).of_state
    marks = np.random.default_rng(0).random(len(model.actions))[model.action_of_choice]
    reachable = np.unique(np.concatenate([states for states, _ in acting_states(model)]))
    _, heads, kind = np.unique(seen[reachable], True, True)
    for first, choices, weights in [policy] if isinstance(policy, Policy) else policy:
        mark = np.bincount(
            row_of_entries(first), marks[choices] * weights.rounded.values, len(seen)
        )
        differs = np.abs(mark[reachable] - mark[reachable[heads]][kind]) > 1e-9
        for at in np.flatnonzero(differs)[:1]:
            one, other = model.states.names([reachable[heads[kind[at]]], reachable[at]])
            message = f"this policy acts differently in {one} and {other}, which look alike"
            note = "--fully-observed, or fully_observed=True, judges a policy that sees the state"
            raise SpecError(Diagnostic(message, notes=(note,)))
