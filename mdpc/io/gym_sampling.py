"""Tests by sampling that an environment's own `reset` and `step` do what its table says.

An outcome that is not listed refutes the table at once. Frequencies are held to the Chernoff
bound P(mean = q) <= exp(-n KL(q, p)), which also covers draws with unequal chances whose mean is p
(Hoeffding 1963, theorem 1). Sampling can miss a rare or small difference.
"""

import math
from collections import Counter, defaultdict
from collections.abc import Mapping
from copy import deepcopy
from numbers import Integral
from typing import Any, SupportsFloat

import numpy as np

# `P[state][action]` lists (probability, next state, reward, terminated).
GymOutcome = tuple[float, int, float, bool]
GymTable = list[dict[int, list[GymOutcome]]]

_RESETS, _RESETS_PER_STATE, _MOST_RESETS = 5000, 50, 100_000
_STEPS, _EPISODE_STEPS = 15_000, 1000
# A right frequency is refused with a chance below exp(-30), about 1e-13.
_LOG_FALSE_ALARM = 30
_TOY_TEXT = "gymnasium.envs.toy_text."


class TableMismatch(Exception):
    """Its text says what the environment did that its table rules out."""


def overrides(env: object, method: str) -> bool:
    """Whether the method is someone's own code, as opposed to Gymnasium's or none."""
    function = getattr(env, method, None)
    # Not `__module__`, which `functools.wraps` copies.
    home = getattr(function, "__globals__", {}).get("__name__", "")
    return function is not None and not home.startswith((_TOY_TEXT, "gymnasium.core"))


class TableTest:
    """Plays a copy of an environment. Each check raises TableMismatch, or what the copy raises."""

    def __init__(self, env: Any, table: GymTable) -> None:
        self._env, self._table = deepcopy(env, {id(env.P): env.P}), table
        self._env.render_mode = None
        self._env.reset(seed=0)
        self._tries = Counter[tuple[int, int]]()
        self._seen = Counter[tuple[int, int, int]]()

    def sample_starts(self, resets: int = _RESETS) -> Counter[int]:
        return Counter(self._reset() for _ in range(resets))

    def check_starts(self, distribution: Mapping[int, float]) -> None:
        resets = min(max(_RESETS, _RESETS_PER_STATE * len(distribution)), _MOST_RESETS)
        seen = self.sample_starts(resets)
        for state in [*seen, *distribution]:
            if _is_implausible(seen[state], resets, chance := distribution.get(state, 0)):
                raise TableMismatch(
                    f"{seen[state]:,} of {resets:,} resets began in state {state}, "
                    f"whose `initial_state_distrib` is {chance:.4g}"
                )
        # For k states, P(n KL >= t) <= exp(-t) (e t / (k - 1))^(k - 1) if t > k - 1: Agrawal 2020.
        t = sum(n * math.log(n / (resets * distribution[state])) for state, n in seen.items())
        if t > (free := len(distribution) - 1) > 0 and (
            t - free * (1 + math.log(t / free)) > _LOG_FALSE_ALARM
        ):
            raise TableMismatch(f"its {resets:,} resets do not follow `initial_state_distrib`")

    def check_steps(self, acting_states: list[int]) -> None:
        """Plays episodes, and then each pair of state and action if the state can be set."""
        state, length = None, 0
        for _ in range(_STEPS):
            if state is None or length == _EPISODE_STEPS or not self._table[state]:
                state, length = self._reset(), 0
            if actions := self._table[state]:
                least_tried = min((self._tries[state, action], action) for action in actions)[1]
                state, length = self._step(state, least_tried), length + 1
        # Gymnasium's own environments keep their whole state in `s`.
        if any(parent.__module__.startswith(_TOY_TEXT) for parent in type(self._env).__mro__):
            pairs = [(state, action) for state in acting_states for action in self._table[state]]
            for state, action in pairs * (1 + _STEPS // (1 + len(pairs))):
                self._reset()
                self._env.s = state
                self._step(state, action)
        self._check_frequencies()

    def _reset(self) -> int:
        state, _ = self._env.reset()
        if not isinstance(state, Integral) or not 0 <= int(state) < len(self._table):
            raise TableMismatch(
                f"it shows the observation {state!r}, which is not one of the table's states"
            )
        return int(state)

    def _step(self, state: int, action: int) -> int | None:
        """The next state, or None if the episode is over."""
        successor, reward, terminated, truncated, _ = self._env.step(action)
        at = _find_outcome(self._table[state][action], successor, reward, terminated)
        if at is None:
            seen = f"next state {successor}, reward {reward} and terminated={terminated}"
            raise TableMismatch(
                f"action {action} in state {state} gave {seen}, which is not listed"
            )
        self._tries[state, action] += 1
        self._seen[state, action, at] += 1
        return None if terminated or truncated else int(successor)

    def _check_frequencies(self) -> None:
        """Each outcome alone, and pooled over the states, where small errors add up."""
        groups = defaultdict[str, list[tuple[int, int, float]]](list)
        for (state, action), tries in self._tries.items():
            outcomes, chances = self._table[state][action], defaultdict[int, float](float)
            for chance, successor, reward, ended in outcomes:
                chances[_find_outcome(outcomes, successor, reward, ended) or 0] += float(chance)
            for at, chance in chances.items():
                for where in (f" in state {state}", ""):
                    subject = f"action {action}{where} gave its listed outcome number {at}"
                    groups[subject].append((self._seen[state, action, at], tries, tries * chance))
        for group, rows in groups.items():
            seen, tries, expected = map(sum, zip(*rows, strict=True))
            if _is_implausible(seen, tries, expected / tries):
                raise TableMismatch(
                    f"{group} {seen:,} times in {tries:,}, where about {expected:,.0f} are expected"
                )


def _find_outcome(
    outcomes: list[GymOutcome], successor: object, reward: SupportsFloat, terminated: object
) -> int | None:
    for at, (_, listed, paid, ended) in enumerate(outcomes):
        is_same = isinstance(successor, int | np.integer) and (listed, ended) == (
            successor,
            terminated,
        )
        if is_same and math.isclose(paid, reward, rel_tol=1e-6, abs_tol=1e-12):
            return at
    return None


def _is_implausible(count: int, tries: int, chance: float) -> bool:
    divergence = 0.0
    for seen, expected in ((count, tries * chance), (tries - count, tries * (1 - chance))):
        if seen:
            divergence += seen * math.log(seen / expected) if expected > 0 else math.inf
    return divergence > _LOG_FALSE_ALARM
