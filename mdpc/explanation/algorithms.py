"""The textbook algorithms and operators, as users call them."""

from collections.abc import Iterable, Mapping
from fractions import Fraction
from itertools import islice
from numbers import Real
from typing import Any

import numpy as np

from mdpc.base import limits
from mdpc.base.diagnostics import Diagnostic, LimitError, SpecError
from mdpc.base.files import PathLike
from mdpc.base.numbers.numerals import from_python, to_python
from mdpc.explanation.textbook import Textbook
from mdpc.explanation.traces import Trace
from mdpc.io.loading import as_model
from mdpc.io.policies import read_policy
from mdpc.model.dynamics import Policy
from mdpc.model.model import Model
from mdpc.model.numbers import objects
from mdpc.native.kernels import Array
from mdpc.solvers.effort import is_small
from mdpc.solvers.graph.structure import Structure
from mdpc.solvers.request import check_mode
from mdpc.solvers.tables import StateValues

_TOLERANCE = 1e-6
# Fractions grow longer with every sweep.
_EXACT_SWEEPS, _FLOAT_SWEEPS = 200, 10_000


def discounted_return(rewards: Iterable[Any], discount: Any) -> Any:
    """G = r₀ + γr₁ + γ²r₂ + …, as a Fraction; a float counts as the decimal that it prints as.

    With a sympy expression among the arguments, the result is one too.
    """
    numbers = [discount, *rewards]
    if any(type(number).__module__.startswith("sympy") for number in numbers):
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
    model: Model | PathLike, values: Any, *, mode: str | None = None
) -> StateValues:
    """(Tv)(s) = max over a of r(s, a) + γ Σ p(s' | s, a) v(s').

    `values` is a mapping by state, an array by index, or one number for every state.
    """
    model = as_model(model)
    book = _textbook(model, None, mode)
    return Trace.table(book, book.apply(_read_values(book, values)))


def bellman_expectation(
    model: Model | PathLike, policy: Any, values: Any, *, mode: str | None = None
) -> StateValues:
    """(Tπ v)(s) = Σ π(a | s) (r(s, a) + γ Σ p(s' | s, a) v(s'))."""
    model = as_model(model)
    book = _textbook(model, _one_policy(model, policy), mode)
    return Trace.table(book, book.apply(_read_values(book, values)))


def value_iteration(
    model: Model | PathLike,
    *,
    in_place: bool = False,
    mode: str | None = None,
    initial: Any = None,
    sweeps: int | None = None,
    tolerance: float | None = None,
) -> Trace:
    """v ← Tv from 0 or `initial`, for so many `sweeps`, or until no value changes by more than
    `tolerance`. `mode` is "exact" or "numeric". With a horizon, this is backward induction."""
    model = as_model(model)
    return _sweep(_textbook(model, None, mode), in_place, initial, sweeps, tolerance)


def policy_evaluation(
    model: Model | PathLike,
    policy: Any,
    *,
    in_place: bool = False,
    mode: str | None = None,
    initial: Any = None,
    sweeps: int | None = None,
    tolerance: float | None = None,
) -> Trace:
    """v ← Tπ v, with the options of `value_iteration`."""
    model = as_model(model)
    book = _textbook(model, _one_policy(model, policy), mode)
    return _sweep(book, in_place, initial, sweeps, tolerance)


def policy_iteration(
    model: Model | PathLike,
    policy: Any = None,
    *,
    mode: str | None = None,
    sweeps: int | None = None,
) -> Trace:
    """Evaluate and improve until the policy is stable, from `policy` or from each state's first
    action. At discount 1 that one is changed where it would never end."""
    model = as_model(model)
    if model.objective.horizon is not None:
        raise SpecError("with a horizon the policy depends on the step; use value iteration")
    if policy is None:
        structure, graph = Structure(model.graph), model.graph
        choices = structure.first(every := structure.every_choice())
        if model.objective.discount == 1:
            choices = structure.ending_policy(choices, every, graph.is_terminal())
        policy = Policy.deterministic(choices)
    first = _one_policy(model, policy)
    book = Textbook(model, None, _textbook(model, first, mode).is_exact)
    most = _most_sweeps(book, sweeps)
    rounds = list(islice(book.rounds(first), most + 2))
    policies, iterates = zip(*rounds[: most + 1], strict=True)
    return Trace("policy iteration", book, iterates, len(rounds) <= most + 1, policies)


