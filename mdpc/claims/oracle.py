"""Answers a claim's questions about V, Q and the best actions from a Solution."""

from collections.abc import Callable, Hashable, Iterator, Set
from typing import NoReturn

from mdpc.base.diagnostics import Fault, Undecided, listing
from mdpc.base.numbers.derived import Number
from mdpc.model.model import Model
from mdpc.solvers.solution import Solution

# A state's values, slot by slot, or None for the start.
State = tuple[int, ...] | None


class Oracle:
    def __init__(self, solution: Solution, action_name: Callable[[Hashable], str]) -> None:
        self._solution, self._action_name = solution, action_name
        self._model: Model = solution.model
        self._visited: tuple[State, int] = (None, -1)
        self.was_asked = False

    def visit(self, state: State, position: int) -> None:
        """Spare the search for a state that is about to be asked for."""
        self._visited = state, position

    def value(self, state: State) -> Number:
        solution, self.was_asked = self._solution, True
        if state is None:
            return solution.reported(solution.start).number(0)
        return solution.V.vector.number(self._position(state))

    def action_value(self, state: State, action: Hashable) -> Number:
        model, position, name = self._model, self._position(state), self._action_name(action)
        for choice in model.graph.choices(position):
            if model.action(choice) == name:
                return self._solution.Q.vector.number(choice)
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

    def _position(self, state: State) -> int:
        model, self.was_asked = self._model, True
        if state is None:
            starts = model.start.graph.successor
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
    """An unknown part, not empty, of the actions that numeric bounds cannot rule out."""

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
