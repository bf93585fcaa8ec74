"""The exact law of the return, from the Markov chain on pairs of a state and the return so far.

Where that chain is infinite, it is cut off. An answer is then given only if it is the same whatever
the episodes that were cut off go on to collect.
"""

import math
import struct
from bisect import bisect_left, bisect_right
from collections import defaultdict
from collections.abc import Callable, Mapping
from itertools import accumulate
from typing import NamedTuple

import numpy as np
from flint import arb, ctx, fmpq

from mdpc.base import limits, progress
from mdpc.base.numbers.derived import Number
from mdpc.base.numbers.reals import INFINITY, MINUS_INFINITY
from mdpc.model.dynamics import Dynamics
from mdpc.model.graph import INDEX, Graph, offsets, row_of_entries
from mdpc.model.numbers import Numbers, objects
from mdpc.model.outcomes import NO_NOISE, Noise, Outcome
from mdpc.solvers.graph.structure import Structure
from mdpc.solvers.occupancy.flow import expected_visits
from mdpc.solvers.risk.moments import RewardProcess
from mdpc.solvers.vectors import Bounds, Exact, Vector

# The share of the limit on outcomes for a chain with cycles, which is most likely infinite.
_SHARE_WITH_CYCLES = 1 / 40
_MOST_TERMS, _PRECISION = 3_000, 384
_BITS_OF_INFINITY = 0x7FF << 52
_LARGEST_QUANTILE = 1e300


class _Node(NamedTuple):
    """`state` is None once the return is known. `step` is 0 where time makes no difference."""

    state: int | None
    step: int
    total: Number
    noise: Noise


class AtomicLaw:
    """Finitely many values. One may be the mean of all that lies between the ends `unknown`."""

    def __init__(
        self, masses: Mapping[Number, Number], unknown: tuple[Number, Number] | None = None
    ) -> None:
        self.values, self.unknown = sorted(masses), unknown
        self.masses = [masses[value] for value in self.values]
        self._below = [0, *accumulate(self.masses)]

    def __neg__(self) -> "AtomicLaw":
        masses = {-value: mass for value, mass in zip(self.values, self.masses, strict=True)}
        return AtomicLaw(masses, self.unknown and (-self.unknown[1], -self.unknown[0]))

    def cdf(self, x: Number) -> Vector | None:
        if self.unknown and x == self.unknown[0]:
            return None
        return self._if_known_at(x, self._below[bisect_right(self.values, x)])

    def quantile(self, share: Number) -> Vector | None:
        value = self.values[bisect_left(self._below, share) - 1]
        return self._if_known_at(value, value)

    def cvar(self, share: Number) -> Vector | None:
        last = bisect_left(self._below, share) - 1
        total = sum(x * mass for x, mass in zip(self.values[:last], self.masses, strict=False))
        total += self.values[last] * (share - self._below[last])
        return self._if_known_at(self.values[last], total / fmpq(share))

    def _if_known_at(self, x: Number, answer: Number) -> Vector | None:
        is_unknown = self.unknown and self.unknown[0] < x < self.unknown[1]
        return None if is_unknown else Exact(objects([answer]))


