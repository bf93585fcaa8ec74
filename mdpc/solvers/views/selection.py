"""Which states and choices of a solution a view lists or marks."""

import numpy as np

from mdpc.base.diagnostics import SpecError
from mdpc.model.graph import reduce_rows
from mdpc.model.model import Model
from mdpc.native.kernels import Array
from mdpc.solvers.solution import Solution

MOST_BARS, MOST_LISTED_CHOICES = 32, 24


def marked_choices(solution: Solution) -> Array:
    """By choice: all the best ones, or all that an evaluated policy may take."""
    if solution.evaluated is None:
        return solution.is_best
    marks = np.zeros(solution.model.graph.choice_count, bool)
    marks[solution.evaluated.choices] = True
    return marks


def likely_choices(solution: Solution) -> Array:
    """The marked ones, less those that a policy takes under half as often as its favourite."""
    if (policy := solution.evaluated) is None:
        return solution.is_best
    weights = policy.weights.rounded.values
    largest = np.repeat(reduce_rows(np.maximum, weights, policy.first, 0), np.diff(policy.first))
    marks = np.zeros(solution.model.graph.choice_count, bool)
    marks[policy.choices[2 * weights >= largest]] = True
    return marks


def main_actions(solution: Solution) -> Array:
    """By state: the number of the policy's action, or of its likeliest, and -1 if there is none."""
    model, policy = solution.model, solution.evaluated
    actions = np.append(model.action_of_choice.astype(np.int64), -1)
    if policy is None:
        return np.asarray(actions[solution.choices])
    owners, picks = model.graph.owners()[policy.choices], np.full(model.state_count, -1)
    order = np.argsort(policy.weights.rounded.values[::-1], kind="stable")
    # Of several writes to one place the last stays, which is the first of the likeliest.
    picks[owners[::-1][order]] = policy.choices[::-1][order]
    return np.asarray(actions[picks])


def locate(solution: Solution, state: object) -> int:
    """The position of a state or, given None, of the likeliest start state that has actions."""
    model = solution.model
    if state is not None:
        try:
            return model.states.locate(state)
        except KeyError as error:
            raise SpecError(error.args[0]) from None
    starts, chances = model.start.graph.successor, model.start.probability.rounded.values
    counts = np.diff(model.graph.first_choice)[starts]
    return int(starts[np.argmax(chances + np.minimum(counts, 2))])


def listed_states(model: Model, most_rows: int) -> Array:
    """By index: all the states if they fit, and otherwise those nearest to the start."""
    rows = np.clip(np.diff(model.graph.first_choice[: most_rows + 1]), 1, MOST_LISTED_CHOICES)
    count = max(1, int(np.searchsorted(np.cumsum(rows), most_rows, side="right")))
    return np.lexsort(model.states.words[:count].T[::-1])


def listed_choices(solution: Solution, position: int, most: int | None) -> Array:
    """All of a state's, or the best so many."""
    choices = np.array(solution.model.graph.choices(position), int)
    q, marks = solution.action_values.floats[choices], marked_choices(solution)[choices]
    return np.sort(choices[np.lexsort((-q, ~marks))][:most])
