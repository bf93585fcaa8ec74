"""`solution.returns`: the law of a policy's return."""

import math
from collections.abc import Sequence
from contextlib import suppress
from fractions import Fraction
from functools import cached_property, reduce
from typing import TYPE_CHECKING, Literal, Self

import numpy as np
from flint import fmpq

from mdpc.base import limits
from mdpc.base.diagnostics import Diagnostic, LimitError, SpecError
from mdpc.base.numbers.derived import Derived, Number
from mdpc.base.numbers.numerals import brief, from_python, show
from mdpc.model.dynamics import Dynamics, Policy
from mdpc.model.graph import INDEX, Graph, offsets
from mdpc.model.model import Model
from mdpc.model.numbers import Numbers, objects
from mdpc.model.outcomes import NO_NOISE
from mdpc.native.kernels import Array
from mdpc.render.document import USUAL, Detail, Document, Result
from mdpc.solvers.request import Request
from mdpc.solvers.risk.enumeration import AtomicLaw, NoisyLaw, enumerate_law
from mdpc.solvers.risk.moments import RewardProcess
from mdpc.solvers.tables import bounds_at
from mdpc.solvers.vectors import Bounds, Exact, Vector

if TYPE_CHECKING:
    from mdpc.solvers.risk.mixture import Mixture

Statistic = Literal["mean", "variance", "cdf", "quantile", "cvar"]
# After more, the returns lie closer together than bounds can tell.
_MOST_DISCOUNTED_STEPS = 30


class Estimate(float):
    """A float with proved bounds: the true number lies between `lower` and `upper`."""

    lower: float
    upper: float

    def __new__(cls, value: float, lower: float = -math.inf, upper: float = math.inf) -> Self:
        estimate = super().__new__(cls, value)
        estimate.lower, estimate.upper = lower, upper
        return estimate

    def __repr__(self) -> str:
        return f"{float(self)!r} ± {max(self.upper - self, self - self.lower, 0):.1g}"

    __str__ = float.__repr__


