"""What guessing is after: the values of a model, or else the errors of a guess at them.

The errors are the values of the same graph when each choice pays its slack. They are guessed with a
little more than that, so that a rough answer passes the check.
"""

from typing import NamedTuple

import numpy as np

from mdpc.native.kernels import Array, helper, prefetch
from mdpc.solvers.certify.floats import Floats
from mdpc.solvers.certify.residuals import Guess, slack

# The padding must outweigh this many roundings of an error itself.
_ROUNDINGS = 16
_LEAD, _FLOATS_PER_LINE = 8, 8


class Goal(NamedTuple):
    """`unknown` is to be improved. It holds the guess's own values unless `is_errors`.

    A value counts as `floor` larger than it is, and has settled when it moves by less than the
    share `relative` of that. An error is padded by that share of its value at each step, and has
    settled when it moves by less than `of_padding` times its padding. No error of any use is over
    `largest_error`.
    """

    unknown: Array
    guess: Guess
    relative: float
    floor: float
    is_errors: bool = False
    of_padding: float = 0.0
    largest_error: float = np.inf


@helper
def read_ahead(model: Floats, goal: Goal, states: Array, place: int) -> None:
    """States in order lie far apart in memory, and each array says where to look in the next."""
    last = len(states) - 1
    state = states[min(place + 3 * _LEAD, last)]
    prefetch(model.first_choice, state)
    prefetch(goal.unknown, state)
    prefetch(goal.guess.policy, state)
    choice = model.first_choice[states[min(place + 2 * _LEAD, last)]]
    prefetch(model.first_branch, choice)
    prefetch(model.reward, choice)
    branch = model.first_branch[model.first_choice[states[min(place + _LEAD, last)]]]
    prefetch(model.successor, branch)
    prefetch(model.probability, branch)
    prefetch(model.probability, branch + _FLOATS_PER_LINE)


@helper
def padding(model: Floats, goal: Goal, state: int, share: float) -> float:
    size = abs(goal.guess.values[state]) + goal.floor
    return float(share * size + _ROUNDINGS * model.rounding * abs(goal.unknown[state]))


@helper
def gain(model: Floats, goal: Goal, state: int, choice: int) -> float:
    """What a choice pays, before any padding."""
    if not goal.is_errors:
        return float(model.reward[choice])
    own = slack(model, goal.guess, state, choice)
    return own + _ROUNDINGS * model.rounding * abs(own)
