"""A symbolic solution as a document. Its JSON, CSV and DataFrame are those of any Solution."""

from collections.abc import Iterator, Sequence, Sized
from functools import partial
from typing import TypeVar

from flint import fmpq

from mdpc.base.diagnostics import listing
from mdpc.base.numbers.derived import Number
from mdpc.base.numbers.intervals import Interval
from mdpc.base.numbers.numerals import parse_decimal, show, to_float
from mdpc.base.numbers.rational_functions import Formula
from mdpc.render.blocks import Figure, Lines, Picture, Section, Table
from mdpc.render.captions import describe
from mdpc.render.columns import align
from mdpc.render.document import MOST_NOTEBOOK_ROWS, Detail, Focus, require_matplotlib
from mdpc.solvers.views.document import SolutionDocument
from mdpc.solvers.views.selection import listed_states, locate
from mdpc.symbolic.algebraic import Algebraic
from mdpc.symbolic.multivariate import Condition
from mdpc.symbolic.notation import Factored, PlainNotation, monomials_of
from mdpc.symbolic.pieces import Quantity, merge_adjacent
from mdpc.symbolic.solution import Region, SymbolicSolution

_MOST_HTML_REGIONS, _LONGEST_HTML_FORMULA = 40, 120
_MOST_STATES, _MOST_CHOICES, _MOST_REGIONS, _MOST_CHANGES, _MOST_CONDITIONS = 16, 40, 41, 4, 20
_MOST_PIECES, _MOST_TERMS, _LONGEST_FORMULA = 8, 60, 400
_T = TypeVar("_T")
# Many regions of long formulas would bury what changes between them.
_FEW_REGIONS, _READABLE = 2, 80
_MIRRORED = str.maketrans(">≥", "<≤")
_RELATIONS = {">": ">", ">=": "≥", "==": "="}
_ABOUT_GAINS = "V and Q are gains; among actions of equal gain, the bias decides which are best"


class SymbolicDocument(SolutionDocument):
    # Each step of a horizon would be solved anew.
    writes_every_step = False

    def __init__(self, solution: SymbolicSolution, detail: Detail) -> None:
        super().__init__(solution, detail)
        self.symbolic = solution

    def sections(self) -> Iterator[Section]:
        """Long formulas and large models are cut short, unless everything is asked for."""
        model, report = self.solution.model, _Report(self.symbolic, self.detail.everything)
        parts = [[describe(model), report.title()]]
        if not self.detail.summary:
            parts += [*(report.regions() or [report.values()]), report.action_values()]
            parts.append([_ABOUT_GAINS] * model.objective.is_per_step)
        parts += [report.breakpoints(self.detail.summary), report.conditions(), report.start()]
        if report.is_shortened:
            parts.append(["--all shows everything, and so does --format json"])
        yield Section([Lines(lines) for lines in parts])

    def side_notes(self, form: str) -> Sequence[str]:
        step, notes = self.solution.step, super().side_notes(form)
        if self.detail.everything and step is not None and form in ("json", "csv"):
            return [*notes, f"these are the closed forms of step {step} only"]
        return notes

    def html_sections(self) -> Iterator[Section]:
        if len(self.symbolic.names) == 1:
            yield Section([Figure(partial(self.picture, "q", Focus()), "the picture")])
        position = locate(self.solution, None)
        yield Section([closed_forms_table(self.symbolic, position, MOST_NOTEBOOK_ROWS)])

    def picture(self, kind: str | None, focus: Focus) -> Picture:
        if kind not in (None, "q") or len(self.symbolic.names) > 1:
            return super().picture(kind or "q", focus)
        require_matplotlib()
        from mdpc.symbolic.plots import q_curves

        return q_curves(self.symbolic, locate(self.solution, focus.state))


