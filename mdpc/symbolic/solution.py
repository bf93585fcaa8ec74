"""SymbolicSolution and Region: closed forms, keyed the way users name states and actions."""

import math
from collections.abc import Callable, Iterator, Sequence
from functools import cached_property, partial
from itertools import pairwise
from typing import TYPE_CHECKING, Literal

import numpy as np
from flint import fmpq

from mdpc.base.numbers.derived import Number
from mdpc.base.numbers.intervals import Interval
from mdpc.base.numbers.numerals import from_python, json_float, to_float
from mdpc.model.dynamics import Policy
from mdpc.model.graph import first_marked
from mdpc.model.model import Model
from mdpc.native.kernels import Array
from mdpc.render.document import USUAL, Detail, Document
from mdpc.solvers.request import check_step
from mdpc.solvers.solution import Action, Bias, Solution
from mdpc.solvers.tables import ByChoice, ByState, ChoiceValues, StateValues
from mdpc.solvers.vectors import Exact, Vector
from mdpc.symbolic.algebraic import Algebraic
from mdpc.symbolic.multivariate import Condition
from mdpc.symbolic.notation import PlainNotation, SourceNotation, SympyNotation
from mdpc.symbolic.pieces import Piece, Quantity, agree, merge_adjacent
from mdpc.symbolic.univariate import Cell

if TYPE_CHECKING:
    from sympy import Expr

Piecewise = list[tuple[Interval, Number]]


class ClosedForms(Exact):
    """A vector whose `item`s and `texts` are closed forms. Its `numbers`, and all arithmetic but
    negation, are at the parameters' current values."""

    def __init__(
        self, numbers: Array, solution: "SymbolicSolution", pieces: Callable[[int], Piecewise]
    ) -> None:
        super().__init__(numbers)
        self._solution, self._pieces = solution, pieces

    def item(self, at: int) -> "Expr":
        return self._solution.notation.piecewise(self._pieces(at))

    def texts(self) -> list[str]:
        source = SourceNotation(self._solution.names)
        return [source.piecewise(self._pieces(at)) for at in range(len(self.numbers))]

    def take(self, places: Array) -> "ClosedForms":
        chosen = np.arange(len(self.numbers))[places].tolist()
        return ClosedForms(self.numbers[places], self._solution, partial(self._taken, chosen))

    def _taken(self, chosen: list[int], at: int) -> Piecewise:
        return self._pieces(chosen[at])

    def __neg__(self) -> "ClosedForms":
        return ClosedForms(-self.numbers, self._solution, self._negated)

    def _negated(self, at: int) -> Piecewise:
        return [(part, None if x is None else -x) for part, x in self._pieces(at)]


