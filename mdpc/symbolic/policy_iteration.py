"""Policy evaluation and policy iteration over the field of rational functions."""

import math
from collections.abc import Sequence
from functools import cache, cached_property
from itertools import accumulate, repeat
from typing import Any, NamedTuple

import numpy as np
from flint import fmpq, fmpz_mod_poly_ctx, fmpz_poly
from flint.utils.flint_exceptions import DomainError

from mdpc.base import deadline
from mdpc.base.numbers.derived import Number
from mdpc.base.numbers.rational_functions import Formula
from mdpc.base.numbers.reals import INFINITY, MINUS_INFINITY, Infinite
from mdpc.model.dynamics import Dynamics
from mdpc.model.graph import Graph, first_marked, reduce_rows
from mdpc.model.numbers import objects
from mdpc.native.kernels import Array
from mdpc.solvers.bellman_operator import BellmanOperator
from mdpc.solvers.exact.policy_iteration import iterate_policy, policy_values
from mdpc.solvers.exact.state_elimination import Budget
from mdpc.solvers.graph.structure import Structure
from mdpc.symbolic.sign_oracle import SignOracle, untraced, untraced_array, value_at
from mdpc.symbolic.univariate import UnivariateOracle

# The exponents of some Mersenne primes.
_PRIME_BITS = (127, 521, 1279, 2281, 4423, 9689)
# Elimination is quicker where all SCCs are small, by themselves or beside the whole model.
_SMALLEST_SCC, _SMALLEST_SHARE = 8, 1 / 40


def terms_of(dynamics: Dynamics, discount: Number) -> BellmanOperator:
    probability, reward = (
        untraced_array(dynamics.probability.exact),
        untraced_array(dynamics.reward.exact),
    )
    return BellmanOperator(dynamics.graph, probability, reward, untraced(discount))


def terms_at(terms: BellmanOperator, point: Sequence[Number]) -> BellmanOperator:
    probability, reward = (objects(value_at(x, point) for x in part) for part in terms[1:3])
    return BellmanOperator(terms.graph, probability, reward, value_at(terms.discount, point))


class ScaledBackup(NamedTuple):
    """One Bellman backup, with V and Q multiplied by their common denominator to avoid gcds.

    `values` has shape (states,) and `action_values` has shape (choices,).
    """

    terms: BellmanOperator
    values: Array
    action_values: Array
    denominator: Number

    @classmethod
    def of(cls, terms: BellmanOperator, values: Array) -> "ScaledBackup":
        plus, minus = (np.array([x is end for x in values]) for end in (INFINITY, MINUS_INFINITY))
        common: Any = None
        bottoms: list[Any] = []
        for bottom in (x.denominator for x in values if isinstance(x, Formula)):
            if bottom not in bottoms:
                deadline.check()
                common = bottom if common is None else common * (bottom / bottom.gcd(common))
                bottoms.append(bottom)
        multiples = [common / bottom for bottom in bottoms]
        denominator = fmpq(1) if common is None else Formula.whole(common)

        def scale(x: Number) -> Number:
            if isinstance(x, Formula):
                return Formula.whole(x.numerator * multiples[bottoms.index(x.denominator)])
            return 0 if isinstance(x, Infinite) else x * denominator

        scaled = objects(map(scale, values))
        q = terms._replace(reward=objects(x * denominator for x in terms.reward)).backup(scaled)
        for marked, end in ((plus, INFINITY), (minus, MINUS_INFINITY)):
            scaled[marked], q[terms.graph.leads_to(marked)] = end, end
        return cls(terms, scaled, q, denominator)

    def action_value(self, choice: int) -> Number:
        scaled = self.action_values[choice]
        return scaled if isinstance(scaled, Infinite) else scaled / self.denominator

    def advantages(self) -> Array:
        """Q - V, times the denominator. Equal infinities differ by 0, and others by infinity."""
        return objects(map(subtract, self.action_values, self.values[self.terms.graph.owners()]))


def subtract(function: Number, other: Number) -> Number:
    """Subtraction in which equal infinities differ by 0."""
    if isinstance(function, Infinite):
        return 0 if function is other else function
    return -other if isinstance(other, Infinite) else function - other


