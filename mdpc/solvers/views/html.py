"""A solution's values as HTML that needs no script."""

import numpy as np

from mdpc.native.kernels import Array
from mdpc.render.captions import value_word
from mdpc.render.columns import counted
from mdpc.render.document import USUAL
from mdpc.render.markup import Html, cell, joined, remark, table, tag
from mdpc.render.numbers import brief, equation, rounded
from mdpc.solvers.solution import Solution
from mdpc.solvers.vectors import Exact, Vector
from mdpc.solvers.views.numbers import digits_for, for_people
from mdpc.solvers.views.selection import (
    MOST_LISTED_CHOICES,
    listed_choices,
    listed_states,
    marked_choices,
)

BEST = "★ best"


def value_columns(solution: Solution) -> tuple[dict[str, Vector], dict[str, Vector]]:
    """By heading: the numbers of each state, and those of each choice."""
    v, q = solution.V.vector, solution.Q.vector
    if solution.relative is None:
        return {"V": v}, {"Q": q}
    bias, action_bias = map(solution.reported, solution.relative)
    return {"gain": v, "bias": bias}, {"its gain": q, "its bias": action_bias}


def value_texts(solution: Solution, vector: Vector) -> list[str]:
    """Rounded numbers have the digits that the solution's tolerance asks for."""
    digits = digits_for(solution.accuracy.tolerance)
    texts = for_people(vector, digits)
    if isinstance(vector, Exact) and digits > USUAL.digits:
        texts = [
            f"{text.partition('≈')[0]}≈ {rounded(x, digits)}" if "≈" in text else text
            for text, x in zip(texts, vector.floats.tolist(), strict=True)
        ]
    return [text.replace("-", "−").replace("inf", "∞") for text in texts]


def mark_texts(solution: Solution, choices: Array) -> list[str]:
    """A star for each best choice or, under a policy, the probability of each that it takes."""
    marks = marked_choices(solution)[choices]
    if (policy := solution.evaluated) is None:
        return [BEST * mark for mark in marks.tolist()]
    entry = np.zeros(solution.model.graph.choice_count, int)
    entry[policy.choices] = np.arange(len(policy.choices))
    entries, texts = entry[choices[marks]], np.full(len(choices), "", object)
    shares, firsts, kinds = np.unique(policy.weights.rounded.values[entries], True, True)
    is_exact = policy.weights.is_rational and not (
        solution.mode == "numeric" and (solution.is_constrained or solution.is_soft_optimum)
    )
    weights = policy.weights.exact_at(entries[firsts]) if is_exact else shares.tolist()
    known = [equation("π", brief(x)) if policy.mixes else "★ taken" for x in weights]
    texts[marks] = np.array(known, object)[kinds]
    return list(texts)


def values_table(solution: Solution, most_rows: int) -> Html:
    """The states nearest to the start, each with its best actions."""
    model, (of_state, of_choice), rows = solution.model, value_columns(solution), []
    positions = listed_states(model, most_rows)
    listed = [listed_choices(solution, at, MOST_LISTED_CHOICES) for at in positions]
    every = np.concatenate(listed)
    values = zip(
        *(value_texts(solution, x.take(positions)) for x in of_state.values()), strict=True
    )
    numbers = (value_texts(solution, x.take(every)) for x in of_choice.values())
    lines = zip(map(model.action, every), *numbers, mark_texts(solution, every), strict=True)
    for position, own, choices in zip(positions, values, listed, strict=True):
        rest = len(model.graph.choices(position)) - len(choices)
        head = [model.states.name(position), *own]
        if not len(choices):
            rows.append(tag("tr", *map(cell, head), cell("terminal", "remark"), class_="first"))
        for nth in range(len(choices)):
            line = next(lines)
            cells = (cell(x, "best" if line[-1] else "") for x in line)
            rows.append(tag("tr", *map(cell, head), *cells, class_=None if nth else "first"))
            head = [""] * len(head)
        if rest:
            rows.append(tag("tr", *map(cell, head), cell(f"and {rest:,} more", "remark")))
    rest = model.state_count - len(positions)
    left_out = f"{counted(rest, 'more state')} farther from the start are left out."
    heading = ["state", *of_state, "action", *of_choice, ""]
    return joined([table(heading, rows), remark(left_out) if rest else None])


def start_line(solution: Solution) -> Html:
    value = value_texts(solution, solution.reported(solution.start))[0]
    value = value if solution.verdict is None else str(solution.verdict).lower()
    how = "exact" if solution.mode == "exact" else "numeric, to the digits that bounds prove"
    step = "" if solution.step is None else f", at step {solution.step:,}"
    word = "answer" if solution.verdict is not None else f"start {value_word(solution.model)}"
    return tag(
        "p",
        f"{word}: ",
        tag("b", value, data_start=""),
        " ",
        tag("span", "(", tag("span", how, data_method=""), f"{step})", class_="remark"),
        class_="headline",
    )
