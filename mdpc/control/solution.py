"""The solution of a linear-quadratic spec, or the value of a linear policy in one."""

import math
import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from fractions import Fraction
from functools import cached_property
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
from flint import arb

from mdpc.base import limits
from mdpc.base.arguments import between, one_of, whole
from mdpc.base.diagnostics import Diagnostic, LimitError, SpecError, listing, suggest
from mdpc.base.numbers.derived import Number
from mdpc.base.numbers.numerals import enclose, simplify, to_float, to_python
from mdpc.base.numbers.parametric import Parameter, Parametric, current_value
from mdpc.base.numbers.rational_functions import Formula
from mdpc.base.numbers.reals import Infinite, Real
from mdpc.control import matrices, riccati
from mdpc.control.linear_quadratic import LinearPolicy, Regulator, is_zero, refuse
from mdpc.control.matrices import floats, in_numbers, nearest
from mdpc.control.policy_reader import read_linear_policy
from mdpc.control.riccati import Backup, Operator
from mdpc.control.system import read_number, system_of
from mdpc.model.model import Model
from mdpc.native.kernels import Array
from mdpc.render.captions import DISCOUNT_NAMES
from mdpc.render.document import USUAL, Detail, Document, Result
from mdpc.solvers.request import DEFAULT_TOLERANCE, NO_STEPS
from mdpc.solvers.vectors import Bounds, Vector

if TYPE_CHECKING:
    from sympy import Expr

# By default, fractions are kept up to this horizon, and this many variables and arguments.
_SHORT_HORIZON, _FEW_NUMBERS = 20, 6
_LONGEST_CLOSED_FORM = 10


class Feedback(NamedTuple):
    """u = −K x + k. `K` has shape (arguments, variables), and `k` has shape (arguments,)."""

    K: Array
    k: Array


def bounds_of(number: Number) -> tuple[float, float]:
    if not isinstance(number := current_value(number), Real):
        return enclose(number)
    with matrices.precisely():
        ball = matrices.ball(number)
        return enclose(ball.lower().fmpq())[0], enclose(ball.upper().fmpq())[1]


def _plain(number: Number) -> Fraction | float:
    number = current_value(number)
    return nearest(number) if isinstance(number, Real) else to_python(number)


class StateFunction:
    """V or Q. A state is given as `x=1`, as text, as a mapping or as its numbers in order, and an
    action as "push(0.5)", by its arguments' names, or as its numbers."""

    def __init__(self, solution: "ControlSolution", has_action: bool) -> None:
        self._solution, self._has_action = solution, has_action

    def __call__(self, /, *given: object, **named: object) -> Fraction | float:
        return _plain(self._number(given, named))

    def __getitem__(self, key: object) -> Fraction | float:
        return self(*key) if self._has_action and isinstance(key, tuple) else self(key)

    def bounds(self, /, *given: object, **named: object) -> tuple[float, float]:
        """Floats that are proved to enclose the value."""
        return bounds_of(self._number(given, named))

    def _number(self, given: Sequence[object], named: dict[str, object]) -> Number:
        solution, rest, action = self._solution, list(given), None
        if self._has_action:
            names = [x.name for x in solution.system.arguments]
            if named.keys() >= set(names) and (names or len(rest) + bool(named) < 2):
                action = solution.read_action([named.pop(name) for name in names])
            elif rest:
                action = solution.read_action(rest.pop())
            else:
                raise SpecError(f"Q takes a state, and then an action or {listing(names)}")
        return solution.number(solution.read_state(*rest, **named), action)


class _Actions:
    """The action in a state, as its real arguments. With entropy it is the mean action."""

    def __init__(self, solution: "ControlSolution") -> None:
        self._solution = solution

    def __call__(self, /, *given: object, **named: object) -> Array:
        state = np.array([*self._solution.read_state(*given, **named), 1], object)
        return floats(self._solution.backup.policy.gain @ state)

    __getitem__ = __call__