def formula_values(terms: BellmanOperator, policy: Array) -> Array:
    """The values of a policy, which has one choice per state and -1 if terminal.

    They are exact, by state elimination or by a linear recurrence. Without a discount, the policy
    must be proper: it must end with probability 1.
    """
    chain = terms.following(policy)
    values = _by_recurrence(chain) if _suits_recurrence(chain) else None
    values = policy_values(terms, policy, Budget()) if values is None else values
    assert values is not None, "a policy that ends or is discounted has a value"
    return values


def _suits_recurrence(chain: BellmanOperator) -> bool:
    discount = chain.discount
    if not (isinstance(discount, Formula) and isinstance(discount.numerator, fmpz_poly)):
        return False
    largest = np.bincount(Structure(chain.graph).components().number).max()
    return (
        discount == Formula.lone_variable()
        and largest >= max(_SMALLEST_SCC, _SMALLEST_SHARE * chain.graph.state_count)
        and not any(isinstance(x, Formula) for x in (*chain.probability, *chain.reward))
    )


def _by_recurrence(chain: BellmanOperator) -> Array | None:
    """V = Σ γ^k P^k r where only γ varies; None if no recurrence is found.

    If d_0 P^m r + d_1 P^(m-1) r + … + d_m r = 0, then the series times d_0 + d_1 γ + … + d_m γ^m
    is a polynomial. The d are guessed modulo a prime, from one weighted sum of the entries
    (Wiedemann's method), and computing that polynomial proves them.
    """
    acts = ~chain.graph.is_terminal()
    (probability, step), (reward, unit) = (
        _common_denominator(chain.probability),
        _common_denominator(chain.reward),
    )
    _, first_branch, successor = chain.graph
    first = np.zeros(len(acts), object)
    first[acts] = reward

    def moved(vector: Array) -> Array:
        deadline.check()
        result = np.zeros(len(acts), object)
        following = probability * np.append(vector, 0)[successor]
        result[acts] = reduce_rows(np.add, following, first_branch, 0)
        return result

    weights = np.random.default_rng(0).integers(1, 2**30, len(acts)).astype(object)
    powers = accumulate(repeat(None, 2 * len(reward)), lambda v, _: moved(v), initial=first)
    sums = [weights @ vector for vector in powers]
    for bits in _PRIME_BITS:
        if (recurrence := _recurrence(sums, bits)) is None:
            continue
        rows = [first]
        for coefficient in recurrence[1:]:
            rows.append(moved(rows[-1]) + first * coefficient)
        if not rows.pop().any():
            # The integer matrix is `step` times P, so the polynomials are in γ / step.
            scales = objects(step**k for k in range(len(rows), -1, -1))
            bottom = fmpz_poly((objects(recurrence) * scales * unit).tolist())
            tops = np.array(rows, object).reshape(-1, len(acts)).T * scales[:-1]
            return _in_lowest_terms(list(map(fmpz_poly, tops.tolist())), bottom, chain.graph)
    return None


def _in_lowest_terms(tops: list[fmpz_poly], bottom: fmpz_poly, graph: Graph) -> Array:
    """The states of one SCC tend to cancel the same factor, so its gcd is found once for each."""
    cancelled: dict[int, tuple[fmpz_poly, fmpz_poly]] = {}
    values = []
    for top, scc in zip(tops, Structure(graph).components().number.tolist(), strict=True):
        if scc not in cancelled:
            common = top.gcd(bottom)
            cancelled[scc] = common, bottom / common
        common, rest = cancelled[scc]
        try:
            values.append(Formula(top / common, rest))
        except DomainError:
            values.append(Formula(top, bottom))
    return objects(values)


def _common_denominator(rationals: Array) -> tuple[Array, int]:
    """Their numerators over a common denominator."""
    common = math.lcm(*(int(x.denominator) for x in rationals))
    return objects(int(x * common) for x in rationals), common


