"""Vectors of values, per state or per choice: `Exact` numbers or proved `Bounds`, with one
interface."""

from fractions import Fraction
from functools import cached_property, partial
from typing import TYPE_CHECKING, TypeAlias

import numpy as np
from flint import fmpq

from mdpc.base import progress
from mdpc.base.numbers.derived import Number
from mdpc.base.numbers.numerals import EPSILON, UNDERFLOW, enclose, exact_text, to_float, to_python
from mdpc.base.numbers.reals import INFINITY, MINUS_INFINITY, Real
from mdpc.model.dynamics import Dynamics
from mdpc.model.graph import Graph, reduce_rows
from mdpc.model.numbers import Numbers, Rounded, objects
from mdpc.native.kernels import Array
from mdpc.native.threads import run_parallel
from mdpc.solvers.bellman_operator import BellmanOperator
from mdpc.solvers.exact.backward_induction import induct
from mdpc.solvers.float_model import LARGEST_VALUE, FloatModel, largest_magnitude

if TYPE_CHECKING:
    from mdpc.solvers.shared_rows import SharedOperator

# Kernels return this often, so that Python can handle Ctrl-C.
_BRANCHES_PER_CALL = 50_000_000
_EXTREMES = 0, np.inf, -np.inf


class Exact:
    """An object array of rationals and infinities."""

    def __init__(self, numbers: Array) -> None:
        self.numbers = numbers

    @classmethod
    def of(cls, numbers: Numbers) -> "Exact":
        return cls(numbers.exact)

    @cached_property
    def floats(self) -> Array:
        return np.fromiter(map(to_float, self.numbers), float, len(self.numbers))

    def number(self, at: int) -> Number:
        return self.numbers[at]

    def item(self, at: int) -> Fraction | float:
        return to_python(self.numbers[at])

    def texts(self) -> list[str]:
        """Each entry in full, as `sympy.sympify` reads it."""
        return list(map(exact_text, self.numbers))

    def enclosed(self) -> "Bounds":
        """The tightest bounds in floats."""
        lower, upper = np.array([enclose(x) for x in self.numbers]).reshape(-1, 2).T.copy()
        return Bounds(self.floats, lower, upper)

    def take(self, places: Array) -> "Exact":
        return Exact(self.numbers[places])

    def with_extremes(self) -> "Exact":
        """Followed by 0, infinity and minus infinity."""
        return Exact(np.append(self.numbers, objects([0, INFINITY, MINUS_INFINITY])))

    def __neg__(self) -> "Exact":
        return Exact(-self.numbers)

    def minus(self, other: "Vector") -> "Exact":
        """This minus the other, where equal infinities differ by 0."""
        assert isinstance(other, Exact)
        pairs = zip(self.numbers, other.numbers, strict=True)
        return Exact(objects(0 if x is y else x - y for x, y in pairs))

    def times(self, other: "Vector") -> "Exact":
        """The entrywise product. This, `over` and `sums` are for numbers that are not negative."""
        assert isinstance(other, Exact)
        return Exact(self.numbers * other.numbers)

    def over(self, other: "Vector") -> "Exact":
        assert isinstance(other, Exact)
        return Exact(self.numbers * (fmpq(1) / other.numbers))

    def sums(self, labels: Array) -> "Exact":
        """The sum of the entries that have each label."""
        sums = np.zeros(labels.max() + 1, object)
        np.add.at(sums, labels, self.numbers)
        return Exact(sums)

    def backed_up(self, dynamics: Dynamics, discount: Number) -> "Exact":
        """r + γPv: from a value per state to a value per choice."""
        return Exact(BellmanOperator.exact(dynamics, discount).backup(self.numbers))

    def stepped_back(self, dynamics: Dynamics, discount: Number, steps: int) -> "Exact":
        """The Bellman optimality operator, applied so many times."""
        return Exact(induct(BellmanOperator.exact(dynamics, discount), self.numbers, steps))

    def best(self, graph: Graph) -> Array:
        """The choices that are the largest of their state."""
        largest = reduce_rows(np.maximum, self.numbers, graph.first_choice, 0)
        return np.asarray(self.numbers == largest[graph.owners()], bool)

    best_lower_bound = best


