"""Inexact policy iteration on one SCC: Gauss-Seidel sweeps improve the policy, and a linear solve
(BiCGSTAB or LU) evaluates it.

The "gap" is a sweep's largest change, in units of the convergence threshold.
"""

from functools import partial

import numpy as np

from mdpc.base import progress
from mdpc.model.graph import INDEX
from mdpc.native.kernels import Array, kernel
from mdpc.native.threads import run_parallel
from mdpc.solvers.graph.structure import Attraction, Structure
from mdpc.solvers.guess.linear_systems import (
    LARGEST_DENSE,
    LARGEST_FACTORISED,
    allocate_system,
    bicgstab,
    correct,
    factorise_and_solve,
    policy_system,
)
from mdpc.solvers.guess.submodel import Submodel, sweep

# Rounds without a better choice or a halved gap, after which rounding is taken to be the limit.
_STALLED_ROUNDS = 3
# Of the values tried on grids, mazes and queues, this needed the fewest steps.
_ILU_RELAXATION = 0.85
_FREE_SETBACKS, _FIRST_SWEEPS = 2, 4
_STEPS_PER_FACTORISATION = 40


class SccSolver:
    def __init__(self, part: Submodel, is_one_way: bool, may_loop: bool) -> None:
        self._part, self._size = part, len(part.values)
        self._is_one_way, self._may_loop = is_one_way, may_loop
        self._buffers = allocate_system(part)
        self._last_proper: Array | None = None
        self._choices_per_state = part.graph.choice_count / self._size
        self._is_direct = self._size <= LARGEST_DENSE
        self._steps = self._sweeps_done = 0
        self._relaxation = 0.0 if is_one_way else _ILU_RELAXATION

    def solve(self, rounds: int, is_steep: bool) -> None:
        self._is_direct |= is_steep
        least_gap = record = np.inf
        stalled = setbacks = 0
        for count in range(rounds):
            gap, switches = self._sweep()
            if not 1 < gap < np.inf:
                return
            stalled = 0 if switches or gap < least_gap / 2 else stalled + 1
            least_gap = gap if switches else min(gap, least_gap)
            # Be thorough once the policy is nearly found, or where sweeps are the dear part.
            reduction = min(0.1, (switches / self._size) ** 0.5)
            care = np.clip(self._choices_per_state / 16, 1, 3)
            # Rough values can lead the policy in circles, which exact ones never do.
            setbacks, record = setbacks + (gap >= record), min(gap, record)
            if is_steep and (switches or not count):
                self._part.values[:] = 0
            self._evaluate(reduction ** (care + max(setbacks - _FREE_SETBACKS, 0)))
            if stalled >= _STALLED_ROUNDS:
                return
            progress.report("solving")

    def _sweep(self) -> tuple[float, int]:
        """Sweep while that pays: while the gap falls fast, or choices change and the sweeps have
        cost less than the last linear solve."""
        budget = (2 + 2 * self._steps) / (1 + self._choices_per_state)
        fast = (0.7 if self._is_one_way else 0.5) ** min(self._choices_per_state, 3)
        # Values may need a few sweeps to go round, before which the gap says nothing.
        least = _FIRST_SWEEPS if self._is_one_way and not self._sweeps_done else 0
        count, last_gap = 0, np.inf
        while True:
            gap, switches = self._sweep_blocks(not self._is_one_way and self._sweeps_done % 2 == 1)
            self._sweeps_done += 1
            count += 1
            is_falling = gap < fast * last_gap if count > 1 else self._is_one_way
            pays = is_falling or count < least or (switches and count < budget)
            if not (pays and 1 < gap < np.inf):
                return gap, switches
            last_gap = gap

    def _sweep_blocks(self, is_backward: bool) -> tuple[float, int]:
        """One sweep, with a thread for each block of the linear system. A block sees the others'
        values from before the sweep, so the result does not depend on timing."""
        part, blocks = self._part, self._buffers
        # A one-way SCC needs few sweeps, but only while each state sees the newest values.
        if len(blocks) == 1 or self._is_one_way:
            return sweep(part, 0, self._size, is_backward)
        # The first block is updated in place, and each other in a copy of the values.
        copies = blocks[0].spare[: len(blocks) - 1]
        copies[:] = part.values
        calls = [
            partial(sweep, part._replace(values=values), block.low, block.high, is_backward)
            for block, values in zip(blocks, [part.values, *copies], strict=True)
        ]
        gaps, switches = zip(*run_parallel(calls, len(part.successor)), strict=True)
        for block, values in zip(blocks[1:], copies, strict=True):
            part.values[block.low : block.high] = values[block.low : block.high]
        return max(gaps), sum(switches)

    def _evaluate(self, reduction: float) -> None:
        if self._may_loop:
            self._keep_proper()
        system = policy_system(self._part, self._relaxation, self._buffers)
        correction = None
        if not self._is_direct:
            correction, self._steps = bicgstab(system, reduction, 60 + int(self._size**0.5))
            if correction is None:
                self._is_direct = not self._relaxation and self._size <= LARGEST_FACTORISED
                self._relaxation = 0.0
        if self._is_direct:
            correction = factorise_and_solve(system)
            self._steps = min(self._steps, _STEPS_PER_FACTORISATION)
        if correction is not None and np.isfinite(correction).all():
            correct(self._part.values, correction, system[0].unit)

    def _keep_proper(self) -> None:
        """Where the greedy policy would never leave this SCC, go back to one that does."""
        part, policy = self._part, self._part.policy
        if not _surely_leaves(part, np.zeros(self._size, bool)):
            leaves = self._ways_out(np.arange(self._size + 1, dtype=INDEX), policy).reached
            if self._last_proper is None and not leaves.all():
                via = self._ways_out(part.first_choice, np.arange(part.graph.choice_count)).via
                self._last_proper = np.where(via < 0, policy, via).astype(INDEX)
            if self._last_proper is not None:
                np.copyto(policy, self._last_proper, where=~leaves)
        self._last_proper = policy.copy()

    def _ways_out(self, first_choice: Array, choices: Array) -> Attraction:
        part = self._part
        structure = Structure(part.graph.select(first_choice, choices)[0])
        exits = structure.first(part.escape[choices] > 0)
        found = structure.attract(exits >= 0, structure.every_choice(), or_end=False)
        return found._replace(via=np.maximum(found.via, exits))


@kernel
def _surely_leaves(part: Submodel, leaves: Array) -> bool:
    """Whether a few passes show that the policy is proper. False leaves it open."""
    for turn in range(4):
        left = 0
        for count in range(len(leaves)):
            state = len(leaves) - 1 - count if turn % 2 else count
            if not leaves[state]:
                choice = part.policy[state]
                is_open = part.escape[choice] > 0
                for branch in range(part.first_branch[choice], part.first_branch[choice + 1]):
                    is_open |= leaves[part.successor[branch]]
                leaves[state] = is_open
                left += not is_open
        if not left:
            return True
    return False
