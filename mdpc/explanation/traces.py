"""The dynamic programming of Sutton and Barto's chapter 4, with a record of every sweep.

It is for learning and for testing other code, and proves nothing: each sweep is shown beside its
true distance from the fixed point, which the real solvers supply.
"""

from collections.abc import Callable, Iterator, Sequence
from fractions import Fraction
from functools import cached_property, partial
from typing import Any, NamedTuple

import numpy as np

from mdpc.base import progress
from mdpc.base.diagnostics import LimitError
from mdpc.base.numbers.derived import Number
from mdpc.base.numbers.numerals import EPSILON, to_float, to_python
from mdpc.base.numbers.parametric import current_value
from mdpc.model.dynamics import Dynamics, Policy
from mdpc.model.graph import Graph, first_marked, reduce_rows
from mdpc.model.model import Model
from mdpc.model.numbers import Numbers
from mdpc.native.kernels import Array
from mdpc.render.document import USUAL, Detail, Document, Result
from mdpc.solvers.bellman_operator import BellmanOperator
from mdpc.solvers.soft.backups import with_entropy_paid
from mdpc.solvers.solution import Action, Solution
from mdpc.solvers.solve import solve_model
from mdpc.solvers.tables import ByState, StateValues
from mdpc.solvers.vectors import Bounds, Exact, Vector

_FINE_TOLERANCE = 1e-10


class Iterate(NamedTuple):
    """Values as rewards, of shape (states,), and on demand one choice per state.

    `change` is the largest since the previous iterate, and `bound` is the contraction bound on the
    distance to the fixed point. Under average reward the values are gains, and have a `bias`.
    """

    values: Array
    choices: Callable[[], Array]
    change: Number | None
    bound: Number | None
    bias: Array | None = None


