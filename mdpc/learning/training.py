"""One training run, as a job that can be sent to another process."""

from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

import numpy as np

from mdpc.base.arguments import between, one_of, whole
from mdpc.base.diagnostics import Diagnostic, SpecError, listing
from mdpc.learning.agents.catalogue import AGENTS, Kind
from mdpc.learning.agents.interface import Budget, Settings, Snapshot
from mdpc.native.kernels import Array
from mdpc.simulation.observations import Observer
from mdpc.simulation.simulator import Simulator, Table

NO_LIMIT = 2**62
_LONGEST_DEFAULT_ONE_HOT = 2000


class Job(NamedTuple):
    agent: str
    simulator: Simulator
    settings: Settings
    checkpoints: int

    def run(self, seed: int) -> Iterator[tuple[Snapshot, Array]]:
        """The agent at each checkpoint, with the updates that it has traced so far."""
        agent = AGENTS[self.agent].make(self.simulator, self.settings, seed)
        for nth in range(1, self.checkpoints + 1):
            shares = (
                x if x == NO_LIMIT else x * nth // self.checkpoints for x in self.settings.budget
            )
            yield agent.train(Budget(*shares)), agent.updates

    def run_all(self, seed: int) -> list[tuple[Snapshot, Array]]:
        return list(self.run(seed))


def agent_options(kind: Kind, given: Mapping[str, Any]) -> dict[str, Any]:
    """All of an agent's options, checked. A learning rate given without a decay is constant."""
    given = {name: value for name, value in given.items() if value is not None}
    for name in given.keys() - kind.defaults.keys():
        known = f"its options are {listing(kind.defaults)}"
        raise SpecError(Diagnostic(f"{kind.title} has no option `{name}`", notes=(known,)))
    options = {**kind.defaults, **({"decay": 0.0} if "learning_rate" in given else {}), **given}
    for name, value in given.items():
        if name in ("learning_rate", "decay", "epsilon", "lam", "clip"):
            options[name] = between(name, value, 0, 1)
        elif name in ("initial_value", "huber_delta"):
            options[name] = between(name, value)
        elif name == "n":
            options[name] = whole(name, value, most="EPISODE_STEPS")
        elif name == "observation":
            one_of(name, value, ["one_hot", "vector"])
        if name in ("learning_rate", "huber_delta", "clip") and not value > 0:
            raise SpecError(f"{name} must be above 0, but is {value}")
    return options


def network_options(
    options: Mapping[str, Any], simulator: Simulator, values: Array, q: Array
) -> dict[str, Any]:
    """What a deep agent takes from the size of the exact values, and of the observations.

    Beyond its δ the Huber loss learns something nearer a median than a mean, so by default δ is
    past the errors that a converged agent makes.
    """
    unit, rewards = _largest(values), np.zeros(0)
    if isinstance(simulator.law, Table):
        rewards = np.abs(simulator.law.reward) + simulator.law.spread.sum(axis=1)
    largest = max(unit, _largest(q), _largest(rewards)) or 1.0
    is_small = Observer(simulator).size <= _LONGEST_DEFAULT_ONE_HOT
    fitted = {"observation": "one_hot" if is_small else "vector", "huber_delta": 4 * largest}
    unset = {name: x for name, x in fitted.items() if name in options and options[name] is None}
    return unset | {"unit": max(unit, largest / 20)}


def _largest(values: Array) -> float:
    return float(np.abs(values[np.isfinite(values)]).max(initial=0))