class ControlSolution(Result):
    """V(x) = x' P x + p' x + c, with its Q and its linear policy, at one step.

    Values are costs under `minimize cost`. They are fractions where that is exact, and otherwise
    floats with proved `bounds`.

    Attributes:
        V, Q: Functions, as in `V(x=1)`, `Q(x=1, u=0.5)` or `Q["x=1", "push(0.5)"]`.
        policy: The action in a state.
        symbols: The parameters that `closed_forms` are in.
    """

    def __init__(
        self,
        model: Model,
        policy: object = None,
        mode: str | None = None,
        symbolic: object = None,
        step: int = 0,
    ) -> None:
        self._arguments = model, policy, mode, symbolic
        self.model, self.system, self.given = model, system_of(model), policy
        self.V, self.Q = StateFunction(self, False), StateFunction(self, True)
        self.policy, self.step = _Actions(self), self._checked_step(step)
        self._discount, self._weight, self.symbols = _symbols(model, symbolic)
        self.regulator = regulator = Regulator(self.system, bool(self.symbols))
        if not model.is_fully_observed:
            regulator.refuse_hidden_state()
        horizon, numbers = model.horizon or 1, regulator.size + regulator.inputs
        self._is_exact = bool(self.symbols) or mode == "exact"
        if self.symbols and (regulator.size > 1 or regulator.inputs > 1):
            raise LimitError("closed forms need a single real variable and a single argument")
        if self.symbols and horizon > _LONGEST_CLOSED_FORM:
            raise LimitError(f"closed forms need a horizon of {_LONGEST_CLOSED_FORM} or less")
        if horizon * (numbers + 4) ** 3 > limits.RICCATI_WORK:
            raise LimitError("this horizon or this state is too long", limit="RICCATI_WORK")
        self._operators: dict[int, Operator] = {}
        with self._solving():
            first = self.operator(0)
            if mode is None and horizon <= _SHORT_HORIZON and numbers <= _FEW_NUMBERS:
                self._is_exact |= numbers <= 2 or matrices.is_rational(*first.stage[:3])
            if model.horizon is None:
                self._values = [riccati.fixed_point(first, self._is_exact)]
            else:
                operators = list(map(self.operator, range(horizon)))
                self._values = riccati.backward_induction(
                    operators, regulator.final, self._is_exact
                )
        self._check_bounds()
        self.mode = "exact" if mode != "numeric" and self._is_rational() else "numeric"
        if mode == "exact" and self._is_unknown():
            raise LimitError("this solution is irrational and has no closed form; use --numeric")

    def __reduce__(self) -> tuple[object, ...]:
        return ControlSolution, (*self._arguments, self.step)

    def _checked_step(self, step: int) -> int:
        horizon = self.model.horizon
        if whole("the step", step, least=0) > (horizon or 0):
            why = f"the horizon is {horizon}" if horizon else NO_STEPS
            raise SpecError(f"there is no step {step}: {why}")
        return step

    def _is_rational(self) -> bool:
        return all(not isinstance(current_value(x), Real) for x in self._entries())

    def _is_unknown(self) -> bool:
        return any(isinstance(x, Real) and x.is_unknown for x in self._entries())

    def _entries(self) -> list[Number]:
        return [*self.form.flat, self.start_number]

    # Solving

    @contextmanager
    def _solving(self) -> Iterator[None]:
        try:
            with matrices.precisely():
                yield
        except matrices.Unsolvable as problem:
            if self.given is None:
                every = range(self.regulator.inputs)
                self._refuse_bounds(
                    [problem.argument] if isinstance(problem, matrices.Unbounded) else every
                )
            raise LimitError(
                Diagnostic(str(problem), self.system.checked.actions[0].span)
            ) from None

    def _refuse_bounds(self, arguments: Sequence[int]) -> None:
        for each in (self.system.arguments[at] for at in arguments):
            if not all(isinstance(x, Infinite) for x in each.domain[:2]):
                advice = f"write `{each.name} in real` to solve the problem without them"
                refuse(f"the bounds on `{each.name}` might bind", each.domain.span, advice)

    def _check_bounds(self) -> None:
        """An argument stays in its bounds in every state only if it is a constant between them."""
        for at, argument in enumerate(self.system.arguments):
            low, high, _ = argument.domain
            is_free = isinstance(low, Infinite) and isinstance(high, Infinite)
            for step in range(0 if is_free else self.model.horizon or 1):
                gain, covariance = self.backup_at(step).policy
                least, most = bounds_of(gain[at, -1])
                is_inside = to_float(low) < least and most < to_float(high)
                if not isinstance(current_value(gain[at, -1]), Real):
                    is_inside = low <= gain[at, -1] <= high
                if covariance is not None or not (is_inside and all(map(is_zero, gain[at, :-1]))):
                    self._refuse_bounds([at])

    def operator(self, step: int) -> Operator:
        step *= self.regulator.reads_step
        if step not in self._operators:
            policy = None
            if isinstance(self.given, str) and self.given in self.system.checked.policies:
                policy = self.regulator.policy(self.given, step)
            elif self.given is not None:
                policy = read_linear_policy(self.system, self.given)
            noise = policy.covariance if policy else None
            is_paid = policy and self._weight != 0 and self.regulator.inputs
            if is_paid and (noise is None or not matrices.is_definite(noise)):
                message = "a policy with no noise in some direction has an entropy of −∞"
                advice = 'give it a "covariance", or leave entropy out with --entropy 0'
                raise SpecError(Diagnostic(message, notes=(advice,)))
            stage = self.regulator.stage(step)
            self._operators[step] = Operator(stage, self._discount, self._weight, policy)
        return self._operators[step]

    def backup_at(self, step: int) -> Backup:
        """In costs, whatever is reported."""
        if step == self.model.horizon:
            raise SpecError(f"no action is taken at step {step}, which is the horizon")
        following = self._values[step + 1 if self.model.horizon else 0]
        with self._solving():
            operator = self.operator(step)
            if any(isinstance(x, arb) for x in following.flat):
                operator, following = operator.in_balls(), matrices.in_balls(following)
            value, q, (gain, covariance) = operator(following)
        noise = None if covariance is None else in_numbers(covariance)
        return Backup(in_numbers(value), in_numbers(q), LinearPolicy(in_numbers(gain), noise))

    @cached_property
    def backup(self) -> Backup:
        return self.backup_at(self.step)

    @cached_property
    def form(self) -> Array:
        """V as it is reported, as a form in (x, 1) of exact numbers or bounds."""
        return in_numbers(self._values[self.step]) * -self.model.objective.sign

    def at_step(self, step: int) -> "ControlSolution":
        """The same solution after so many decisions."""
        other = object.__new__(ControlSolution)
        vars(other).update({k: x for k, x in vars(self).items() if k not in ("backup", "form")})
        other.step, other.policy = self._checked_step(step), _Actions(other)
        other.V, other.Q = StateFunction(other, False), StateFunction(other, True)
        return other

    # Reading it

    def read_state(self, /, *given: object, **named: object) -> list[Number]:
        """The real variables of a state."""
        if len(given) + bool(named) > 1:
            raise SpecError("give one state, either by its variables' names or as a whole")
        state = self.system.read_state(given[0] if given else named)
        return [state[slot] for slot in self.regulator.slots]

    def read_action(self, given: object) -> list[Number]:
        [choice] = self.system.choices
        name = choice.name.partition("(")[0]
        if isinstance(given, str) and (call := re.fullmatch(r"\s*(\w+)\s*(?:\((.*)\))?\s*", given)):
            if call[1] != name:
                raise SpecError(f"there is no action `{call[1]}`; the action is {choice.name}")
            given = [x.strip() for x in (call[2] or "").split(",") if x.strip()]
        numbers = [read_number(x) for x in np.ravel(np.array(given, object))]
        if len(numbers) != len(self.system.arguments):
            raise SpecError(f"the action is {choice.name}, but {len(numbers)} numbers are given")
        return numbers

    def number(self, state: Sequence[Number], action: Sequence[Number] | None = None) -> Number:
        """V, or with an action Q."""
        point, form = np.array([*state, 1, *(action or ())], object), self.form
        if action is not None:
            for value, argument in zip(action, self.system.arguments, strict=True):
                if not argument.domain.low <= value <= argument.domain.high:
                    raise SpecError(f"`{argument.name}` must lie in {argument.domain.span.text}")
            form = self.backup.action_value * -self.model.objective.sign
        return simplify(point @ form @ point)

    @property
    def start_number(self) -> Number:
        return simplify((self.form * self.regulator.start).sum())

    @property
    def start_value(self) -> Fraction | float:
        """The mean of V over the start."""
        return _plain(self.start_number)

    @property
    def start(self) -> Bounds:
        number = self.start_number
        return Bounds(*np.array([[nearest(number), *bounds_of(number)]]).T)

    def reported(self, vector: Vector) -> Vector:
        """As for a finite `Solution`; here the sign is applied already."""
        return vector

    @property
    def coefficients(self) -> dict[str, Array]:
        """P, p and c, and unless this is the horizon K, k and any covariance, as exact numbers."""
        form = self.form
        found = {"P": form[:-1, :-1], "p": 2 * form[-1, :-1], "c": form[-1:, -1].reshape(())}
        if self.step != self.model.horizon:
            gain, covariance = self.backup.policy
            found |= {"K": -gain[:, :-1], "k": gain[:, -1]}
            found |= {} if covariance is None else {"covariance": covariance}
        return found

    @property
    def quadratic(self) -> tuple[Array, Array, float]:
        """P, p and c, in floats."""
        form = floats(self.form)
        return form[:-1, :-1], 2 * form[-1, :-1], float(form[-1, -1])

    @property
    def feedback(self) -> Feedback:
        gain = floats(self.backup.policy.gain)
        return Feedback(0.0 - gain[:, :-1], gain[:, -1])

    @property
    def covariance(self) -> Array:
        """Of the action around its mean. It is 0 without entropy."""
        given = self.backup.policy.covariance
        return np.zeros((self.regulator.inputs,) * 2) if given is None else floats(given)

    @cached_property
    def closed_forms(self) -> "dict[str, Expr]":
        """For a single variable and argument, the `coefficients` and "start_value" in sympy."""
        from mdpc.control.views import closed_form

        is_short = (self.model.horizon or 0) <= _LONGEST_CLOSED_FORM
        if (
            max(self.regulator.size, self.regulator.inputs) > 1
            or self._is_unknown()
            or not is_short
        ):
            return {}
        numbers = {name: x.item() for name, x in self.coefficients.items() if x.size}
        numbers["start_value"] = self.start_number
        return {name: closed_form(x, self.symbols) for name, x in numbers.items()}

    def document(self, detail: Detail = USUAL) -> Document:
        from mdpc.control.views import ControlDocument

        return ControlDocument(self, detail)

    def __repr__(self) -> str:
        return f"<ControlSolution: start value {float(self.start_value):.6g}>"