class NoisyLaw:
    """A finite mixture of values plus normal and uniform noise, in closed form.

    With Z normal of variance v, let I(n, z) = E[max(z - Z, 0)ⁿ] / n!, so that I(0, ·) is its
    distribution function and each I is the integral of the one before. Adding uniform noise takes a
    divided difference of the next I. `terms` maps each (shift, v, n) to its coefficient.
    """

    def __init__(self, masses: Mapping[tuple[Number, Noise], Number]) -> None:
        self._masses = masses
        self.terms: dict[tuple[Number, Number, int], Number] = defaultdict(int)
        for (value, (variance, widths)), mass in masses.items():
            shifts = {value: mass}
            for width in map(fmpq, widths):
                earlier, shifts = shifts, defaultdict(int)
                for shift, weight in earlier.items():
                    shifts[shift - width / 2] += weight / width
                    shifts[shift + width / 2] -= weight / width
                if len(shifts) > _MOST_TERMS:
                    break
            for shift, weight in shifts.items():
                self.terms[shift, variance, len(widths)] += weight
            if len(self.terms) > _MOST_TERMS:
                break

    def __neg__(self) -> "NoisyLaw":
        return NoisyLaw({(-value, noise): mass for (value, noise), mass in self._masses.items()})

    def cdf(self, x: Number) -> Vector:
        with ctx.workprec(_PRECISION):
            chance = self._integral(0, x)
            return _enclosing(chance, 0, 1) if isinstance(chance, arb) else Exact(objects([chance]))

    def quantile(self, share: Number) -> Vector:
        if share == 1:
            ends = [
                INFINITY if noise.variance else value + sum(noise.widths) / fmpq(2)
                for value, noise in self._masses
            ]
            return Exact(objects([max(ends)]))
        return Bounds.between(*np.array([self._bracket(share)]).T)

    def cvar(self, share: Number) -> Vector:
        """The largest x - E[max(x - X, 0)] / share, which the quantile attains (Rockafellar and
        Uryasev, 2000). The slope of that function is at most 1 / share."""
        lower, upper = (fmpq(*end.as_integer_ratio()) for end in self._bracket(share))
        with ctx.workprec(_PRECISION):
            attained = arb(upper) - self._integral(1, upper) / fmpq(share)
            return _enclosing(attained.union(attained + (upper - lower) / share))

    def _bracket(self, share: Number) -> tuple[float, float]:
        def excess(x: float) -> Number | arb:
            if abs(x) > _LARGEST_QUANTILE:
                return x
            return self._integral(0, fmpq(*x.as_integer_ratio())) - share

        with ctx.workprec(_PRECISION):
            lower, upper = threshold(lambda x: bool(excess(x) >= 0))
            if not excess(lower) < 0:
                lower = threshold(lambda x: not excess(x) < 0)[0]
        return lower, upper

    def _integral(self, times: int, x: Number) -> Number | arb:
        """The distribution function at x, integrated so many times."""
        total: Number | arb = 0
        for (shift, variance, count), weight in self.terms.items():
            z, order = fmpq(x - shift), count + times
            if variance:
                doubled = arb(2 * variance)
                earlier = (-z * z / doubled).exp() / (doubled * arb.pi()).sqrt()
                part = (-z / doubled.sqrt()).erfc() / 2
                for n in range(1, order + 1):
                    earlier, part = part, (z * part + variance * earlier) / n
                total += part * weight
            elif z >= 0:
                total += weight * z**order / math.factorial(order)
        return total


def _enclosing(ball: arb, least: float = -math.inf, most: float = math.inf) -> Bounds:
    lower, upper = np.nextafter([float(ball.lower()), float(ball.upper())], [-np.inf, np.inf])
    return Bounds(*np.clip([[float(ball)], [lower], [upper]], least, most))


def threshold(holds: Callable[[float], bool]) -> tuple[float, float]:
    """Adjacent floats, of which only the second meets a condition, by bisection on their bits.
    The condition is taken to fail at minus infinity, and to hold at infinity."""

    def value(bits: int) -> float:
        return math.copysign(struct.unpack("d", struct.pack("q", abs(bits)))[0], bits)

    low, high = -_BITS_OF_INFINITY, _BITS_OF_INFINITY
    while high - low > 1:
        middle = (low + high) // 2
        low, high = (low, middle) if holds(value(middle)) else (middle, high)
    return value(low), value(high)


