"""Finds one loop to show a person."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from mdpc.native.kernels import Array
from mdpc.solvers.graph.structure import Structure

_MOST_SHOWN = 8


class Names(NamedTuple):
    """What to call a state and a choice. A choice that mixes actions has no name."""

    state: Callable[[int], str]
    choice: Callable[[int], str | None]

    def step(self, state: int, choice: int) -> str:
        action = self.choice(choice)
        return f"{self.state(state)} {'→' if action is None else f'–{action}→'}"


def show_loop(structure: Structure, allowed: Array, telling: Array, names: Names) -> str:
    """A loop of allowed choices, through a telling one if there is such a loop."""
    graph, inside = structure.graph, structure.end_components(allowed).inside
    choice = int(np.argmax(inside & telling if (inside & telling).any() else inside))
    state = first = graph.owner(choice)
    _, via, order = structure.attract(np.arange(graph.state_count) == first, inside, or_end=False)
    nearness = np.zeros(graph.state_count, int)
    nearness[order] = np.arange(len(order))
    steps: list[str] = []
    while not steps or state != first:
        if len(steps) == _MOST_SHOWN:
            steps.append("… →")
            break
        steps.append(names.step(state, choice))
        successors = graph.successor[graph.branches(choice)]
        state = int(successors[np.argmin(nearness[successors])])
        choice = int(via[state])
    return " ".join([*steps, names.state(first)])