class Bounds:
    """Each true value lies in [lower, upper], as does its estimate in `floats`. Every operation
    rounds outwards."""

    def __init__(self, floats: Array, lower: Array, upper: Array) -> None:
        self.floats, self.lower, self.upper = floats, lower, upper

    @classmethod
    def of(cls, numbers: Numbers) -> "Bounds":
        return cls.around(numbers.rounded.values, 2 * numbers.rounded.errors())

    @staticmethod
    def around(values: Array, errors: Array) -> "Bounds":
        return _Around(values, errors, 0)

    @classmethod
    def between(cls, lower: Array, upper: Array) -> "Bounds":
        return cls((lower + upper) / 2, lower, upper)

    def as_numbers(self) -> Numbers:
        """Finite bounds as the rewards of another model, which can only be solved numerically."""
        errors = np.maximum(self.upper - self.floats, self.floats - self.lower)
        return Numbers(len(errors), self.numbers_at, Rounded(self.floats, 0.0, errors), False)

    def numbers_at(self, places: Array) -> Array:
        return objects(map(self.number, places))

    def of_sign(self, sign: int) -> "Bounds":
        """Narrowed by knowing that no value has the opposite sign."""
        if sign:
            for part in self._parts:
                _keep_sign(part, sign)
        return self

    @property
    def _parts(self) -> tuple[Array, Array, Array]:
        return self.floats, self.lower, self.upper

    def number(self, at: int) -> Number:
        lower, upper = float(self.lower[at]), float(self.upper[at])
        if np.isinf(lower) and lower == upper:
            return INFINITY if lower > 0 else MINUS_INFINITY
        return Real.between(lower, upper)

    def item(self, at: int) -> Fraction | float:
        return float(self.floats[at])

    def take(self, places: Array) -> "Bounds":
        return Bounds(*(part[places] for part in self._parts))

    def with_extremes(self) -> "Bounds":
        return Bounds(*(np.append(part, _EXTREMES) for part in self._parts))

    def __neg__(self) -> "Bounds":
        return Bounds(0 - self.floats, 0 - self.upper, 0 - self.lower)

    def minus(self, other: "Vector") -> "Bounds":
        assert isinstance(other, Bounds)

        def difference(first: Array, second: Array) -> Array:
            return np.subtract(first, second, out=np.zeros(len(first)), where=first != second)

        lower, upper = difference(self.lower, other.upper), difference(self.upper, other.lower)
        np.nextafter(lower, -np.inf, out=lower, where=np.isfinite(lower) & (lower != 0))
        np.nextafter(upper, np.inf, out=upper, where=np.isfinite(upper) & (upper != 0))
        return Bounds(difference(self.floats, other.floats), lower, upper)

    def times(self, other: "Vector") -> "Bounds":
        assert isinstance(other, Bounds)
        floats, lower, upper = map(np.multiply, self._parts, other._parts)
        return _widened(floats, lower, upper + UNDERFLOW * (self.upper > 0), 1)

    def over(self, other: "Vector") -> "Bounds":
        assert isinstance(other, Bounds)
        floats, lower, upper = map(np.divide, self._parts, (other.floats, other.upper, other.lower))
        return _widened(floats, lower, upper + UNDERFLOW * (self.upper > 0), 1)

    def sums(self, labels: Array) -> "Bounds":
        floats, lower, upper = (np.bincount(labels, part) for part in self._parts)
        return _widened(floats, lower, upper, np.bincount(labels))

    def backed_up(self, dynamics: Dynamics, discount: Number) -> "Bounds":
        if operator := self._shared_operator(dynamics, discount):
            return operator.action_values(self)
        from mdpc.solvers.certify.backups import backup

        model = FloatModel.of(dynamics, discount)
        sides = zip(self._parts, (0.0, -1.0, 1.0), strict=True)
        return Bounds(*(backup(model, np.append(part, 0), side) for part, side in sides))

    def stepped_back(self, dynamics: Dynamics, discount: Number, steps: int) -> "Bounds":
        if operator := self._shared_operator(dynamics, discount):
            return operator.step_back(self, steps)
        from mdpc.solvers.certify.backups import step_back

        model = FloatModel.of(dynamics, discount)
        lower, upper = np.append(self.lower, 0), np.append(self.upper, 0)
        sides = [(lower, np.empty(len(lower)), -1.0), (upper, np.empty(len(upper)), 1.0)]
        work = len(model.successor) + len(lower)
        done, is_still = 0, False
        while done < steps and not is_still:
            # The first calls are short, since they may be interpreted.
            count = min(steps - done, done + 1, 1 + _BRANCHES_PER_CALL // work)
            calls = [partial(step_back, model, *side, count) for side in sides]
            is_still = all(run_parallel(calls, count * work))
            done += count
            progress.report("solving", done / steps)
        return Bounds.between(lower[:-1], upper[:-1])

    def _shared_operator(self, dynamics: Dynamics, discount: Number) -> "SharedOperator | None":
        if not (shared := dynamics.shared) or not shared.is_worth_using():
            return None
        from mdpc.solvers.shared_rows import SharedOperator

        is_finite = all(largest_magnitude(x) < LARGEST_VALUE for x in (self.lower, self.upper))
        return SharedOperator(shared, discount) if is_finite else None

    def best(self, graph: Graph) -> Array:
        """The choices that the bounds cannot rule out as the largest of their state."""
        return np.asarray(self.upper >= self._largest_lower(graph))

    def best_lower_bound(self, graph: Graph) -> Array:
        """The choices with the largest lower bound of their state."""
        return np.asarray(self.lower >= self._largest_lower(graph))

    def _largest_lower(self, graph: Graph) -> Array:
        largest = reduce_rows(np.maximum, self.lower, graph.first_choice, 0)
        return np.repeat(largest, np.diff(graph.first_choice))


class _Around(Bounds):
    """Bounds as a centre and a radius. The ends are computed on demand, since most are never
    read."""

    def __init__(self, floats: Array, errors: Array, sign: int) -> None:
        self.floats, self._errors, self._sign = floats, errors, sign

    @cached_property
    def lower(self) -> Array:  # type: ignore[override]
        return self._end(self.floats - self._errors, -np.inf)

    @cached_property
    def upper(self) -> Array:  # type: ignore[override]
        return self._end(self.floats + self._errors, np.inf)

    def _end(self, rounded: Array, outwards: float) -> Array:
        is_inexact = self._errors != 0
        np.nextafter(rounded, outwards, out=rounded, where=is_inexact)
        return _keep_sign(rounded, self._sign, is_inexact)

    def of_sign(self, sign: int) -> Bounds:
        return _Around(_keep_sign(self.floats, sign), self._errors, sign or self._sign)

    def take(self, places: Array) -> Bounds:
        return _Around(self.floats[places], self._errors[places], self._sign)

    def with_extremes(self) -> Bounds:
        errors = np.append(self._errors, np.zeros(len(_EXTREMES)))
        return _Around(np.append(self.floats, _EXTREMES), errors, self._sign)

    def __neg__(self) -> Bounds:
        return _Around(0 - self.floats, self._errors, -self._sign)


def _widened(floats: Array, lower: Array, upper: Array, roundings: Array | int) -> Bounds:
    """Bounds that are not negative, moved outwards by so many roundings."""
    share = EPSILON * (roundings + 1)
    return Bounds(floats, lower * np.where(lower > UNDERFLOW, 1 - share, 0), upper * (1 + share))


def _keep_sign(numbers: Array, sign: int, where: Array | bool = True) -> Array:
    if sign:
        (np.maximum if sign > 0 else np.minimum)(numbers, 0, out=numbers, where=where)
    return numbers


Vector: TypeAlias = Exact | Bounds
