"""Rewrites a program so that the search for successors finds the joint law.

Every path keeps an account of what it is paid, in one more local, and paths merge only where their
locals agree. On arriving, a path writes a *receipt* into one more slot of the state: its account,
and whether it ended. A state with a receipt is terminal, so the search stops after one step.
"""

from copy import copy
from typing import Any, NamedTuple

import numpy as np

from mdpc.base import limits
from mdpc.base.diagnostics import LimitError
from mdpc.base.numbers.derived import Derived, Number
from mdpc.base.numbers.numerals import to_float
from mdpc.base.numbers.parametric import current_value
from mdpc.explore.blocks import Block, Branch, cut
from mdpc.explore.search import Code
from mdpc.lang.ir.expressions import FALSE, Apply, Const, Expr, Local
from mdpc.lang.ir.folding import apply, select, total
from mdpc.lang.ir.statements import Arrive, Assign, Program, Reward
from mdpc.model.outcomes import NO_NOISE, Noise
from mdpc.model.states import WORD_BITS, Layout, Variable
from mdpc.native.kernels import Array

_ACCOUNT = Local(-(1 << 29))
# So wide that it has the last word of a packed state to itself, unless the state has no bits.
_RECEIPT = Variable("receipt", 0, 2**WORD_BITS - 1)


class Account(NamedTuple):
    reward: Number
    noise: Noise


class Receipts(NamedTuple):
    words: Array
    account: Array
    ended: Array


class Ledger:
    """Numbers the distinct accounts. Number 0 has been paid nothing.

    Without `rewards`, only noise is booked; without `noise` too, only the ending is told apart.
    """

    def __init__(
        self,
        program: Program,
        *,
        rewards: bool = True,
        noise: bool = True,
        most: int | None = None,
    ) -> None:
        self.accounts = [Account(0, NO_NOISE)]
        self._numbers: dict[object, int] = {((0, 1), (0, 1)): 0}
        self._books_rewards, self._books_noise = rewards, noise
        self._most = most or limits.OUTCOMES
        self._plain = program.layout
        self._slot = len(self._plain.slots)
        self.program = program._replace(layout=Layout([*self._plain.variables, _RECEIPT]))
        blocks = [self._rewritten(block) for block in cut(program.menu)]
        entry = blocks[0]
        assert isinstance(entry.exit, Branch)
        has_receipt = apply("ne", Local(self._slot), Const(0), whole=True)
        entry.exit = entry.exit._replace(selector=has_receipt)
        entry.steps.insert(0, Assign(_ACCOUNT, Const(0)))
        self.code = Code(cut(()), blocks)

    def blank(self, words: Array) -> Array:
        """Packed states, with room for a receipt."""
        added = self.program.layout.word_count - self._plain.word_count
        return np.pad(words, ((0, 0), (0, added)))

    def read(self, words: Array) -> Receipts:
        receipt = words[:, -1] - 1
        plain = words[:, :-1] if words.shape[1] > 1 else np.zeros_like(words)
        return Receipts(plain, receipt >> 1, (receipt & 1).astype(bool))

    def reward(self, account: int, amount: Number) -> int:
        reward, noise = self.accounts[account]
        return self._number(reward + current_value(amount), noise)

    def normal(self, account: int, deviation: Number) -> int:
        reward, noise = self.accounts[account]
        variance = noise.variance + current_value(deviation * deviation)
        return self._number(reward, noise._replace(variance=variance))

    def uniform_real(self, account: int, width: Number) -> int:
        reward, noise = self.accounts[account]
        widths = [*noise.widths, current_value(width)] if width != 0 else noise.widths
        return self._number(reward, noise._replace(widths=tuple(sorted(widths, key=float))))

    def _number(self, reward: Number, noise: Noise) -> int:
        key = tuple(map(_key, (reward, noise.variance, *noise.widths)))
        number = self._numbers.setdefault(key, len(self.accounts))
        if number == len(self.accounts):
            self.accounts.append(Account(reward, noise))
        if number >= self._most:
            raise LimitError(
                f"a step has over {self._most:,} different rewards, too many to list",
                limit="OUTCOMES",
            )
        return number

    def _rewritten(self, original: Block) -> Block:
        block = copy(original)
        block.steps = [new for step in block.steps for new in self._booked(step)]
        block.live |= {_ACCOUNT}
        if isinstance(arrival := block.exit, Arrive):
            receipt = total([_ACCOUNT, _ACCOUNT, select(arrival.ends, [Const(1), Const(2)])])
            block.exit = Arrive((*arrival.changes, (self._slot, receipt)), FALSE)
        return block

    def _booked(self, step: object) -> list[Any]:
        def book(kind: str, amount: Expr) -> Assign:
            question = Const(self), Const(kind), _ACCOUNT, amount
            return Assign(_ACCOUNT, Apply("ask", question, whole=True))

        if not isinstance(step, Reward):
            return [step]
        paid = book("reward", step.amount) if self._books_rewards else step
        return [paid, book(*step.noise)] if self._books_noise and step.noise else [paid]


def _key(number: Number) -> object:
    """Irrational numbers count as the same when their floats are."""
    if isinstance(number, Derived):
        return to_float(number)
    return int(number.numerator), int(number.denominator)
