"""Answers a claim's questions about V, Q and the best actions from a Solution."""

from collections.abc import Callable, Iterator
from typing import Any, NoReturn

from mdpc.base.diagnostics import Fault, Undecided, listing
from mdpc.base.numbers.derived import Number
from mdpc.model.model import Model
from mdpc.solvers.solution import Solution

# A state's values, slot by slot, or None for the start.
State = tuple[int, ...] | None


class Oracle:
    def __init__(self, solution: Solution, action_name: Callable[[Any], str]) -> None:
        self._solution, self._action_name = solution, action_name
        self._model: Model = solution.model
        self._at_hand: tuple[State, int] = (None, -1)

    def visit(self, state: State, position: int) -> None:
        """Spare the search for a state that is about to be asked for."""
        self._at_hand = state, position

    def value(self, state: State) -> Number:
        solution = self._solution
        if state is None:
            return solution.reported(solution.start).number(0)
        return solution.V.vector.number(position_in(self._model, state, self._at_hand))

    def action_value(self, state: State, action: Any) -> Number:
        position = position_in(self._model, state, self._at_hand)
        return self._solution.Q.vector.number(
            choice_in(self._model, position, self._action_name(action))
        )

    def best(self, state: State) -> frozenset[Any]:
        model, solution = self._model, self._solution
        choices = model.graph.choices(position_in(model, state, self._at_hand))
        terms = [
            model.action_terms[model.action_of_choice[c]] for c in choices if solution.is_best[c]
        ]
        is_known = solution.mode == "exact" or len(terms) < 2
        return frozenset(terms) if is_known else Candidates(terms)


def position_in(model: Model, state: State, at_hand: tuple[State, int] = (None, -1)) -> int:
    if state is None:
        starts = model.start.graph.successor
        if len(starts) > 1:
            raise Fault("episodes begin in several states, so `start` has only a V", "name a state")
        return int(starts[0])
    position = at_hand[1] if state == at_hand[0] else model.states.position_of(state)
    if position is None:
        raise Fault(f"{_spell(model, state)} is not a state that can be reached")
    return position


def choice_in(model: Model, position: int, action: str) -> int:
    for choice in model.graph.choices(position):
        if model.action(choice) == action:
            return choice
    available = listing(model.available(position)) or "none, since it is terminal"
    message = f"state {model.states.name(position)} has no action `{action}`"
    raise Fault(message, f"its actions are {available}")


def _spell(model: Model, state: tuple[int, ...]) -> str:
    layout = model.states.layout
    pairs = zip(layout.slots, state, strict=True)
    is_in_range = all(
        slot.variable.labels is None or 0 <= x < slot.variable.size for slot, x in pairs
    )
    return layout.name(state) if is_in_range else "this"


class Candidates(frozenset[Any]):
    """An unknown part, not empty, of the actions that numeric bounds cannot rule out."""

    def members(self) -> frozenset[Any]:
        return frozenset(super().__iter__())

    def _undecided(self, *_: object) -> NoReturn:
        raise Undecided("the bounds cannot tell which of several actions are best")

    def __contains__(self, action: object) -> bool:
        return action in self.members() and self._undecided()

    def __eq__(self, other: Any) -> bool:
        if isinstance(other, Candidates) or (other and other <= self.members()):
            self._undecided()
        return False

    def __ne__(self, other: object) -> bool:
        return not self == other

    def __le__(self, other: Any) -> bool:
        if isinstance(other, Candidates) or not self.members() <= other:
            self._undecided()
        return True

    def __iter__(self) -> Iterator[Any]:
        self._undecided()

    __len__ = __lt__ = __ge__ = __gt__ = _undecided
    __hash__ = frozenset.__hash__
