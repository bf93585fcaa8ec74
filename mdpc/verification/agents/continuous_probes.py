"""Probes with continuous actions, and the environment that records training on them.

An action is *normalised* when its bounds are mapped to −1 and 1. For an agent with entropy weight
α, a normalised action z pays α log p(z) plus a bonus, where p is the density of tanh of a Gaussian,
so the soft optimum is p itself. Other agents are paid a quadratic. No action changes the next
state, so the best action is that of a bandit, and only the critic shows the bootstrap.
"""

from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import gymnasium
import numpy as np
from gymnasium.envs.registration import EnvSpec
from gymnasium.error import ResetNeeded

from mdpc.base.diagnostics import SpecError
from mdpc.native.kernels import Array
from mdpc.verification.agents.trials import PlainFault
from mdpc.verification.values.symptoms import diverged

DEVIATION = 0.6
"""Of the Gaussian behind p."""
CURVATURE = 2.0
"""Of the quadratic reward."""
# The log density has no lower bound, so it is cut off here. Both bounds then pay the same, and a
# policy that has saturated is not held at the better one.
_FLOOR = -5.0


class State(NamedTuple):
    """`centre` is the mean of the Gaussian behind p, or else the best normalised action."""

    name: str
    centre: tuple[float, ...]
    bonus: float = 0.0
    successor: int | None = None


class ContinuousProbe(NamedTuple):
    name: str
    low: tuple[float, ...]
    high: tuple[float, ...]
    states: tuple[State, ...]
    starts: tuple[int, ...]
    discount: float = 0.5

    @property
    def scale(self) -> Array:
        return np.asarray(np.subtract(self.high, self.low) / 2)

    def normalised(self, actions: Array) -> Array:
        return np.asarray((actions - self.low) / self.scale - 1)

    def scaled(self, normalised: Array) -> Array:
        return np.asarray((normalised + 1) * self.scale + self.low)

    def observation(self, state: int) -> Array:
        return np.array(np.eye(len(self.states))[state], np.float32)

    def read_action(self, given: object) -> Array:
        """What an agent gave as an action, clipped to the bounds."""
        action = numbers(given, len(self.low), "an action")
        return np.asarray(action.clip(self.low, self.high))

    def rewards(self, state: int, normalised: Array, is_soft: bool) -> Array:
        """Each dimension's share of the reward, in units of α if `is_soft`. The last axis of the
        argument and of the result is the action's."""
        _, centre, bonus, _ = self.states[state]
        if not is_soft:
            return np.asarray(bonus / len(centre) - CURVATURE * (normalised - centre) ** 2)
        z = normalised.clip(-1 + 1e-9, 1 - 1e-9)
        gaussian = -(((np.arctanh(z) - centre) / DEVIATION) ** 2 + np.log(2 * np.pi)) / 2
        log_density = gaussian - np.log(DEVIATION * (1 - z**2))
        return np.asarray(bonus / len(centre) + log_density.clip(_FLOOR))


CONTINUOUS_PROBES = (
    ContinuousProbe("bandit", (-1,), (3,), (State("only", (0.45,), 1.0),), (0,)),
    # A lagging target network moves the two first values apart, and a wrong entropy term moves them
    # together. The scales multiply to 1, so they add nothing to a log density that includes them.
    ContinuousProbe(
        "two_steps",
        (-3, 0),
        (1, 1),
        (
            State("before_gain", (-0.45, 0.45), successor=2),
            State("before_loss", (-0.45, -0.45), successor=3),
            State("gain", (0.45, 0.45), 1.5),
            State("loss", (-0.45, 0.45), -0.5),
        ),
        (0, 1),
    ),
)

FOLLOW_UPS = {
    # At one discount, this is just another weight of the entropy, as when α is left out.
    "entropy-not-discounted": CONTINUOUS_PROBES[1]._replace(name="low_discount", discount=0.125),
    # A mean divides α by the number of dimensions, which with two is close to a right agent.
    "log-prob-not-summed": ContinuousProbe(
        "wide_bandit", (-1,) * 4, (1,) * 4, (State("only", (0.45, -0.45) * 2, 1.0),), (0,)
    ),
}
"""For a mistake that depends on something that the probes hardly vary, a probe that varies it."""


def numbers(given: object, count: int, what: str) -> Array:
    """`count` finite floats, from a number, a sequence, an array or a tensor."""
    try:
        found = np.array(given.tolist() if hasattr(given, "tolist") else given, float).ravel()
    except (TypeError, ValueError):
        found = np.zeros(0)
    if given is None or len(found) != count:
        size = "one number" if count == 1 else f"{count} numbers"
        raise SpecError(f"on this probe {what} is {size}, but the agent gave {given!r:.80}")
    if not np.isfinite(found).all():
        raise PlainFault(
            "the agent has diverged", diverged(f"It gave {what} that holds NaN or infinity.")
        )
    return found


class ContinuousProbeEnv(gymnasium.Env[Array, Array]):
    """What `train` receives. Its copies, in any process, append their steps to the file `log`."""

    def __init__(self, probe: ContinuousProbe, entropy: float, log: Path) -> None:
        self._probe, self._entropy, self._log = probe, entropy, log
        self.discount = probe.discount
        self._state: int | None = None
        self._copy = partial(ContinuousProbeEnv, probe, entropy, log)
        self.observation_space = gymnasium.spaces.Box(0, 1, (len(probe.states),))
        self.action_space = gymnasium.spaces.Box(*np.array([probe.low, probe.high], np.float32))
        self.spec = EnvSpec("Probe-v0", self._copy)
        log.touch()

    def clone(self) -> "ContinuousProbeEnv":
        """A new environment of the same probe, with random numbers of its own."""
        env, seed = self._copy(), int(self.np_random.integers(2**31))
        env.reset(seed=seed)
        env.action_space.seed(seed)
        return env

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[Array, dict[str, Any]]:
        super().reset(seed=seed)
        self._state = self._probe.starts[self.np_random.integers(len(self._probe.starts))]
        return self._probe.observation(self._state), {}

    def step(self, action: Array) -> tuple[Array, float, bool, bool, dict[str, Any]]:
        if (state := self._state) is None:
            raise ResetNeeded("no episode is under way; call reset() before step()")
        probe = self._probe
        normalised = probe.normalised(probe.read_action(action))
        with self._log.open("ab") as file:
            file.write(np.append(state, normalised).tobytes())
        reward = (self._entropy or 1) * probe.rewards(state, normalised, self._entropy > 0).sum()
        self._state = after = probe.states[state].successor
        seen = probe.observation(state if after is None else after)
        return seen, float(reward), after is None, False, {}

    def recorded(self) -> list[Array]:
        """For each state, the normalised actions taken there, in order: (visits, dimensions)."""
        rows = np.fromfile(self._log).reshape(-1, 1 + len(self._probe.low))
        return [rows[rows[:, 0] == state, 1:] for state in range(len(self._probe.states))]
