"""Samples transitions by running a program's native code and making each draw as it comes."""

from threading import Lock

import numpy as np

from mdpc.explore.blocks import Block
from mdpc.explore.faults import NeedsPython
from mdpc.explore.llvm.emitter import NativeMachine
from mdpc.explore.llvm.kernels import FLOAT_COUNT, Run
from mdpc.explore.llvm.memos import Memos
from mdpc.explore.llvm.state_table import address
from mdpc.lang.nesting import deep_recursion
from mdpc.model.states import Layout
from mdpc.native.kernels import Array, kernel, next_uniform


class NativeSampler:
    @deep_recursion()
    def __init__(self, blocks: list[Block], layout: Layout, most_choices: int) -> None:
        self._memos, self._lock = Memos(with_dormant=False), Lock()
        self._machine = NativeMachine(blocks, layout, self._memos)
        self._frames = np.zeros((2 + most_choices, self._machine.width), np.int64)

    def __call__(
        self, states: Array, offers: Array, generator: np.random.Generator
    ) -> tuple[Array, Array]:
        """Where the numbered offer of each packed state arrives, and what it is paid."""
        arrivals, rewards = np.empty(states.shape, np.int64), np.empty(len(states))
        seed = generator.integers(2**64, dtype=np.uint64)
        with self._lock:
            is_done = _sample.compiled(
                self._machine.run,
                seed,
                states,
                offers.astype(np.int64),
                self._frames,
                np.empty(FLOAT_COUNT),
                arrivals,
                rewards,
            )
            interruption, self._memos.interruption = self._memos.interruption, None
        if interruption is not None:
            raise interruption
        if not is_done:
            raise NeedsPython
        return arrivals, rewards


@kernel
def _sample(
    run: Run,
    seed: np.uint64,
    states: Array,
    offers: Array,
    frames: Array,
    floats: Array,
    arrivals: Array,
    rewards: Array,
) -> bool:
    """GraphArrays 0 and 1 of `frames` take turns holding the path, and the rest hold the menu."""
    for path in range(len(states)):
        state, arrival = address(states, path), address(arrivals, path)
        frames[0, 0] = 0
        if run(state, address(frames, 0), len(frames) - 2, address(frames, 2), 0, 0) < 0:
            return False
        row, count, rewards[path] = 2 + offers[path], 1, 0.0
        while count > 0:
            seed, level = next_uniform(seed)
            out, result = int(row == 0), 0
            for outcome in range(count):
                frame, paused = address(frames, row), address(frames, out)
                result = run(state, frame, outcome, paused, address(floats, 0), arrival)
                level -= floats[0]
                if result < 0 or level < 0:
                    break
            if result < 0:
                return False
            row, count = out, result
            rewards[path] += floats[1]
    return True
