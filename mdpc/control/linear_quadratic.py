"""Recognises affine dynamics with a quadratic reward, by running a spec's steps on polynomials.

With z = (x, 1) and y = (x, 1, u), a stage costs y' C y on average, and leads to z⁺ = F y + w.
Matrices are NumPy arrays of exact numbers.
"""

from collections.abc import Callable, Iterator
from copy import copy
from functools import cached_property, partial, reduce
from typing import NamedTuple, NoReturn

import numpy as np
from flint import fmpq

from mdpc.base import limits
from mdpc.base.diagnostics import Diagnostic, Fault, LimitError, Span, SpecError, Undecided
from mdpc.base.numbers.arithmetic import divide
from mdpc.base.numbers.derived import Number
from mdpc.base.numbers.parametric import current_value, is_always
from mdpc.base.numbers.reals import Infinite
from mdpc.control.system import System
from mdpc.lang.ir import statements as ir
from mdpc.lang.ir.closures import Registers, closure
from mdpc.lang.ir.distributions import CONTINUOUS, Distribution
from mdpc.lang.ir.expressions import (
    FALSE,
    Apply,
    Const,
    Expr,
    Local,
    Within,
    subexpressions,
    with_subexpressions,
)
from mdpc.lang.ir.operations import OPERATIONS, Operation
from mdpc.lang.mdp import checked, syntax
from mdpc.lang.mdp.lower import lower_block
from mdpc.lang.nesting import deep_recursion
from mdpc.native.kernels import Array

_ADVICE = (
    "only affine dynamics with a quadratic reward can be solved; any spec can be simulated, "
    "with a policy such as `uniform` or one of its own"
)
# The operations that take polynomials as items, and do not look into them.
_STRUCTURAL = ("pack", "list", "flatten", "in_order", "bounded", "index", "len", "table", "pairs")


class NotLinearQuadratic(Fault): ...


def refuse(message: str, span: Span | None, advice: str = _ADVICE) -> NoReturn:
    raise LimitError(Diagnostic(message, span, (advice,)))


def is_zero(number: Number) -> bool:
    """Whether it is proved to be 0, at every value of the parameters."""
    try:
        return bool(is_always(number, 0))
    except Undecided:
        return False


class Polynomial:
    """Of degree 1 or 2. A monomial is a sorted tuple of the numbers of its variables.

    `span` is where it became quadratic.
    """

    def __init__(self, terms: dict[tuple[int, ...], Number], span: Span | None = None) -> None:
        self.terms, self.span = terms, span

    def _refuse(self, *_: object) -> NoReturn:
        raise NotLinearQuadratic("this is not linear-quadratic")

    __eq__ = __ne__ = __lt__ = __le__ = __gt__ = __ge__ = __hash__ = __bool__ = _refuse
    __mul__ = __rmul__ = __add__ = __radd__ = _refuse


def _terms(value: Number) -> dict[tuple[int, ...], Number]:
    return value.terms if isinstance(value, Polynomial) else {(): value}


def _collected(pairs: list[tuple[tuple[int, ...], Number]], *sources: Number) -> Number:
    terms: dict[tuple[int, ...], Number] = {}
    for monomial, coefficient in pairs:
        terms[monomial] = terms[monomial] + coefficient if monomial in terms else coefficient
    terms = {monomial: x for monomial, x in terms.items() if not is_zero(x)}
    if (degree := max(map(len, terms), default=0)) > 2:
        raise NotLinearQuadratic("this is not linear-quadratic: its degree is over 2")
    spans = (x.span for x in sources if isinstance(x, Polynomial) and x.span)
    return Polynomial(terms, next(spans, None)) if degree else terms.get((), 0)


def _add(first: Number, second: Number) -> Number:
    return _collected([*_terms(first).items(), *_terms(second).items()], first, second)


def _multiply(first: Number, second: Number) -> Number:
    left, right = _terms(first).items(), _terms(second).items()
    pairs = [(tuple(sorted(a + b)), x * y) for a, x in left for b, y in right]
    return _collected(pairs, first, second)


def _of_constants(function: Callable[..., Number], *operands: Number) -> Number:
    if any(isinstance(x, Polynomial) for x in operands):
        raise NotLinearQuadratic("this is not linear-quadratic")
    return function(*operands)


