"""The small specs that whole agents are trained on, and the environment that records training.

In a probe for policies, the right action is worth 0 and the tempting one less. A right learner
that keeps taking the tempting one finds that out, however little it explores.
"""

import mmap
import random
from functools import cache, cached_property, partial
from importlib.resources import files
from operator import index
from typing import Any, NamedTuple

import numpy as np
from gymnasium.envs.registration import EnvSpec

from mdpc.io.loading import parse
from mdpc.model.model import Model
from mdpc.native.kernels import Array
from mdpc.simulation.environment import EnvCore, SpecEnv

_LONGEST_OVERRUN, _RECENT_STEPS, _GENERATED = 10_000, 1_024, 60
_ANYWHERE = "1/3: goto S0\n1/6: goto S1\n1/3: goto S2\n1/6: goto S3"
# A learner of V alone follows a policy of its own, so no choice may matter. A learner of Q would be
# slow to learn a spare action in a rare state.
_SWITCHED_OFF = {"v": ("CHOICE",), "q": ("SPARE",)}


class Probe(NamedTuple):
    """`serves` lists the kinds of agent that are trained on it. A generated probe has its `text`;
    the others are files in `probe_specs`."""

    name: str
    serves: tuple[str, ...]
    time_limit: int | None = None
    text: str | None = None

    @property
    def judges_policy(self) -> bool:
        return "policy" in self.serves


_VALUES = ("q", "v", "actor-critic")

PROBES = (
    Probe("chain", _VALUES),
    Probe("time_limit", _VALUES, 3),
    Probe("coin", _VALUES),
    Probe("ledge", ("q",)),
    Probe("menu", ("q",)),
    Probe("patience", ("policy", "actor-critic")),
    Probe("ending", ("policy",)),
    Probe("annuity", ("policy",), 3),
    Probe("bet", ("policy",)),
)


@cache
def model_of(probe: Probe, learns: str) -> Model:
    text = probe.text or (files(__package__) / "probe_specs" / f"{probe.name}.mdp").read_text(
        "utf-8"
    )
    return parse(text, {name: 0 for name in _SWITCHED_OFF.get(learns, ()) if name in text})


def generated_probes(learns: str) -> list[Probe]:
    """Random specs to choose a follow-up from. A third of them have a time limit, which cuts
    every step from one state and no other."""
    generator, probes = random.Random(0), []
    for number in range(_GENERATED):
        discount, is_cut = generator.choice([0.5, 0.7, 0.9]), number % 3 == 0
        write, limit = (_two_choices, 2) if learns == "policy" else (_three_steps, 3)
        states = write(generator, discount, is_cut)
        lines = [f"discount {discount}", f"start {{ {_ANYWHERE} }}" if limit == 2 else "start S0"]
        for state, bodies in enumerate(states):
            left, right = bodies[:1] * 2 if learns == "v" else generator.sample(bodies, 2)
            lines.append(
                f"state S{state} {{\naction left {{ {left} }}\naction right {{ {right} }}\n}}"
            )
        probes.append(Probe("generated", (learns,), limit if is_cut else None, "\n".join(lines)))
    return probes


def _three_steps(generator: random.Random, discount: float, is_cut: bool) -> list[list[str]]:
    """The bodies of each state's two actions. The first can always go on."""

    def body(onward: str, may_end: bool) -> str:
        paid, other = (f"reward {generator.randint(-8, 8) / 4}" for _ in range(2))
        ending = f"goto S{generator.randrange(3)}, end"
        options = [
            f"{paid}, {onward}",
            f"1/2: {paid}, {onward}\n1/2: {other}, {ending}",
            f"{paid}, {ending}",
        ]
        return generator.choices(options, (3, 1, 2 * may_end))[0]

    last = f"goto S{generator.randrange(3)}" + ("" if is_cut else ", end")
    return [[body(x, False), body(x, x != last)] for x in ("goto S1", "goto S2", last)]