def solve_regulator(
    model: Model,
    policy: object = None,
    mode: str | None = None,
    symbolic: object = None,
    step: int = 0,
    tolerance: float = DEFAULT_TOLERANCE,
    relative: bool = True,
) -> ControlSolution:
    """The optimum, or the value of a linear `policy`, with bounds that meet the tolerance."""
    if mode is not None:
        mode = (
            None if one_of("mode", mode, ["exact", "numeric", "symbolic"]) == "symbolic" else mode
        )
    if between("the tolerance", tolerance) <= 0:
        raise SpecError(f"the tolerance must be positive, but is {tolerance}")
    if (
        isinstance(policy, str)
        and policy == "optimal"
        and policy not in system_of(model).checked.policies
    ):
        policy = None
    solution = ControlSolution(model, policy, mode, symbolic, step)
    lower, upper = np.array(list(map(bounds_of, solution.form.flat))).T
    allowed = tolerance * (np.abs(upper).max() if relative else 1)
    if solution.mode != "exact" and not (upper - lower).max() <= max(allowed, 1e-40) < math.inf:
        raise LimitError(f"the bounds cannot be brought within the tolerance {tolerance:g}")
    return solution


def _symbols(model: Model, symbolic: object) -> tuple[Number, Number, list[str]]:
    """The discount, the weight of entropy, and the names that are to stay symbols."""
    objective, known = model.objective, list(model.parameters)
    if not symbolic:
        return current_value(objective.discount), objective.temperature, []
    given = symbolic.split(",") if isinstance(symbolic, str) else symbolic
    names = [str(x).strip() for x in given] if isinstance(given, Sequence) else known or ["gamma"]
    numbers = {"discount": objective.discount, "entropy": objective.entropy}
    for at, name in enumerate(names):
        role = "discount" if name in DISCOUNT_NAMES else name
        if name in known:
            continue
        if role not in numbers or (role == "entropy" and objective.temperature == 0):
            notes = (*suggest(name, known), "a closed form is in `param`s, or in the `discount`")
            raise SpecError(Diagnostic(f"there is no parameter `{name}`", notes=notes))
        if isinstance(numbers[role], Parameter):
            names[at] = numbers[role].name
        elif isinstance(numbers[role], Parametric):
            raise SpecError(f"the {role} depends on parameters; name those")
        else:
            numbers[role] = Parameter(name, numbers[role], Formula.variables(1)[0])
    return numbers["discount"], numbers["entropy"], names
