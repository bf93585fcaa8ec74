"""Values, closed forms, claims and verdicts as HTML."""

from collections.abc import Sequence

import numpy as np

from mdpc.claims.deciding import Outcome
from mdpc.model.model import Model
from mdpc.native.kernels import Array
from mdpc.render.captions import value_word
from mdpc.render.columns import counted
from mdpc.render.markup import Html, joined, remark, table, tag
from mdpc.solvers.solution import Solution
from mdpc.solvers.views.marks import marked_choices
from mdpc.solvers.views.numbers import digits_for, for_people
from mdpc.symbolic.notation import PlainNotation
from mdpc.symbolic.solution import SymbolicSolution
from mdpc.verification.verdict import Verdict

_MOST_CHOICES_OF_ONE, _MOST_REGIONS = 24, 40
LONGEST_FORMULA = 120


def listed_states(model: Model, most_rows: int) -> Array:
    """By index: all the states if they fit, and otherwise those nearest to the start."""
    rows = np.clip(np.diff(model.graph.first_choice[: most_rows + 1]), 1, _MOST_CHOICES_OF_ONE)
    count = max(1, int(np.searchsorted(np.cumsum(rows), most_rows, side="right")))
    return np.lexsort(model.states.words[:count].T[::-1])


def listed_choices(solution: Solution, position: int, most: int | None) -> Array:
    """All of a state's, or the best so many."""
    choices = np.array(solution.model.graph.choices(position), int)
    q, marks = solution.action_values.floats[choices], marked_choices(solution)[choices]
    return np.sort(choices[np.lexsort((-q, ~marks))][:most])


def mark_text(solution: Solution) -> str:
    return "★ best" if solution.evaluated is None else "★ taken"


def values_table(solution: Solution, most_rows: int, *, every_action: bool = False) -> Html:
    """Cells carry their positions and choices, so that a slider can rewrite them."""
    model, marks, digits, rows = solution.model, marked_choices(solution), digits_for(), []
    positions = listed_states(model, most_rows)
    values = for_people(solution.V.vector.take(positions), digits)
    for position, name, value in zip(positions, model.states.names(positions), values, strict=True):
        choices = listed_choices(solution, position, None if every_action else _MOST_CHOICES_OF_ONE)
        rest = len(model.graph.choices(position)) - len(choices)
        span = max(len(choices), 1) + bool(rest)
        head = [tag("th", name, rowspan=span), tag("td", value, rowspan=span, data_v=position)]
        if not len(choices):
            rows.append(tag("tr", *head, tag("td", "terminal", colspan=3, class_="remark")))
        for choice, q in zip(
            choices, for_people(solution.Q.vector.take(choices), digits), strict=True
        ):
            own = "best" if marks[choice] else None
            cells = [
                tag("td", model.action(choice), class_=own, data_choice=choice),
                tag("td", q, class_=own, data_choice=choice, data_q=choice),
                tag(
                    "td",
                    own and mark_text(solution),
                    class_=own,
                    data_choice=choice,
                    data_mark=choice,
                ),
            ]
            rows.append(tag("tr", *head, *cells, class_="first" if head else None))
            head = []
        if rest:
            rows.append(tag("tr", tag("td", f"and {rest:,} more", colspan=3, class_="remark")))
    rest = model.state_count - len(positions)
    left_out = f"{counted(rest, 'more state')} farther from the start are left out."
    return joined(
        [table(["state", "V", "action", "Q", ""], rows), remark(left_out) if rest else None]
    )


def start_line(solution: Solution) -> Html:
    value = for_people(solution.reported(solution.start), digits_for())[0]
    value = value if solution.verdict is None else str(solution.verdict).lower()
    how = "exact" if solution.mode == "exact" else "numeric, to the digits that bounds prove"
    how += "" if solution.step is None else f", at step {solution.step:,}"
    word = "answer" if solution.verdict is not None else f"start {value_word(solution.model)}"
    return tag(
        "p",
        f"{word}: ",
        tag("b", value, data_start=""),
        " ",
        tag("span", f"({how})", class_="remark"),
    )


def formula_text(plain: PlainNotation, form: object) -> str:
    text = str(plain(form))
    return text if len(text) <= LONGEST_FORMULA else "(a long formula)"


def regions_table(solution: SymbolicSolution, position: int) -> Html:
    plain, name = PlainNotation(solution.names), solution.model.states.name(position)
    rows = [
        [
            region,
            region.problem or formula_text(plain, region.piece.closed_form("V", position)),
            ", ".join(map(str, region.best_actions(position))),
        ]
        for region in solution.regions[:_MOST_REGIONS]
    ]
    rest = len(solution.regions) - len(rows)
    heading = ["region", f"V({name})", f"best in {name}" * (solution.current.evaluated is None)]
    return joined([table(heading, rows), remark(f"and {rest:,} more regions") if rest else None])


def formulas_table(solution: SymbolicSolution, most_rows: int) -> Html:
    """For several parameters."""
    model, plain = solution.model, PlainNotation(solution.names)
    rows = [
        [
            model.states.name(at),
            formula_text(plain, solution.piecewise("V", at)[0][1]),
            ", ".join(map(str, solution.current.best_actions(at))),
        ]
        for at in listed_states(model, most_rows).tolist()
    ]
    conditions = [f"{plain(x.formula)} {x.relation} 0" for x in solution.inequalities]
    where = remark(f"where {' and '.join(conditions)}") if conditions else None
    return joined([table(["state", "V", "best"], rows), where])


def claims_table(outcomes: Sequence[Outcome]) -> Html:
    rows = [
        [x.span.line, tag("code", x.span.text), _badge(x.verdict), "; ".join(x.details) * (not x)]
        for x in outcomes
    ]
    return table(["line", "claim", "verdict", ""], rows)


def verdict_card(verdict: Verdict) -> Html:
    diagnoses = (tag("p", tag("code", found.id), " ", found.message) for found in verdict.diagnoses)
    return joined(
        [
            tag("p", _badge(verdict.verdict), " ", verdict.summary),
            tag("pre", "\n".join(verdict.evidence)) if verdict.evidence else None,
            *diagnoses,
            *map(remark, verdict.notes),
        ]
    )


def _badge(word: str) -> Html:
    kind = "good" if word in ("pass", "holds") else "bad" if word in ("fail", "fails") else "unsure"
    sign = {"good": "✓", "bad": "✗", "unsure": "?"}[kind]
    return tag("span", f"{sign} {word}", class_=f"badge {kind}")
