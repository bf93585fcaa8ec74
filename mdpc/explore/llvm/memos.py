"""Memoised callbacks into Python, for all that is not integer arithmetic.

Each such expression has a hash table, keyed by the integers that it depends on. On a miss, native
code calls back, and the interpreter's closures compute the entry. So rationals are never
approximated in a condition, and native code knows nothing of strings, lists or tables.
"""

import ctypes
import math
import struct
from array import array
from collections.abc import Callable, Sequence
from typing import Any

from flint import fmpq

from mdpc.base.diagnostics import Fault
from mdpc.base.numbers.derived import Number
from mdpc.base.numbers.numerals import to_float
from mdpc.base.numbers.parametric import current_value
from mdpc.base.numbers.reals import Real
from mdpc.explore.llvm.kernels import LARGEST_DENOMINATOR
from mdpc.lang.ir.closures import closure
from mdpc.lang.ir.distributions import Distribution
from mdpc.lang.ir.expressions import Expr

Encode = Callable[[Any], int]

# A memo's inputs go in registers from here up, clear of those of any state.
FIRST_INPUT = 1 << 29
_FIRST_CAPACITY, _LONGEST_HASHED = 256, 32
_STEPS_BETWEEN_POLLS = 2_000_000
_INT64 = range(-(2**63), 2**63)


class Handles:
    """Interns values that native code passes around but cannot compute with."""

    def __init__(self) -> None:
        self.values: list[Any] = []
        self._handles: dict[object, int] = {}

    def __call__(self, value: object) -> int:
        # Hashing a flint rational is far slower than hashing its parts.
        key = (fmpq, int(value.p), int(value.q)) if type(value) is fmpq else value
        handle = self._handles.setdefault(key, len(self.values))
        if handle == len(self.values):
            self.values.append(value)
        return handle

    def of_constant(self, value: object) -> int:
        """A long row of a constant is known by its identity, since hashing it would take long."""
        if type(value) is not tuple or len(value) <= _LONGEST_HASHED:
            return self(value)
        if (handle := self._handles.setdefault((id, id(value)), len(self.values))) == len(
            self.values
        ):
            self.values.append(value)
        return handle


class Memo:
    """`header` holds the table's address and its capacity less 1. A row is a mark that it is
    filled, the result, and the key."""

    def __init__(self, expression: Expr, wholes: Sequence[bool], encode: Encode) -> None:
        self.compute, self.wholes, self.encode = closure(expression), wholes, encode
        self.width = 2 + len(wholes)
        self.header = array("q", [0, 0])
        self.clear(_FIRST_CAPACITY)

    def clear(self, capacity: int) -> None:
        self.table = array("q", [0]) * (capacity * self.width)
        self.room = capacity // 2
        self.header[0], self.header[1] = address_of(self.table), capacity - 1


class Memos:
    """The tables of one search. `interruption` holds an exception that a callback could not raise
    through native code. `reward_denominator` is common to the parts of rewards met so far.

    With `merges_tables`, distributions that are equal as floats have one address.
    """

    def __init__(self, with_dormant: bool, merges_tables: bool = False) -> None:
        self.handles = Handles()
        self.met_irrational, self.has_dormant = array("q", [0]), False
        self.interruption: BaseException | None = None
        self.reward_denominator = 1.0
        self.countdown = array("q", [_STEPS_BETWEEN_POLLS])
        self._with_dormant, self._merges_tables = with_dormant, merges_tables
        self._memos: list[Memo] = []
        self._kept: list[array[int]] = []
        self._tables: dict[bytes, int] = {}
        self._callback = ctypes.CFUNCTYPE(*[ctypes.c_int64] * 3)(self._miss)
        self.callback_address = ctypes.cast(self._callback, ctypes.c_void_p).value or 0

    @property
    def is_rational(self) -> bool:
        return not self.met_irrational[0]

    def add(self, memo: Memo) -> int:
        self._memos.append(memo)
        return len(self._memos) - 1

    def keep(self, words: Sequence[int]) -> int:
        """The address of a lasting copy of these words."""
        self._kept.append(array("q", words))
        return address_of(self._kept[-1])

    def encoder(self, whole: bool) -> Encode:
        return _fitting if whole else self.handles

    def include_denominators(self, rewards: Sequence[Number]) -> None:
        self.reward_denominator = _common_denominator(rewards, self.reward_denominator)

    def reward(self, number: Number) -> int:
        self.include_denominators([number])
        return self._float_bits(number)

    def _float_bits(self, number: Number) -> int:
        if type(number) is not fmpq:
            self.met_irrational[0] |= type(current_value(number)) is Real
        return float_bits(number)

    def outcomes(self, whole: bool) -> Encode:
        """A distribution as the address of its size, the common denominator of its probabilities,
        and then each value and its probability."""

        def encode(distribution: Distribution) -> int:
            outcomes = distribution.outcomes + distribution.dormant * self._with_dormant
            self.has_dormant |= bool(distribution.dormant)
            words = [len(outcomes), _bits(_common_denominator([chance for _, chance in outcomes]))]
            for value, chance in outcomes:
                words += self.encoder(whole)(value), self._float_bits(chance)
            if not self._merges_tables:
                return self.keep(words)
            if (key := array("q", words).tobytes()) not in self._tables:
                self._tables[key] = self.keep(words)
            return self._tables[key]

        return encode

    def _miss(self, number: int, row: int) -> int:
        """Fill the row whose key native code has written. 0 reports a fault; 1 says look again.
        The number -1 asks only whether to go on."""
        try:
            self.countdown[0] = _STEPS_BETWEEN_POLLS
            if self.interruption is not None or number < 0:
                return self.interruption is None
            memo = self._memos[number]
            if memo.room == 0:
                # Starting afresh costs a third more misses in all, and needs no rehashing.
                memo.clear(4 * (memo.header[1] + 1))
                return 1
            key, values = memo.table[row + 2 : row + memo.width], self.handles.values
            inputs = [x if whole else values[x] for x, whole in zip(key, memo.wholes, strict=True)]
            memo.table[row + 1] = memo.encode(memo.compute(dict(enumerate(inputs, FIRST_INPUT))))
        except Fault:
            return 0
        except BaseException as error:
            self.interruption = error
            return 0
        memo.table[row] = 1
        memo.room -= 1
        return 1


def address_of(words: "array[int]") -> int:
    return words.buffer_info()[0]


def float_bits(number: Number) -> int:
    return _bits(to_float(number))


def _bits(number: float) -> int:
    bits: int = struct.unpack("q", struct.pack("d", number))[0]
    return bits


def _common_denominator(numbers: Sequence[Number], so_far: float = 1.0) -> float:
    """Infinite if there is none that a float holds exactly."""
    for number in map(current_value, numbers):
        if type(number) is Real or so_far == math.inf:
            return math.inf
        multiple = math.lcm(int(so_far), int(number.denominator))
        so_far = multiple if multiple < LARGEST_DENOMINATOR else math.inf
    return float(so_far)


def _fitting(integer: int) -> int:
    if int(integer) not in _INT64:
        raise Fault("this integer does not fit in 64 bits")
    return int(integer)