class TextbookOperator:
    """A model's Bellman operator T, or Tπ under a policy, in fractions or in floats."""

    def __init__(self, model: Model, policy: Policy | None, is_exact: bool) -> None:
        self.model, self.policy, self.is_exact = model, policy, is_exact
        discount = current_value(model.objective.discount)
        self._discount = discount if is_exact else to_float(discount)
        self._all = self._terms(model.dynamics)
        self._own, self._temperature = self._all, to_float(model.objective.temperature)
        if policy is not None:
            paid = with_entropy_paid(model.dynamics, policy, model.objective.temperature)
            self._own = self._terms(paid.under(policy))

    def array(self, numbers: Numbers) -> Array:
        return numbers.exact if self.is_exact else numbers.rounded.values

    def _terms(self, dynamics: Dynamics) -> BellmanOperator:
        probability, reward = self.array(dynamics.probability), self.array(dynamics.reward)
        return BellmanOperator(dynamics.graph, probability, reward, self._discount)

    def table(self, rewards: Array) -> StateValues:
        values = 0 - rewards if self.model.objective.minimize else rewards
        return StateValues(self.model, Exact(values) if self.is_exact else _Estimates(values))

    def apply(self, values: Array) -> Array:
        """(Tv)(s) = max over a of r(s, a) + γ Σ p(s' | s, a) v(s'), or the mean under π."""
        return self._applied(self._own, values)

    def _applied(self, terms: BellmanOperator, values: Array) -> Array:
        """Under `entropy`, the maximum is soft: α log Σ exp(q/α)."""
        q, alpha = terms.backup(values), self._temperature
        if not alpha or self.policy is not None:
            return terms.best(q)
        return alpha * reduce_rows(np.logaddexp, q / alpha, terms.graph.first_choice, 0)

    def apply_in_place(self, values: Array) -> Array:
        """A Gauss-Seidel sweep: the states in order of index, each from the newest values."""
        values = np.append(values, np.zeros(1, values.dtype))
        for position, terms, successors in self._single_states:
            values[position] = self._applied(terms, values[successors])[0]
        return values[:-1]

    @cached_property
    def _single_states(self) -> list[tuple[int, BellmanOperator, Array]]:
        (first_choice, first_branch, successor), probability, reward, discount = self._own
        singles = []
        for position in self.model.states.order.tolist():
            low, high = first_choice[position : position + 2].tolist()
            first = first_branch[low : high + 1]
            branches = slice(first[0], first[-1])
            graph = Graph(
                np.array([0, high - low]), first - first[0], np.arange(first[-1] - first[0])
            )
            terms = BellmanOperator(graph, probability[branches], reward[low:high], discount)
            singles.append((position, terms, successor[branches]))
        return singles

    def greedy(
        self, values: Array, kept: Array | None = None, slack: float = 16 * EPSILON
    ) -> Array:
        """Each state's first best choice, unless the one in `kept` is as good. Floats tie within
        `slack` times the largest |Q|."""
        return self._picked(self._is_best(self._all.backup(values), slack), kept)

    def _is_best(self, q: Array, slack: float) -> Array:
        best = self._all.best(q)[self._all.graph.owners()]
        if not self.is_exact:
            best = best - slack * np.abs(q[np.isfinite(q)]).max(initial=0)
        return np.asarray(q >= best, bool)

    def _greedy_for_gain(self, gain: Array, bias: Array, kept: Array | None, slack: float) -> Array:
        """The best r + Ph among the choices with the best Pg (Puterman, section 9.2)."""
        unpaid = self._all._replace(reward=np.zeros_like(self._all.reward))
        keeps_gain, q = self._is_best(unpaid.backup(gain), slack), self._all.backup(bias)
        contenders = np.where(keeps_gain, q, q.min(initial=0))
        return self._picked(keeps_gain & self._is_best(contenders, slack), kept)

    def _picked(self, is_best: Array, kept: Array | None) -> Array:
        first = first_marked(is_best, self._all.graph.first_choice)
        return first if kept is None else np.where(np.append(is_best, True)[kept], kept, first)

    def distance(self, values: Array, others: Array) -> Number:
        """In the maximum norm. Equal infinities are 0 apart."""
        differs = np.asarray(values != others, bool)
        gaps = values[differs] - others[differs]
        return np.maximum(gaps, -gaps).max(initial=0 if self.is_exact else 0.0)

    def true_values(self, policy: Policy | None) -> Array:
        return self._entries(self._solved(policy).values)

    def _solved(self, policy: Policy | None) -> Solution:
        mode = "exact" if self.is_exact else None
        return solve_model(self.model, policy, mode=mode, tolerance=_FINE_TOLERANCE)

    def _entries(self, values: Vector) -> Array:
        return values.numbers if self.is_exact and isinstance(values, Exact) else values.floats

    def sweeps(self, values: Array, *, in_place: bool) -> Iterator[Iterate]:
        """Value iteration or, under a policy, iterative policy evaluation: v ← Tv, for ever.

        T shrinks distances by γ, so the distance left is at most γ / (1 - γ) times the change.
        With a horizon each sweep is one step back, and its choices are those that it took.
        """
        sweep: Callable[[Array], Array] = self.apply_in_place if in_place else self.apply
        is_finite = self.model.objective.horizon is not None
        first = partial(np.full, len(values), -1) if is_finite else partial(self.greedy, values)
        yield Iterate(values, first, None, None)
        while True:
            progress.report("sweeping")
            values, earlier = sweep(values), values
            change = self.distance(values, earlier)
            bound = None if is_finite else self._geometric(self._discount * change)
            choices = partial(self.greedy, earlier if is_finite else values)
            yield Iterate(values, choices, change, bound)

    def rounds(self, policy: Policy) -> Iterator[tuple[Policy, Iterate]]:
        """Policy iteration: evaluate the policy and make it greedy, until that changes nothing.

        Its values are at most ‖Tv - v‖ / (1 - γ) from the optimum.
        """
        earlier: Array | None = None
        seen = set()
        while True:
            solution, kept = self._solved(policy), _choice_of_state(policy)
            values, bias, slack = self._entries(solution.values), None, 10 * _FINE_TOLERANCE
            change = None if earlier is None else self.distance(values, earlier)
            bound = self._geometric(self.distance(self.apply(values), values))
            if not self.model.objective.is_per_step:
                choices = self.greedy(values, kept, slack)
            elif solution.relative is None:
                raise LimitError("a policy mixes too slowly for its bias to be found in floats")
            else:
                bias = self._entries(solution.relative.values)
                choices = self._greedy_for_gain(values, bias, kept, slack)
            yield policy, Iterate(values, choices.copy, change, bound, bias)
            seen.add(None if kept is None else kept.astype(np.int64).tobytes())
            if choices.astype(np.int64).tobytes() in seen:
                return
            policy, earlier = Policy.deterministic(choices), values

    def _geometric(self, first_term: Number) -> Number | None:
        if self._discount == 1:
            return None
        return first_term / (1 - self._discount) if self._discount else first_term


