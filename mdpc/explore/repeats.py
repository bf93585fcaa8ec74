"""Numbers the actions of a model's choices, and finds those that one state offers twice."""

from collections.abc import Collection
from typing import Any

import numpy as np

from mdpc.explore.search import Coded
from mdpc.model.graph import INDEX, offsets
from mdpc.native.kernels import Array, helper, kernel


def most_offers(first_choice: Array, actions: Coded) -> tuple[Array, Array]:
    """The most times that one state offers each action, and which states offer any twice."""
    most, repeats = np.zeros(len(actions.values), INDEX), np.zeros(len(first_choice) - 1, bool)
    _count(first_choice, actions.codes, _never_met(actions), most, repeats)
    return most, repeats


def number_actions(first_choice: Array, actions: Coded, also: Collection[Any]) -> Coded:
    """Values become sorted pairs: an action that is offered or is in `also`, and how many earlier
    choices of its state have it. The given codes are overwritten."""
    most = dict(zip(actions.values, most_offers(first_choice, actions)[0].tolist(), strict=True))
    counts = dict.fromkeys(also, 1) | {action: count for action, count in most.items() if count}
    ordered = sorted(counts)
    firsts = dict(zip(ordered, offsets([counts[x] for x in ordered]).tolist(), strict=False))
    first_number = np.array([firsts.get(action, 0) for action in actions.values], INDEX)
    _number(first_choice, actions.codes, _never_met(actions), first_number)
    pairs = [(x, earlier) for x in ordered for earlier in range(counts[x])]
    return Coded(actions.codes.astype(np.min_scalar_type(len(pairs))), pairs)


def _never_met(actions: Coded) -> Array:
    return np.full((len(actions.values), 2), -1, np.int64)


@helper
def _earlier(met: Array, code: Any, state: int) -> int:
    """How often this state has offered the action so far. A row of `met` is the last state to
    offer an action, and what this gave then."""
    met[code, 1] = met[code, 1] + 1 if met[code, 0] == state else 0
    met[code, 0] = state
    return int(met[code, 1])


@kernel
def _count(first_choice: Array, codes: Array, met: Array, most: Array, repeats: Array) -> None:
    for state in range(len(repeats)):
        for choice in range(first_choice[state], first_choice[state + 1]):
            earlier = _earlier(met, codes[choice], state)
            if earlier:
                repeats[state] = True
            if earlier == most[codes[choice]]:
                most[codes[choice]] += 1


@kernel
def _number(first_choice: Array, codes: Array, met: Array, first_number: Array) -> None:
    for state in range(len(first_choice) - 1):
        for choice in range(first_choice[state], first_choice[state + 1]):
            codes[choice] = first_number[codes[choice]] + _earlier(met, codes[choice], state)
