"""Policies by observation, as users give them."""

import json
import os
from collections.abc import Mapping, Sequence
from contextlib import suppress

import numpy as np

from mdpc.base.diagnostics import Diagnostic, SpecError
from mdpc.base.files import read_text
from mdpc.model.aliasing import Observations, acting_states
from mdpc.model.dynamics import Policy
from mdpc.model.graph import row_of_entries
from mdpc.model.model import Model
from mdpc.pomdp.controller import Controller
from mdpc.pomdp.solution import PomdpSolution


def _from_file(given: object) -> object:
    if isinstance(given, str | os.PathLike) and str(given).lower().endswith(".json"):
        with suppress(ValueError, RecursionError):
            return json.loads(read_text(given))
    return given


def as_controller(given: object) -> Controller | None:
    """From a controller, a solution with one, or the JSON of either. None for any other policy."""
    match data := _from_file(given):
        case Controller():
            return data
        case PomdpSolution():
            return data.controller
        case {"controller": Mapping()} | {"start": Mapping(), "nodes": [*_]}:
            return Controller.from_json(data)
    return None


def keyed_by_state(model: Model, given: object) -> object:
    """A mapping from the names of observations as one from states. Anything else is unchanged."""
    if not isinstance(table := _from_file(given), Mapping):
        return given
    seen, table = Observations(model), {"".join(str(x).split()): y for x, y in table.items()}
    number = {"".join(name.split()): at for at, name in enumerate(seen.names)}
    # Numbers stand for states, unless there are fewer observations than states to tell apart.
    is_by_index = all(map(str.isdigit, table)) and not model.hides_state
    if is_by_index or not table or not table.keys() <= number.keys():
        return given
    entries = {number[name]: entry for name, entry in table.items()}
    states = np.flatnonzero(np.isin(seen.of_state, list(entries)))
    pairs = zip(model.states.names(states), seen.of_state[states].tolist(), strict=True)
    return {name: entries[observation] for name, observation in pairs}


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
