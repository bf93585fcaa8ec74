"""Exact numbers for a model that was explored in floats.

A choice's probabilities are all multiples of 1/D, for a D that the search works out. Where a
float's error is under 1/(2D), the nearest such multiple is the true number. Any other state is
expanded again in Python, which meets its choices and branches in the same order.
"""

import math
from collections.abc import Callable
from functools import partial

import numpy as np
from flint import fmpq

from mdpc.base import progress
from mdpc.base.numbers.derived import Number
from mdpc.base.numbers.numerals import EPSILON, simplify
from mdpc.base.numbers.parametric import current_value
from mdpc.explore.interpreter import Choice
from mdpc.explore.llvm.kernels import LARGEST_DENOMINATOR
from mdpc.model.dynamics import Dynamics
from mdpc.model.graph import Graph
from mdpc.model.numbers import Numbers, Rounded, objects
from mdpc.native.interning import equal_rows
from mdpc.native.kernels import Array

# A binary search for one branch's choice costs as much as listing the choices of this many.
_FEW = 8
_REPORT_EVERY = 1024


class ExactNumbers:
    """The exact probabilities and rewards of one graph, each computed on demand.

    `denominators` holds D for the first choices; the others have none. A reward's denominator is
    its choice's times `reward_factor`. `expand` gives the exact choices of the state at a position.
    """

    def __init__(
        self,
        graph: Graph,
        denominators: Array,
        reward_factor: float,
        expand: Callable[[int], list[Choice]],
    ) -> None:
        self._graph, self._denominators, self._reward_factor = graph, denominators, reward_factor
        self._expand = expand
        self._expanded: dict[int, tuple[list[Number], list[Number]]] = {}

    def dynamics(self, probability: Rounded, reward: Rounded, is_rational: bool) -> Dynamics:
        def numbers(exact_at: Callable[[Rounded, Array], Array], floats: Rounded) -> Numbers:
            return Numbers(len(floats.values), partial(exact_at, floats), floats, is_rational)

        return Dynamics(
            self._graph, numbers(self._probabilities, probability), numbers(self._rewards, reward)
        )

    def _probabilities(self, floats: Rounded, branches: Array) -> Array:
        first = self._graph.first_branch
        if _FEW * len(branches) > first[-1]:
            every = self._denominators_of(np.arange(len(first) - 1))
            denominators = np.repeat(every, np.diff(first))[branches]
        else:
            choices = np.searchsorted(first, branches.astype(first.dtype), "right") - 1
            denominators = self._denominators_of(choices)
        exact, doubtful = _recover(floats, branches, denominators)
        exact[doubtful] = self._replay(branches[doubtful], first[self._graph.first_choice], 0)
        return exact

    def _rewards(self, floats: Rounded, choices: Array) -> Array:
        denominators = self._denominators_of(choices) * self._reward_factor
        exact, doubtful = _recover(floats, choices, denominators)
        exact[doubtful] = self._replay(choices[doubtful], self._graph.first_choice, 1)
        return exact

    def _denominators_of(self, choices: Array) -> Array:
        known = self._denominators
        return np.where(choices < len(known), known.take(choices, mode="clip"), np.inf)

    def _replay(self, places: Array, first: Array, part: int) -> Array:
        """Probabilities (part 0) or rewards (part 1). State `s` has those from `first[s]` on."""
        known, states = self._expanded, np.searchsorted(first, places, side="right") - 1
        missing = sorted(set(states.tolist()) - known.keys())
        for done, state in enumerate(missing):
            if done % _REPORT_EVERY == _REPORT_EVERY - 1:
                progress.report("working out exact numbers", done / len(missing))
            choices = self._expand(state)
            chances = [chance for choice in choices for chance in choice.successors.values()]
            known[state] = chances, [choice.reward for choice in choices]
        pairs = zip(states.tolist(), (places - first[states]).tolist(), strict=True)
        return objects(current_value(known[state][part][at]) for state, at in pairs)


def _recover(rounded: Rounded, places: Array, denominators: Array) -> tuple[Array, Array]:
    """The fractions at these places, and a mask of those that the floats leave in doubt."""
    values, relative, absolute = rounded
    floats, slack = values[places], [] if absolute is None else [absolute[places]]
    leaders, kind = equal_rows(floats, denominators, *slack)
    distinct = Rounded(floats[leaders], relative + EPSILON, *(x[leaders] for x in slack))
    fractions, is_clear = _nearest(distinct, denominators[leaders])
    return fractions[kind], ~is_clear[kind]


def _nearest(rounded: Rounded, denominators: Array) -> tuple[Array, Array]:
    """The fractions, with equal ones as one object, and where the floats leave no doubt of them."""
    errors = rounded.errors()
    denominators[errors == 0] = 1
    with np.errstate(all="ignore"):
        is_clear = (denominators < LARGEST_DENOMINATOR) & (errors * denominators < 0.25)
    bottoms = denominators[is_clear]
    tops = np.rint(rounded.values[is_clear] * bottoms)
    pairs = zip(map(int, tops.tolist()), map(int, bottoms.tolist()), strict=True)
    known: dict[tuple[int, int], Number] = {}
    fractions = np.empty(len(is_clear), object)
    fractions[is_clear] = objects(
        known.setdefault(_in_lowest_terms(*pair), simplify(fmpq(*pair))) for pair in pairs
    )
    return fractions, is_clear


def _in_lowest_terms(top: int, bottom: int) -> tuple[int, int]:
    common = math.gcd(top, bottom)
    return top // common, bottom // common
