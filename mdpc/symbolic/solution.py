"""SymbolicSolution and Region: closed forms, keyed the way users name states and actions."""

from collections.abc import Callable, Sequence
from functools import cached_property, partial
from itertools import pairwise
from typing import Any, Literal

from mdpc.base.display import Displayed, Tabular
from mdpc.base.numbers.derived import Number
from mdpc.base.numbers.intervals import Interval
from mdpc.base.numbers.numerals import from_python
from mdpc.model.model import Model
from mdpc.native.kernels import Array
from mdpc.solvers.solution import Action, PolicyTable, Solution
from mdpc.solvers.tables import ByState, ChoiceValues, StateValues
from mdpc.solvers.vectors import Exact, Vector
from mdpc.symbolic.algebraic import Algebraic
from mdpc.symbolic.conditions import Condition
from mdpc.symbolic.line import Cell
from mdpc.symbolic.notation import Sympy
from mdpc.symbolic.pieces import Piece, Quantity, agree, joined
from mdpc.symbolic.plain import Plain


class _Expressions(Exact):
    """Its items are sympy expressions; its floats are at the parameters' current values."""

    def __init__(self, current: Callable[[], Array], expression: Callable[[int], Any]) -> None:
        self._current, self._expression = current, expression

    @property
    def floats(self) -> Array:
        return self._current()

    def item(self, at: int) -> Any:
        return self._expression(at)


class SymbolicSolution(Displayed, Tabular):
    """`V`, `Q`, `advantage` and `start_value` are sympy expressions in `symbols`. `best` and
    `policy` are those of `current`, the ordinary Solution at the parameters' current values.

    With one parameter the expressions hold on its whole interval, and `regions` and `breakpoints`
    say where the policy changes. With several they hold wherever all the `conditions` do.
    """

    mode: Literal["symbolic"] = "symbolic"

    def __init__(
        self,
        current: Solution,
        names: Sequence[str],
        point: Sequence[Number],
        cells: Sequence[Cell],
        inequalities: Sequence[Condition] = (),
    ) -> None:
        self.current, self.names, self.inequalities = current, tuple(names), inequalities
        self.model, self.step = current.model, current.step
        self.point, self.best = point, current.best
        self._cells = [(x.interval, _piece(self.model, x)) for x in cells]
        # The spec itself is invalid beyond these, as it is for a probability over 1.
        inside = [at for at, cell in enumerate(cells) if cell.stage > 0]
        self._domain = slice(inside[0], inside[-1] + 1)

    @cached_property
    def notation(self) -> Sympy:
        return Sympy(self.names)

    @property
    def symbols(self) -> tuple[Any, ...]:
        return tuple(self.notation.symbols)

    def forms(self, quantity: Quantity, at: int) -> list[tuple[Interval, Number]]:
        """One entry's form on each stretch where it has the same one."""
        return joined(((x, y.form(quantity, at)) for x, y in self._cells[self._domain]), agree)

    def _expression(self, quantity: Quantity, at: int) -> Any:
        return self.notation.piecewise(self.forms(quantity, at))

    def current_vector(self, quantity: Quantity) -> Vector:
        current = self.current
        vector: Vector = (
            current.reported(current.start)
            if quantity == "start"
            else getattr(current, quantity).vector
        )
        return vector

    def policy_at(self, position: int) -> Any:
        """With several parameters, a tie at the current values goes to the conditions' policy."""
        marks = self._cells[0][1].is_taken if len(self.names) > 1 else None
        taken = [c for c in self.model.graph.choices(position) if marks is not None and marks[c]]
        return self.model.action(taken[0]) if taken else self.current.policy_at(position)

    @property
    def policy(self) -> ByState[Any]:
        return PolicyTable(self.current, self.policy_at)

    @property
    def notes(self) -> list[str]:
        """At the current values; each region has its own."""
        return self.current.notes

    @property
    def bias(self) -> ByState[Any]:
        if not self.model.objective.average:
            raise AttributeError("only `average reward` has a bias")
        return StateValues(self.model, self._vector("bias"))

    def _vector(self, quantity: Quantity) -> _Expressions:
        return _Expressions(
            lambda: self.current_vector(quantity).floats,
            partial(self._expression, quantity),
        )

    @property
    def V(self) -> ByState[Any]:
        return StateValues(self.model, self._vector("V"))

    @property
    def Q(self) -> ByState[Any]:
        return ChoiceValues(self.model, self._vector("Q"))

    @property
    def advantage(self) -> ByState[Any]:
        return ChoiceValues(self.model, self._vector("advantage"))

    @property
    def start_value(self) -> Any:
        return self._expression("start", 0)

    @cached_property
    def regions(self) -> list["Region"]:
        """From left to right, covering the one parameter's interval. Empty for several."""
        cells = joined(self._cells, Piece.agrees) if len(self.names) == 1 else []
        return [Region(self, stretch, piece) for stretch, piece in cells]

    @cached_property
    def turning_points(self) -> list[Number]:
        """The breakpoints, as mdpc's own numbers."""
        points: list[Number] = []
        cells = self._cells[self._domain]
        for (_, before), (stretch, after) in pairwise(cells):
            policies = before.optimal_policies, after.optimal_policies
            is_end = stretch.low in (cells[0][0].low, cells[-1][0].high)
            if None not in policies and policies[0] != policies[1] and not is_end:
                points += [stretch.low] * (stretch.low not in points[-1:])
        return points

    @property
    def breakpoints(self) -> list[Any]:
        """The points inside the interval where the set of optimal policies changes."""
        return list(map(self.notation, self.turning_points))

    @property
    def conditions(self) -> list[Any]:
        """With several parameters, the inequalities under which the expressions hold and the
        policy stays optimal."""
        import sympy

        return [sympy.Rel(self.notation(x.formula), 0, x.relation) for x in self.inequalities]

    def __repr__(self) -> str:
        return f"<Solution: symbolic in {', '.join(self.names)}, {self.model.state_count:,} states>"


