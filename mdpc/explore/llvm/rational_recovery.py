"""Exact numbers from the floats of a native search.

A choice's probabilities are all multiples of 1/D, for a D that the search works out. Where a
float's error is under 1/2D, the nearest such multiple is the true number.
"""

import math
from collections.abc import Callable

import numpy as np
from flint import fmpq

from mdpc.base.numbers.derived import Number
from mdpc.base.numbers.numerals import EPSILON, simplify
from mdpc.explore.llvm.successors import LARGEST_DENOMINATOR
from mdpc.model.dynamics import Dynamics
from mdpc.model.numbers import Numbers, Rounded, objects
from mdpc.native.interning import equal_rows
from mdpc.native.kernels import Array

# Searching for a branch's choice costs as much as listing those of this many.
_FEW = 8


def recovered(replayed: Dynamics, denominators: Array, of_rewards: float) -> Dynamics:
    """The same dynamics, which now replay a state only where floats leave a doubt.

    Choices past the end of `denominators` have none. A reward's is its choice's times `of_rewards`.
    """
    first_branch = replayed.graph.first_branch

    def of_choices(choices: Array) -> Array:
        return np.where(
            choices < len(denominators), denominators.take(choices, mode="clip"), np.inf
        )

    def of_branches(branches: Array) -> Array:
        if _FEW * len(branches) > first_branch[-1]:
            every = of_choices(np.arange(len(first_branch) - 1))
            return np.asarray(np.repeat(every, np.diff(first_branch))[branches])
        return of_choices(
            np.searchsorted(first_branch, branches.astype(first_branch.dtype), "right") - 1
        )

    return replayed._replace(
        probability=_recovered(replayed.probability, of_branches),
        reward=_recovered(replayed.reward, lambda choices: of_choices(choices) * of_rewards),
    )


def _recovered(numbers: Numbers, denominators_at: Callable[[Array], Array]) -> Numbers:
    def exact_at(places: Array) -> Array:
        values, relative, absolute = numbers.rounded
        floats, denominators = values[places], denominators_at(places)
        slack = [] if absolute is None else [absolute[places]]
        leaders, kind = equal_rows(floats, denominators, *slack)
        distinct = Rounded(floats[leaders], relative + EPSILON, *(x[leaders] for x in slack))
        fractions, is_clear = _nearest(distinct, denominators[leaders])
        exact, is_doubtful = fractions[kind], ~is_clear[kind]
        exact[is_doubtful] = numbers.exact_at(places[is_doubtful])
        return np.asarray(exact)

    return Numbers(numbers.size, exact_at, lambda: numbers.rounded, numbers.is_rational)


def _nearest(rounded: Rounded, denominators: Array) -> tuple[Array, Array]:
    """The fractions, with equal ones as one object, and where the floats leave no doubt of them."""
    errors = rounded.errors()
    denominators[errors == 0] = 1
    with np.errstate(all="ignore"):
        is_clear = (denominators < LARGEST_DENOMINATOR) & (errors * denominators < 0.25)
    bottoms = denominators[is_clear]
    tops = np.rint(rounded.values[is_clear] * bottoms)
    pairs = zip(map(int, tops.tolist()), map(int, bottoms.tolist()), strict=True)
    known: dict[tuple[int, int], Number] = {}
    fractions = np.empty(len(is_clear), object)
    fractions[is_clear] = objects(
        known.setdefault(_in_lowest_terms(*pair), simplify(fmpq(*pair))) for pair in pairs
    )
    return fractions, is_clear


def _in_lowest_terms(top: int, bottom: int) -> tuple[int, int]:
    common = math.gcd(top, bottom)
    return top // common, bottom // common
