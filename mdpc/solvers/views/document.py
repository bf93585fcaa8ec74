"""A Solution as a document. Only the text is here, so that printing it imports little."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import partial
from typing import TYPE_CHECKING

import numpy as np

from mdpc.base.numbers.numerals import show
from mdpc.model.graph import entries_of_rows
from mdpc.native.kernels import Array
from mdpc.render.blocks import Block, Figure, Lines, Picture, Remark, Section, Table
from mdpc.render.captions import describe
from mdpc.render.columns import align, counted, width
from mdpc.render.document import MOST_NOTEBOOK_ROWS, USUAL, Detail, Document, Focus
from mdpc.render.grid import Grid, as_grid, symbols
from mdpc.solvers.solution import Solution
from mdpc.solvers.vectors import Bounds, Vector
from mdpc.solvers.views.numbers import briefly, for_people

if TYPE_CHECKING:
    from mdpc.render.encoding import Row

_MOST_CHOICES, _MOST_STATES, _SAMPLE = 80, 150, 10
_MOST_GRID_CELLS, _WIDEST_GRID = 2_500, 180
_GRID_DIGITS = 3
_MOST_SHARES = 8
_ABOUT_MEASURES = "the totals of the measures are in the CSV of --summary, and in JSON"
_NO_START = "no episode is in the start at this step"
_ABOUT_RANKS = "the domains are vast, so a state's index is its rank among those reachable"


class ReportDocument(Document):
    """A document about a solved model, which can therefore be an HTML report.

    The report shows `findings`, and then all that is known of the solution `exact`.
    """

    exact: Solution | None

    def findings(self, focus: Focus) -> Iterable[Section]:
        return ()


class SolutionDocument(ReportDocument):
    kinds = ("graph", "heatmap", "curves", "bars", "q", "returns", "report")
    # Whether JSON and CSV have all the steps of a horizon when everything is asked for.
    writes_every_step = True

    def __init__(self, solution: Solution, detail: Detail) -> None:
        self.solution = self.exact = solution
        self.detail, self._every_step = detail, detail.everything and self.writes_every_step

    def sections(self) -> Iterator[Section]:
        solution, model = self.solution, self.solution.model
        blocks: list[Block] = [Lines([describe(model), _method(solution)])]
        notes = list(solution.notes)
        if not self.detail.summary:
            grids = _grids(solution)
            blocks += [*grids, *_tables(solution, self.detail, has_grid=bool(grids))]
            if model.states.is_ranked:
                notes.append(_ABOUT_RANKS)
        start = _start(solution, self.detail.digits) if solution.has_start else _NO_START
        yield Section([*blocks, Lines([start, *(f"note: {note}" for note in notes)])])
        if totals := measure_blocks(solution, self.detail.digits):
            yield Section(totals)
        yield from analysis_sections(solution, self.detail)

    def side_notes(self, form: str) -> Sequence[str]:
        is_left_out = form == "csv" and not self.detail.summary and self.solution.measure_totals
        notes = [*super().side_notes(form), *[_ABOUT_MEASURES] * bool(is_left_out)]
        if form == "csv" and "rules" in self.solution.analyses and not self.detail.summary:
            notes.append("the rules are\n" + self.solution.rules.document(self.detail).text())
        return notes

    def notes(self) -> Sequence[str]:
        return self.solution.notes

    def html_sections(self) -> Iterator[Section]:
        from mdpc.solvers.views.html import start_line, values_table

        picture = Figure(partial(self.picture, None, Focus()), "the picture")
        values = (
            start_line(self.solution),
            values_table(self.solution.whole or self.solution, MOST_NOTEBOOK_ROWS),
        )
        yield Section(
            [picture, *values, *measure_blocks(self.solution), *map(Remark, self.notes())]
        )
        yield from analysis_sections(self.solution, self.detail, is_html=True)

    def picture(self, kind: str | None, focus: Focus) -> Picture:
        from mdpc.solvers.views.pictures import picture_of
        from mdpc.solvers.views.selection import locate

        solution = self.solution.current
        if kind == "returns" or (kind is None and "risk" in solution.analyses):
            return solution.returns.document().picture(kind, focus)
        if solution.whole and focus.state is not None:
            position = locate(solution, focus.state)
            focus = focus._replace(state=solution.whole.model.states.name(position))
        return picture_of(solution.whole or solution, kind, focus)

    def data(self) -> Mapping[str, object]:
        from mdpc.solvers.views.data import json_members

        return json_members(self.solution, self.detail.summary, self._every_step)

    def rows(self) -> Iterable["Row"]:
        from mdpc.solvers.views.data import choice_table, summary_table

        if self.detail.summary:
            return summary_table(self.solution)
        return choice_table(self.solution, self._every_step)

    def columns(self) -> Mapping[str, object]:
        from mdpc.solvers.views.data import frame_columns

        return frame_columns(self.solution)


def measure_blocks(solution: Solution, digits: int = USUAL.digits) -> list[Block]:
    """The table of the measures' totals, if there are any."""
    if not solution.measure_totals:
        return []
    from mdpc.solvers.views.measures import measure_table

    return [measure_table(solution, digits)]


