"""What `--occupancy`, `--risk` and `--rules` add to a solution's document."""

from collections.abc import Iterator

import numpy as np

from mdpc.model.graph import entries_of_rows
from mdpc.model.time_expansion import across_steps
from mdpc.render.blocks import Remark, Section, Table
from mdpc.render.document import USUAL, Detail, Document
from mdpc.solvers.solution import Solution
from mdpc.solvers.views.numbers import for_people

_MOST_STATES, _SAMPLE = 80, 10
_ABOUT_TIES = (
    "some actions tie; this is for the optimal policy that is shown, and others may differ"
)


def documents(solution: Solution, detail: Detail = USUAL) -> dict[str, Document]:
    """Of the results that are about the whole policy, by title."""
    found: dict[str, Document] = {}
    if "risk" in solution.analyses:
        found["Risk"] = solution.returns.document(detail)
    if "rules" in solution.analyses:
        found["Rules"] = solution.rules.document(detail)
    return found


def sections(solution: Solution, detail: Detail, *, is_html: bool = False) -> Iterator[Section]:
    """They have titles only in HTML."""
    ties = [Remark(_ABOUT_TIES)] if _has_ties(solution) else []
    if "occupancy" in solution.analyses:
        yield Section([_occupancy_table(solution, detail), *ties], "Occupancy" * is_html)
        ties = []
    for title, document in documents(solution, detail).items():
        parts = document.html_sections() if is_html else document.sections()
        blocks = [block for part in parts for block in part.blocks]
        yield Section([*blocks, *(ties if title == "Risk" else [])], title * is_html)


def _has_ties(solution: Solution) -> bool:
    acting = np.count_nonzero(~solution.model.graph.is_terminal())
    return solution.evaluated is None and bool(np.count_nonzero(solution.is_best) > acting)


def _occupancy_table(solution: Solution, detail: Detail) -> Table:
    """The states that are visited, or the most visited of many, with the actions taken there."""
    model, occupancy = solution.model, solution.occupancy
    visits = occupancy.vector.floats
    # Of a time-expanded model, each state is listed once for all steps.
    listed = np.unique(across_steps(model)[0], True)[1] if solution.whole else model.states.order
    positions, below = listed[visits[listed] > 0], []
    if not detail.everything and len(positions) > (_SAMPLE if detail.summary else _MOST_STATES):
        below = [f"… and {len(positions) - _SAMPLE:,} more that are visited less; --all shows them"]
        positions = positions[np.argsort(-visits[positions], kind="stable")[:_SAMPLE]]
    first, choices = entries_of_rows(model.graph.first_choice, positions)
    taken = occupancy.actions.vector.take(choices)
    is_taken, uses = taken.floats > 0, for_people(taken, detail.digits)
    title = "visits" if model.discount == 1 else "discounted visits"
    rows = [["state", "long-run share" if model.objective.is_per_step else title, "action"]]
    texts = for_people(occupancy.vector.take(positions), detail.digits)
    for nth, (name, text) in enumerate(zip(model.states.names(positions), texts, strict=True)):
        used = [at for at in range(first[nth], first[nth + 1]) if is_taken[at]]
        text = uses[used[0]] if len(used) == 1 and solution.step is None else text
        actions = [
            f"{model.action(choices[at])}" + f" {uses[at]}" * (uses[at] != text) for at in used
        ]
        rows.append([name, text, ", ".join(actions)])
    return Table(rows, below=below)
