"""The small specs that whole agents are trained on, each built to expose particular mistakes.

They run in order, so a probe may take for granted what those before it have checked.
"""

from importlib.resources import files
from operator import index
from typing import Any, NamedTuple

import numpy as np

from mdpc.io.loading import parse
from mdpc.model.model import Model
from mdpc.simulation.environment import EnvCore, SpecEnv

_LONGEST_OVERRUN = 10_000
# A learner of V alone follows a policy of its own, so no choice may matter. A learner of Q would be
# slow to learn a spare action in a rare state.
_SWITCHED_OFF = {"v": ("CHOICE",), "q": ("SPARE",)}


class Probe(NamedTuple):
    """`serves` lists the kinds of agent that are trained on it."""

    name: str
    serves: tuple[str, ...]
    exposes: tuple[str, ...]
    time_limit: int | None = None

    def model(self, learns: str) -> Model:
        text = (files(__package__) / "probe_specs" / f"{self.name}.mdp").read_text("utf-8")
        return parse(text, {name: 0 for name in _SWITCHED_OFF.get(learns, ()) if name in text})


_VALUES = ("q", "v", "actor-critic")
_AT_LIMITS = ("truncation-as-termination", "reset-observation")
_AT_ENDS = ("no-terminal-mask", "reset-observation")
_OF_FUTURES = ("reward-as-value", "wrong-discount", "sign")
_OF_FORM = ("broadcast", "not-markov", "transposed", "action-order", "unexplored", "diverged")

PROBES = (
    Probe("chain", _VALUES, (*_AT_ENDS, *_OF_FUTURES, "autoreset-filler", *_OF_FORM)),
    Probe("time_limit", _VALUES, (*_AT_LIMITS, "autoreset-filler", "timeout-own-value"), 4),
    Probe("coin", _VALUES, ("max-over-outcomes", "target-not-detached")),
    Probe("ledge", ("q",), ("on-policy-values",)),
    Probe("menu", ("q",), ("illegal-action-in-max",)),
    Probe("patience", ("policy", "actor-critic"), _OF_FUTURES),
    Probe("ending", ("policy",), _AT_ENDS),
    Probe("annuity", ("policy",), _AT_LIMITS, 3),
    Probe("bet", ("policy",), ("max-over-outcomes",)),
)


class EndlessEpisode(Exception):
    """The agent steps on and on after `truncated`."""


class ProbeEnv(SpecEnv):
    """It counts the actions taken in each state, and stops an agent that would never return."""

    def __init__(self, rules: EnvCore, render_mode: str | None = None) -> None:
        super().__init__(rules, render_mode)
        self.taken = np.zeros((len(rules.first), len(self.action_names)), int)
        self.discount = rules.simulator.discount

    def step(self, action: Any) -> tuple[Any, float, bool, bool, dict[str, Any]]:
        if self._step > self._limit + _LONGEST_OVERRUN:
            raise EndlessEpisode
        state, result = self._state, super().step(action)
        number = self.action_names.index(action) if isinstance(action, str) else index(action)
        self.taken[state, number] += 1
        return result