def _power(base: Number, exponent: Number) -> Number:
    if isinstance(base, Polynomial) and isinstance(exponent, int) and exponent >= 0:
        return reduce(_multiply, [base] * min(exponent, 3), 1)
    return _of_constants(OPERATIONS["power"].python, base, exponent)


def _located(value: Number, span: Span) -> Number:
    if isinstance(value, Polynomial) and not value.span and max(map(len, value.terms)) == 2:
        return Polynomial(value.terms, span)
    return value


def _within(value: Number, check: Within) -> Number:
    if isinstance(value, Polynomial):
        return value
    is_real = isinstance(check.low, float) and value != checked.UNSET
    return value if is_real else closure(check._replace(value=Const(value)))({})


_OPERATIONS = {
    name: operation if name in _STRUCTURAL else Operation(partial(_of_constants, operation.python))
    for name, operation in OPERATIONS.items()
} | {
    "add": Operation(_add),
    "multiply": Operation(_multiply),
    "negate": Operation(partial(_multiply, -1)),
    "subtract": Operation(lambda x, y: _add(x, _multiply(-1, y))),
    "divide": Operation(lambda x, y: _multiply(x, _of_constants(divide, 1, y))),
    "power": Operation(_power),
    "sum": Operation(lambda terms: reduce(_add, terms, 0)),
    "product": Operation(lambda factors: reduce(_multiply, factors, 1)),
    "located": Operation(_located),
    "within": Operation(_within),
}


class Stage(NamedTuple):
    """`cost` is C. `survival` is the chance that the episode goes on, and given that, `dynamics`
    is F and `noise` is the covariance of w."""

    cost: Array
    dynamics: Array
    noise: Array
    survival: Number


class LinearPolicy(NamedTuple):
    """u = G z, plus Gaussian noise if there is a `covariance`. `gain` is G, or [−K, k]."""

    gain: Array
    covariance: Array | None = None


class _Path(NamedTuple):
    """One way through the discrete draws. `variances` are those of its continuous draws."""

    chance: Number
    registers: Registers
    reward: Number = 0
    variances: tuple[Number, ...] = ()
    ends: bool = False


