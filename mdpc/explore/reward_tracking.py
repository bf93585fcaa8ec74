"""Rewrites a program so that the ordinary search finds the joint law of reward and next state.

Each path carries the number of its total reward in an extra local, so paths with different rewards
do not merge. On arrival it writes a *tag* into an extra state variable: that number, and whether
the episode ended. A tagged state is terminal, so the search stops after one step.
"""

from copy import copy
from typing import NamedTuple

import numpy as np

from mdpc.base import limits
from mdpc.base.diagnostics import LimitError
from mdpc.base.numbers.derived import Derived, Number
from mdpc.base.numbers.numerals import to_float
from mdpc.base.numbers.parametric import current_value
from mdpc.explore.blocks import Block, Branch, Step, basic_blocks
from mdpc.explore.search import Code
from mdpc.lang.ir.expressions import FALSE, Apply, Const, Expr, Local
from mdpc.lang.ir.folding import apply, select, total
from mdpc.lang.ir.statements import Accumulate, Arrive, Assign, Program, Reward
from mdpc.model.outcomes import NO_NOISE, Noise
from mdpc.model.states import WORD_BITS, Layout, Variable
from mdpc.native.kernels import Array

_TOTAL = Local(-(1 << 29))
# So wide that it has the last word of a packed state to itself, unless the state has no bits.
_TAG = Variable("tag", 0, 2**WORD_BITS - 1)


class PathReward(NamedTuple):
    reward: Number
    noise: Noise
    measures: tuple[Number, ...] = ()


class Tagged(NamedTuple):
    words: Array
    total: Array
    ended: Array


class RewardTracker:
    """Holds the rewritten `program` and `code`, and numbers the distinct `totals`; number 0 is no
    reward.

    Without `rewards`, only noise is tracked; without `noise` too, only whether the episode ended.
    With `measures`, a total also holds the amount of each measure. The code calls `reward`,
    `normal`, `uniform_real` and `measure` to add to a total.
    """

    def __init__(
        self,
        program: Program,
        *,
        rewards: bool = True,
        noise: bool = True,
        measures: bool = False,
        most: int | None = None,
    ) -> None:
        self._measures = list(program.measures) if measures else []
        self.totals = [PathReward(0, NO_NOISE, (0,) * len(self._measures))]
        self._numbers: dict[object, int] = {((0, 1),) * (2 + len(self._measures)): 0}
        self._tracks_rewards, self._tracks_noise = rewards, noise
        self._most = most or limits.OUTCOMES
        self._plain = program.layout
        self._slot = len(self._plain.slots)
        self.program = program._replace(layout=Layout([*self._plain.variables, _TAG]))
        blocks = list(map(self._rewritten, basic_blocks(program.menu, with_measures=measures)))
        entry = blocks[0]
        assert isinstance(entry.exit, Branch)
        is_tagged = apply("ne", Local(self._slot), Const(0), whole=True)
        entry.exit = entry.exit._replace(selector=is_tagged)
        entry.steps.insert(0, Assign(_TOTAL, Const(0)))
        self.code = Code(basic_blocks(()), blocks)

    def untagged(self, words: Array) -> Array:
        """Packed states of the original program, as states of the rewritten one."""
        added = self.program.layout.word_count - self._plain.word_count
        return np.pad(words, ((0, 0), (0, added)))

    def read(self, words: Array) -> Tagged:
        """Split tagged states into the plain states, their totals' numbers and their endings."""
        tag = words[:, -1] - 1
        plain = words[:, :-1] if words.shape[1] > 1 else np.zeros_like(words)
        return Tagged(plain, tag >> 1, (tag & 1).astype(bool))

    def reward(self, so_far: int, amount: Number) -> int:
        total = self.totals[so_far]
        return self._number(total._replace(reward=total.reward + current_value(amount)))

    def measure(self, so_far: int, which: int, amount: Number) -> int:
        total = self.totals[so_far]
        amounts = list(total.measures)
        amounts[which] += current_value(amount)
        return self._number(total._replace(measures=tuple(amounts)))

    def normal(self, so_far: int, deviation: Number) -> int:
        reward, noise, measures = self.totals[so_far]
        variance = noise.variance + current_value(deviation * deviation)
        return self._number(PathReward(reward, noise._replace(variance=variance), measures))

    def uniform_real(self, so_far: int, width: Number) -> int:
        reward, noise, measures = self.totals[so_far]
        widths = [*noise.widths, current_value(width)] if width != 0 else noise.widths
        noise = noise._replace(widths=tuple(sorted(widths, key=float)))
        return self._number(PathReward(reward, noise, measures))

    def _number(self, total: PathReward) -> int:
        reward, noise, measures = total
        key = tuple(map(_key, (reward, *measures, noise.variance, *noise.widths)))
        number = self._numbers.setdefault(key, len(self.totals))
        if number == len(self.totals):
            self.totals.append(total)
        if number >= self._most:
            raise LimitError(
                f"a step has over {self._most:,} different rewards, too many to list",
                limit="OUTCOMES",
            )
        return number

    def _rewritten(self, original: Block) -> Block:
        block = copy(original)
        block.steps = [new for step in block.steps for new in self._tracked(step)]
        block.live |= {_TOTAL}
        if isinstance(arrival := block.exit, Arrive):
            tag = total([_TOTAL, _TOTAL, select(arrival.ends, [Const(1), Const(2)])])
            block.exit = Arrive((*arrival.changes, (self._slot, tag)), FALSE)
        return block

    def _tracked(self, step: Step) -> list[Step]:
        def track(kind: str, *arguments: Expr) -> Assign:
            question = Const(self), Const(kind), _TOTAL, *arguments
            return Assign(_TOTAL, Apply("ask", question, whole=True))

        if isinstance(step, Accumulate):
            return [track("measure", Const(self._measures.index(step.measure)), step.amount)]
        if not isinstance(step, Reward):
            return [step]
        paid = track("reward", step.amount) if self._tracks_rewards else step
        return [paid, track(*step.noise)] if self._tracks_noise and step.noise else [paid]


def _key(number: Number) -> object:
    """Irrational numbers count as the same when their floats are."""
    if isinstance(number, Derived):
        return to_float(number)
    return int(number.numerator), int(number.denominator)
