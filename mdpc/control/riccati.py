"""Dynamic programming on quadratic forms (Bertsekas, Dynamic Programming and Optimal Control).

A cost to go is z' V z, with z = (x, 1). The same code runs on exact numbers and on Arb's balls.
The Bellman operator T is monotone in the Loewner order ⪯, which gives the bounds: L ⪯ T(L) and
T(U) ⪯ U enclose a fixed point, and with a horizon T carries a lower and an upper form backwards.
"""

import math
import warnings
from collections.abc import Sequence
from contextlib import suppress
from typing import NamedTuple

import numpy as np
from flint import arb

from mdpc.base.numbers import arithmetic
from mdpc.base.numbers.derived import Number
from mdpc.base.numbers.numerals import to_float
from mdpc.base.numbers.parametric import current_value
from mdpc.control.linear_quadratic import LinearPolicy, Stage, is_zero
from mdpc.control.matrices import (
    Unbounded,
    Unsolvable,
    ball,
    eliminate,
    entrywise,
    floats,
    identity,
    in_balls,
    is_definite,
    is_positive,
    is_semidefinite,
    log,
    reciprocal,
    solve_linear,
)
from mdpc.native.kernels import Array

_NEWTON_STEPS, _FILTER_STEPS, _LARGEST_EXACT_LYAPUNOV = 8, 2000, 4
_UNSTABLE_LOOP = "the closed loop is unstable: the state outgrows the discount"
_UNSTABLE_SYSTEM = "the system is unstable: no action keeps the state from outgrowing the discount"


class Backup(NamedTuple):
    """The forms V in z and Q in y, and the policy that connects them."""

    value: Array
    action_value: Array
    policy: LinearPolicy


def _padded(quadratic: Array) -> Array:
    """A form in x as one in z."""
    form = np.zeros((len(quadratic) + 1,) * 2, object)
    form[:-1, :-1] = quadratic
    return form


class Operator:
    """T for one stage: that of the optimum, or of a `policy`. `weight` is that of entropy."""

    def __init__(
        self, stage: Stage, discount: Number, weight: Number, policy: LinearPolicy | None
    ) -> None:
        self.stage, self.weight, self.policy = stage, weight, policy
        self.discount, self.size = discount * stage.survival, len(stage.dynamics) - 1
        self._pi = arb.pi() if isinstance(discount, arb) else arithmetic.PI

    def in_balls(self) -> "Operator":
        cost, dynamics, noise = map(in_balls, self.stage[:3])
        policy = self.policy and LinearPolicy(
            in_balls(self.policy.gain),
            None if self.policy.covariance is None else in_balls(self.policy.covariance),
        )
        return Operator(
            Stage(cost, dynamics, noise, 1), ball(self.discount), ball(self.weight), policy
        )

    def following(self, policy: LinearPolicy) -> "Operator":
        return Operator(self.stage._replace(survival=1), self.discount, self.weight, policy)

    def __call__(self, following: Array) -> Backup:
        (cost, dynamics, noise, _), one = self.stage, self.size
        q = cost + dynamics.T @ following @ dynamics * self.discount
        q[one, one] += (following * noise).sum() * self.discount
        policy, spreads = self.policy, []
        if policy is None:
            value, mapping, pivots = eliminate(q, one + 1)
            value, policy = value.copy(), LinearPolicy(mapping[one + 1 :, : one + 1])
            if not is_zero(self.weight):
                for flat in (at for at, x in enumerate(pivots) if is_zero(x)):
                    raise Unbounded(flat)
                spreads = [self.weight * reciprocal(2 * x) for x in pivots]
                mixing = mapping[one + 1 :, one + 1 :]
                policy = policy._replace(covariance=mixing * np.array(spreads, object) @ mixing.T)
        else:
            lifted = np.vstack([identity(one + 1), policy.gain])
            value = lifted.T @ q @ lifted
            if policy.covariance is not None:
                value[one, one] += (q[one + 1 :, one + 1 :] * policy.covariance).sum()
                if not is_zero(self.weight):
                    spreads = eliminate(policy.covariance, 0)[2]
        # Twice a Gaussian's entropy is log(2π σ²) + 1; at the optimum its cost cancels the 1.
        for spread in spreads:
            doubled = log(2 * self._pi * spread) + (self.policy is not None) * 1
            value[one, one] -= self.weight * doubled * reciprocal(2)
        return Backup(value, q, policy)

    def quadratic(self, form: Array) -> Array:
        """T on the part in x alone, which the other parts do not affect."""
        return self(_padded(form)).value[:-1, :-1]

    def closed_loop(self, form: Array) -> Array:
        """A − B K, under the policy that T follows from this form."""
        gain, one = self(_padded(form)).policy.gain, self.size
        dynamics = self.stage.dynamics
        loop: Array = dynamics[:one, :one] + dynamics[:one, one + 1 :] @ gain[:, :one]
        return loop

    def homogeneous(self) -> tuple[Array, Array]:
        """The cost and the dynamics in (x, u), without their constant terms."""
        cost, dynamics = (
            np.delete(np.delete(x, self.size, 0), self.size, 1) for x in self.stage[:2]
        )
        return cost, dynamics