def _recurrence(sequence: list[int], bits: int) -> list[int] | None:
    """The shortest linear recurrence of a sequence, with d_0 = 1, found modulo 2^bits - 1. None if
    that prime is plainly too small for the coefficients."""
    deadline.check()
    prime = 2**bits - 1
    residues = _ring(prime).minpoly([x % prime for x in sequence]).coeffs()
    signed = [(int(x) + prime // 2) % prime - prime // 2 for x in reversed(residues)]
    return signed if max(map(abs, signed)) < prime >> 16 else None


@cache
def _ring(prime: int) -> fmpz_mod_poly_ctx:
    return fmpz_mod_poly_ctx(prime)


class ParametricOptimum(NamedTuple):
    values: Array
    is_best: Array
    policy: Array


class _Evaluation:
    def __init__(self, terms: BellmanOperator, policy: Array) -> None:
        self._terms, self.policy, self.values = terms, policy, formula_values(terms, policy)

    @cached_property
    def backup(self) -> ScaledBackup:
        return ScaledBackup.of(self._terms, self.values)

    @cached_property
    def advantages(self) -> Array:
        return self.backup.advantages()


class DeadlineBudget(Budget):
    def spend(self, operations: float, typical: Number) -> None:
        deadline.check()


class ParametricPolicyIteration:
    """Policy iteration that proves a policy optimal on a whole cell.

    Exact policy iteration at a rational sample point guesses the policy, which is then evaluated as
    rational functions and improved until no advantage is positive. Only those last advantages are
    recorded: while they keep their signs, the same policies are optimal.

    With `has_improper`, some policies never end, and those are worth less than any that does.
    """

    def __init__(self, terms: BellmanOperator, oracle: SignOracle, has_improper: bool) -> None:
        self._terms, self._oracle, self._has_improper = terms, oracle, has_improper
        self._structure = Structure(terms.graph)
        self._found: list[tuple[Number, _Evaluation]] = []

    def optimum(self) -> ParametricOptimum:
        graph, structure, oracle = self._terms.graph, self._structure, self._oracle
        everything = structure.every_choice()
        if (np.diff(graph.first_choice) <= 1).all():
            policy = structure.first(everything)
            return ParametricOptimum(formula_values(self._terms, policy), everything, policy)
        known = self._warm_start()
        policy = self._guess(known.policy if known else structure.first(everything))
        tried = set()
        while True:
            assert policy.tobytes() not in tried, "each policy is better than the last"
            tried.add(policy.tobytes())
            if known is None or (known.policy != policy).any():
                known = _Evaluation(self._terms, policy)
            scale = oracle.peek_sign(known.backup.denominator)
            signs = np.array([oracle.peek_sign(x) * scale for x in known.advantages])
            if (signs <= 0).all():
                break
            better = first_marked(signs > 0, graph.first_choice)
            policy = np.where(better >= 0, better, policy)
        oracle.record_quotients(known.advantages, known.backup.denominator)
        if isinstance(oracle, UnivariateOracle):
            self._found.append((oracle.sample_point, known))
        policy = self._made_proper(structure.first(is_best := signs == 0), is_best)
        return ParametricOptimum(known.values, is_best, policy)

    def _warm_start(self) -> _Evaluation | None:
        """The optimal policy of the nearest cell to the left. At a breakpoint it is still so."""
        if not self._found:
            return None
        assert isinstance(self._oracle, UnivariateOracle)
        to_left = [pair for pair in self._found if pair[0] <= self._oracle.sample_point]
        return max(to_left or self._found[-1:], key=lambda pair: pair[0])[1]

    def _guess(self, policy: Array) -> Array:
        everything = self._structure.every_choice()
        policy = self._made_proper(policy, everything)
        if (sample := self._oracle.sample) is None:
            return policy
        guess = iterate_policy(terms_at(self._terms, sample), policy, DeadlineBudget()).policy
        return self._made_proper(guess, everything)

    def _made_proper(self, policy: Array, allowed: Array) -> Array:
        if not self._has_improper:
            return policy
        return self._structure.ending_policy(policy, allowed, self._terms.graph.is_terminal())


def best_choices(backup: ScaledBackup, oracle: SignOracle) -> Array:
    """Marks the choices whose Q equals V, and records the advantages."""
    advantages = backup.advantages()
    oracle.record_quotients(advantages, backup.denominator)
    return np.array([oracle.peek_sign(x) == 0 for x in advantages], bool)
