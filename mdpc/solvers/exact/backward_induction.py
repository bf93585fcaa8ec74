"""Exact backward induction. Over a common denominator it runs in integers, and needs no gcd."""

import math
from collections.abc import Iterable
from typing import NamedTuple

import numpy as np
from flint import fmpq

from mdpc.base import limits, progress
from mdpc.base.diagnostics import Diagnostic, LimitError
from mdpc.base.numbers.derived import Number
from mdpc.model.graph import reduce_rows
from mdpc.model.numbers import objects
from mdpc.native.interning import as_words, equal_rows
from mdpc.native.kernels import Array
from mdpc.solvers.bellman_operator import BellmanOperator
from mdpc.solvers.exact.bisimulation import SignatureClasses

# A longer common denominator would make numbers grow faster than fractions do.
_MOST_BITS = 128
_FEWEST_STEPS_SEEN = 1024
# A step costs as much as this many branches, even in the smallest model.
_BRANCHES_PER_STEP = 200
# A denominator this short may be that of the rewards, and is no sign of growth.
_BITS_OF_REWARDS = 512


class _Repeating(NamedTuple):
    """The vector `numbers[place]`, in which each distinct number is stored once."""

    numbers: Array
    place: Array

    @classmethod
    def of(cls, numbers: Array) -> "_Repeating":
        leaders, place = equal_rows(numbers)
        return cls(numbers[leaders], place)

    def times(self, factor: Number) -> "_Repeating":
        return self._replace(numbers=self.numbers * factor)

    def over(self, denominator: int) -> Array:
        """The numerators."""
        return np.asarray(_shared(objects(map(int, self.numbers * denominator)))[self.place])


def induct(terms: BellmanOperator, values: Array, steps: int) -> Array:
    """Apply the Bellman operator so many times."""
    if steps > 2:
        weights = _Repeating.of(terms.probability).times(terms.discount)
        rewards, last = _Repeating.of(terms.reward), _Repeating.of(values)
        growth = _common_denominator(weights.numbers)
        if growth and (scale := _common_denominator(np.append(rewards.numbers, last.numbers))):
            whole = BellmanOperator(terms.graph, weights.over(growth), rewards.over(scale), 1)
            return _in_integers(whole, last.over(scale), steps, growth, scale)
    for step in range(steps):
        values, later = terms.best(terms.backup(values)), values
        if (values == later).all():
            break
        if step.bit_count() == 1:
            _check_outlook(terms, values, step, steps)
        progress.report("solving exactly", step / steps)
    return values


def _in_integers(
    whole: BellmanOperator, numerators: Array, steps: int, growth: int, scale: int
) -> Array:
    """Rewards and values come over `scale`, and probabilities over `growth`. The values'
    denominator gains that factor at every step."""
    signatures, factor = SignatureClasses(whole), 1
    for step in range(steps):
        later, factor = numerators, factor * growth
        if (merged := signatures.given(later)) is None:
            numerators = _step(whole, later, factor)
        else:
            numerators = _shared(_step(merged.terms, later, factor))[merged.place]
        if step.bit_count() == 1:
            if (numerators == later * growth).all():
                break
            _check_outlook(whole, (fmpq(x, scale * factor) for x in numerators), step, steps)
        progress.report("solving exactly", step / steps)
    distinct, place = _Repeating.of(numerators)
    return np.asarray(objects(fmpq(numerator, scale * factor) for numerator in distinct)[place])


def _step(whole: BellmanOperator, numerators: Array, factor: int) -> Array:
    parts = np.append(numerators, 0)[whole.graph.successor] * whole.probability
    q, paid = (
        reduce_rows(np.add, parts, whole.graph.first_branch, 0),
        as_words(whole.reward) != id(0),
    )
    q[paid] += whole.reward[paid] * factor
    return whole.best(q)


def _shared(integers: Array) -> Array:
    """Equal ones become one object."""
    known: dict[int, int] = {}
    return objects(map(known.setdefault, integers, integers))


def _check_outlook(terms: BellmanOperator, values: Iterable[Number], done: int, steps: int) -> None:
    """Raise LimitError early if the whole horizon would pass a limit. Values that still change
    after as many steps as there are states seldom converge, and their length then grows linearly.
    """
    graph = terms.graph
    if done < max(_FEWEST_STEPS_SEEN, graph.state_count):
        return
    advice = "solve it numerically instead, with --numeric"
    if steps * (len(graph.successor) + _BRANCHES_PER_STEP) > limits.EXACT_BACKUPS:
        message = "the horizon is too long to go through in fractions"
        raise LimitError(Diagnostic(message, notes=(advice,)), limit="EXACT_BACKUPS")
    lengths = (fmpq(x).q.bit_length() for x in values if isinstance(x, int | fmpq))
    if max(lengths, default=0) > max(_BITS_OF_REWARDS, limits.NUMBER_BITS * done // steps):
        message = f"over this horizon, fractions would grow past {limits.NUMBER_BITS:,} bits"
        raise LimitError(Diagnostic(message, notes=(advice,)), limit="NUMBER_BITS")


def _common_denominator(numbers: Array) -> int | None:
    common = 1
    for denominator in {int(number.denominator) for number in numbers}:
        common = math.lcm(common, denominator)
        if common.bit_length() > _MOST_BITS:
            return None
    return common
