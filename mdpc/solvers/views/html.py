"""A solution's values as HTML, marked up so that a report's slider can rewrite them."""

from mdpc.render.captions import value_word
from mdpc.render.columns import counted
from mdpc.render.document import USUAL
from mdpc.render.markup import Html, joined, remark, table, tag
from mdpc.solvers.solution import Solution
from mdpc.solvers.views.numbers import for_people
from mdpc.solvers.views.selection import (
    MOST_LISTED_CHOICES,
    listed_choices,
    listed_states,
    marked_choices,
)


def mark_text(solution: Solution) -> str:
    return "★ best" if solution.evaluated is None else "★ taken"


def values_table(solution: Solution, most_rows: int, *, every_action: bool = False) -> Html:
    """Cells carry their positions and choices, so that a slider can rewrite them."""
    model, marks, digits, rows = solution.model, marked_choices(solution), USUAL.digits, []
    positions = listed_states(model, most_rows)
    values = for_people(solution.V.vector.take(positions), digits)
    for position, name, value in zip(positions, model.states.names(positions), values, strict=True):
        choices = listed_choices(solution, position, None if every_action else MOST_LISTED_CHOICES)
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
    value = for_people(solution.reported(solution.start), USUAL.digits)[0]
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