# A horizon


def backward_induction(operators: Sequence[Operator], final: Array, is_exact: bool) -> list[Array]:
    """V at each step, the horizon included."""
    values = [final]
    if is_exact:
        for operator in reversed(operators):
            values.append(operator(values[-1]).value)
        return values[::-1]
    rounded = {id(x): x for x in operators}
    rounded = {key: x.in_balls() for key, x in rounded.items()}
    lower = upper = in_balls(final)
    for operator in (rounded[id(x)] for x in reversed(operators)):
        lower = _rounded(operator(lower).value, -1)
        upper = _rounded(operator(upper).value, 1)
        values.append(_between(lower, upper))
    return values[::-1]


def _rounded(form: Array, direction: int) -> Array:
    """A form with no error that is ⪯ or ⪰ every form in the balls, by Gershgorin's theorem."""
    form = in_balls(np.where(np.tri(len(form), dtype=bool), form, form.T))
    result = entrywise(arb.mid, form)
    for at, row in enumerate(form):
        moved = result[at, at] + direction * sum(x.rad() for x in row)
        result[at, at] = moved.upper() if direction > 0 else moved.lower()
    return result


def _between(lower: Array, upper: Array) -> Array:
    """Balls that hold every form V with lower ⪯ V ⪯ upper."""
    roots = np.array([abs(x).upper().sqrt() for x in np.diagonal(upper - lower)], object)
    result: Array = lower + np.outer(roots, roots) * arb(0, 1)
    return result


# No horizon


def fixed_point(operator: Operator, is_exact: bool) -> Array:
    """The stationary V. It is in exact numbers if `is_exact` and there is a closed form."""
    size, inputs = operator.size, len(operator.stage.cost) - operator.size - 1
    is_myopic = all(map(is_zero, operator.stage.dynamics[:, size + 1 :].flat))
    if not size or is_zero(operator.discount):
        quadratic = operator.quadratic(np.zeros((size, size), object))
    elif operator.policy is not None:
        operator, quadratic = _of_policy(operator, is_exact, _UNSTABLE_LOOP)
    elif is_myopic:
        greedy = operator(np.zeros((size + 1,) * 2, object)).policy
        operator, quadratic = _of_policy(operator.following(greedy), is_exact, _UNSTABLE_SYSTEM)
    else:
        try:
            if size == inputs == 1:
                quadratic = _scalar_riccati(operator)
            else:
                quadratic = _enclosure(operator.in_balls(), _riccati_guess(operator))
            if not _cost_bounds_state(operator):
                raise Unsolvable
        except Unsolvable:
            raise _diagnosis(operator) from None
        operator = operator if size == inputs == 1 else operator.in_balls()
    value = _padded(quadratic)
    if size:
        loop = identity(size) - operator.closed_loop(quadratic).T * operator.discount
        value[:-1, -1] = value[-1, :-1] = solve_linear(loop, operator(value).value[:-1, -1])
    rate = operator(value).value[-1, -1]
    if not is_zero(1 - operator.discount):
        value[-1, -1] = rate * reciprocal(1 - operator.discount)
    elif is_positive(rate * rate):
        raise Unsolvable("the total is unbounded: at discount 1, every step adds to it for ever")
    elif not all(map(is_zero, [rate, *value[-1]])):
        raise Unsolvable("at discount 1, the state must settle at 0; shift the variables")
    return value


