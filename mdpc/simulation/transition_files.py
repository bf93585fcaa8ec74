"""Sampled transitions as a file that `mdpc verify --transitions` reads."""

from collections.abc import Callable, Iterable, Iterator

import numpy as np

from mdpc.base.files import PathLike, checked_suffix, replacing
from mdpc.model.time_expansion import StatesAtStep, split_steps
from mdpc.native.kernels import Array
from mdpc.render.encoding import cell, dumps
from mdpc.render.numbers import float_texts
from mdpc.simulation.rollouts import Steps
from mdpc.simulation.simulator import Simulator

_COLUMNS = ("episode", "step", "state", "action", "reward", "next_state", "terminated", "truncated")
SUFFIXES = (".csv", ".jsonl", ".ndjson", ".npz")


def write_transitions(path: PathLike, simulator: Simulator, pieces: Iterator[Steps]) -> None:
    """Text holds names, and is streamed. An `.npz` holds indices, unless those are ambiguous."""
    suffix = checked_suffix(path, SUFFIXES)
    with replacing(path) as file:
        if suffix == ".npz":
            steps = Steps._make(map(np.concatenate, zip(*pieces, strict=True)))
            np.savez(file, allow_pickle=False, **_arrays(simulator, steps))
            return
        spell: Callable[[object], str] = dumps
        row = "{" + ", ".join(f'"{name}": %s' for name in _COLUMNS) + "}\n"
        if suffix == ".csv":
            spell, row = cell, ",".join(["%s"] * len(_COLUMNS)) + "\n"
            file.write((row % _COLUMNS).encode())
        for steps in pieces:
            texts = _texts(simulator, steps, spell)
            file.write("".join(map(row.__mod__, zip(*texts, strict=True))).encode())


def _texts(simulator: Simulator, steps: Steps, spell: Callable[[object], str]) -> list[list[str]]:
    def states(successors: Array) -> list[str]:
        distinct, codes = np.unique(successors, return_inverse=True)
        names = simulator.names(distinct)
        return _picked(map(spell, map(int, names) if simulator.states.is_counted else names), codes)

    return [
        steps.episode.tolist(),
        steps.step.tolist(),
        states(steps.state),
        _picked(map(spell, simulator.actions), simulator.action_of_choice[steps.choice]),
        float_texts(steps.reward),
        states(steps.next_state),
        *(
            _picked(["false", "true"], flags.astype(np.uint8))
            for flags in (steps.terminated, steps.truncated)
        ),
    ]


def _picked(texts: Iterable[str], codes: Array) -> list[str]:
    picked: list[str] = np.fromiter(texts, object)[codes].tolist()
    return picked


def _arrays(simulator: Simulator, steps: Steps) -> dict[str, Array]:
    space, words = simulator.states, simulator.words
    if space.horizon:
        space, words = StatesAtStep(space, 0), split_steps(space.layout, words)[2]
    # Ranks miss the states that an `end` leaves, and a lone variable's value looks like an index.
    if space.is_ranked or (len(space.shape) == 1 and space.layout.variables[0].low != 0):
        keys = np.array(simulator.names(np.arange(len(simulator.is_terminal))))
    else:
        keys = space.mixed_radix(words)
    actions = simulator.action_of_choice[steps.choice].astype(np.int64)
    named = steps._replace(
        state=keys[steps.state], choice=actions, next_state=keys[steps.next_state]
    )
    return dict(zip(_COLUMNS, named[: len(_COLUMNS)], strict=True))