def _choice_of_state(policy: Policy) -> Array | None:
    """None if the policy mixes actions."""
    counts = np.diff(policy.first)
    if counts.max() > 1:
        return None
    choices = np.full(len(counts), -1)
    choices[counts > 0] = policy.choices
    return choices


class TraceStep:
    """One sweep. In the maximum norm, `change` is its distance from the sweep before, `distance` is
    that from the true values, and `bound` is the contraction bound on that. Each may be None."""

    def __init__(self, trace: "Trace", number: int, iterate: Iterate) -> None:
        self._trace, self._operator, self.number, self.iterate = (
            trace,
            trace.operator,
            number,
            iterate,
        )

    @property
    def V(self) -> StateValues:
        return self._operator.table(self.iterate.values)

    @property
    def bias(self) -> StateValues | None:
        """Under average reward, where `V` is the gain."""
        return None if self.iterate.bias is None else self._operator.table(self.iterate.bias)

    @property
    def greedy(self) -> ByState[Action | None]:
        return ByState(self._operator.model, self.greedy_at)

    @cached_property
    def _choices(self) -> Array:
        return self.iterate.choices()

    def greedy_at(self, position: int) -> Action | None:
        choice = self._choices[position]
        return None if choice < 0 else self._operator.model.action(choice)

    @property
    def policy(self) -> ByState[Any]:
        """The policy that policy iteration evaluated in this round, and else the greedy one."""
        if not self._trace.policies:
            return self.greedy
        model, policy = self._operator.model, self._trace.policies[self.number]
        return Solution(model, Exact(self.iterate.values), policy).policy

    @property
    def change(self) -> Fraction | float | None:
        return self._plain(self.iterate.change)

    @cached_property
    def distance(self) -> Fraction | float | None:
        return self._plain(self._operator.distance(self.iterate.values, self._trace.target))

    @property
    def bound(self) -> Fraction | float | None:
        return self._plain(self.iterate.bound)

    def _plain(self, number: Number | None) -> Fraction | float | None:
        if number is None:
            return None
        return to_python(number) if self._operator.is_exact else float(number)

    def __repr__(self) -> str:
        return f"<Sweep {self.number}: {self.V}>"


class Trace(list[TraceStep], Result):
    """Entry k holds the values after k sweeps. `converged` says whether the algorithm's own
    stopping rule was met, which at discount 1 need not mean that it found the true values."""

    def __init__(
        self,
        name: str,
        operator: TextbookOperator,
        iterates: Sequence[Iterate],
        converged: bool,
        policies: Sequence[Policy] = (),
    ) -> None:
        self.name, self.operator, self.converged, self.policies = (
            name,
            operator,
            converged,
            policies,
        )
        self.mode = "exact" if operator.is_exact else "numeric"
        super().__init__(TraceStep(self, number, x) for number, x in enumerate(iterates))

    @cached_property
    def target(self) -> Array:
        return self.operator.true_values(self.operator.policy)

    @property
    def V(self) -> StateValues:
        """After the last sweep."""
        return self[-1].V

    @property
    def policy(self) -> ByState[Any]:
        return self[-1].policy

    def document(self, detail: Detail = USUAL, states: list[int] | None = None) -> Document:
        from mdpc.explanation.trace_views import TraceDocument

        return TraceDocument(self, detail, states)

    def __repr__(self) -> str:
        return f"<Trace: {self.name}, {len(self) - 1:,} sweeps, {self.mode}>"


class _Estimates(Bounds):
    """Floats with no error bounds."""

    def __init__(self, floats: Array) -> None:
        super().__init__(floats, floats, floats)
