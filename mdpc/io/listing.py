"""A model as an explicit list of outcomes, and the numbers and names with which files spell it."""

import math
import re
import unicodedata
from collections.abc import Collection, Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np
from flint import fmpq, fmpz

from mdpc.base import limits
from mdpc.base.diagnostics import Diagnostic, SpecError
from mdpc.base.numbers.derived import Derived, Number
from mdpc.base.numbers.numerals import SMALLEST_FLOAT, exact_text, from_python, simplify, to_float
from mdpc.base.numbers.parametric import current_value
from mdpc.io.floats import simplest_fraction
from mdpc.model.dynamics import Dynamics
from mdpc.model.graph import INDEX, Graph, first_marked, reduce_rows, row_of_entries
from mdpc.model.model import Model
from mdpc.model.numbers import Numbers, objects
from mdpc.model.objectives import Objective
from mdpc.model.outcomes import NO_NOISE, ListedLaw, Noise, Outcomes
from mdpc.model.states import StateSpace
from mdpc.native.interning import equal_rows
from mdpc.native.kernels import Array

ROUNDED = (
    "numbers are rounded to about 16 digits, since they are irrational, very long or very many"
)
MEAN_REWARDS = "each action pays its mean reward, since the law of its rewards is too large to list"
_LARGEST_SHORT_DENOMINATOR = 10**6
_MOST_LISTED_BITS = 30_000_000
_MOST_DECIMALS = 400


class OutcomeList(NamedTuple):
    """Choice `c` has the outcomes `first[c]:first[c + 1]`, whose numbers are rational.

    An outcome's reward has the noise `noises[noise[i]]`. `losses` says how the list differs from
    the model, for notes to the user.
    """

    first: Array
    probability: Array
    successor: Array
    reward: Array
    ended: Array
    noises: Sequence[Noise]
    noise: Array
    losses: list[str]


def can_list_exactly(model: Model) -> bool:
    if not (model.is_rational and _is_short(model.dynamics.probability)):
        return False
    table = model.law.table
    return table is not None and len(table.successor) <= limits.EXACTLY_LISTED_OUTCOMES


def list_outcomes(model: Model) -> OutcomeList:
    """Lists the outcomes exactly if they are few and rational, and otherwise from their floats."""
    if can_list_exactly(model):
        exact = model.law.exact_table()
        if not any(issubclass(kind, Derived) for kind in set(map(type, exact.reward))):
            used, first_use = np.unique(exact.noise, return_index=True)
            used, places = used[np.argsort(first_use)], np.zeros(len(exact.noises), INDEX)
            noises, places[used] = factorize(_rational_noise(exact.noises[at]) for at in used)
            return OutcomeList(*exact[:5], noises, places[exact.noise], [])
    table, losses = float_outcomes(model)
    probability = as_distributions(table.first, table.probability)
    columns = probability, table.successor, as_rationals(table.reward), table.ended
    return OutcomeList(table.first, *columns, *noises_of(table), [ROUNDED, *losses])


def float_outcomes(model: Model) -> tuple[Outcomes, list[str]]:
    """The outcomes in floats, with mean rewards if they are too many, and what that loses."""
    if (table := model.law.table) is not None:
        return table, []
    return ListedLaw.from_dynamics(model.states, model.dynamics).table, [MEAN_REWARDS]


def noises_of(table: Outcomes) -> tuple[list[Noise], Array]:
    if table.spread.shape[1] == 0:
        return [NO_NOISE], np.zeros(len(table.successor), np.uint8)
    spreads, codes = np.unique(table.spread, axis=0, return_inverse=True)
    noises = [
        Noise(row[0] ** 2, tuple(filter(None, row[1:]))) for row in map(as_rationals, spreads)
    ]
    return noises, codes.reshape(-1)


def has_deterministic_rewards(table: Outcomes) -> bool:
    """Whether all outcomes of each choice pay the same."""
    is_alike = table.reward == table.reward[table.first[row_of_entries(table.first)]]
    return bool(is_alike.all()) and table.spread.shape[1] == 0


def rational(number: Number) -> Number:
    """Its current value, rounded if that is irrational."""
    number = current_value(number)
    return _short_rational(to_float(number)) if isinstance(number, Derived) else number


def is_listed_exactly(numbers: Numbers, longest: float = math.inf) -> bool:
    """Whether these can be written as fractions, in a format that takes `longest` digits."""
    if not _is_short(numbers):
        return False
    return all(fmpq(x).height_bits() <= 3 * longest for x in distinct_objects(numbers.exact)[0])


def exact_or_rounded(
    numbers: Numbers, first: Array | None = None, longest: float = math.inf
) -> Array:
    """Rationals to write. With `first`, they are rows of probabilities that must still sum to 1."""
    if is_listed_exactly(numbers, longest):
        return numbers.exact
    floats = numbers.rounded.values
    return as_rationals(floats) if first is None else as_distributions(first, floats)


def lost_from_measures(model: Model) -> list[str]:
    """For a format that gives each choice one amount of each measure."""
    mean = "each action adds its mean amount to a measure, whatever its outcome"
    is_exact = all(is_listed_exactly(measure.amount) for measure in model.measures.values())
    return [mean] * model.law.has_random_measures + [ROUNDED] * (not is_exact)


