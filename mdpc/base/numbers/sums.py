"""Exact sums of many numbers. Adding fractions one by one reduces each partial sum, and that costs
far more than the additions."""

from collections.abc import Iterable
from itertools import islice

from flint import fmpq, fmpz

from mdpc.base import limits
from mdpc.base.diagnostics import OverLimit
from mdpc.base.numbers.derived import Number

_BATCH = 128
_LONG_BITS = 2000


def add_up(terms: Iterable[Number]) -> Number:
    """Batches are added in a balanced tree, so that a long sum meets few short terms."""
    rest, count = iter(terms), 0
    sums: list[Number] = []
    while batch := list(islice(rest, _BATCH)):
        total, count = add_few(batch), count + 1
        while len(sums) >= count.bit_count():
            total = sums.pop() + total
        if type(total) is fmpq and total.height_bits() > limits.NUMBER_BITS:
            message = f"this sum has more than {limits.NUMBER_BITS:,} bits"
            raise OverLimit(message, limit="NUMBER_BITS")
        sums.append(total)
    return add_few(sums[::-1]) if sums else 0


def add_few(terms: list[Number]) -> Number:
    if len(terms) == 1:
        return terms[0]
    is_long = type(terms[-1]) is fmpq and terms[-1].height_bits() > _LONG_BITS
    if not (is_long and all(type(term) in (int, fmpq) for term in terms)):
        return sum(terms[1:], terms[0])
    top, bottom = fmpz(0), fmpz(1)
    for term in terms:
        common = bottom.lcm(term.denominator)
        top = top * (common // bottom) + term.numerator * (common // term.denominator)
        bottom = common
    return fmpq(top, bottom)


def include(terms: list[Number], term: Number) -> None:
    """Add to a sum that is kept as a few terms."""
    terms.append(term)
    if len(terms) == _BATCH:
        terms[:] = [add_few(terms)]