class SymbolicSolution(Solution):
    """A Solution whose `V`, `Q`, `advantage` and `start_value` are sympy expressions in `symbols`.

    With one parameter the expressions hold on its whole interval, and `regions` and `breakpoints`
    say where the policy changes. With several they hold wherever all the `conditions` do. `best`,
    `policy`, `notes` and all floats are at `point`, the parameters' current values.
    """

    def __init__(
        self,
        current: Solution,
        names: Sequence[str],
        point: Sequence[Number],
        cells: Sequence[Cell],
        inequalities: Sequence[Condition],
        solve_step: Callable[[int], "SymbolicSolution"],
    ) -> None:
        self._current, self.names, self.point = current, tuple(names), point
        self.step, self.inequalities, self._solve_step = current.step, inequalities, solve_step
        self._cells = [(x.interval, _piece(current.model, x)) for x in cells]
        # The spec itself is invalid beyond these, as it is for a probability over 1.
        inside = [at for at, cell in enumerate(cells) if cell.stage > 0]
        self._domain = slice(inside[0], inside[-1] + 1)
        self.model = current.model
        super().__init__(self.model, self._vector("V", current.values), current.evaluated)

    @property
    def mode(self) -> Literal["symbolic"]:
        return "symbolic"

    @property
    def current(self) -> Solution:
        return self._current

    @cached_property
    def notation(self) -> SympyNotation:
        return SympyNotation(self.names)

    @property
    def symbols(self) -> tuple["Expr", ...]:
        return tuple(self.notation.symbols)

    def piecewise(self, quantity: Quantity, at: int) -> Piecewise:
        """One entry of a quantity, on each maximal interval where it has one closed form."""
        return merge_adjacent(
            ((x, y.closed_form(quantity, at)) for x, y in self._cells[self._domain]), agree
        )

    def _vector(self, quantity: Quantity, rewards: Vector) -> Vector:
        """The closed forms of a quantity in rewards, given its current values in rewards."""
        current = self.reported(rewards)
        assert isinstance(current, Exact)
        return self.reported(ClosedForms(current.numbers, self, partial(self.piecewise, quantity)))

    @cached_property
    def action_values(self) -> Vector:
        return self._vector("Q", self.current.action_values)

    @cached_property
    def start(self) -> Vector:
        return self._vector("start", self.current.start)

    @property
    def start_value(self) -> "Expr":
        # This exists even where the start value at the current point is ∞ − ∞.
        return self.notation.piecewise(self.piecewise("start", 0))

    @cached_property
    def advantage(self) -> ChoiceValues:
        rewards = self.reported(self.current.advantage.vector)
        return ChoiceValues(self.model, self.reported(self._vector("advantage", rewards)))

    @cached_property
    def is_best(self) -> Array:
        return self.current.is_best

    @cached_property
    def choices(self) -> Array:
        """With several parameters, a tie goes to the policy that the `conditions` are about."""
        if len(self.names) == 1 or (marks := self._cells[0][1].is_taken) is None:
            return self.current.choices
        taken = first_marked(marks, self.model.graph.first_choice)
        return np.where(taken >= 0, taken, self.current.choices)

    @cached_property
    def notes(self) -> list[str]:
        left_out = "measures have no closed forms, so their totals are left out"
        return self.current.notes + [left_out] * bool(self.model.measures)

    @cached_property
    def relative(self) -> Bias | None:
        if (current := self.current.relative) is None:
            return None
        return Bias(self._vector("bias", current[0]), self._vector("bias_Q", current[1]))

    @property
    def gain(self) -> StateValues:
        self._relative()
        return self.V

    @property
    def bias(self) -> StateValues:
        return StateValues(self.model, self.reported(self._relative().values))

    @property
    def bias_Q(self) -> ChoiceValues:
        return ChoiceValues(self.model, self.reported(self._relative().action_values))

    def _relative(self) -> Bias:
        if self.relative is None:
            raise AttributeError("only `average reward` has a gain and a bias")
        return self.relative

    def at_step(self, step: int) -> "SymbolicSolution":
        """Each step of a horizon has regions of its own, so it is solved anew."""
        check_step(self.model, step)
        return self if step == (self.step or 0) else self._solve_step(step)

    def each_step(self) -> Iterator[Solution]:
        return (self.at_step(x.step or 0) for x in self.current.each_step())

    def as_policy(self) -> Policy | list[Policy]:
        return super().as_policy() if self.step is None else self.current.as_policy()

    def extra_fields(self, *, summary: bool) -> dict[str, object]:
        source = SourceNotation(self.names)
        point = {
            name: _json_number(source, x) for name, x in zip(self.names, self.point, strict=True)
        }
        if not self.regions:
            conditions = (source.condition(*x) for x in self.inequalities)
            return {"parameters": point, "conditions": conditions}
        return {
            "parameters": point,
            "breakpoints": (_json_number(source, x) for x in self.exact_breakpoints),
            "regions": (_json_region(source, x, summary) for x in self.regions),
        }

    @cached_property
    def regions(self) -> list["Region"]:
        """From left to right, covering the one parameter's interval. Empty for several."""
        cells = merge_adjacent(self._cells, Piece.agrees) if len(self.names) == 1 else []
        return [Region(self, interval, piece) for interval, piece in cells]

    @cached_property
    def exact_breakpoints(self) -> list[Number]:
        """The breakpoints, as rationals and algebraic numbers."""
        points: list[Number] = []
        cells = self._cells[self._domain]
        for (_, before), (interval, after) in pairwise(cells):
            policies = before.optimal_policies, after.optimal_policies
            is_end = interval.low in (cells[0][0].low, cells[-1][0].high)
            if None not in policies and policies[0] != policies[1] and not is_end:
                points += [interval.low] * (interval.low not in points[-1:])
        return points

    @property
    def breakpoints(self) -> list["Expr"]:
        """The points inside the interval where the set of optimal policies changes."""
        return list(map(self.notation, self.exact_breakpoints))

    @property
    def conditions(self) -> list["Expr"]:
        """With several parameters, the inequalities under which the expressions hold and the
        policy stays optimal."""
        import sympy

        return [sympy.Rel(self.notation(x.formula), 0, x.relation) for x in self.inequalities]

    def plot_range(self) -> tuple[fmpq, fmpq]:
        """The part of the first parameter's interval where the model has values. An unbounded side
        is cut somewhat past the last breakpoint and the current value."""
        valid = [region for region in self.regions if region.problem is None]
        low, high = valid[0].bounds[0], valid[-1].bounds[1]
        marks = [float(self.point[0]), *(x for y in valid for x in y.bounds if math.isfinite(x))]
        margin = (max(marks) - min(marks)) / 2 or abs(marks[0]) or 1
        digits = -math.floor(math.log10(margin))
        low = low if math.isfinite(low) else round(min(marks) - margin, digits)
        high = high if math.isfinite(high) else round(max(marks) + margin, digits)
        return fmpq(from_python(low)), fmpq(from_python(high if low < high else low + margin))

    def __getstate__(self) -> dict[str, object]:
        return {name: x for name, x in super().__getstate__().items() if name != "notation"}

    def document(self, detail: Detail = USUAL) -> Document:
        from mdpc.symbolic.views import SymbolicDocument

        return SymbolicDocument(self, detail)

    def __repr__(self) -> str:
        return f"<Solution: symbolic in {', '.join(self.names)}, {self.model.state_count:,} states>"