def _scalar_riccati(operator: Operator) -> Array:
    """The greater root of (q + γa²p − p)(r + γb²p) = (s + γabp)², if it is stabilising."""
    ((q, s), (_, r)), ((a, b),) = operator.homogeneous()
    discount = operator.discount
    square, constant = discount * b * b, q * r - s * s
    linear = square * q + r * (discount * a * a - 1) - 2 * discount * s * a * b
    if not is_positive(discriminant := linear * linear + 4 * square * constant):
        raise Unsolvable
    root = arithmetic.divide(linear + arithmetic.sqrt(discriminant), 2 * square)
    [[loop]] = operator.closed_loop(form := np.array([[root]], object))
    if not (is_positive(r + square * root) and is_positive(1 - discount * loop * loop)):
        raise Unsolvable
    return form


def _riccati_guess(operator: Operator) -> Array:
    from scipy.linalg import solve_discrete_are

    (cost, dynamics), n = map(floats, operator.homogeneous()), operator.size
    a, b = np.hsplit(dynamics * math.sqrt(to_float(operator.discount)), [n])
    try:
        guess: Array = solve_discrete_are(a, b, cost[:n, :n], cost[n:, n:], s=cost[:n, n:])
    except ValueError:
        raise Unsolvable from None
    return guess


def _of_policy(operator: Operator, is_exact: bool, if_unstable: str) -> tuple[Operator, Array]:
    """The solution of Lyapunov's equation, and the operator in the same kind of number."""
    size, rounded = operator.size, operator.in_balls()
    try:
        quadratic = _enclosure(rounded, np.zeros((size, size)))
    except Unsolvable:
        raise Unsolvable(if_unstable) from None
    if not is_exact or size > _LARGEST_EXACT_LYAPUNOV:
        return rounded, quadratic
    loop = operator.closed_loop(zero := np.zeros((size, size), object)).T
    system = identity(size * size) - np.kron(loop, loop) * operator.discount
    return operator, solve_linear(system, operator.quadratic(zero).ravel()).reshape(size, size)


def _enclosure(operator: Operator, guess: Array) -> Array:
    """Balls around the stabilising fixed point, from Newton's method (Kleinman) and a proof."""
    from scipy.linalg import solve_discrete_lyapunov

    def lyapunov(right: Array) -> Array:
        loop = floats(operator.closed_loop(form)) * math.sqrt(float(operator.discount))
        if not (np.isfinite(loop).all() and np.abs(np.linalg.eigvals(loop)).max() < 1):
            raise Unsolvable
        with warnings.catch_warnings(action="ignore"):
            found = solve_discrete_lyapunov(loop.T, right)
        return in_balls((found + found.T) / 2)

    form = in_balls((guess + guess.T) / 2)
    for _ in range(_NEWTON_STEPS):
        form = entrywise(arb.mid, form + lyapunov(floats(operator.quadratic(form) - form)))
    residual = sum(abs(x).upper() for x in (operator.quadratic(form) - form).flat)
    # T moves form + δY by about δ(Y − I).
    direction = lyapunov(np.eye(len(form)))
    margin = (4 * residual + arb(2) ** -160 * (sum(map(abs, form.flat)) or 1)).upper()
    for _ in range(3):
        lower, upper = (entrywise(arb.mid, form + direction * (x * margin)) for x in (-1, 1))
        if is_definite(operator.quadratic(lower) - lower) and is_definite(
            upper - operator.quadratic(upper)
        ):
            loop = operator.closed_loop(enclosure := _between(lower, upper))
            decrease = direction - loop.T @ direction @ loop * operator.discount
            if is_definite(upper - lower) and is_definite(direction) and is_definite(decrease):
                return enclosure
        margin *= 2**24
    raise Unsolvable


