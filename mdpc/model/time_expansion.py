"""Models whose dynamics depend on the step.

Such a model is *time-expanded*: the step is the first variable of its states, which are terminal
from the horizon on. So it is stationary, and every algorithm applies to it as it is. Users see one
step at a time, in which states have their own names and indices.
"""

import numpy as np

from mdpc.model.dynamics import Dynamics
from mdpc.model.graph import INDEX, Graph, offsets
from mdpc.model.model import Model
from mdpc.model.numbers import Numbers
from mdpc.model.states import Layout, StateSpace, sort_keys
from mdpc.native.kernels import Array


def split_steps(layout: Layout, words: Array) -> tuple[Array, Layout, Array]:
    """The steps of packed states, and the layout and the packed values of their other variables."""
    steps, *others = layout.columns(words)
    own = Layout(layout.variables[1:])
    return steps, own, own.pack(np.column_stack(others))


def with_steps(layout: Layout, steps: Array, words: Array) -> Array:
    """The inverse of `split_steps`."""
    return layout.pack(np.column_stack([steps, *Layout(layout.variables[1:]).columns(words)]))


class StatesAtStep(StateSpace):
    """Has the positions of the `expanded` states, but finds and lists only those of one step."""

    def __init__(self, expanded: StateSpace, step: int) -> None:
        steps, layout, words = split_steps(expanded.layout, expanded.words)
        numbered = split_steps(expanded.layout, expanded.numbered)[2]
        super().__init__(layout, words, np.unique(numbered, axis=0))
        self._expanded, self.step, self._steps = expanded, step, steps[expanded.order]

    @property
    def expanded(self) -> StateSpace:
        return self._expanded

    @property
    def order(self) -> Array:
        return self._expanded.order[
            slice(*np.searchsorted(self._steps, [self.step, self.step + 1]))
        ]

    def at(self, step: int) -> "StatesAtStep":
        """Shares all the arrays."""
        other, _ = object.__new__(StatesAtStep), self.indices
        vars(other).update(vars(self), step=step)
        return other

    def locate(self, key: object) -> int:
        try:
            return super().locate(key)
        except KeyError as error:
            raise KeyError(error.args[0].replace("model;", f"model at step {self.step};")) from None


def start_at(model: Model, step: int) -> Dynamics | None:
    """The start distribution moved to a later step; None if the model lacks one of its states."""
    if step == 0:
        return model.start
    states, graph = model.states, model.start.graph
    words = split_steps(states.layout, states.words[graph.successor])[2]
    positions = _positions(states, with_steps(states.layout, np.full(len(words), step), words))
    if positions.min() < 0:
        return None
    return model.start._replace(graph=graph._replace(successor=positions.astype(INDEX)))


def distinct_counts(model: Model) -> tuple[int, int]:
    """The numbers of states and of choices, each counted once for all steps."""
    of_states, of_choices = across_steps(model)
    return int(of_states.max()) + 1, int(of_choices.max(initial=-1)) + 1


def across_steps(model: Model) -> tuple[Array, Array]:
    """For each position and each choice, a number that it shares with itself at the other steps."""
    states = model.states.expanded
    keys = sort_keys(split_steps(states.layout, states.words)[2])
    of_states = np.unique(keys, return_inverse=True)[1]
    pairs = of_states[model.graph.owners()] * len(model.actions) + model.action_of_choice
    return of_states, np.unique(pairs, return_inverse=True)[1]


def other_steps(states: StateSpace, most: int) -> Array | None:
    """Each state at each step where it is missing, packed. None if all pairs are over `most`."""
    own = np.unique(split_steps(states.layout, states.words)[2], axis=0)
    count = (states.horizon or 0) + 1
    if count * len(own) > most:
        return None
    pairs = with_steps(
        states.layout, np.repeat(np.arange(count), len(own)), np.tile(own, (count, 1))
    )
    return np.asarray(pairs[_positions(states, pairs) < 0])


class Outline:
    """A time-expanded model as its users write tables and logs for it.

    `model` has the horizon, and each state once, with the actions that it has at any step. It has
    no transitions, and serves only to read what they write.
    """

    def __init__(self, expanded: Model) -> None:
        states, width = expanded.states, max(1, len(expanded.actions))
        self.state_count = len(states)
        self._successors = StateSpace(
            states.layout, np.concatenate([states.words, expanded.law.left])
        )
        _, layout, words = split_steps(states.layout, self._successors.words)
        words, position = np.unique(words, axis=0, return_inverse=True)
        owners = position.reshape(-1)[expanded.graph.owners()]
        owners, actions = np.divmod(np.unique(owners * width + expanded.action_of_choice), width)
        count = len(owners)
        graph = Graph(
            offsets(np.bincount(owners, minlength=len(words))),
            np.arange(count + 1, dtype=INDEX),
            np.full(count, len(words), INDEX),
        )
        self.model = Model(
            StateSpace(layout, words, StatesAtStep(states, 0).numbered),
            expanded.actions,
            actions,
            Dynamics(graph, Numbers.repeated(1, count), Numbers.repeated(0, count)),
            expanded.start,
            expanded.objective.with_horizon(states.horizon),
        )

    def successors(self, steps: Array, positions: Array) -> Array:
        """The expanded model's successor for each step and position here, or -1."""
        layout, horizon = self._successors.layout, self._successors.horizon or 0
        is_known = (positions >= 0) & (steps >= 0) & (steps <= horizon)
        words = with_steps(layout, steps * is_known, self.model.states.words[positions * is_known])
        return np.where(is_known, _positions(self._successors, words), -1)


def _positions(states: StateSpace, words: Array) -> Array:
    known, wanted = sort_keys(states.words)[states.order], sort_keys(words)
    ranks = np.minimum(np.searchsorted(known, wanted), len(known) - 1)
    return np.where(known[ranks] == wanted, states.order[ranks], -1)
