"""The public functions for the textbook algorithms and the Bellman operators."""

from collections.abc import Iterable, Mapping
from fractions import Fraction
from itertools import islice
from numbers import Real
from typing import TYPE_CHECKING, TypeAlias

import numpy as np

from mdpc.base import limits
from mdpc.base.diagnostics import Diagnostic, LimitError, SpecError
from mdpc.base.files import PathLike
from mdpc.base.numbers.derived import Number
from mdpc.base.numbers.numerals import from_python, to_python
from mdpc.base.numbers.reals import to_sympy
from mdpc.explanation.bellman import BellmanSystem
from mdpc.explanation.traces import TextbookOperator, Trace
from mdpc.explanation.typesetting import SympyPrinter
from mdpc.io.loading import as_model
from mdpc.model.dynamics import Policy
from mdpc.model.model import Model
from mdpc.model.numbers import objects
from mdpc.native.kernels import Array
from mdpc.pomdp.policies import read_memoryless
from mdpc.solvers.graph.structure import Structure
from mdpc.solvers.request import check_mode, is_small
from mdpc.solvers.tables import ByState, StateValues

if TYPE_CHECKING:
    from sympy import Expr

_Applied: TypeAlias = "StateValues | ByState[Expr]"

_TOLERANCE = 1e-6
# Fractions grow longer with every sweep.
_EXACT_SWEEPS, _FLOAT_SWEEPS = 200, 10_000


def discounted_return(rewards: Iterable[object], discount: object) -> "Fraction | float | Expr":
    """The return G = r₀ + γr₁ + γ²r₂ + ….

    Args:
        rewards: The rewards, in order. A float counts as the decimal that it prints as.
        discount: γ, in [0, 1].

    Returns:
        A Fraction or, if any argument is a sympy expression, a sympy expression.

    Example:
        >>> mdpc.discounted_return([0, 5], 0.9)
        Fraction(9, 2)
    """
    numbers = [discount, *rewards]
    if any(map(_is_sympy, numbers)):
        import sympy

        factor, *amounts = (
            x if isinstance(x, sympy.Basic) else sympy.Rational(str(x)) for x in numbers
        )
        return sympy.Add(*(amount * factor**k for k, amount in enumerate(amounts)))
    factor, *amounts = (_exact(number, "a reward or the discount") for number in numbers)
    if not 0 <= factor <= 1:
        raise SpecError(f"the discount must lie in [0, 1], but is {discount}")
    total = 0
    for amount in reversed(amounts):
        total = amount + factor * total
    return to_python(total)


def bellman_optimality(
    model: Model | PathLike, values: object, *, mode: str | None = None
) -> _Applied:
    """Applies the optimality operator: (Tv)(s) = max over a of r(s, a) + γ Σ p(s' | s, a) v(s').

    Args:
        model: A model, or the path of one.
        values: v, as a mapping by state, an array by index, or one number for every state.
            If any entry is a sympy expression, so is each of the result.
        mode: "exact" or "numeric". By default, a small rational model is worked in fractions.

    Returns:
        Tv, by state.

    Example:
        >>> mdpc.bellman_optimality("specs/invest.mdp", {"A": 0, "B": 5})["A"]
        Fraction(9, 2)
    """
    model = _finite(model)
    return _apply(model, None, values, mode)


def bellman_expectation(
    model: Model | PathLike, policy: object, values: object, *, mode: str | None = None
) -> _Applied:
    """Applies a policy's operator: (Tπ v)(s) = Σ π(a | s) (r(s, a) + γ Σ p(s' | s, a) v(s')).

    Args:
        model, values, mode: As for `bellman_optimality`.
        policy: π, as anything that `evaluate` takes.

    Returns:
        Tπ v, by state.

    Example:
        >>> mdpc.bellman_expectation("specs/invest.mdp", "mostly_invest", 0)["A"]
        Fraction(3, 5)
    """
    model = _finite(model)
    return _apply(model, _one_policy(model, policy), values, mode)


def value_iteration(
    model: Model | PathLike,
    *,
    in_place: bool = False,
    mode: str | None = None,
    initial: object = None,
    sweeps: int | None = None,
    tolerance: float | None = None,
) -> Trace:
    """Repeats v ← Tv. With a horizon, this is backward induction.

    Args:
        model: A model, or the path of one.
        in_place: Whether to use each new value at once (Gauss-Seidel).
        mode: "exact" or "numeric". By default, a small rational model is worked in fractions.
        initial: The first v, in any form that `bellman_optimality` takes; 0 by default.
        sweeps: Stop after so many sweeps.
        tolerance: Stop when no value changes by more; 1e-6 unless `sweeps` is given.

    Returns:
        A list whose entry k has the `V`, `greedy`, `change`, `distance` and `bound` of sweep k.

    Example:
        >>> [float(sweep.V["A"]) for sweep in mdpc.value_iteration("specs/invest.mdp")]
        [0.0, 3.0, 4.5, 4.5]
    """
    model = _finite(model)
    return _sweep(_operator(model, None, mode), in_place, initial, sweeps, tolerance)


