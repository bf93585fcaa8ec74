"""The record of a textbook algorithm, sweep by sweep."""

from collections.abc import Sequence
from fractions import Fraction
from functools import cached_property
from typing import Any

from mdpc.base.numbers.derived import Number
from mdpc.base.numbers.numerals import to_python
from mdpc.explanation.textbook import Iterate, Textbook
from mdpc.model.dynamics import Policy
from mdpc.native.kernels import Array
from mdpc.solvers.solution import Action, Solution
from mdpc.solvers.tables import ByState, StateValues
from mdpc.solvers.vectors import Bounds, Exact


class Sweep:
    """`change` is the largest since the sweep before, `distance` is the true one to the answer,
    and `bound` is what contraction promises for it; None where there is no such number."""

    def __init__(self, trace: "Trace", number: int, iterate: Iterate) -> None:
        self._trace, self._book, self.number, self.iterate = trace, trace.book, number, iterate

    @property
    def V(self) -> StateValues:
        return Trace.table(self._book, self.iterate.values)

    @property
    def greedy(self) -> ByState[Action | None]:
        return ByState(self._book.model, self.greedy_at)

    @cached_property
    def _choices(self) -> Array:
        return self.iterate.choices()

    def greedy_at(self, position: int) -> Action | None:
        choice = self._choices[position]
        return None if choice < 0 else self._book.model.action(choice)

    @property
    def policy(self) -> ByState[Any]:
        """The policy that policy iteration evaluated in this round, and else the greedy one."""
        if not self._trace.policies:
            return self.greedy
        model, policy = self._book.model, self._trace.policies[self.number]
        return Solution(model, Exact(self.iterate.values), policy).policy

    @property
    def change(self) -> Fraction | float | None:
        return self._plain(self.iterate.change)

    @cached_property
    def distance(self) -> Fraction | float | None:
        return self._plain(self._book.distance(self.iterate.values, self._trace.target))

    @property
    def bound(self) -> Fraction | float | None:
        return self._plain(self.iterate.bound)

    def _plain(self, number: Number | None) -> Fraction | float | None:
        if number is None:
            return None
        return to_python(number) if self._book.is_exact else float(number)

    def __repr__(self) -> str:
        return f"<Sweep {self.number}: {self.V}>"


class Trace(list[Sweep]):
    """Entry k is the state of things after k sweeps. `converged` says whether the algorithm's own
    rule for stopping was met, which at discount 1 need not mean that it found the answer."""

    def __init__(
        self,
        name: str,
        book: Textbook,
        iterates: Sequence[Iterate],
        converged: bool,
        policies: Sequence[Policy] = (),
    ) -> None:
        self.name, self.book, self.converged, self.policies = name, book, converged, policies
        self.mode = "exact" if book.is_exact else "numeric"
        super().__init__(Sweep(self, number, x) for number, x in enumerate(iterates))

    @cached_property
    def target(self) -> Array:
        return self.book.true_values(self.book.policy)

    @property
    def V(self) -> StateValues:
        """After the last sweep."""
        return self[-1].V

    @property
    def policy(self) -> ByState[Any]:
        return self[-1].policy

    @staticmethod
    def table(book: Textbook, rewards: Array) -> StateValues:
        values = 0 - rewards if book.model.objective.minimize else rewards
        return StateValues(book.model, Exact(values) if book.is_exact else _Estimates(values))

    def __repr__(self) -> str:
        return f"<Trace: {self.name}, {len(self) - 1:,} sweeps, {self.mode}>"


class _Estimates(Bounds):
    """Floats that stand for nothing but themselves."""

    def __init__(self, floats: Array) -> None:
        super().__init__(floats, floats, floats)