def _sweep(
    book: Textbook, in_place: bool, initial: Any, sweeps: int | None, tolerance: float | None
) -> Trace:
    model, horizon = book.model, book.model.objective.horizon
    if horizon is not None and (in_place or initial is not None):
        raise SpecError(
            "with a horizon each sweep is one step back from the final reward, so it can neither "
            "be in place nor begin elsewhere"
        )
    if tolerance is not None and not tolerance >= 0:
        raise SpecError(f"the tolerance cannot be negative, but is {tolerance}")
    values = _read_values(book, 0 if initial is None else initial)
    if model.final_reward is not None:
        values = book.array(model.final_reward)
    most = _most_sweeps(book, horizon if sweeps is None else min(sweeps, horizon or sweeps))
    small = _TOLERANCE if tolerance is None else tolerance
    small = _exact(small, "the tolerance") if book.is_exact else small
    may_stop = horizon is None and (sweeps is None or tolerance is not None)
    iterates, is_done = [], False
    for iterate in islice(book.sweeps(values, in_place=in_place), most + 1):
        iterates.append(iterate)
        is_done = iterate.change is not None and bool(iterate.change <= small)
        if is_done and may_stop:
            break
    name = "value iteration" if book.policy is None else "iterative policy evaluation"
    is_done = is_done if horizon is None else most == horizon
    return Trace(name + " in place" * in_place, book, iterates, is_done)


def _most_sweeps(book: Textbook, asked: int | None) -> int:
    room = (
        limits.TRACED_BACKUPS
        // (100 if book.is_exact else 1)
        // (len(book.model.graph.successor) + 100)
    )
    if asked is not None and asked < 0:
        raise SpecError(f"the number of sweeps cannot be negative, but is {asked}")
    if (asked or 1) > room:
        message = (
            f"at most {room:,} sweeps of this model can be kept" + " in fractions" * book.is_exact
        )
        raise LimitError(
            Diagnostic(message, notes=("`mdpc solve` needs no such record",)),
            limit="TRACED_BACKUPS",
        )
    return min(_EXACT_SWEEPS if book.is_exact else _FLOAT_SWEEPS, room) if asked is None else asked


def _textbook(model: Model, policy: Policy | None, mode: str | None) -> Textbook:
    if model.objective.is_per_step:
        raise SpecError("these algorithms need a discount or a horizon, not `average reward`")
    check_mode(mode)
    is_rational = model.is_rational and (policy is None or policy.weights.is_rational)
    if mode == "exact" and not is_rational:
        raise SpecError("this has irrational numbers, so it cannot be worked in fractions")
    return Textbook(
        model, policy, mode == "exact" or (mode is None and is_rational and is_small(model))
    )


def _one_policy(model: Model, given: Any) -> Policy:
    policy = read_policy(model, given)
    if not isinstance(policy, Policy):
        raise SpecError("this takes one policy for all steps")
    return policy


def _read_values(book: Textbook, given: Any) -> Array:
    """In rewards, by position. Terminal states are worth 0, whatever is given."""
    model, states = book.model, book.model.states
    acting = np.flatnonzero(~model.graph.is_terminal()).tolist()
    if isinstance(given, Mapping):
        try:
            known = {states.locate(key): value for key, value in given.items()}
        except KeyError as error:
            raise SpecError(error.args[0]) from None
    elif isinstance(given, Real | Fraction | str):
        known = dict.fromkeys(acting, given)
    elif (table := np.asarray(given).reshape(-1)).size == states.index_count:
        known = dict(enumerate(table[states.indices]))
    else:
        raise SpecError(f"expected {states.index_count:,} values by index, not {table.size:,}")
    values = objects([0] * model.state_count)
    for at in acting:
        if at not in known:
            raise SpecError(f"there is no value for the state {states.name(at)}")
        values[at] = _exact(known[at], "a value")
    values = -values if model.objective.minimize else values
    return values if book.is_exact else values.astype(float)


def _exact(number: Any, what: str) -> Any:
    try:
        return from_python(number)
    except (ValueError, ZeroDivisionError):
        raise SpecError(f"{what} must be a finite number, not {number!r}") from None