class Returns(Result):
    """The law of the discounted sum of a policy's rewards, or of its costs under `minimize cost`.

    Each statistic is a `Fraction` where it is known exactly. Otherwise it is a float with proved
    bounds in its attributes `lower` and `upper`.

    Example:
        >>> returns = mdpc.solve("specs/risky_bet.mdp").returns
        >>> returns.variance, returns.cdf(0), returns.quantile(0.5), returns.cvar(0.25)
        (Fraction(169, 25), Fraction(1, 5), Fraction(9, 2), Fraction(-7, 10))
    """

    def __init__(
        self,
        model: Model,
        policy: Policy | Sequence[Policy],
        request: Request,
        hint: Array,
        position: int | None = None,
    ) -> None:
        if model.objective.is_per_step:
            message = "under `average reward` there is no return whose risk could be measured"
            raise SpecError(Diagnostic(message, notes=("give a discount or a horizon",)))
        if model.question is not None and model.question.is_probability:
            raise SpecError(
                "risk is for a sum of rewards, and this property asks for a probability"
            )
        self.model, start = model, model.start
        if position is not None:
            graph = Graph(offsets([1]), offsets([1]), np.array([position], INDEX))
            start = Dynamics(graph, Numbers.of([1]), Numbers.of([0]))
        self._process = RewardProcess(model, policy, request, start, hint)
        self._known: dict[tuple[Statistic, Number], Vector] = {}

    @property
    def mean(self) -> Fraction | float:
        return self._item("mean")

    @property
    def variance(self) -> Fraction | float:
        return self._item("variance")

    def cdf(self, x: float | Fraction) -> Fraction | float:
        """The probability that the return is at most x. A float counts as the decimal it prints."""
        return Fraction(x > 0) if x in (math.inf, -math.inf) else self._item("cdf", x)

    def quantile(self, p: float | Fraction) -> Fraction | float:
        """The least x with `cdf(x) >= p`, for p in (0, 1]."""
        return self._item("quantile", p)

    def cvar(self, p: float | Fraction) -> Fraction | float:
        """The mean of the worst share p, in (0, 1]: the lowest rewards, or the highest costs."""
        return self._item("cvar", p)

    def bounds(
        self, name: Statistic, argument: float | Fraction = 0
    ) -> tuple[Fraction | float, Fraction | float]:
        """Two numbers that a statistic lies between, as in `bounds("cvar", 0.05)`."""
        return bounds_at(self.statistic(name, _exactly(name, argument)), 0)

    def _item(self, name: Statistic, argument: float | Fraction = 0) -> Fraction | float:
        found = self.statistic(name, _exactly(name, argument))
        if isinstance(found, Exact):
            return found.item(0)
        return Estimate(float(found.floats[0]), float(found.lower[0]), float(found.upper[0]))

    def statistic(self, name: Statistic, argument: Number = 0) -> Vector:
        """As a vector of one entry. The argument is rational."""
        if name in ("quantile", "cvar") and not 0 < argument <= 1:
            raise SpecError(f"`{name}` takes a share above 0 and at most 1, not {show(argument)}")
        if (name, argument) not in self._known:
            self._known[name, argument] = self._compute(name, argument)
        return self._known[name, argument]

    def _compute(self, name: Statistic, argument: Number) -> Vector:
        is_cost, (mean, variance) = self.model.objective.minimize, self._process.at_start
        if name == "variance":
            return variance
        if name == "mean" or (name == "cvar" and argument == 1):
            return -mean if is_cost else mean
        if name == "cvar":
            worst = self._in_rewards and self._in_rewards.cvar(argument)
            worst = worst or self._mixture.cvar(argument)
            return -worst if is_cost else worst
        if name == "quantile":
            return (self.exact_law and self.exact_law.quantile(argument)) or self._quantile(
                argument
            )
        if name == "cdf":
            return (self.exact_law and self.exact_law.cdf(argument)) or self._cdf(argument)
        raise SpecError(f"`{name}` is none of mean, variance, cdf, quantile and cvar")

    def _cdf(self, x: Number) -> Vector:
        """Bounds are wide at an atom, so on a lattice they are taken between two."""
        found = self.bounded_law.cdf(x)
        if self._is_loose(found, 1) and (spacing := self._spacing):
            return self.bounded_law.cdf(((x / spacing).floor() + fmpq(1, 2)) * spacing)
        return found

    def _quantile(self, share: Number) -> Vector:
        found = self.bounded_law.quantile(share)
        ends = float(found.lower[0]), float(found.upper[0])
        is_loose = all(map(math.isfinite, ends)) and self._is_loose(found, max(map(abs, ends)))
        if not (is_loose and (spacing := self._spacing)):
            return found
        lower, upper = (fmpq(*end.as_integer_ratio()) / spacing for end in ends)
        nearest = round(float(found.floats[0]) / float(spacing))
        least, most = int(lower.ceil()), int(upper.floor())
        points = least, min(max(nearest, least), most), most
        near = Exact(objects(point * spacing for point in points)).enclosed()
        return Bounds(near.floats[1:2], near.lower[:1], near.upper[2:])

    def _is_loose(self, found: Bounds, unit: float) -> bool:
        tolerance = self._process.request.accuracy.tolerance
        return bool(found.upper[0] - found.lower[0] > tolerance * unit)

    @cached_property
    def _spacing(self) -> fmpq | None:
        """A number of which every return is a multiple, if the rewards are few enough to tell."""
        process, final = self._process, self.model.final_reward
        choices = np.unique(np.concatenate([[], *(x.choices for x in process.policies)]))
        steps = 0 if process.discount == 1 else process.longest_episode(_MOST_DISCOUNTED_STEPS)
        if steps is None or len(choices) > limits.EXACTLY_LISTED_OUTCOMES // 10:
            return None
        rewards = [0] if final is None else list(final.exact)
        for choice in choices.astype(int).tolist():
            for outcome in process.outcomes_of(choice):
                if outcome.noise != NO_NOISE:
                    return None
                rewards.append(outcome.reward)
        if any(isinstance(reward, Derived) for reward in [*rewards, process.discount]):
            return None
        spacing = reduce(fmpq.gcd, map(fmpq, set(rewards))) or fmpq(1)
        return spacing / fmpq(process.discount).q ** steps

    @cached_property
    def _in_rewards(self) -> AtomicLaw | NoisyLaw | None:
        with suppress(LimitError):
            return enumerate_law(self._process) if self._process.request.mode == "exact" else None
        return None

    @cached_property
    def _mixture(self) -> "Mixture":
        from mdpc.solvers.risk.mixture import propagate

        return propagate(self._process)

    @cached_property
    def exact_law(self) -> AtomicLaw | NoisyLaw | None:
        """In the sign that users see, as is `bounded_law`."""
        law = self._in_rewards
        return -law if law and self.model.objective.minimize else law

    @cached_property
    def bounded_law(self) -> "Mixture":
        return -self._mixture if self.model.objective.minimize else self._mixture

    def document(self, detail: Detail = USUAL) -> Document:
        from mdpc.solvers.risk.views import ReturnsDocument

        return ReturnsDocument(self, detail.digits)

    def __repr__(self) -> str:
        return f"<Returns: mean {brief(self.mean)}, variance {brief(self.variance)}>"


def _exactly(name: str, number: object) -> Number:
    try:
        return from_python(number)
    except (ValueError, ZeroDivisionError):
        raise SpecError(f"`{name}` takes a finite number, not {number!r}") from None
