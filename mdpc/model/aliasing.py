"""Decides whether what `observe` shows is Markov.

It is if states that look alike offer the same actions, and each action has the same joint law of
reward, ending and next observation in all of them. With a horizon the agent also sees the step, so
only states that can occur at the same step are compared.
"""

from collections.abc import Iterator
from functools import cached_property, lru_cache
from itertools import pairwise
from typing import NamedTuple

import numpy as np
from flint import fmpq

from mdpc.base import progress
from mdpc.base.diagnostics import listing
from mdpc.base.numbers.derived import Number
from mdpc.base.numbers.numerals import to_float
from mdpc.base.numbers.parametric import current_value
from mdpc.base.numbers.reals import Real
from mdpc.model.graph import entries_of_rows, row_of_entries
from mdpc.model.model import Model
from mdpc.native.kernels import Array

_REMEMBERED_LAWS, _MOST_CHOICES_COMPARED_SINGLY = 256, 2_000


class Aliasing(NamedTuple):
    """Two states with the same observation, by position, and how their futures differ."""

    first: int
    second: int
    difference: str


class _Event(NamedTuple):
    """What an agent learns from a step. It observes nothing more once the episode terminates."""

    observation: int | None
    reward: Number
    noise: tuple[Number, ...]


def find_aliasing(model: Model) -> Aliasing | None:
    if not model.law.observed:
        return None
    comparison, compared = _LawComparison(model), set[tuple[int, int, bool]]()
    for states, is_last in acting_states(model):
        _, places, look = np.unique(
            comparison.observations[states], return_index=True, return_inverse=True
        )
        representatives = states[places][look]
        pairs = np.column_stack([representatives, states])[representatives != states]
        for done, (first, second) in enumerate(
            pairs[np.argsort(pairs[:, 0], kind="stable")].tolist()
        ):
            progress.report("comparing states that look alike", done / len(pairs))
            if (first, second, is_last) not in compared:
                compared.add((first, second, is_last))
                if difference := comparison.difference(first, second, is_last):
                    return Aliasing(first, second, difference)
    return None


def hides_state(model: Model) -> bool:
    """Whether the observation is not Markov. A large model gets a quick sufficient test first."""
    is_large = model.graph.choice_count > _MOST_CHOICES_COMPARED_SINGLY
    return not (is_large and model.is_rational and _is_lumpable(model)) and bool(
        find_aliasing(model)
    )


def hides_amounts(model: Model, measure: str) -> bool:
    """Whether one action adds different mean amounts to a measure in states that look alike."""
    if measure not in model.measures:
        return False
    looks, amount = Observations(model).of_state, model.measures[measure].amount
    owners = model.graph.owners()
    for states, _ in acting_states(model):
        choices = entries_of_rows(model.graph.first_choice, states)[1]
        keys = looks[owners[choices]] * len(model.actions) + model.action_of_choice[choices]
        _, places, group = np.unique(keys, return_index=True, return_inverse=True)
        twins = choices[places][group]
        ours, theirs = (amount.exact_at(x[twins != choices]) for x in (choices, twins))
        if any(_key(x) != _key(y) for x, y in zip(ours, theirs, strict=True)):
            return True
    return False


def _is_lumpable(model: Model) -> bool:
    """Whether all states that look alike have the same actions, mean rewards and laws of the next
    observation. Then seeing the state is worth nothing, since rewards are not observed."""
    graph, probability, reward = model.dynamics
    seen, owners = Observations(model), graph.owners()
    if len(seen) == np.count_nonzero(~graph.is_terminal()):
        return True
    if model.final_reward is not None:
        return False
    twin = model.find_choices(seen.examples[seen.of_state[owners]], model.action_of_choice)
    keys = row_of_entries(graph.first_branch).astype(np.int64) * (len(seen) + 1)
    keys += seen.of_state[graph.successor] + 1
    order = np.argsort(keys, kind="stable")
    events, heads = np.unique(keys[order], return_index=True)
    choice, observation = np.divmod(events, len(seen) + 1)
    wanted = twin[choice] * (len(seen) + 1) + observation
    theirs = np.searchsorted(events, wanted).clip(0, len(events) - 1)
    if (events[theirs] != wanted).any() or (reward.exact != reward.exact[twin]).any():
        return False
    chances = np.add.reduceat(probability.exact[order], heads)
    return bool((chances == chances[theirs]).all())


def acting_states(model: Model) -> Iterator[tuple[Array, bool]]:
    """The non-terminal states of each step, or of all steps together, and if that is the last."""
    graph, horizon = model.graph, model.objective.horizon
    can_act = np.append(~graph.is_terminal(), False)

    def acting(successors: Array) -> Array:
        return np.unique(successors[can_act[successors]])

    def following(states: Array) -> Array:
        choices = entries_of_rows(graph.first_choice, states)[1]
        return acting(graph.successor[entries_of_rows(graph.first_branch, choices)[1]])

    states = acting(model.start.graph.successor)
    if horizon is None:
        unseen = can_act.copy()
        while len(states):
            unseen[states] = False
            states = following(states)
            states = states[unseen[states]]
        yield np.flatnonzero(can_act & ~unseen), False
        return
    step_of: dict[bytes, int] = {}
    while len(step_of) < horizon - 1 and states.tobytes() not in step_of:
        yield states, False
        step_of[states.tobytes()] = len(step_of)
        states = following(states)
    # Once the sets repeat, only the last step's place in their cycle matters.
    period = len(step_of) - step_of.get(states.tobytes(), len(step_of) - 1)
    for _ in range((horizon - 1 - len(step_of)) % period):
        states = following(states)
    if horizon:
        yield states, True


