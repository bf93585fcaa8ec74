"""What guessing is after: the values of a model, or else the errors of a guess at them.

The errors are the values of the same graph when each choice pays its slack. They are guessed with a
little more than that, so that a rough answer passes the check.
"""

from typing import NamedTuple

import numpy as np

from mdpc.core.kernels import Array, helper
from mdpc.solvers.numeric.floats import Floats
from mdpc.solvers.numeric.residuals import Guess, slack

# The padding must outweigh this many roundings of an error itself.
_ROUNDINGS = 16
_BATCH = 64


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
    # Where to put a number so that the compiler keeps the reads behind it.
    sink: Array = np.zeros(1)


@helper
def read_ahead(model: Floats, goal: Goal, states: Array, place: int) -> None:
    """States in order lie far apart in memory. Touching a batch of them, with no branch to wait at,
    has them all fetched at once."""
    if place % _BATCH:
        return
    total = 0.0
    for state in states[place : place + _BATCH]:
        choice = min(model.first_choice[state], np.uint32(len(model.reward) - 1))
        branch = model.first_branch[choice]
        total += model.reward[choice] + model.probability[branch] + goal.unknown[state]
        total += goal.unknown[model.successor[branch]] + goal.guess.policy[state]
    goal.sink[0] = total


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