def policy_evaluation(
    model: Model | PathLike,
    policy: object,
    *,
    in_place: bool = False,
    mode: str | None = None,
    initial: object = None,
    sweeps: int | None = None,
    tolerance: float | None = None,
) -> Trace:
    """Iterative policy evaluation: repeats v ← Tπ v.

    Args:
        model, in_place, mode, initial, sweeps, tolerance: As for `value_iteration`.
        policy: π, as anything that `evaluate` takes.

    Returns:
        A list of sweeps, as `value_iteration` does.

    Example:
        >>> mdpc.policy_evaluation("specs/invest.mdp", "mostly_invest").V["A"]
        Fraction(21, 5)
    """
    model = _finite(model)
    operator = _operator(model, _one_policy(model, policy), mode)
    return _sweep(operator, in_place, initial, sweeps, tolerance)


def policy_iteration(
    model: Model | PathLike,
    policy: object = None,
    *,
    mode: str | None = None,
    sweeps: int | None = None,
) -> Trace:
    """Evaluates a policy and makes it greedy, until that changes nothing.

    Args:
        model, mode: As for `value_iteration`. The model must have no horizon.
        policy: The first policy. By default it takes each state's first action, except where at
            discount 1 that would never end.
        sweeps: Stop after so many improvements.

    Returns:
        A list of rounds, each like a sweep of `value_iteration` and with the `policy` evaluated.
        Under average reward, `V` is the gain and each round also has a `bias`.

    Example:
        >>> [step.policy["A"] for step in mdpc.policy_iteration("specs/invest.mdp")]
        ['cash_out', 'invest']
    """
    model = _finite(model)
    if model.objective.horizon is not None:
        raise SpecError("with a horizon the policy depends on the step; use value iteration")
    model.refuse_requirements("policy iteration")
    model.refuse_hidden_state("policy iteration on states")
    model.objective.refuse_entropy("a trace of policy iteration, unlike one of value iteration,")
    if policy is None:
        structure, graph = Structure(model.graph), model.graph
        choices = structure.first(every := structure.every_choice())
        if model.objective.may_diverge:
            choices = structure.ending_policy(choices, every, graph.is_terminal())
        policy = Policy.deterministic(choices)
    first = _one_policy(model, policy)
    operator = TextbookOperator(model, None, _is_exact(model, first, mode))
    most = _most_sweeps(operator, sweeps)
    rounds = list(islice(operator.rounds(first), most + 2))
    policies, iterates = zip(*rounds[: most + 1], strict=True)
    return Trace("policy iteration", operator, iterates, len(rounds) <= most + 1, policies)


def _finite(given: Model | PathLike) -> Model:
    model = as_model(given)
    model.require_finite("a textbook algorithm or operator")
    return model


def _sweep(
    operator: TextbookOperator,
    in_place: bool,
    initial: object,
    sweeps: int | None,
    tolerance: float | None,
) -> Trace:
    model, horizon = operator.model, operator.model.objective.horizon
    if horizon is not None and (in_place or initial is not None):
        raise SpecError(
            "with a horizon each sweep is one step back from the final reward, so it can neither "
            "be in place nor begin elsewhere"
        )
    if tolerance is not None and not tolerance >= 0:
        raise SpecError(f"the tolerance cannot be negative, but is {tolerance}")
    values = _read_values(operator, 0 if initial is None else initial)
    if model.final_reward is not None:
        values = operator.array(model.final_reward)
    most = _most_sweeps(operator, horizon if sweeps is None else min(sweeps, horizon or sweeps))
    small = _TOLERANCE if tolerance is None else tolerance
    small = _exact(small, "the tolerance") if operator.is_exact else small
    may_stop = horizon is None and (sweeps is None or tolerance is not None)
    iterates, is_done = [], False
    for iterate in islice(operator.sweeps(values, in_place=in_place), most + 1):
        iterates.append(iterate)
        is_done = iterate.change is not None and bool(iterate.change <= small)
        if is_done and may_stop:
            break
    name = "value iteration" if operator.policy is None else "iterative policy evaluation"
    is_done = is_done if horizon is None else most == horizon
    return Trace(name + " in place" * in_place, operator, iterates, is_done)


