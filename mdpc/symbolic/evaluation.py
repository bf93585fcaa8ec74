"""The value of one policy, as formulas."""

import math
from functools import cache
from itertools import accumulate, repeat
from typing import Any

import numpy as np
from flint import fmpz_mod_poly_ctx, fmpz_poly
from flint.utils.flint_exceptions import DomainError

from mdpc.base import deadline
from mdpc.base.numbers.rational_functions import Formula
from mdpc.model.graph import Graph, reduce_rows
from mdpc.model.numbers import objects
from mdpc.native.kernels import Array
from mdpc.solvers.bellman_operator import Terms
from mdpc.solvers.exact.policy_iteration import policy_values
from mdpc.solvers.exact.state_elimination import Budget
from mdpc.solvers.graph.structure import Structure

# The exponents of some Mersenne primes.
_PRIME_BITS = (127, 521, 1279, 2281, 4423, 9689)
# Elimination is quicker where all loops are small, by themselves or beside the whole model.
_SMALLEST_LOOP, _SMALLEST_SHARE = 8, 1 / 40


def formula_values(terms: Terms, policy: Array) -> Array:
    """For one choice per state, -1 if terminal. Without a discount, the policy must end."""
    chain = terms.following(policy)
    values = _by_recurrence(chain) if _suits_recurrence(chain) else None
    values = policy_values(terms, policy, Budget()) if values is None else values
    assert values is not None, "a policy that ends or is discounted has a value"
    return values


def _suits_recurrence(chain: Terms) -> bool:
    discount = chain.discount
    if not (isinstance(discount, Formula) and isinstance(discount.numerator, fmpz_poly)):
        return False
    largest = np.bincount(Structure(chain.graph).components().number).max()
    return (
        discount == Formula.lone_variable()
        and largest >= max(_SMALLEST_LOOP, _SMALLEST_SHARE * chain.graph.state_count)
        and not any(isinstance(x, Formula) for x in (*chain.probability, *chain.reward))
    )


def _by_recurrence(chain: Terms) -> Array | None:
    """V = Σ γ^k P^k r where only γ varies; None if no recurrence is found.

    If d_0 P^m r + d_1 P^(m-1) r + … + d_m r = 0, then the series times d_0 + d_1 γ + … + d_m γ^m
    is a polynomial. The d are guessed modulo a prime, from one weighted sum of the entries
    (Wiedemann's method), and computing that polynomial proves them.
    """
    acts = ~chain.graph.is_terminal()
    (probability, step), (reward, unit) = _whole(chain.probability), _whole(chain.reward)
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
            # The whole matrix is `step` times P, so the polynomials are in γ / step.
            scales = objects(step**k for k in range(len(rows), -1, -1))
            bottom = fmpz_poly((objects(recurrence) * scales * unit).tolist())
            tops = np.array(rows, object).reshape(-1, len(acts)).T * scales[:-1]
            return _in_lowest_terms(list(map(fmpz_poly, tops.tolist())), bottom, chain.graph)
    return None


def _in_lowest_terms(tops: list[Any], bottom: Any, graph: Graph) -> Array:
    """The states of one loop tend to cancel the same factor, which is slow to find."""
    cancelled: dict[int, tuple[Any, Any]] = {}
    values = []
    for top, loop in zip(tops, Structure(graph).components().number.tolist(), strict=True):
        if loop not in cancelled:
            common = top.gcd(bottom)
            cancelled[loop] = common, bottom / common
        common, rest = cancelled[loop]
        try:
            values.append(Formula(top / common, rest))
        except DomainError:
            values.append(Formula(top, bottom))
    return objects(values)


def _whole(rationals: Array) -> tuple[Array, int]:
    """Their numerators over a common denominator."""
    common = math.lcm(*(int(x.denominator) for x in rationals))
    return objects(int(x * common) for x in rationals), common


def _recurrence(sequence: list[int], bits: int) -> list[int] | None:
    """The shortest one, from d_0 = 1 on, unless the prime is plainly too small for it."""
    deadline.check()
    prime = 2**bits - 1
    residues = _ring(prime).minpoly([x % prime for x in sequence]).coeffs()
    signed = [(int(x) + prime // 2) % prime - prime // 2 for x in reversed(residues)]
    return signed if max(map(abs, signed)) < prime >> 16 else None


@cache
def _ring(prime: int) -> Any:
    return fmpz_mod_poly_ctx(prime)
