"""A model in Cassandra's format for POMDPs.

That format has no end of an episode, no action that is not on offer, and no observation before the
first action. Each is written in a way that keeps the start value.
"""

import re
from collections.abc import Iterable, Iterator

import numpy as np

from mdpc.base.diagnostics import SpecError
from mdpc.model.aliasing import Observations
from mdpc.model.model import Model


class CassandraWriter:
    def __init__(self, model: Model) -> None:
        what = "Cassandra's format"
        model.objective.refuse_entropy(what)
        model.refuse_requirements(what)
        if model.objective.is_per_step or model.objective.must_end:
            raise SpecError(f"{what} has only a discounted sum; give a discount or a horizon")
        if model.final_reward is not None and model.objective.horizon is not None:
            raise SpecError(f"{what} has no `final reward`")
        self._model, self._seen = model, Observations(model)
        first = self._seen.of_state[model.start.graph.successor]
        self._has_first_step = len(np.unique(first[first >= 0])) > 1
        if self._has_first_step and model.discount == 0:
            raise SpecError(f"{what} cannot show a first observation under a discount of 0")

    @property
    def losses(self) -> Iterator[str]:
        model = self._model
        yield "numbers are written as floats, and rewards as their means"
        if self._has_first_step:
            yield "a first step shows the first observation, so rewards are divided by γ"
        if (np.diff(model.graph.first_choice) % max(1, len(model.actions))).any():
            yield "an action that is not on offer does what the first one on offer does"
        if (horizon := model.objective.horizon) is not None:
            yield f"there is no horizon; give --horizon {horizon + self._has_first_step}"
        if model.measures or model.policies:
            yield "measures and named policies are left out"

    def lines(self) -> Iterator[str]:
        model, seen, (graph, probability, reward) = self._model, self._seen, self._model.dynamics
        count, actions = graph.state_count, _names("a", model.actions or ["wait"])
        states = [*_names("s", model.states.names(np.arange(count))), "end", "begin"]
        observations = [*_names("o", seen.names), "end"]
        starts = model.start.graph.successor, model.start.probability.rounded.values
        start = np.bincount(*starts, minlength=count + 1).tolist()
        yield f"discount: {_decimal(model.discount)}\nvalues: {model.objective.noun}\n"
        yield f"states: {' '.join(states[: count + 1 + self._has_first_step])}\n"
        yield f"actions: {' '.join(actions)}\nobservations: {' '.join(observations)}\n"
        first = [0.0] * (count + 1) + [1.0] if self._has_first_step else start
        yield f"start: {' '.join(map(_decimal, first))}\n\n"
        if self._has_first_step:
            yield f"T: * : begin\n{' '.join(map(_decimal, [*start, 0.0]))}\nO: * : begin : end 1\n"
        scale = model.objective.sign / (model.discount if self._has_first_step else 1)
        for state, observation in enumerate(seen.of_state.tolist()):
            yield f"O: * : {states[state]} : {observations[observation]} 1\n"
            if observation < 0:
                yield f"T: * : {states[state]} : end 1\n"
                continue
            offered = {int(model.action_of_choice[x]): x for x in graph.choices(state)}
            for number, action in enumerate(actions):
                choice, entry = (
                    offered.get(number, offered[min(offered)]),
                    f"{action} : {states[state]}",
                )
                at = slice(graph.first_branch[choice], graph.first_branch[choice + 1])
                later, kind = np.unique(graph.successor[at], return_inverse=True)
                chances = np.bincount(kind, probability.rounded.values[at])
                for successor, chance in zip(later.tolist(), chances.tolist(), strict=True):
                    yield f"T: {entry} : {states[successor]} {_decimal(chance)}\n"
                if paid := reward.rounded.values[choice] * scale:
                    yield f"R: {entry} : * : * {_decimal(paid)}\n"


def _decimal(value: float) -> str:
    """With a point and no exponent, which every reader takes."""
    return np.format_float_positional(value, trim="0")


def _names(letter: str, given: Iterable[object]) -> list[str]:
    """Identifiers that are distinct and no keywords, since each begins with its number."""
    plain = (re.sub(r"[^A-Za-z0-9]+", "-", str(name)).strip("-")[:60] for name in given)
    return [f"{letter}{number}-{name}".rstrip("-") for number, name in enumerate(plain)]
