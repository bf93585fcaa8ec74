"""What the terms of a claim stand for: values, best actions and statistics of a solution."""

from collections.abc import Callable, Hashable, Iterator, Set
from functools import lru_cache
from typing import TYPE_CHECKING, NoReturn

from mdpc.base.diagnostics import Fault, LimitError, SpecError, Undecided, listing
from mdpc.base.numbers.derived import Derived, Number
from mdpc.base.numbers.parametric import current_value
from mdpc.base.numbers.reals import Real
from mdpc.claims.identities import IdentityProver, Term
from mdpc.lang.ir.closures import Registers, closure
from mdpc.lang.mdp.checked import Claim, QualifiedTerm
from mdpc.model.model import Model
from mdpc.native.kernels import Array
from mdpc.solvers.solution import Solution

if TYPE_CHECKING:
    from mdpc.claims.checker import Checker
    from mdpc.solvers.risk.returns import Statistic

_KEPT_LAWS = 16
# A state's values, slot by slot, or None for the start.
State = tuple[int, ...] | None


class Oracle:
    """Answers a claim's `V(…)`, `Q(…)`, `best(…)` and the like from a solution.

    A term with clauses of its own is solved at the same `attempt`. `may_improve` says that one got
    only bounds, and `gave_loose_bounds` that the law of a return did.
    """

    def __init__(self, checker: "Checker", claim: Claim, solution: Solution, attempt: int) -> None:
        self._checker, self._claim, self._attempt = checker, claim, attempt
        self._solution, self._action_name = solution, checker.spec.program.action_name
        self._returns_from = lru_cache(_KEPT_LAWS)(
            lambda x: solution.returns_from(self._position(x))
        )
        self._terms: dict[
            tuple[QualifiedTerm, int], tuple[Oracle, Callable[[Registers], object], tuple[int, ...]]
        ] = {}
        # A claim gives the step of a time-expanded model as part of each state.
        self._model: Model = (solution.whole or solution).model
        self._visited: tuple[State, int] = (None, -1)
        self.was_asked = self.may_improve = self.gave_loose_bounds = False
        self.prover = IdentityProver(solution)

    def visit(self, state: State, position: int) -> None:
        """Remember the position of the state that `for all states` has come to, to save a
        search."""
        self._visited = state, position
        self.prover.forget()

    def value(self, state: State) -> Number:
        solution, self.was_asked = self._solution, True
        if state is None:
            self._starts()
            start = solution.reported(solution.start).number(0)
            return self.prover.named(start, Term("start", 0))
        position = self._position(state)
        return self.prover.named(solution.V.vector.number(position), Term("V", position))

    def action_value(self, state: State, action: Hashable) -> Number:
        choice = self._choice(state, action)
        return self.prover.named(self._solution.Q.vector.number(choice), Term("Q", choice))

    def visits(self, state: State, action: Hashable = None) -> Number:
        if action is None:
            return self._solution.occupancy.vector.number(self._position(state))
        return self._solution.occupancy.actions.vector.number(self._choice(state, action))

    def statistic(self, state: State, name: "Statistic", argument: Number = 0) -> Number:
        argument, self.was_asked = current_value(argument), True
        if isinstance(argument, Derived):
            raise Fault(f"`{name}` takes a rational number that is known exactly")
        try:
            returns = self._solution.returns if state is None else self._returns_from(state)
            number = returns.statistic(name, argument).number(0)
        except SpecError as error:
            raise Fault(error.diagnostics[0].message, *error.diagnostics[0].notes) from None
        self.gave_loose_bounds |= isinstance(number, Real) and name != "variance"
        return number

    def term(
        self, term: QualifiedTerm, step: int, values: tuple[object, ...], state: tuple[int, ...]
    ) -> object:
        if (term, step) not in self._terms:
            checker = self._checker.variant(term.node.settings, term.node.is_fully_observed)
            value, policy, numbers = checker.spec.lower_term(term)
            claim = self._claim._replace(span=term.node.span, step=step)
            claim = claim._replace(policy=policy or claim.policy)
            if isinstance(solution := checker.solution(claim, self._attempt), LimitError):
                raise solution
            oracle = Oracle(checker, claim, solution, self._attempt)
            self._terms[term, step] = oracle, closure(value, oracle.prover.operations), numbers
        oracle, evaluate, numbers = self._terms[term, step]
        if state and len(state) != len(oracle._model.states.shape):
            raise Fault("with these settings the states have other variables")
        oracle.prover.forget()
        try:
            return evaluate(
                dict([*enumerate(state), *zip(numbers, (oracle, step, *values), strict=True)])
            )
        finally:
            self.was_asked |= oracle.was_asked
            self.may_improve |= oracle.may_improve or oracle._solution.mode != "exact"

    def _choice(self, state: State, action: Hashable) -> int:
        model, position, name = self._model, self._position(state), self._action_name(action)
        for choice in model.graph.choices(position):
            if model.action(choice) == name:
                return choice
        available = listing(model.available(position)) or "none, since it is terminal"
        message = f"state {model.states.name(position)} has no action `{name}`"
        raise Fault(message, f"its actions are {available}")

    def best(self, state: State) -> frozenset[Hashable]:
        model, solution = self._model, self._solution
        choices = model.graph.choices(self._position(state))
        terms = [
            model.action_terms[model.action_of_choice[c]] for c in choices if solution.is_best[c]
        ]
        is_known = solution.mode == "exact" or len(terms) < 2
        return frozenset(terms) if is_known else Candidates(terms)

    def _need_states(self, what: str) -> None:
        if not self._solution.is_by_state:
            note = "add `fully observed`, or `under` a policy; V(start) needs neither"
            raise Fault(f"`observe` hides the state, so the best policy has no {what}", note)

    def total(self, measure: str) -> Number:
        self._need_states("totals of measures")
        self.was_asked = True
        return self._solution.measure_totals[measure].number(0)

    def _starts(self) -> Array:
        if not self._solution.has_start:
            raise Fault(f"no episode is in the start at step {self._solution.step}")
        return self._solution.model.start.graph.successor

    def _position(self, state: State) -> int:
        self._need_states("values by state")
        model, self.was_asked = self._model, True
        if state is None:
            starts = self._starts()
            if len(starts) > 1:
                raise Fault(
                    "episodes begin in several states, so `start` has only a V", "name a state"
                )
            return int(starts[0])
        if state == self._visited[0]:
            return self._visited[1]
        if (position := model.states.position_of(state)) is None:
            raise Fault(f"{_state_name(model, state)} is not a state that can be reached")
        return position


