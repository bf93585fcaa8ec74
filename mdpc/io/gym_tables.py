"""Tables in Gymnasium's form: `P[state][action]` lists (probability, next state, reward, ended)."""

import math
from collections.abc import Iterable, Mapping
from operator import index
from typing import Any

import numpy as np

from mdpc.base import limits
from mdpc.base.diagnostics import Diagnostic, SpecError
from mdpc.base.numbers.numerals import EPSILON
from mdpc.io.floats import Floats, Rows, epsilon_of
from mdpc.io.listing import model_of_outcomes
from mdpc.io.options import read_start, starting_in
from mdpc.model.graph import INDEX, offsets, reduce_rows, row_of_entries
from mdpc.model.model import Model
from mdpc.model.numbers import Numbers, objects
from mdpc.model.objectives import Objective
from mdpc.model.states import StateSpace
from mdpc.native.kernels import Array

Entry = tuple[Any, int, Any, bool]
Table = list[dict[int, list[Entry]]]


def read_table(given: Any, name: str) -> Table:
    """Checked, in order, and without the outcomes of probability 0."""
    place = "P"
    try:
        table: Table = []
        for state in range(count := len(given)):
            place, options = f"P[{state}]", {}
            own = given[state]
            for action in sorted(own) if isinstance(own, Mapping) else range(len(own)):
                place = f"P[{state}][{action}]"
                if not 0 <= index(action) < limits.COLLECTION_SIZE:
                    raise ValueError
                options[index(action)] = [_entry(x, count) for x in own[action] if x[0] != 0]
            table.append(options)
    except (LookupError, TypeError, ValueError, OverflowError):
        form = "P[state][action] lists (probability, next state, reward, terminated)"
        notes = (f"{form}, with states and actions numbered from 0",)
        raise SpecError(
            Diagnostic(f"{place} of {name} is missing or malformed", notes=notes)
        ) from None
    if not table:
        raise SpecError(f"{name} has no states")
    return table


def _entry(given: Any, count: int) -> Entry:
    probability, successor, reward, ended = given
    if not (probability > 0 and 0 <= index(successor) < count and ended in (False, True)):
        raise ValueError
    if not (math.isfinite(probability) and math.isfinite(reward)):
        raise ValueError
    return probability, index(successor), reward, bool(ended)


def build_model(table: Table, start: Any, objective: Objective) -> Model:
    is_over = np.array([_is_over(state, options) for state, options in enumerate(table)])
    beginning, notices = read_start(start, is_over)
    live, held = _reach(table, beginning.graph.successor.tolist())
    position = np.cumsum(held) - 1
    acts = live & ~is_over
    pairs = [(s, a) for s in np.flatnonzero(acts).tolist() for a in table[s]]
    entries = [entry for s, a in pairs for entry in table[s][a]]
    first = offsets([len(table[s][a]) for s, a in pairs])
    chances, successors, rewards, ends = ([entry[at] for entry in entries] for at in range(4))
    probability, scaled = Rows.of(first, _floats(chances)).probabilities(
        lambda choice: "state {}, action {}".format(*pairs[choice])
    )
    successor, reward = np.array(successors, np.int64), _floats(rewards)
    # Entering a terminal state ends an episode by itself.
    ended = np.array(ends, bool) & acts[successor]
    # A table may list one outcome twice, as when two slips both hit a wall.
    keys = np.stack([row_of_entries(first), successor, ended, reward.values])
    order = np.lexsort(keys[::-1])
    is_new = np.append(True, np.diff(keys[:, order]).any(axis=0))[: len(order)]
    kept, runs = order[is_new], np.append(np.flatnonzero(is_new), len(order))
    everything = StateSpace.counted(len(table))
    model = model_of_outcomes(
        StateSpace(everything.layout, everything.words[held], everything.words),
        range(max(max(options, default=0) for options in table) + 1),
        offsets(np.array([len(options) for options in table])[held] * acts[held]),
        np.array([action for _, action in pairs], INDEX),
        starting_in(position[beginning.graph.successor], beginning.probability),
        objective,
        first=offsets(is_new)[first],
        probability=Numbers.of(reduce_rows(np.add, probability.exact[order], runs, 0)),
        successor=position[successor[kept]],
        reward=reward.take(kept).numbers(),
        ended=ended[kept],
    )
    return model.with_warnings(*notices, *scaled)


def _is_over(state: int, options: dict[int, list[Entry]]) -> bool:
    """Whether all that can happen is to stay, unpaid, and be told that the episode has ended."""
    return all(own and all(x[1:] == (state, 0, True) for x in own) for own in options.values())


def _reach(table: Table, starts: list[int]) -> tuple[Array, Array]:
    """The states in which an episode can go on, and those that it can enter at all."""
    live, held, waiting = set(starts), set(starts), list(starts)
    while waiting:
        for entries in table[waiting.pop()].values():
            for _, successor, _, ended in entries:
                held.add(successor)
                if not ended and successor not in live:
                    live.add(successor)
                    waiting.append(successor)
    states = np.arange(len(table))
    return np.isin(states, list(live)), np.isin(states, list(held))


def _floats(numbers: Iterable[Any]) -> Floats:
    """Each number keeps its own type's precision, and a row may miss 1 by the coarsest."""
    given = objects(numbers)
    kinds = {kind for kind in map(type, given) if issubclass(kind, np.floating)}
    coarsest = max((epsilon_of(np.dtype(kind)) for kind in kinds), default=EPSILON)
    return Floats.of(given)._replace(epsilon=coarsest)