class _LawComparison:
    def __init__(self, model: Model) -> None:
        self._model = model
        features = np.column_stack([feature.values for feature in model.law.observed])
        _, self._examples, observations = np.unique(features, True, True, axis=0)
        self.observations: Array = observations.reshape(-1)
        self._is_terminal = model.graph.is_terminal()
        self._events = lru_cache(_REMEMBERED_LAWS)(self._events_of)

    def difference(self, first: int, second: int, is_last: bool) -> str | None:
        model = self._model
        offered = [{model.action(c): c for c in model.graph.choices(s)} for s in (first, second)]
        if offered[0].keys() != offered[1].keys():
            return f"the first offers {listing(offered[0])}, and the second {listing(offered[1])}"
        for action in offered[0]:
            ours, theirs = (self._events(choices[action], is_last) for choices in offered)
            for event in ours | theirs:
                chances = ours.get(event, 0), theirs.get(event, 0)
                gap = chances[0] - chances[1]
                if not (gap.is_tiny() if isinstance(gap, Real) else gap == 0):
                    one, other = map(_shown, chances)
                    return (
                        f"{action}{' at the last step' * is_last} gives {self._describe(event)} "
                        f"with chance {one} in the first, and {other} in the second"
                    )
        return None

    def _events_of(self, choice: int, is_last: bool) -> dict[_Event, Number]:
        model, chances = self._model, dict[_Event, Number]()
        for chance, successor, reward, ended, noise in model.law.of(choice):
            if is_last and not ended and model.final_reward is not None:
                (final,) = model.final_reward.exact_at(np.array([successor]))
                reward = reward + current_value(model.objective.discount) * final
            is_over = ended or is_last or self._is_terminal[successor]
            spread = (_key(noise.variance), *sorted(_key(x) for x in noise.widths if x != 0))
            event = _Event(
                None if is_over else int(self.observations[successor]), _key(reward), spread
            )
            chances[event] = chances.get(event, 0) + chance
        return chances

    def _describe(self, event: _Event) -> str:
        variance = to_float(event.noise[0]) + sum(to_float(x) ** 2 for x in event.noise[1:]) / 12
        reward = f"reward {_shown(event.reward)}"
        reward += f" with noise of deviation {variance**0.5:.4g}" if variance else ""
        if event.observation is None:
            return f"{reward} and an end"
        seen = observation_text(self._model, self._examples[event.observation])
        return f"{reward} and then ({seen})"


def _key(number: Number) -> Number:
    """Equal irrational numbers hash apart, so each stands for the rational of its float."""
    number = current_value(number)
    return fmpq(*float(number).as_integer_ratio()) if isinstance(number, Real) else fmpq(number)


def _shown(number: Number) -> str:
    is_short = not isinstance(number, Real) and len(str(number)) <= 24
    return str(number) if is_short else f"{to_float(number):.12g}"


def observation_text(model: Model, successor: int, comma: str = ", ") -> str:
    parts = []
    for variable, values, _ in model.law.observed:
        is_named = variable.name and not variable.name.startswith("observed")
        parts.append(f"{variable.name}=" * bool(is_named) + variable.label(int(values[successor])))
    return comma.join(parts)


class Observations:
    """What tells states apart to a policy: the value of `observe`, and the actions on offer.

    `of_state` numbers each state's observation. It is -1 where the episode is over, and has a last
    entry for the end.
    """

    def __init__(self, model: Model) -> None:
        self._model, graph = model, model.graph
        acting = np.flatnonzero(~graph.is_terminal())
        offered = np.zeros((graph.state_count, len(model.actions)), bool)
        offered[graph.owners(), model.action_of_choice] = True
        menu = np.unique(np.packbits(offered, axis=1), False, True, axis=0)[1].reshape(-1)
        features = [feature.values[acting] for feature in model.law.observed] or [acting]
        keys = np.column_stack([*features, menu[acting]])
        _, examples, numbers = np.unique(keys, True, True, axis=0)
        self.examples: Array = acting[examples]
        self.of_state: Array = np.full(graph.state_count + 1, -1)
        self.of_state[acting] = numbers.reshape(-1)

    def __len__(self) -> int:
        return len(self.examples)

    def without_step(self, name: str) -> str:
        """A time-expanded model's observations begin with the step, which users may leave out."""
        return name.partition(",")[2] if self._model.states.horizon else name

    @cached_property
    def names(self) -> list[str]:
        """As `heard=growl`, followed by the actions on offer where only they differ."""
        model, states = self._model, self.examples.tolist()
        texts = [observation_text(model, state, ",") for state in states]
        shared = {x for x, after in pairwise(texts) if x == after}
        return [
            f"{text} [{' '.join(map(str, model.available(state)))}]" if text in shared else text
            for text, state in zip(texts, states, strict=True)
        ]