def _state_name(model: Model, state: tuple[int, ...]) -> str:
    layout = model.states.layout
    pairs = zip(layout.slots, state, strict=True)
    is_in_range = all(
        slot.variable.labels is None or 0 <= x < slot.variable.size for slot, x in pairs
    )
    return layout.name(state) if is_in_range else "this"


class Candidates(frozenset[Hashable]):
    """A set of best actions that is only known to be a non-empty subset of these. Any question
    whose answer depends on which subset raises `Undecided`."""

    def members(self) -> frozenset[Hashable]:
        return frozenset(super().__iter__())

    def _undecided(self, *_: object) -> NoReturn:
        raise Undecided("the bounds cannot tell which of several actions are best")

    def __contains__(self, action: object) -> bool:
        return action in self.members() and self._undecided()

    def __eq__(self, other: object) -> bool:
        if isinstance(other, Candidates) or (
            isinstance(other, frozenset) and other and other <= self.members()
        ):
            self._undecided()
        return False

    def __ne__(self, other: object) -> bool:
        return not self == other

    def __le__(self, other: Set[object]) -> bool:
        if isinstance(other, Candidates) or not self.members() <= other:
            self._undecided()
        return True

    def __iter__(self) -> Iterator[Hashable]:
        self._undecided()

    __len__ = __lt__ = __ge__ = __gt__ = __hash__ = _undecided