def _two_choices(generator: random.Random, discount: float, is_cut: bool) -> list[list[str]]:
    """Two choices between ending at once and a step that gains or loses 0.5 or more."""
    states = []
    for later in (1, 3):
        reward, ending = (
            generator.choice([-4, -3, -2, -1, 1, 2, 3, 4]),
            f"goto S{generator.randrange(4)}, end",
        )
        if is_cut:
            body = f"reward {reward * (1 - discount):.3f}"
        elif generator.random() < 0.3:
            body = f"1/2: reward {reward + 1}, {ending}\n1/2: reward {reward - 1}, {ending}"
        else:
            body = f"reward {reward}, {ending}"
        margin = generator.choice([-0.5, 0.5])
        first = margin - discount * reward
        # Some choices are close for a short-sighted learner, and so test that mistake sharply.
        if generator.random() < (0.6 if is_cut else 0.3) and abs(margin + discount * reward) >= 0.5:
            first = margin
        states += [["end", f"reward {first:.3f}, goto S{later}"], [body, body]]
    return states


class EndlessEpisode(Exception):
    """The agent steps on and on after `truncated`."""


class Recorder:
    """Counts the steps of one run. It lives in a file, so that copies of the environment in other
    processes add to it too. Two of them may lose a count, which does no harm."""

    def __init__(self, path: str, shape: tuple[int, int]) -> None:
        self._path, self._shape, self._cells = path, shape, shape[0] * shape[1]

    @cached_property
    def _counts(self) -> memoryview:
        """The steps so far; those by state and action, all and truncated; and the latest ones."""
        size = 8 * (1 + 2 * self._cells + _RECENT_STEPS)
        with open(self._path, "a+b") as file:
            if not file.tell():
                file.truncate(size)
            return memoryview(mmap.mmap(file.fileno(), size)).cast("q")

    def add(self, state: int, action: int, truncated: bool) -> None:
        counts, cells, cell = self._counts, self._cells, state * self._shape[1] + action
        counts[1 + 2 * cells + counts[0] % _RECENT_STEPS] = cell
        counts[0] += 1
        counts[1 + cell] += 1
        if truncated:
            counts[1 + cells + cell] += 1

    def read(self) -> Array:
        """All steps, the truncated and the recent ones, with shape (3, states, actions)."""
        counts, cells = np.array(self._counts), self._cells
        recent = np.bincount(counts[1 + 2 * cells :][: counts[0]], minlength=cells)
        del self._counts
        return np.append(counts[1 : 1 + 2 * cells], recent).reshape(3, *self._shape)

    def __reduce__(self) -> tuple[type["Recorder"], tuple[str, tuple[int, int]]]:
        return Recorder, (self._path, self._shape)


class ProbeEnv(SpecEnv):
    """What `train` receives. All its copies are recorded together, however they are made."""

    def __init__(self, core: EnvCore, recorder: Recorder, render_mode: str | None = None) -> None:
        super().__init__(core, render_mode)
        self._recorder, self.discount = recorder, core.simulator.discount
        limit = core.limit if core.limit < _LONGEST_OVERRUN else None
        self.spec = EnvSpec(
            "Probe-v0", partial(type(self), core, recorder), max_episode_steps=limit
        )

    def clone(self) -> "ProbeEnv":
        """A new environment of the same probe, with random numbers of its own."""
        env, seed = type(self)(self._core, self._recorder), int(self.np_random.integers(2**31))
        env.reset(seed=seed)
        env.action_space.seed(seed)
        return env

    def step(self, action: Any) -> tuple[Any, float, bool, bool, dict[str, Any]]:
        if self._step > self._limit + _LONGEST_OVERRUN:
            raise EndlessEpisode
        state, result = self._state, super().step(action)
        number = self.action_names.index(action) if isinstance(action, str) else index(action)
        self._recorder.add(state, number, result[3])
        return result