def check_float_range(floats: Array) -> None:
    """Refuse to write numbers if one has overflowed as a float, or all have underflowed."""
    if np.abs(floats).max(initial=0) in (math.inf, SMALLEST_FLOAT):
        message = "a number is beyond the range of floats, which this file would round it to"
        raise SpecError(Diagnostic(message, notes=("keep the model as a spec, or rescale it",)))


def as_rationals(floats: Array) -> Array:
    """Each as a short fraction if it is within rounding of one, and otherwise as a decimal."""
    check_float_range(floats)
    distinct, codes = np.unique(floats, return_inverse=True)
    return objects(map(_short_rational, distinct.tolist()))[codes]


def as_distributions(first: Array, floats: Array) -> Array:
    """Probabilities whose rows sum to exactly 1: the largest of each takes up the rounding."""
    numbers = as_rationals(floats)
    largest = reduce_rows(np.maximum, floats, first, 0)
    at = first_marked(floats == largest[row_of_entries(first)], first)
    misses = 1 - reduce_rows(np.add, numbers, first, 1)
    wrong = np.flatnonzero(misses != 0)
    numbers[at[wrong]] += misses[wrong]
    return numbers


def factorize(items: Iterable[Noise]) -> tuple[list[Noise], Array]:
    """The distinct items, and the place of each item among them."""
    places: dict[Noise, int] = {}
    codes = np.fromiter((places.setdefault(item, len(places)) for item in items), INDEX)
    return list(places), codes


def model_of_outcomes(
    states: StateSpace,
    actions: Sequence[str | int],
    first_choice: Array,
    action_of_choice: Array,
    start: Dynamics,
    objective: Objective,
    *,
    first: Array,
    probability: Numbers,
    successor: Array,
    reward: Numbers,
    ended: Array,
    **law: Any,
) -> Model:
    """Builds a model from listed outcomes. `law` holds further arguments of ListedLaw.

    `reward` is either [outcomes] or [choices].
    """
    if reward.size == len(first) - 1:
        mean, reward = reward, reward.take(row_of_entries(first))
    else:
        mean = reward.weighted(probability).row_sums(first)
    graph = Graph(first_choice, first, np.where(ended, len(states), successor).astype(INDEX))
    dynamics = Dynamics(graph, probability, mean)
    joint = ListedLaw(states, first, probability, successor, reward, ended, **law)
    return Model(states, actions, action_of_choice, dynamics, start, objective, joint_law=joint)


def _is_short(numbers: Numbers) -> bool:
    """Whether writing all of them as fractions is quick, as estimated from a sample."""
    if not numbers.is_rational or numbers.size > limits.EXACTLY_LISTED_OUTCOMES:
        return False
    sample = numbers.exact_at(np.linspace(0, numbers.size - 1, min(numbers.size, 3)).astype(int))
    return all(fmpq(x).height_bits() * numbers.size <= _MOST_LISTED_BITS for x in sample)


def _short_rational(value: float) -> Number:
    simplest = simplest_fraction(value)
    is_short = simplest.denominator <= _LARGEST_SHORT_DENOMINATOR
    return simplest if is_short else from_python(value)


def _rational_noise(noise: Noise) -> Noise:
    return Noise(simplify(fmpq(rational(noise.variance))), tuple(map(rational, noise.widths)))


def identifiers(
    names: Iterable[object], prefix: str, taken: Collection[str], *, is_ascii: bool = False
) -> list[str]:
    """A different identifier for each name, and the name itself wherever it will do."""
    others = re.compile(r"\W+", re.ASCII if is_ascii else re.UNICODE)
    used, spelt = set(taken), []
    for number, given in enumerate(names):
        name = unicodedata.normalize("NFKC", str(given))
        if not name.isidentifier() or (is_ascii and not name.isascii()):
            name = others.sub("_", name.replace("=-", "_minus_").replace("(-", "_minus_")).strip(
                "_"
            )
            name = name if name.isidentifier() else prefix + name
            name = name if name.isidentifier() and name != prefix else f"{prefix}{number}"
        while name in used:
            name += f"_{number}"
        used.add(name)
        spelt.append(name)
    return spelt


def numeral(number: Number) -> str:
    """A rational's exact text: a decimal if it has one, and otherwise a fraction."""
    fraction = fmpq(number)
    top, bottom = fraction.p, fraction.q
    places = int(bottom.bit_length())
    if bottom == 1 or places > 4 * _MOST_DECIMALS or fmpz(10) ** places % bottom:
        return exact_text(fraction)
    digits = str(abs(top) * fmpz(10) ** places // bottom).zfill(places + 1)
    return f"{'-' * bool(top < 0)}{digits[:-places]}.{digits[-places:].rstrip('0')}"


def numerals(numbers: Array, sign: int = 1) -> list[str]:
    """`numeral` of each, computed once for each distinct object."""
    distinct, places = distinct_objects(numbers)
    texts: list[str] = objects(numeral(sign * x) for x in distinct)[places].tolist()
    return texts


def distinct_objects(numbers: Array) -> tuple[Array, Array]:
    """The distinct objects of an array, by identity, and the place of each entry among them."""
    leaders, places = equal_rows(numbers)
    return numbers[leaders], places