def closed_forms_table(solution: SymbolicSolution, position: int, most_rows: int) -> Table:
    """One state's V in each region or, with several parameters, the V of many states."""
    model, plain = solution.model, PlainNotation(solution.names)
    if len(solution.names) > 1:
        rows = [
            [
                model.states.name(at),
                formula_text(plain, solution.piecewise("V", at)[0][1]),
                ", ".join(map(str, solution.current.best_actions(at))),
            ]
            for at in listed_states(model, most_rows).tolist()
        ]
        conditions = [f"{plain(x.formula)} {x.relation} 0" for x in solution.inequalities]
        where = [f"where {' and '.join(conditions)}"] if conditions else []
        return Table([["state", "V", "best"], *rows], below=where)
    rows = [
        [
            str(region),
            region.problem or formula_text(plain, region.piece.closed_form("V", position)),
            ", ".join(map(str, region.best_actions(position))),
        ]
        for region in solution.regions[:_MOST_HTML_REGIONS]
    ]
    name, rest = model.states.name(position), len(solution.regions) - len(rows)
    heading = ["region", f"V({name})", f"best in {name}" * (solution.evaluated is None)]
    return Table([heading, *rows], below=[f"and {rest:,} more regions"] if rest else [])


def formula_text(plain: PlainNotation, function: Number) -> str:
    text = plain(function)
    return text if len(text) <= _LONGEST_HTML_FORMULA else "(a long formula)"