def _piece(model: Model, cell: Cell) -> Piece:
    is_rational = cell.interval.is_point and not isinstance(cell.interval.low, Algebraic)
    return Piece(model, cell.result, cell.interval.low if is_rational else None)


class Region:
    """An interval, perhaps of one point, on which the formulas and the best actions stay the same.

    Where the model is invalid or has no value, `problem` says why and every value is `nan`.
    """

    def __init__(self, whole: SymbolicSolution, stretch: Interval, piece: Piece) -> None:
        self._whole, self.stretch, self.piece = whole, stretch, piece
        self.includes_low, self.includes_high = stretch.has_low, stretch.has_high
        self.is_point = stretch.is_point
        self.problem = piece.problem and piece.problem.diagnostics[0].message

    @property
    def low(self) -> Any:
        return self._whole.notation(self.stretch.low)

    @property
    def high(self) -> Any:
        return self._whole.notation(self.stretch.high)

    @property
    def bounds(self) -> tuple[float, float]:
        """Its ends as floats."""
        return float(self.stretch.low), float(self.stretch.high)

    def __contains__(self, value: object) -> bool:
        return self.stretch.holds(from_python(value))

    def _expression(self, quantity: Quantity, at: int) -> Any:
        return self._whole.notation(self.piece.form(quantity, at))

    @property
    def V(self) -> ByState[Any]:
        return ByState(self._whole.model, partial(self._expression, "V"))

    @property
    def Q(self) -> ByState[Any]:
        return _ByChoice(self._whole.model, partial(self._expression, "Q"))

    @property
    def start_value(self) -> Any:
        return self._expression("start", 0)

    @property
    def best(self) -> ByState[frozenset[Action]]:
        """Empty for an evaluated policy."""
        return ByState(self._whole.model, lambda at: frozenset(self.best_actions(at)))

    @property
    def policy(self) -> ByState[Action | None]:
        """An optimal policy, which attains the values."""
        return ByState(self._whole.model, self.policy_at)

    @property
    def notes(self) -> list[str]:
        return self.piece.solved.notes() if self.piece.solved else []

    def best_actions(self, position: int) -> list[Action]:
        return self._actions(self.piece.is_best, position)

    def policy_at(self, position: int) -> Action | None:
        return next(iter(self._actions(self.piece.is_taken, position)), None)

    def _actions(self, marks: Array | None, position: int) -> list[Action]:
        model = self._whole.model
        choices = () if marks is None else model.graph.choices(position)
        return [model.action(choice) for choice in choices if marks is not None and marks[choice]]

    def __str__(self) -> str:
        return Plain(self._whole.names).stretch(self.stretch)

    def __repr__(self) -> str:
        return f"<Region: {self}>"


class _ByChoice(ChoiceValues):
    def __init__(self, model: Model, entry: Callable[[int], Any]) -> None:
        ByState.__init__(self, model, entry)