def _most_sweeps(operator: TextbookOperator, asked: int | None) -> int:
    room = (
        limits.TRACED_BACKUPS
        // (100 if operator.is_exact else 1)
        // (len(operator.model.graph.successor) + 100)
    )
    if asked is not None and asked < 0:
        raise SpecError(f"the number of sweeps cannot be negative, but is {asked}")
    if (asked or 1) > room:
        message = (
            f"at most {room:,} sweeps of this model can be kept"
            + " in fractions" * operator.is_exact
        )
        raise LimitError(
            Diagnostic(message, notes=("`mdpc solve` needs no such record",)),
            limit="TRACED_BACKUPS",
        )
    return (
        min(_EXACT_SWEEPS if operator.is_exact else _FLOAT_SWEEPS, room) if asked is None else asked
    )


def _operator(model: Model, policy: Policy | None, mode: str | None) -> TextbookOperator:
    _refuse_average_reward(model)
    if policy is None:
        model.refuse_requirements("value iteration")
        model.refuse_hidden_state("value iteration on states")
    return TextbookOperator(model, policy, _is_exact(model, policy, mode))


def _refuse_average_reward(model: Model) -> None:
    if model.objective.is_per_step:
        message = "these algorithms need a discount or a horizon, not `average reward`"
        raise SpecError(Diagnostic(message, notes=("policy iteration takes it",)))


def _is_exact(model: Model, policy: Policy | None, mode: str | None) -> bool:
    check_mode(mode)
    if mode == "exact":
        model.objective.refuse_entropy("working in fractions")
    is_rational = model.is_rational and (policy is None or policy.weights.is_rational)
    if mode == "exact" and not is_rational:
        raise SpecError("this has irrational numbers, so it cannot be worked in fractions")
    is_plain = is_rational and model.objective.temperature == 0
    return mode == "exact" or (mode is None and is_plain and is_small(model))


def _apply(model: Model, policy: Policy | None, given: object, mode: str | None) -> _Applied:
    values = _by_position(model, given)
    if any(map(_is_sympy, values.values())):
        return _apply_to_symbols(model, policy, values, mode)
    operator = _operator(model, policy, mode)
    return operator.table(operator.apply(_read_values(operator, given)))


def _apply_to_symbols(
    model: Model, policy: Policy | None, values: Mapping[int, object], mode: str | None
) -> "ByState[Expr]":
    """Substitutes the values into the right sides of the Bellman equations."""
    _refuse_average_reward(model)
    if mode not in (None, "exact"):
        raise SpecError(f"symbols are worked exactly, so they do not go with the mode {mode!r}")
    if len(model.graph.successor) > limits.EQUATION_TERMS:
        message = f"symbols cannot be put into over {limits.EQUATION_TERMS:,} terms"
        raise LimitError(message, limit="EQUATION_TERMS")
    bellman, algebra = BellmanSystem(model, policy, False), SympyPrinter([])
    states = model.states.values(np.arange(model.state_count))
    sides = [next(bellman.equations(state, "V")).sides for state in states]
    known = {algebra(left): _as_sympy(values.get(at, 0)) for at, (left, _) in enumerate(sides)}
    return ByState(model, [algebra(right).xreplace(known) for _, right in sides].__getitem__)


def _is_sympy(value: object) -> bool:
    return any(kind.__module__.startswith("sympy") for kind in type(value).__mro__)


def _as_sympy(value: object) -> "Expr":
    return value if _is_sympy(value) else to_sympy(_exact(value, "a value"))


def _one_policy(model: Model, given: object) -> Policy:
    policy = read_memoryless(model, given)
    if not isinstance(policy, Policy):
        raise SpecError("this takes one policy for all steps")
    return policy


def _by_position(model: Model, given: object) -> dict[int, object]:
    """The entry of each state that is not terminal. The others are worth 0, whatever is given."""
    states = model.states
    acting = np.flatnonzero(~model.graph.is_terminal()).tolist()
    if isinstance(given, Mapping):
        try:
            known = {states.locate(key): value for key, value in given.items()}
        except KeyError as error:
            raise SpecError(error.args[0]) from None
    elif isinstance(given, Real | Fraction | str) or (
        _is_sympy(given) and not hasattr(given, "shape")
    ):
        known = dict.fromkeys(acting, given)
    elif (table := np.asarray(given).reshape(-1)).size == states.index_count:
        known = dict(enumerate(table[states.indices]))
    else:
        raise SpecError(f"expected {states.index_count:,} values by index, not {table.size:,}")
    for at in acting:
        if at not in known:
            raise SpecError(f"there is no value for the state {states.name(at)}")
    return {at: known[at] for at in acting}


def _read_values(operator: TextbookOperator, given: object) -> Array:
    """In rewards, by position."""
    model, values = operator.model, objects([0] * operator.model.state_count)
    for at, value in _by_position(model, given).items():
        values[at] = _exact(value, "a value")
    values = -values if model.objective.minimize else values
    return values if operator.is_exact else values.astype(float)


def _exact(number: object, what: str) -> Number:
    try:
        return from_python(number)
    except (ValueError, ZeroDivisionError):
        raise SpecError(f"{what} must be a finite number, not {number!r}") from None