def _json_number(source: SourceNotation, number: Number) -> dict[str, object]:
    value = to_float(number)
    is_whole = abs(value) < 2**53 and value.is_integer()
    return {"value": int(value) if is_whole else json_float(value), "exact": source(number)}


def _json_region(source: SourceNotation, region: "Region", summary: bool) -> dict[str, object]:
    data: dict[str, object] = {
        "text": str(region),
        "low": _json_number(source, region.interval.low),
        "high": _json_number(source, region.interval.high),
        "includes_low": region.includes_low,
        "includes_high": region.includes_high,
    }
    if region.problem:
        return data | {"problem": region.problem}
    data |= {"start_value": source(region.piece.closed_form("start", 0)), "notes": region.notes}
    if summary:
        return data
    states = region.piece.model.states
    places = list(zip(states.keys(states.order), states.order.tolist(), strict=True))
    if region.piece.is_best is not None:
        data["policy"] = {key: region.policy_at(at) for key, at in places}
        data["best"] = {key: region.best_actions(at) for key, at in places}
    return data | {"v": {key: source(region.piece.closed_form("V", at)) for key, at in places}}


def _piece(model: Model, cell: Cell) -> Piece:
    is_rational = cell.interval.is_point and not isinstance(cell.interval.low, Algebraic)
    return Piece(model, cell.result, cell.interval.low if is_rational else None)


class Region:
    """An interval, perhaps of one point, on which the formulas and the best actions stay the same.

    Where the model is invalid or has no value, `problem` says why and every value is `nan`.
    """

    def __init__(self, whole: SymbolicSolution, interval: Interval, piece: Piece) -> None:
        self._whole, self.interval, self.piece = whole, interval, piece
        self.includes_low, self.includes_high = interval.has_low, interval.has_high
        self.is_point = interval.is_point
        self.problem = piece.problem and piece.problem.diagnostics[0].message

    @property
    def low(self) -> "Expr":
        return self._whole.notation(self.interval.low)

    @property
    def high(self) -> "Expr":
        return self._whole.notation(self.interval.high)

    @property
    def bounds(self) -> tuple[float, float]:
        """Its ends as floats."""
        return float(self.interval.low), float(self.interval.high)

    def __contains__(self, value: object) -> bool:
        return self.interval.holds(from_python(value))

    def _expression(self, quantity: Quantity, at: int) -> "Expr":
        return self._whole.notation(self.piece.closed_form(quantity, at))

    @property
    def V(self) -> ByState["Expr"]:
        return ByState(self._whole.model, partial(self._expression, "V"))

    @property
    def Q(self) -> ByState["Expr"]:
        return ByChoice(self._whole.model, partial(self._expression, "Q"))

    @property
    def start_value(self) -> "Expr":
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
        return self.piece.solution.notes() if self.piece.solution else []

    def best_actions(self, position: int) -> list[Action]:
        return self._actions(self.piece.is_best, position)

    def policy_at(self, position: int) -> Action | None:
        return next(iter(self._actions(self.piece.is_taken, position)), None)

    def _actions(self, marks: Array | None, position: int) -> list[Action]:
        model = self._whole.model
        choices = () if marks is None else model.graph.choices(position)
        return [model.action(choice) for choice in choices if marks is not None and marks[choice]]

    def __str__(self) -> str:
        return PlainNotation(self._whole.names).interval(self.interval)

    def __repr__(self) -> str:
        return f"<Region: {self}>"
