"""What a notebook shows for a model or a result. Showing a model does not solve it."""

import warnings
from functools import partial

from mdpc.base.diagnostics import SpecWarning
from mdpc.explanation.mathml import equations_of
from mdpc.learning import views as learning
from mdpc.learning.learn import Learning
from mdpc.model.model import Model
from mdpc.render.captions import describe
from mdpc.render.markup import Html, asset, remark, table, tag
from mdpc.solvers.solution import Solution
from mdpc.solvers.views import graph
from mdpc.solvers.views.marks import locate
from mdpc.solvers.views.numbers import digits_for
from mdpc.sweeps import views as sweeps
from mdpc.sweeps.sweep import Sweep
from mdpc.symbolic.solution import SymbolicSolution
from mdpc.verification.verdict import Verdict
from mdpc.visualization import tables
from mdpc.visualization.figures import figure
from mdpc.visualization.show import show

_MOST_ROWS = 24


def as_html(subject: object) -> str:
    with warnings.catch_warnings():
        # A picture that is left out says so in its place.
        warnings.simplefilter("ignore", SpecWarning)
        parts = _parts(subject)
    return str(tag("div", tag("style", asset("style.css")), *parts, class_="mdpc"))


def _parts(subject: object) -> list[Html | None]:
    picture = partial(figure, partial(show, subject), "the picture")
    match subject:
        case Model() if graph.fits_a_slide(subject):
            drawn = figure(partial(graph.whole_graph, subject), "the graph")
            return [remark(describe(subject)), drawn, equations_of(subject)]
        case Model():
            rows = [
                [subject.states.name(at), ", ".join(map(str, subject.available(at)[:12]))]
                for at in range(min(subject.state_count, 5))
            ]
            return [remark(describe(subject)), table(["first states", "actions"], rows)]
        case SymbolicSolution() if len(subject.names) == 1:
            return [picture(), tables.regions_table(subject, locate(subject.current, None))]
        case SymbolicSolution():
            return [tables.formulas_table(subject, _MOST_ROWS)]
        case Solution():
            values = tables.values_table(subject, _MOST_ROWS)
            return [picture(), tables.start_line(subject), values, *map(remark, subject.notes)]
        case Verdict():
            return [tables.verdict_card(subject), picture() if subject.comparison else None]
        case Learning():
            return [picture(), *map(remark, learning.notes_of(subject))]
        case Sweep():
            heading, *rows = sweeps.for_reading(subject, digits_for())
            rest = f"and {len(rows) - _MOST_ROWS:,} more rows" * (len(rows) > _MOST_ROWS)
            return [picture(), table(heading, rows[:_MOST_ROWS]), remark(rest)]
    raise TypeError(f"a {type(subject).__name__} has no display")
