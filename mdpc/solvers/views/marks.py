"""Which choices a picture marks, and what it calls them."""

from typing import NamedTuple

import numpy as np

from mdpc.base.diagnostics import SpecError
from mdpc.model.graph import reduce_rows
from mdpc.model.model import Model
from mdpc.native.kernels import Array
from mdpc.render import captions
from mdpc.render.columns import shortened
from mdpc.render.grid import short_name
from mdpc.render.numbers import equation
from mdpc.solvers.solution import Solution
from mdpc.solvers.views.numbers import for_pictures


class Drawn(NamedTuple):
    """By position and by choice, as users see them."""

    v: Array
    q: Array
    word: str
    letters: str = "VQ"
    note: str = ""


def drawn_values(solution: Solution) -> Drawn:
    """An average reward that is the same everywhere would draw nothing, so its bias is drawn."""
    values, model = solution.V.vector, solution.model
    word, gains = captions.value_word(model), values.floats
    if solution.relative is None or np.ptp(gains) > 1e-5 * np.abs(gains).max():
        return Drawn(gains, solution.Q.vector.floats, word)
    v, q = (solution.reported(part).floats for part in solution.relative)
    return Drawn(v, q, "bias", "hh", equation(word, for_pictures(values, 0)))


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


def numeric_arguments(model: Model) -> Array | None:
    """Each action's argument, if all are like `stake(3)`."""
    try:
        names = [short_name(model, action) for action in model.actions]
        is_family = names != list(map(str, model.actions))
        return np.array([int(name) for name in names], float) if is_family else None
    except ValueError:
        return None


def action_title(model: Model) -> str:
    first = model.actions[0]
    is_family = short_name(model, first) != str(first)
    return shortened(str(first).partition("(")[0], 20) if is_family else "action"
