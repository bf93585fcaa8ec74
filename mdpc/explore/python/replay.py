"""The exact numbers of a natively explored model, worked out in Python for the states asked for."""

from collections.abc import Callable

import numpy as np

from mdpc.base import progress
from mdpc.base.numbers.derived import Number
from mdpc.base.numbers.parametric import current_value
from mdpc.explore.python.search import Choice
from mdpc.model.dynamics import Dynamics
from mdpc.model.graph import Graph
from mdpc.model.numbers import Numbers, Rounded, objects
from mdpc.native.kernels import Array

_REPORT_EVERY = 1024


def replayed(
    graph: Graph,
    probability: Rounded,
    reward: Rounded,
    is_rational: bool,
    choices_of: Callable[[int], list[Choice]],
) -> Dynamics:
    """Both searches meet choices and branches in the same order, so their places agree."""
    known: dict[int, tuple[list[Number], list[Number]]] = {}

    def look_up(places: Array, first: Array, part: int) -> Array:
        states = np.searchsorted(first, places, side="right") - 1
        missing = sorted(set(states.tolist()) - known.keys())
        for done, state in enumerate(missing):
            if done % _REPORT_EVERY == _REPORT_EVERY - 1:
                progress.report("working out exact numbers", done / len(missing))
            choices = choices_of(state)
            chances = [chance for choice in choices for chance in choice.successors.values()]
            known[state] = chances, [choice.reward for choice in choices]
        pairs = zip(states.tolist(), (places - first[states]).tolist(), strict=True)
        return objects(current_value(known[state][part][at]) for state, at in pairs)

    return Dynamics(
        graph,
        Numbers(
            len(graph.successor),
            lambda branches: look_up(branches, graph.first_branch[graph.first_choice], 0),
            lambda: probability,
            is_rational,
        ),
        Numbers(
            graph.choice_count,
            lambda choices: look_up(choices, graph.first_choice, 1),
            lambda: reward,
            is_rational,
        ),
    )
