"""What is optimised: one class for each optimality criterion (Puterman 1994, chapters 4 to 9).

An objective only describes the criterion. `SOLVERS` in `mdpc.solvers.solve` pairs each class with
its solver.
"""

import operator
from typing import ClassVar, Literal, NamedTuple, Never

from mdpc.base.diagnostics import Diagnostic, SpecError
from mdpc.base.numbers.derived import Number
from mdpc.base.numbers.parametric import current_value

Filter = Literal["min", "max", "sum", "avg", "forall", "exists", "count", "first", "state"]
OF_VERDICTS = ("forall", "exists", "count")
ORDERS = {"<": operator.lt, "<=": operator.le, ">": operator.gt, ">=": operator.ge}


class Frozen:
    """Refuses assignment. A frozen dataclass would add a millisecond to every start-up."""

    def __setattr__(self, name: str, value: Never) -> None:
        raise AttributeError(
            f"a {type(self).__name__} cannot be changed, so `{name}` stays as it is"
        )


class Objective(Frozen):
    """What all criteria have. Solvers always maximise reward: `minimize` only flips the sign of
    what is reported. `discount` is exact, and may be a parameter.

    `horizon` is the number of decisions, or None if there is no limit. With `must_end`, a policy
    that may go on for ever is worth infinity, whatever it collects, as in PRISM.

    `entropy` is the weight α with which each step also pays the entropy of the policy. Like the
    discount it may be a parameter. Code that cannot take it into account calls `refuse_entropy`.
    """

    discount: Number
    horizon: int | None
    minimize: bool
    must_end: bool
    entropy: Number = 0
    # Whether values are gains, which are rewards per step and come with a bias, and not sums.
    is_per_step: ClassVar[bool] = False
    # Whether a value is a sum that is finite only if episodes end, so that end components matter.
    may_diverge: ClassVar[bool] = False

    def __init__(
        self,
        discount: Number = 1,
        horizon: int | None = None,
        *,
        minimize: bool = False,
        must_end: bool = False,
    ) -> None:
        vars(self).update(discount=discount, horizon=horizon, minimize=minimize, must_end=must_end)

    def __repr__(self) -> str:
        fields = ", ".join(f"{name}={value!r}" for name, value in vars(self).items())
        return f"{type(self).__name__}({fields})"

    @property
    def sign(self) -> int:
        """The factor between rewards and what is reported."""
        return -1 if self.minimize else 1

    @property
    def noun(self) -> str:
        return "cost" if self.minimize else "reward"

    @property
    def unit(self) -> str:
        """What follows the noun for a value, as in "cost per step"."""
        return ""

    @property
    def stage_count(self) -> int:
        """How many decision rules an optimal policy needs: 1 if it is stationary."""
        return 1

    @property
    def temperature(self) -> Number:
        """The current value of `entropy`, which is 0 for the ordinary Bellman equation."""
        return current_value(self.entropy)

    def refuse_entropy(self, what: str) -> None:
        if self.temperature != 0:
            advice = "--entropy 0, or entropy=0, leaves it out"
            raise SpecError(Diagnostic(f"{what} does not go with `entropy`", notes=(advice,)))

    def with_entropy(self, entropy: Number) -> "Objective":
        other = object.__new__(type(self))
        vars(other).update(vars(self), entropy=entropy)
        return other

    def with_discount(self, discount: Number) -> "Objective":
        """The same sum under another discount, which may make it another criterion."""
        plain = objective_for(
            discount, self.horizon, minimize=self.minimize, must_end=self.must_end
        )
        return plain.with_entropy(self.entropy)

    def with_horizon(self, horizon: int | None) -> "Objective":
        """The same sum over at most `horizon` steps, or with no limit."""
        must_end = self.must_end and horizon is None
        plain = objective_for(self.discount, horizon, minimize=self.minimize, must_end=must_end)
        return plain.with_entropy(self.entropy)

    def stored(self) -> dict[str, object]:
        """The arguments of `objective_for` and any entropy, as an `.npz` header holds them."""
        fields = {name: x for name, x in vars(self).items() if name != "entropy"}
        soft = {"entropy": self.temperature} if self.temperature != 0 else {}
        return fields | {"average": self.is_per_step} | soft


class Discounted(Objective):
    """The expected sum of γ^t r_t over all steps t, with γ < 1."""


class TotalReward(Objective):
    """The expected sum of all rewards, undiscounted, as in a stochastic shortest path problem.
    Staying for ever in an end component that pays nothing is worth 0, unless `must_end`."""

    may_diverge = True


class FiniteHorizon(Objective):
    """The expected sum of γ^t r_t over `horizon` steps, plus the model's final reward."""

    horizon: int

    @property
    def stage_count(self) -> int:
        return self.horizon


class AverageReward(Objective):
    """The gain: the long-run mean reward per step. The bias breaks ties between equal gains."""

    is_per_step = True

    @property
    def unit(self) -> str:
        return " per step"


def objective_for(
    discount: Number = 1,
    horizon: int | None = None,
    *,
    minimize: bool = False,
    must_end: bool = False,
    average: bool = False,
) -> Objective:
    """The criterion that these settings select. The caller has checked their ranges."""
    if average:
        return AverageReward(minimize=minimize)
    if horizon is not None:
        return FiniteHorizon(discount, horizon, minimize=minimize)
    if current_value(discount) == 1:
        return TotalReward(discount, minimize=minimize, must_end=must_end)
    return Discounted(discount, minimize=minimize)


class Threshold(NamedTuple):
    """`order` is `<`, `<=`, `>=` or `>`."""

    order: str
    bound: Number


class Question(NamedTuple):
    """What a PRISM property asks about the values of the start states.

    `filter` combines those values, or whether each meets the `threshold`, into one answer; `state`
    is for a single start state. `is_endless` marks an unbounded `G`. Its model ends an episode as
    soon as the best policy is sure to satisfy it, so other policies cannot be evaluated.
    """

    text: str
    filter: Filter
    threshold: Threshold | None
    is_probability: bool
    is_endless: bool