class _Report:
    def __init__(self, solution: SymbolicSolution, everything: bool) -> None:
        self._solution, self._model, self._everything = solution, solution.model, everything
        self._plain, self._is_optimum = PlainNotation(solution.names), solution.evaluated is None
        self._positions: list[int] = self._model.states.order.tolist()
        self._kind = "cost" if self._model.is_in_costs else "value"
        self.is_shortened = False

    def _fits(self, count: int, most: int) -> bool:
        """Whether so many items are shown in full. If not, the report ends with a hint."""
        fits = self._everything or count <= most
        self.is_shortened |= not fits
        return fits

    def _first(self, items: Sequence[_T], most: int) -> Sequence[_T]:
        return items if self._fits(len(items), most) else items[:most]

    def _formula(self, function: Number) -> str:
        if not isinstance(function, Formula):
            text = self._plain(function)
            return text if self._fits(len(text), _LONGEST_FORMULA) else show(function)
        parts = [monomials_of(part) for part in (function.numerator, function.denominator)]
        is_short = self._fits(sum(map(len, parts)), _MOST_TERMS)
        if is_short and self._fits(len(text := self._plain(function)), _LONGEST_FORMULA):
            return text
        top, bottom = (sum(terms[-1][1]) if terms else 0 for terms in parts)
        below = f" over one of degree {bottom}" * bool(bottom)
        return f"a polynomial of degree {top}{below}"

    def title(self) -> str:
        solution, letters = self._solution, ", ".join(self._plain.symbols)
        what = f"optimal {self._kind}s" if self._is_optimum else f"{self._kind}s of the policy"
        if self._is_optimum and len(solution.names) > 1:
            what = f"{self._kind}s of the policy that is optimal at {self._point()}"
        step = "" if solution.step is None else f" at step {solution.step:,}"
        return f"{what}{step}, exact, as functions of {letters}"

    def _point(self) -> str:
        pairs = zip(self._plain.symbols, self._solution.point, strict=True)
        return ", ".join(f"{symbol} = {show(value)}" for symbol, value in pairs)

    def regions(self) -> list[list[str]]:
        regions = self._solution.regions
        shown = self._first(regions, _MOST_REGIONS)
        is_small = bool(regions) and self._fits(len(self._positions), _MOST_STATES)
        if is_small and self._is_optimum and len(regions) > _FEW_REGIONS:
            functions = (x.piece.closed_form("V", at) for x in shown for at in self._positions)
            is_small = self._fits(max(len(self._formula(x)) for x in functions), _READABLE)
        sections, last = [], None
        for region in shown:
            if region.problem:
                lines = [f"no {self._kind}s: {region.problem}"]
            else:
                lines = self._states(region) if is_small else self._changes(region, last)
                lines += (f"note: {note}" for note in region.notes)
                lines += ["(the best actions change at a later step)"] * _is_later(region, last)
                last = region
            sections.append([str(region), *(f"  {line}" for line in lines)])
        return [*sections, _more(regions, shown, "regions")] if regions else []

    def _states(self, region: Region) -> list[str]:
        rows = []
        for position in self._positions:
            value = self._formula(region.piece.closed_form("V", position))
            name = self._model.states.name(position)
            rows.append([f"V({name}) = {value}", _best(region, position)])
        return _beside(rows)

    def _changes(self, region: Region, last: Region | None) -> list[str]:
        changed = [
            at
            for at in self._positions
            if len(self._model.graph.choices(at)) > 1
            and region.best_actions(at) != (last.best_actions(at) if last else [])
        ]
        names = self._model.states.names(changed[:_MOST_CHANGES])
        lines = align([[f"{x}:", _best(region, at)] for x, at in zip(names, changed, strict=False)])
        if (rest := len(changed) - len(names)) > 0:
            lines.append(f"… and {rest:,} more states{' change' * bool(last)}")
        if self._is_optimum:
            return lines or ["the same best actions"]
        return [f"start {self._kind}: {self._formula(region.piece.closed_form('start', 0))}"]

    def values(self) -> list[str]:
        """Each state's value and action, for several parameters, where there are no regions."""
        rows = []
        for at in self._first(self._positions, _MOST_STATES):
            value = self._formula(self._solution.piecewise("V", at)[0][1])
            action = self._solution.policy_at(at) if self._is_optimum else None
            rows.append([f"V({self._model.states.name(at)}) = {value}", str(action or "")])
        return _beside(rows)

    def action_values(self) -> list[str]:
        model, solution, rows = self._model, self._solution, []
        if not self._fits(model.graph.choice_count, _MOST_CHOICES):
            return []
        for position in self._positions:
            for choice in model.graph.choices(position):
                left = model.q_name(choice)
                when = self._when_best(choice) if self._is_optimum and solution.regions else ""
                if len(pieces := self._pieces("Q", choice)) == 1:
                    rows.append([f"{left} = {pieces[0]}", when])
                else:
                    rows += [[f"{left} =", when], *([f"  {piece}"] for piece in pieces)]
        return _beside(rows)

    def _pieces(self, quantity: Quantity, at: int) -> list[str]:
        pieces = self._solution.piecewise(quantity, at)
        if len(pieces) == 1:
            return [self._formula(pieces[0][1])]
        shown = self._first(pieces, _MOST_PIECES)
        rows = [[f"{self._plain.interval(x)}:", self._formula(function)] for x, function in shown]
        return [*align(rows), *_more(pieces, shown, "pieces")]

    def _when_best(self, choice: int) -> str:
        regions = self._solution.regions
        marks = [
            (x.interval, x.piece.is_best is not None and x.piece.is_best[choice]) for x in regions
        ]
        intervals: list[Interval] = [
            x for x, is_best in merge_adjacent(marks, lambda x, y, _: x == y) if is_best
        ]
        if all(is_best or x.problem for x, (_, is_best) in zip(regions, marks, strict=True)):
            return "always best"
        where = listing(map(self._plain.interval, intervals), most=4)
        return f"best for {where}" if intervals else "never best"

    def breakpoints(self, with_states: bool) -> list[str]:
        if not (self._is_optimum and self._solution.regions):
            return []
        points, plain = self._solution.exact_breakpoints, self._plain
        if not points:
            return ["breakpoints: none"]
        shown = self._first(points, _MOST_REGIONS // 2)
        rows = [
            [f"  {plain(x)}", self._remark(x), self._changes_at(x) if with_states else ""]
            for x in shown
        ]
        return ["breakpoints:", *align(rows), *_more(points, shown, "breakpoints")]

    def _remark(self, point: Number) -> str:
        if isinstance(point, Algebraic):
            return self._plain.describe(point, in_full=self._everything)
        digits = f"{to_float(point):.9g}"
        if fmpq(point).q == 1:
            return ""
        return f"= {digits}" if parse_decimal(digits) == point else f"about {digits}"

    def _changes_at(self, point: Number) -> str:
        """The states whose best actions change at a breakpoint, as in "in A: wait → cut"."""
        beside = [x for x in self._solution.regions if point in x.interval[:2]]
        if any(region.problem for region in beside):
            return f"the {self._kind}s are defined on one side only"
        changed = [
            at
            for at in self._positions
            if len({tuple(region.best_actions(at)) for region in beside}) > 1
        ]
        shown = self._first(changed, 2)
        changes = [
            f"in {self._model.states.name(at)}: {_best(beside[0], at)} → {_best(beside[-1], at)}"
            for at in shown
        ]
        later = "at a later step" * (self._model.objective.horizon is not None)
        return "; ".join([*changes, *_more(changed, shown, "states")]) or later

    def conditions(self) -> list[str]:
        if self._solution.regions:
            return []
        conditions = self._solution.inequalities
        what = "the policy is optimal, and these hold," if self._is_optimum else "these hold"
        if not conditions:
            return [f"{what} wherever the parameters lie in their intervals"]
        shown = self._first(conditions, _MOST_CONDITIONS)
        lines = [f"  {self._condition(condition)}" for condition in shown]
        return [f"{what} while", *lines, *_more(conditions, shown, "conditions")]

    def _condition(self, condition: Condition) -> str:
        """An inequality with its negative terms moved to the other side."""
        relation, terms = _RELATIONS[condition.relation], monomials_of(condition.formula.numerator)
        if len(Factored.of(condition.formula).above) > 1 or len(terms) > _MOST_TERMS:
            return f"{self._formula(condition.formula)} {relation} 0"
        sides = [[(abs(c), e) for c, e in terms if (c > 0) == is_left] for is_left in (True, False)]
        left, right = (self._plain.sum(side) if side else "0" for side in sides)
        if not any(any(powers) for _, powers in sides[0]):
            left, right, relation = right, left, relation.translate(_MIRRORED)
        return f"{left} {relation} {right}"

    def start(self) -> list[str]:
        pieces, label = self._pieces("start", 0), f"start {self._model.value_noun}"
        lines = (
            [f"{label}:", *(f"  {x}" for x in pieces)] if pieces[1:] else [f"{label}: {pieces[0]}"]
        )
        current = self._solution.current
        return [*lines, f"at {self._point()}: {show(current.reported(current.start).number(0))}"]


def _more(items: Sized, shown: Sized, noun: str) -> list[str]:
    rest = len(items) - len(shown)
    return [f"… and {rest:,} more {noun}"] * bool(rest)


def _best(region: Region, position: int) -> str:
    best, taken = region.best_actions(position), region.policy_at(position)
    names = listing(sorted(best, key=lambda action: action != taken), most=6)
    return f"tie: {names}" if best[1:] else names


def _is_later(region: Region, last: Region | None) -> bool:
    """Whether two regions differ only in the best actions at a later step of the horizon."""
    if last is None or region.piece.is_best is None or region.piece.model.objective.horizon is None:
        return False
    differs = region.piece.optimal_policies != last.piece.optimal_policies
    return differs and bool((region.piece.is_best == last.piece.is_best).all())


def _beside(rows: Sequence[Sequence[str]]) -> list[str]:
    """Aligns the remarks after short formulas, leaving out of account those after long ones."""
    is_short = [len(row) > 1 and len(row[0]) <= 60 for row in rows]
    aligned = iter(align([row for row, short in zip(rows, is_short, strict=True) if short]))
    return [
        next(aligned) if short else "  ".join(row).rstrip()
        for row, short in zip(rows, is_short, strict=True)
    ]