def analysis_sections(
    solution: Solution, detail: Detail, *, is_html: bool = False
) -> Iterator[Section]:
    """For `--occupancy`, `--risk` and `--rules`."""
    if solution.analyses:
        from mdpc.solvers.views.analyses import sections

        yield from sections(solution, detail, is_html=is_html)


def _method(solution: Solution) -> str:
    kind = "costs" if solution.model.is_in_costs else "values"
    what = f"optimal {kind}" if solution.evaluated is None else f"{kind} of the policy"
    if solution.is_soft_optimum:
        what = f"soft optimal {kind}"
    if solution.is_constrained:
        what = f"{kind} of the optimal policy under the requirements"
    if solution.step is not None:
        what += f" at step {solution.step:,}"
    values = solution.values
    if not isinstance(values, Bounds):
        return f"{what}, exact"
    finite = np.isfinite(values.floats)
    widest = np.subtract(values.upper, values.lower, out=np.zeros(len(finite)), where=finite).max()
    if solution.is_constrained and solution.has_start:
        widest = max(widest, float(np.ptp(np.array(solution.start_bounds))))
    return f"{what}, numeric, with proved bounds at most {widest * 1.05:.2g} apart"


def _start(solution: Solution, digits: int) -> str:
    start = solution.reported(solution.start)
    if solution.verdict is not None:
        return f"start value: {str(solution.verdict).lower()}"
    line = f"start {solution.model.value_noun}: {for_people(start, digits)[0]}"
    if isinstance(start, Bounds) and start.lower[0] != start.upper[0]:
        line += f", between {float(start.lower[0])!r} and {float(start.upper[0])!r}"
    return line


def _tables(solution: Solution, detail: Detail, has_grid: bool) -> list[Block]:
    """Every choice of a small model, every state of a larger one, and a sample of the largest."""
    model, digits = solution.model, detail.digits
    count, choices = (
        len(solution.V),
        len(solution.Q) if solution.whole else model.graph.choice_count,
    )
    is_small = choices <= _MOST_CHOICES and count <= _MOST_STATES
    if detail.everything or is_small:
        return [Table(_by_choice(solution, model.states.order, digits))]
    hint = "--all shows every Q, and so do --format csv and --format json"
    if has_grid:
        return [Remark(hint)]
    if count <= _MOST_STATES:
        return [Table(_by_state(solution, model.states.order, digits)), Remark(hint)]
    nearest = np.sort(model.states.order)[:_SAMPLE] if solution.whole else np.arange(_SAMPLE)
    rows = _by_state(solution, nearest, digits)
    rest = f"… and {count - _SAMPLE:,} more states, farther from the start; {hint}"
    return [Table(rows, below=[rest]), Lines([] if solution.whole else _overview(solution, digits))]


def _state_columns(solution: Solution) -> dict[str, Vector]:
    if solution.relative is None:
        return {"V": solution.V.vector}
    return {"gain": solution.V.vector, "bias": solution.reported(solution.relative.values)}


def _choice_columns(solution: Solution) -> dict[str, Vector]:
    if solution.relative is None:
        return {"Q": solution.Q.vector, "advantage": solution.advantage.vector}
    bias = solution.reported(solution.relative.action_values)
    return {"its gain": solution.Q.vector, "its bias": bias}


def _cells(columns: dict[str, Vector], places: Array, digits: int) -> list[tuple[str, ...]]:
    return list(zip(*(for_people(x.take(places), digits) for x in columns.values()), strict=True))


def _by_choice(solution: Solution, positions: Array, digits: int) -> list[list[str]]:
    model = solution.model
    first, choices = entries_of_rows(model.graph.first_choice, positions)
    per_state, per_choice = _state_columns(solution), _choice_columns(solution)
    values, q = _cells(per_state, positions, digits), _cells(per_choice, choices, digits)
    rows = [["state", *per_state, "action", *per_choice, ""]]
    for nth, name in enumerate(model.states.names(positions)):
        head, marks = [name, *values[nth]], _marks(solution, int(positions[nth]))
        if not marks:
            rows.append([*head, _no_action(solution)])
        for at, mark in enumerate(marks, int(first[nth])):
            rows.append([*head, str(model.action(choices[at])), *q[at], mark])
            head = [""] * len(head)
    return rows


def _no_action(solution: Solution) -> str:
    is_over = solution.step is not None and solution.step == solution.model.horizon
    return "(no step is left)" if is_over else "(terminal)"