def enumerate_law(process: RewardProcess) -> AtomicLaw | NoisyLaw | None:
    """The law in rewards, for a process that is solved exactly. None if it is too large."""
    nodes, chain = _product_chain(process)
    inflow = Numbers.of([1]).followed_by(Numbers.repeated(0, len(nodes) - 1))
    request = process.request._replace(operations=limits.EXACT_DEFAULT_OPERATIONS)
    visits = expected_visits(chain, inflow, 1, request)
    masses: dict[tuple[Number, Noise], Number] = defaultdict(int)
    cut_off = []
    for number in np.flatnonzero(chain.graph.is_terminal()).tolist():
        node, mass = nodes[number], visits.number(number)
        if node.state is None:
            masses[node.total, node.noise] += mass
        else:
            cut_off.append((node, mass))
    if cut_off and process.horizon is not None:
        return None
    rewards = _all_rewards(process) if cut_off else []
    if rewards is None:
        return None
    if any(noise != NO_NOISE for _, noise in masses):
        law = NoisyLaw(masses)
        return law if len(law.terms) <= _MOST_TERMS else None
    atoms = defaultdict(int, {value: mass for (value, _), mass in masses.items()})
    if not cut_off:
        return AtomicLaw(atoms)
    discount, mean = process.discount, process.moments_at(0).mean
    rest = sum(mass for _, mass in cut_off)
    total = sum(
        mass * (x.total + discount**x.step * mean.number(x.state or 0)) for x, mass in cut_off
    )
    atoms[total / fmpq(rest)] += rest

    def end(pick: Callable[[list[Number]], Number], infinity: Number) -> Number:
        extreme = pick([0, *rewards])
        if extreme and discount == 1:
            return infinity
        future = extreme and extreme / fmpq(1 - discount)
        return pick([node.total + discount**node.step * future for node, _ in cut_off])

    return AtomicLaw(atoms, (end(min, MINUS_INFINITY), end(max, INFINITY)))


def _all_rewards(process: RewardProcess) -> list[Number] | None:
    """None if some are noisy."""
    outcomes = [x for at in process.policies[0].choices.tolist() for x in process.outcomes_of(at)]
    return None if any(x.noise != NO_NOISE for x in outcomes) else [x.reward for x in outcomes]


def _product_chain(process: RewardProcess) -> tuple[list[_Node], Dynamics]:
    """Breadth first, from a node before the start. A node that was not expanded is terminal."""
    discount, end, room = (
        process.discount,
        process.model.state_count,
        limits.EXACTLY_LISTED_OUTCOMES,
    )
    if process.horizon is None:
        structure = Structure(process.model.dynamics.under(process.policies[0]).graph)
        if len(structure.topological_order.sccs) or _has_self_loop(structure.graph):
            room = int(room * _SHARE_WITH_CYCLES)
    pace = int(process.horizon is not None or discount != 1)

    def arriving(state: int, step: int, total: Number, noise: Noise) -> _Node:
        mean, variance = process.moments_at(step)
        if state == end or (step and discount == 0):
            return _Node(None, 0, total, noise)
        if variance.number(state) == 0:
            return _Node(None, 0, total + discount**step * mean.number(state), noise)
        return _Node(state, step, total, noise)

    starts = process.start.graph.successor.tolist()
    nodes, numbers = [_Node(None, -1, 0, NO_NOISE)], dict[_Node, int]()
    chances, successors, counts = list(process.start.probability.exact), [], [len(starts)]

    def enter(node: _Node) -> None:
        successors.append(numbers.setdefault(node, len(nodes)))
        if successors[-1] == len(nodes):
            nodes.append(node)

    for state in starts:
        enter(arriving(state, 0, 0, NO_NOISE))
    rows: dict[tuple[int, int], list[Outcome]] = {}
    while len(counts) < len(nodes):
        state, step, total, noise = nodes[len(counts)]
        outcomes: list[Outcome] = []
        if state is not None and len(successors) < room:
            key = state, step if process.horizon else 0
            outcomes = rows[key] = rows.get(key) or process.outcomes(process.policy_at(step), state)
        scale = discount**step
        for x in outcomes:
            added = noise if x.noise == NO_NOISE else _plus(noise, x.noise, scale)
            enter(arriving(x.successor, step + pace, total + scale * x.reward, added))
            chances.append(x.probability)
        counts.append(len(outcomes))
        progress.report("listing returns")
    lengths = np.array(counts)
    graph = Graph(offsets(lengths > 0), offsets(lengths[lengths > 0]), np.array(successors, INDEX))
    return nodes, Dynamics(graph, Numbers.of(chances), Numbers.repeated(0, graph.choice_count))


def _has_self_loop(graph: Graph) -> bool:
    sources = row_of_entries(graph.first_branch[graph.first_choice])
    return bool((sources == graph.successor).any())


def _plus(noise: Noise, more: Noise, scale: Number) -> Noise:
    widths = [*noise.widths, *(width * scale for width in more.widths if width * scale)]
    return Noise(noise.variance + scale**2 * more.variance, tuple(sorted(widths)))