class Regulator:
    """The linear-quadratic form of a system. Anything else raises a `LimitError` with its place.

    With `is_symbolic`, the entries keep track of the parameters.
    """

    def __init__(self, system: System, is_symbolic: bool = False) -> None:
        self.system, self._is_symbolic = system, is_symbolic
        # The final reward is kept apart from the last stage.
        self._spec = spec = copy(system.checked)
        spec.last_reward = None
        self.slots = list(spec.real_slots)
        self.size, self.inputs = len(self.slots), len(system.arguments)
        self._stages: dict[int, Stage] = {}
        self._check_form()

    def _check_form(self) -> None:
        spec, tree = self._spec, self.system.spec.tree
        if spec.objective.is_per_step:
            span = tree.find(syntax.AverageRewardDecl)[0].span
            refuse("real variables are solved with a discount or a horizon", span, "give one")
        for node in tree.find(syntax.VarDecl, syntax.StateDecl):
            name = node.name.text if isinstance(node, syntax.VarDecl) else ""
            if any(x.name == name and x.size > 1 for x in spec.layout.variables):
                refuse("this part of the state is discrete", node.name.span)
        if len(spec.actions) > 1 or len(self.system.choices) > 1:
            refuse("a choice among discrete actions is not linear-quadratic", spec.actions[-1].span)
        if spec.terminal != FALSE:
            span = tree.find(syntax.TerminalDecl, syntax.StateDecl)[0].span
            refuse("terminal states are not linear-quadratic", span)
        _ = self.stage(0), self.start
        for domain in spec.real_slots.values():
            if not (isinstance(domain.low, Infinite) and isinstance(domain.high, Infinite)):
                refuse("these bounds on the state might bind", domain.span)

    def refuse_hidden_state(self) -> None:
        """Raise unless `observe` lists every real variable as it is."""
        for seen in self.system.spec.tree.find(syntax.ObserveDecl):
            if set(self.slots) - {x.number for x in self.system.features if isinstance(x, Local)}:
                message = "this may hide part of the state, which Riccati's equation needs"
                advice = "--fully-observed, or fully_observed=True, lets a policy see the state"
                refuse(message, seen.span, advice)

    @cached_property
    def reads_step(self) -> bool:
        nodes = [x for x in self.system.spec.tree.declarations if type(x) is not syntax.ExpectDecl]
        return any(x.text == "step" for node in nodes for x in node.walk())

    def _registers(self, step: int) -> Registers:
        layout = self._spec.layout
        registers: Registers = {n: slot.variable.low for n, slot in enumerate(layout.slots)}
        registers |= {slot: Polynomial({(n,): 1}) for n, slot in enumerate(self.slots)}
        return registers | ({0: step} if layout.has_step else {})

    def stage(self, step: int) -> Stage:
        step *= self.reads_step
        if step not in self._stages:
            [action], [choice] = self._spec.actions, self.system.choices
            registers, number = self._registers(step), self.size
            for parameter, value in zip(action.parameters, choice.arguments, strict=True):
                number += value is None
                real = Polynomial({(number,): 1})
                registers[parameter.local.number] = real if value is None else value
            if not self._value(action.guard, registers, action.span):
                raise SpecError(Diagnostic("this action is not available", action.span))
            self._stages[step] = self._summary(action.body, registers)
        return self._stages[step]

    @cached_property
    def start(self) -> Array:
        """E[z z'] over the first state."""
        if not isinstance(self._spec.start, checked.CheckedBlock):
            return np.ones((1, 1), object)
        stage = self._summary(self._spec.start, {})
        mean = stage.dynamics[:, self.size]
        moments: Array = np.outer(mean, mean) + stage.noise
        return moments

    @cached_property
    def final(self) -> Array:
        """The cost after the horizon's last decision, as a quadratic form in z."""
        spec, size = self._spec, self.size + 1
        registers = self._registers(spec.objective.horizon or 0)
        reward = self._value(spec.final_reward or Const(0), registers, spec.final_span)
        return -self._form(_Path(1, {}, reward))[:size, :size]

    def policy(self, name: str, step: int) -> LinearPolicy:
        """One of the spec's policies, if it is affine."""
        policy, registers = self._spec.policies[name], self._registers(step)
        for rule in policy.rules:
            if self._value(rule.condition, registers, rule.span):
                action = self._value(rule.choice, registers, rule.span)
                if type(action) is not tuple:
                    refuse("a mix of actions is not a linear policy", rule.span)
                given = zip(self.system.choices[0].arguments, action[1:], strict=True)
                rows = [self._affine(x, 0, "the action") for known, x in given if known is None]
                shape = self.inputs, self.size + 1 + self.inputs
                return LinearPolicy(np.array(rows, object).reshape(shape)[:, : self.size + 1])
        raise SpecError(Diagnostic("no line of this policy applies", policy.span))

    # From paths to moments

    def _summary(self, block: checked.CheckedBlock, registers: Registers) -> Stage:
        paths, width = [], self.size + 1 + self.inputs
        with deep_recursion():
            for path in self._run(lower_block(self._spec, block), _Path(1, registers)):
                paths.append(path)
                if len(paths) > limits.REGULATOR_PATHS:
                    message = f"these draws have over {limits.REGULATOR_PATHS:,} outcomes together"
                    raise LimitError(Diagnostic(message, block.span), limit="REGULATOR_PATHS")
        cost = -sum(self._form(path) * path.chance for path in paths)
        going = [path for path in paths if not path.ends]
        survival = sum(path.chance for path in going) if len(going) < len(paths) else 1
        dynamics = np.zeros((self.size + 1, width), object)
        noise = np.zeros((self.size + 1, self.size + 1), object)
        means = []
        for at, path in enumerate(going):
            values = [*(path.registers[slot] for slot in self.slots), 1]
            rows = np.array(
                [self._affine(x, len(path.variances), "the next state") for x in values]
            )
            share, mean, spread = divide(path.chance, survival), rows[:, self.size], rows[:, width:]
            change = np.delete(rows[:, :width] - dynamics, self.size, axis=1)
            if at and not all(map(is_zero, change.flat)):
                refuse("the noise here multiplies the state or the action", block.span)
            dynamics = rows[:, :width].copy()
            noise += (spread * np.array(path.variances, object)) @ spread.T * share
            means.append((share, mean))
        if len(means) > 1:
            dynamics[:, self.size] = center = sum(mean * share for share, mean in means)
            noise += sum(np.outer(x - center, x - center) * share for share, x in means)
        return Stage(np.asarray(cost), dynamics, noise, survival)

    def _affine(self, value: Number, draws: int, what: str) -> Array:
        """The coefficients of y, and then of each draw."""
        row = np.zeros(self.size + 1 + self.inputs + draws, object)
        for monomial, coefficient in _terms(value).items():
            if len(monomial) > 1:
                refuse(f"{what} must be affine, but this is quadratic", value.span)
            row[monomial[0] if monomial else self.size] = coefficient
        return row

    def _form(self, path: _Path) -> Array:
        """The mean reward as a symmetric form in y. Draws are independent, with mean 0."""
        one, width = self.size, self.size + 1 + self.inputs
        form = np.zeros((width, width), object)
        for monomial, coefficient in _terms(path.reward).items():
            row, column = (*monomial, one, one)[:2]
            if row == column >= width:
                form[one, one] += coefficient * path.variances[row - width]
            elif row == column:
                form[row, row] += coefficient
            elif max(row, column) < width:
                form[row, column] = form[column, row] = coefficient * fmpq(1, 2)
        return form

    # Running steps

    def _prepared(self, expression: Expr) -> Expr:
        if isinstance(expression, Const):
            return expression if self._is_symbolic else Const(_at_current_values(expression.value))
        parts = list(map(self._prepared, subexpressions(expression)))
        if isinstance(expression, Within):
            return Apply("within", (parts[0], Const(expression)), False, expression.span)
        inner = with_subexpressions(expression, parts)
        span = getattr(expression, "span", None)
        return Apply("located", (inner, Const(span)), False) if span else inner

    def _value(self, expression: Expr, registers: Registers, span: Span | None = None) -> Number:
        try:
            with deep_recursion():
                return closure(self._prepared(expression), _OPERATIONS)(registers)
        except (NotLinearQuadratic, Undecided) as fault:
            refuse(str(fault), fault.span or span)
        except Fault as fault:
            raise SpecError(fault.diagnostic()._replace(span=fault.span or span)) from None

    def _run(self, body: ir.Body, path: _Path) -> Iterator[_Path]:
        registers, waiting = path.registers, list(reversed(body))
        while waiting:
            match step := waiting.pop():
                case ir.Assign(local, value):
                    registers[local.number] = self._value(value, registers)
                case ir.Reward(amount):
                    path = path._replace(reward=_add(path.reward, self._value(amount, registers)))
                case ir.Switch(selector, cases):
                    waiting += reversed(cases[self._value(selector, registers)])
                case ir.Cases(arms):
                    taken = (arm for test, arm in arms if self._value(test, registers))
                    waiting += reversed(next(taken, ()))
                case ir.While(condition, inner) if self._value(condition, registers):
                    waiting += [step, *reversed(inner)]
                case ir.Arrive(changes, ends):
                    registers |= {slot: self._value(x, registers) for slot, x in changes}
                    path = path._replace(ends=self._value(ends, registers))
                case ir.Draw(local, Apply(name, operands), span) if name in CONTINUOUS:
                    first, second = (self._value(x, registers) for x in operands)
                    variance: Number = 1
                    if name == "uniform_real":
                        second, variance = _add(second, _multiply(-1, first)), fmpq(1, 12)
                        first = _add(first, _multiply(second, fmpq(1, 2)))
                    if isinstance(second, Polynomial):
                        refuse("the spread of noise must be constant", span)
                    if second < 0:
                        raise SpecError(Diagnostic("the spread of this noise is negative", span))
                    draw = Polynomial({(self.size + 1 + self.inputs + len(path.variances),): 1})
                    registers[local.number] = _add(first, _multiply(second, draw))
                    path = path._replace(variances=(*path.variances, variance))
                case ir.Draw(local, distribution, span):
                    law = self._value(distribution, registers, span)
                    for value, chance in law.outcomes + law.dormant * self._is_symbolic:
                        drawn = {**registers, local.number: value}
                        branch = path._replace(chance=path.chance * chance, registers=drawn)
                        yield from self._run(tuple(reversed(waiting)), branch)
                    return
        yield path


def _at_current_values(value: Number) -> Number:
    if isinstance(value, Distribution):
        return Distribution(_at_current_values(value.outcomes))
    return tuple(map(_at_current_values, value)) if type(value) is tuple else current_value(value)
