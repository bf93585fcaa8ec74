"""Beliefs as users give and read them: a probability for each state, by name."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from fractions import Fraction
from itertools import product
from typing import TypeAlias

import numpy as np
from flint import fmpq

from mdpc.base.diagnostics import Diagnostic, SpecError, listing
from mdpc.base.numbers.derived import Number
from mdpc.base.numbers.numerals import from_python, to_float, to_python
from mdpc.model.aliasing import Observations
from mdpc.model.graph import INDEX, Graph, offsets
from mdpc.model.model import Model
from mdpc.model.numbers import Numbers
from mdpc.native.kernels import Array

# Probabilities by position, exactly.
Belief: TypeAlias = dict[int, Number]
History: TypeAlias = Sequence[tuple[object, object]]


class BayesFilter:
    """Bayes' rule on a model's states, in exact numbers."""

    def __init__(self, model: Model) -> None:
        self.model, self.seen = model, Observations(model)
        self._observed = {feature.variable.name for feature in model.law.observed}

    def first(self) -> dict[int, Belief]:
        """For each first observation, the joint probability of it and each state."""
        start = self.model.start
        return self._by_observation(start.graph.successor, start.probability.exact)

    def after(self, belief: Belief, action: object) -> dict[int, Belief]:
        """The same for the observations after an action. The end of the episode is left out."""
        graph, probability, _ = self.model.dynamics
        try:
            rows = [np.array(graph.branches(self.model.choice(x, action))) for x in belief]
        except KeyError as error:
            raise SpecError(error.args[0]) from None
        weights = np.repeat(np.array(list(belief.values()), object), list(map(len, rows)))
        at = np.concatenate(rows)
        return self._by_observation(graph.successor[at], probability.exact_at(at) * weights)

    def _by_observation(self, states: Array, weights: Array) -> dict[int, Belief]:
        joint: dict[int, Belief] = defaultdict(dict)
        for state, weight in zip(states.tolist(), weights, strict=True):
            if (seen := int(self.seen.of_state[state])) >= 0:
                joint[seen][state] = joint[seen].get(state, 0) + weight
        return dict(sorted(joint.items()))

    def along(self, history: History) -> Belief:
        steps, joint = list(history), self.first()
        if steps and steps[0][0] is None:
            belief = self._given(joint, steps.pop(0)[1])
        elif len(joint) == 1:
            belief = normalized(*joint.values())
        else:
            names = listing(self.seen.names[x] for x in joint)
            note = f"begin the history with (None, observation); the first may be {names}"
            raise SpecError(
                Diagnostic("the belief depends on the first observation", notes=(note,))
            )
        for action, observation in steps:
            belief = self._given(self.after(belief, action), observation)
        return belief

    def _given(self, joint: Mapping[int, Belief], observation: object) -> Belief:
        """An observation is its name, or the values in it."""
        parts = observation if isinstance(observation, tuple | list) else [observation]
        text = ",".join(str(x).lower() if isinstance(x, bool) else str(x) for x in parts)
        names = {x: self.seen.names[x] for x in joint}
        stepless = {x: self.seen.without_step(name) for x, name in names.items()}
        for own, spell in product((names, stepless), (_plain, _without_names)):
            found = [x for x, name in own.items() if _plain(spell(name)) == _plain(text)]
            if len(found) == 1:
                return normalized(joint[found[0]])
        note = f"the observations that can come here are {listing(names.values()) or 'none'}"
        raise SpecError(Diagnostic(f"`{text}` cannot be observed at this point", notes=(note,)))

    def hidden_names(self, positions: Sequence[int]) -> list[str]:
        """The states' names, without the variables that `observe` shows."""
        layout = self.model.states.layout
        shown = self._observed - {""} if self._observed != {""} else {layout.variables[-1].name}
        slots = [at for at, x in enumerate(layout.slots) if x.variable.name not in shown]
        if not slots or (self._observed == {""} and len(layout.variables) < 2):
            return self.model.states.names(list(positions))
        own = type(layout)([x for x in layout.variables if x.name not in shown])
        return [
            own.name([row[at] for at in slots]) for row in self.model.states.values(list(positions))
        ]

    def named(self, belief: Belief) -> "NamedBelief":
        pairs = zip(self.hidden_names(list(belief)), belief.values(), strict=True)
        named = NamedBelief(sorted((x, _public(p)) for x, p in pairs))
        named.by_position = belief
        return named

    def read(self, given: Mapping[object, object], merged: Array) -> Belief:
        """A name may leave out the observed variables, if
        all states that it fits are `merged` into one."""
        if isinstance(given, NamedBelief) and given == self.named(given.by_position):
            return given.by_position
        if not isinstance(given, Mapping):
            raise SpecError("a belief is a mapping from the names of states to probabilities")
        fits: dict[str, list[int]] = defaultdict(list)
        # States that look like the start come first, so that all names are read alike.
        order = np.argsort(self.seen.of_state[:-1] != next(iter(self.first()), 0), kind="stable")
        for position, name in zip(order.tolist(), self.hidden_names(order.tolist()), strict=True):
            fits[_plain(name)].append(position)
        belief: Belief = {}
        for key, value in given.items():
            states = fits.get(_plain(key)) or fits.get(f"state={key}")
            try:
                states, weight = states or [self.model.states.locate(key)], from_python(value)
            except (KeyError, ValueError, TypeError) as error:
                raise SpecError(f"in the belief: {error.args[0]}") from None
            if np.ptp(merged[states]):
                example = self.model.states.name(states[0])
                raise SpecError(f"`{key}` fits states that differ; write it like `{example}`")
            belief[states[0]] = belief.get(states[0], 0) + weight
        if min(belief.values(), default=-1) < 0 or abs(to_float(sum(belief.values())) - 1) > 1e-6:
            raise SpecError("a belief's probabilities must not be negative, and must sum to 1")
        belief = {state: x for state, x in belief.items() if x != 0}
        if np.ptp(self.seen.of_state[list(belief)]):
            raise SpecError("these states look different, so no belief holds them all")
        return normalized(belief)

    def starting_from(self, belief: Belief) -> Model:
        graph = Graph(offsets([1]), offsets([len(belief)]), np.array(list(belief), INDEX))
        start = self.model.start._replace(graph=graph, probability=Numbers.of(belief.values()))
        return self.model.replace(start=start)


class NamedBelief(dict[str, Fraction | float]):
    """Probabilities by the hidden part of each state's name. It remembers the observed part."""

    by_position: Belief


def normalized(joint: Belief) -> Belief:
    total = sum(joint.values()) * fmpq(1)
    return {state: weight / total for state, weight in joint.items()}


def _public(number: Number) -> Fraction | float:
    return to_python(number) if Numbers.of([number]).is_rational else to_float(number)


def _plain(name: object) -> str:
    return "".join(str(name).split())


def _without_names(name: str) -> str:
    return ",".join(part.rpartition("=")[2] for part in name.partition(" [")[0].split(","))
