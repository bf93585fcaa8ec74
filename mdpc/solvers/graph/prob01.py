"""Qualitative reachability (Prob0 and Prob1): where a probability is 0 or 1, from the graph alone.

The probability is that of reaching the end, so it is 0 in a terminal state.
"""

from typing import NamedTuple

import numpy as np

from mdpc.model.graph import Graph, reduce_rows
from mdpc.model.objectives import Objective
from mdpc.native.kernels import Array
from mdpc.solvers.graph.structure import Structure


class Prob01(NamedTuple):
    """Masks of the states whose optimal probability is 0, and 1."""

    never: Array
    surely: Array


def prob01(graph: Graph, objective: Objective) -> Prob01:
    structure, terminal = Structure(graph), graph.is_terminal()
    every, nowhere = structure.every_choice(), np.zeros_like(terminal)
    if not objective.minimize:
        possible = structure.attract(nowhere, every, or_end=True).reached
        return Prob01(~possible, structure.surely_reaching(nowhere, every, or_end=True))
    if objective.must_end:
        never = structure.surely_reaching(terminal, every, or_end=False)
    else:
        goes_on = structure.within(np.zeros(graph.state_count, graph.successor.dtype), every)
        never = structure.owning(structure.trim(goes_on, terminal)) | terminal
    return Prob01(never, ~structure.attract(never, every, or_end=False).reached)


def step_bounded_prob01(graph: Graph, minimize: bool, steps: int, last: Array) -> Prob01:
    """`last` marks the states that count as the end once the steps are over."""
    over_choices = np.logical_and if minimize else np.logical_or

    def iterate(over_branches: np.ufunc) -> Array:
        marked = last
        for _ in range(steps):
            hits = np.append(marked, True)[graph.successor]
            good = reduce_rows(over_branches, hits, graph.first_branch, False)
            marked, later = reduce_rows(over_choices, good, graph.first_choice, False), marked
            if np.array_equal(marked, later):
                break
        return marked

    return Prob01(~iterate(np.logical_or), iterate(np.logical_and))