def _marks(solution: Solution, position: int) -> list[str]:
    choices = solution.model.graph.choices(position)
    if solution.evaluated is None:
        tie = "= tie" if solution.mode == "exact" else "≈ tie"
        pick, is_best = solution.choices[position], solution.is_best
        return ["← best" if c == pick else tie if is_best[c] else "" for c in choices]
    first, taken, weights = solution.evaluated
    entries = np.arange(first[position], first[position + 1])
    shares = dict(zip(taken[entries].tolist(), weights.exact_at(entries), strict=True))
    return [
        "" if c not in shares else "← taken" if len(shares) == 1 else f"← with {show(shares[c])}"
        for c in choices
    ]


def _by_state(solution: Solution, positions: Array, digits: int) -> list[list[str]]:
    columns = _state_columns(solution)
    values, names = _cells(columns, positions, digits), solution.model.states.names(positions)
    rows = [["state", *columns, "best" if solution.evaluated is None else "policy"]]
    for position, name, value in zip(positions.tolist(), names, values, strict=True):
        actions = [str(solution.model.action(choice)) for choice in _shown(solution, position)]
        if solution.is_soft_optimum and isinstance(mix := solution.policy_at(position), dict):
            chances = {str(action): chance for action, chance in mix.items()}
            actions = [f"{action} {chances[action]:.3g}" for action in actions]
        more = f" and {len(actions) - 4:,} more" if len(actions) > 4 else ""
        rows.append([name, *value, ", ".join(actions[:4]) + more or _no_action(solution)])
    return rows


def _shown(solution: Solution, position: int) -> list[int]:
    """What a policy takes, likeliest first, or the optimal policy's choice and then its ties."""
    if solution.evaluated is not None:
        first, taken, weights = solution.evaluated
        own = slice(first[position], first[position + 1])
        order = np.argsort(-weights.rounded.values[own], kind="stable")
        choices: list[int] = taken[own][order].tolist()
        return choices
    best = [c for c in solution.model.graph.choices(position) if solution.is_best[c]]
    return sorted(best, key=lambda choice: choice != solution.choices[position])


def _overview(solution: Solution, digits: int) -> list[str]:
    model, (what, vector) = solution.model, _state_columns(solution).popitem()
    floats = vector.floats
    extremes = np.array([np.argmin(floats), np.argmax(floats)])
    values, names = for_people(vector.take(extremes), digits), model.states.names(extremes)
    rows = [
        [word, value, f"in {name}"]
        for word, value, name in zip(
            (f"lowest {what}", f"highest {what}"), values, names, strict=True
        )
    ]
    lines = align(rows)
    if solution.evaluated is None and len(model.actions) > 1:
        picks = model.action_of_choice[solution.choices[solution.choices >= 0]]
        counts = np.bincount(picks, minlength=len(model.actions))
        common = [n for n in np.argsort(-counts, kind="stable")[:_MOST_SHARES] if counts[n]]
        shares = [[f"  {model.actions[n]}", counted(int(counts[n]), "state")] for n in common]
        lines += ["the policy's most common actions:", *align(shares)]
    return lines


def _grids(solution: Solution) -> list[Table]:
    """The values and the policy of a small model of two variables, if they fit a terminal."""
    model = solution.model
    grid = (
        as_grid(model)
        if model.state_count <= _MOST_GRID_CELLS and not model.states.layout.has_step
        else None
    )
    if grid is None or grid.position.size > _MOST_GRID_CELLS:
        return []
    marks, has_arrows = symbols(model, grid), grid.moves is not None
    cells, is_soft = [], solution.is_soft_optimum
    for position in range(model.state_count):
        shown = [marks[model.action_of_choice[choice]] for choice in _shown(solution, position)]
        cells.append("".join(shown if has_arrows and not is_soft else shown[:1]) or "■")
    title = "best actions" if has_arrows and solution.evaluated is None else "policy"
    title = "likeliest action" if is_soft else title
    key = "  ".join(f"{x} {action}" for x, action in zip(marks, model.actions, strict=True))
    name, vector = _state_columns(solution).popitem()
    has_terminal = any(cells[at] == "■" for at in model.states.order.tolist())
    tables = [
        _grid_table(grid, briefly(vector, _GRID_DIGITS), f"{name}, rounded", []),
        _grid_table(grid, cells, title + " (■ is terminal)" * has_terminal, [key] * has_arrows),
    ]
    lines = (line for table in tables for line in [*align(table.rows, table.right), *table.below])
    return tables if max(map(width, lines)) <= _WIDEST_GRID else []


def _grid_table(grid: Grid, cells: list[str], title: str, below: list[str]) -> Table:
    down, along = grid.variables
    rows = [[f"{down.name}\\{along.name}", *map(along.label, grid.column_values)]]
    for value, positions in zip(grid.row_values, grid.position.tolist(), strict=True):
        rows.append([down.label(value), *("·" if at < 0 else cells[at] for at in positions)])
    return Table(rows, right=range(len(rows[0])), above=[title], below=below)