def _cost_bounds_state(operator: Operator) -> bool:
    """Whether every policy of finite cost has Σ γᵗ |x|² finite, so that the stabilising solution is
    the optimum over all policies, and not only over the stabilising ones."""
    (cost, dynamics), size = (
        (entrywise(current_value, x) for x in operator.homogeneous()),
        operator.size,
    )
    if is_definite(in_balls(cost)) or _is_dissipative(cost, dynamics, operator.discount):
        return True
    # Else the cost of n steps may be definite in the first state, which is observability.
    form = np.zeros((size, size), object)
    for _ in range(size if is_semidefinite(cost) else 0):
        form = eliminate(cost + dynamics.T @ form @ dynamics, size)[0]
        if is_definite(form):
            return True
    return False


def _is_dissipative(cost: Array, dynamics: Array, discount: Number) -> bool:
    """Whether a storage function x' X x ≥ 0 has cost + x' X x − γ x⁺' X x⁺ definite (Willems).

    The guess is the limit of the Kalman filter's Riccati recursion, with a small margin.
    """
    size, c = len(dynamics), floats(cost)
    f, scale = floats(dynamics) * math.sqrt(to_float(discount)), np.abs(c).max() or 1
    for margin in 1e-3, 1e-7, 1e-11:
        storage = np.zeros_like(c)
        storage[:size, :size] = np.eye(size) * scale / margin
        with suppress(np.linalg.LinAlgError):
            for _ in range(_FILTER_STEPS):
                root = np.linalg.cholesky(c + storage - margin * scale * np.eye(len(c)))
                spread = np.linalg.solve(root, f.T)
                found = np.linalg.inv(spread.T @ spread + margin / scale * np.eye(size))
                storage[:size, :size] = found = (found + found.T) / 2
                if np.linalg.eigvalsh(c + storage - f.T @ found @ f)[0] > margin * scale / 2:
                    x, moves = in_balls(found), in_balls(dynamics)
                    slack = (
                        in_balls(cost) + in_balls(storage) - moves.T @ x @ moves * ball(discount)
                    )
                    if is_definite(x) and is_definite(slack):
                        return True
                    break
    return False


def _diagnosis(operator: Operator) -> Unsolvable:
    """Why there is no proved optimum. Stabilisability is judged by Hautus's test, in floats."""
    (cost, dynamics), size = operator.homogeneous(), operator.size
    moves = floats(dynamics) * math.sqrt(to_float(operator.discount))
    for mode in np.linalg.eigvals(moves[:, :size]):
        shifted = moves - mode * np.eye(*moves.shape)
        if abs(mode) > 1 - 1e-9 and np.linalg.matrix_rank(shifted, rtol=1e-9) < size:
            return Unsolvable(_UNSTABLE_SYSTEM)
    # An action that no cost to go can restrain is unbounded outright.
    free = [size + at for at, column in enumerate(dynamics.T[size:]) if all(map(is_zero, column))]
    for at in (x for x in free if is_positive(-cost[x, x])):
        return Unbounded(at - size)
    if not is_semidefinite(entrywise(current_value, cost)):
        return Unsolvable(
            "the problem may well be unbounded: the reward is not concave, and a growing state or "
            "action can gain"
        )
    return Unsolvable(
        "the optimum may be unstable or unbounded: the quadratic cost leaves the state or the "
        "action free to grow"
    )
