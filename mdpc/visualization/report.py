"""One HTML file with all that is known of a model. It opens offline, and loads nothing."""

from collections.abc import Sequence
from functools import partial
from typing import Any

from mdpc import __version__
from mdpc.base.diagnostics import LimitError
from mdpc.base.files import PathLike, checked_suffix, replacing
from mdpc.claims.deciding import check
from mdpc.explanation.mathml import equations_of
from mdpc.explore.degrees import degree_in
from mdpc.lang.mdp.lower import Spec
from mdpc.model.model import Model
from mdpc.render import captions
from mdpc.render.captions import describe
from mdpc.render.grid import plane_of
from mdpc.render.markup import Html, asset, image, joined, remark, tag
from mdpc.solvers.solution import Solution
from mdpc.solvers.views import graph
from mdpc.solvers.views.marks import locate
from mdpc.symbolic.parametric_model import parameters_of
from mdpc.symbolic.solution import SymbolicSolution
from mdpc.visualization import slider, tables
from mdpc.visualization.choosing import natural_kind, picture_of, q_picture
from mdpc.visualization.figures import attempt, figure

Section = tuple[str, Html]

_MOST_ROWS, _MOST_LIVE_CELLS, _LONGEST_SPEC = 1_000, 400, 200_000
_POLICY = "default-src 'none'; img-src data:; style-src 'unsafe-inline'; script-src 'unsafe-inline'"


class Report:
    def __init__(self, html: str) -> None:
        self.html = html

    def render(self, kind: str = "html") -> bytes:
        return self.html.encode(errors="replace")

    def save(self, path: PathLike) -> None:
        checked_suffix(path, (".html", ".htm"))
        with replacing(path) as file:
            file.write(self.render())

    def _repr_html_(self) -> str:
        look = "width: 100%; height: 46em; border: 0"
        return tag("iframe", srcdoc=self.html, sandbox="allow-scripts", style=look)

    def __repr__(self) -> str:
        return f"<Report: {len(self.html):,} characters of HTML>"


def report_of(
    solution: Solution,
    symbolic: SymbolicSolution | None = None,
    state: object = None,
    *,
    policy: Any = None,
    first: Sequence[Section] = (),
    remarks: Sequence[str] = (),
) -> Report:
    """`policy` is the name of the evaluated one, if it has any. `first` goes before all else."""
    model, position = solution.model, locate(solution, state)
    is_on_a_line = symbolic is not None and len(symbolic.names) == 1
    control = live = None
    if symbolic is not None and is_on_a_line:
        try:
            control, live = slider.slider(symbolic), _live_picture(symbolic)
        except LimitError as error:
            remarks = [*remarks, f"There is no slider: {error.diagnostics[0].message}."]
    values = [control, live, tables.start_line(solution)]
    # Any action may come to be the best as the slider moves.
    values.append(tables.values_table(solution, _MOST_ROWS, every_action=control is not None))
    values += map(remark, [*remarks, *solution.notes])
    if symbolic is not None and is_on_a_line and model.graph.choices(position):
        draw = partial(_q_figure, symbolic, position, has_cursor=control is not None)
        values.append(attempt(draw, "the picture of Q"))
    own = [("Pictures", _pictures(solution, state, live is not None))]
    own.insert(control is None, ("Values and policy", joined(values)))
    sections = [*first, *(section for section in own if section[1])]
    if symbolic is not None:
        forms = partial(tables.regions_table, symbolic, position)
        if len(symbolic.names) > 1:
            forms = partial(tables.formulas_table, symbolic, _MOST_ROWS)
        sections.append(("Closed forms", forms()))
    sections.append(("Equations", equations_of(model, policy or solution.evaluated, solution.step)))
    if isinstance(model.origin, Spec) and model.origin.claims:
        claims = attempt(lambda: tables.claims_table(check(model)), "the table of claims")
        sections.append(("Claims", claims))
    if (source := model.source) is not None:
        rest = remark("The rest is left out.") if len(source.text) > _LONGEST_SPEC else None
        sections.append(("Spec", joined([tag("pre", source.text[:_LONGEST_SPEC]), rest])))
    return _page(model, sections, control and slider.script())


def _pictures(solution: Solution, state: object, has_live: bool) -> Html:
    """Those that a live picture does not stand in for."""
    kind, figures = natural_kind(solution), []
    if kind != "graph" and not (has_live and kind == "heatmap"):
        figures.append(figure(partial(picture_of, solution, kind), "the picture of the values"))
    if state is not None or not has_live or kind == "heatmap":
        figures.append(figure(partial(picture_of, solution, "graph", state), "the graph"))
    return joined(figures)


def _live_picture(symbolic: SymbolicSolution) -> Html | None:
    """One that follows the slider."""
    solution = symbolic.current
    if solution.evaluated is not None:
        return None
    if natural_kind(solution) == "heatmap":
        plane = plane_of(solution.model, 2)
        if plane.position.size <= _MOST_LIVE_CELLS:
            return slider.live_grid(symbolic, plane)
    elif graph.fits_a_slide(solution.model) and _moves_only_the_discount(symbolic):
        return attempt(partial(_live_graph, solution), "the graph")
    return None


def _moves_only_the_discount(symbolic: SymbolicSolution) -> bool:
    """Otherwise the labels on a graph's arrows would have to move too."""
    spec, name = symbolic.model.origin, symbolic.names[0]
    if not isinstance(spec, Spec) or name not in parameters_of(symbolic.model):
        return True
    return degree_in(spec.program, name) == 0


def _live_graph(solution: Solution) -> Html:
    svg = graph.whole_graph(solution.model, solution, is_live=True)._repr_svg_()
    return tag("figure", Html(svg), class_="live")


def _q_figure(symbolic: SymbolicSolution, position: int, has_cursor: bool) -> Html:
    plot = q_picture(symbolic, position)
    picture = image(plot.render("svg"), "Q against the parameter")
    (low, high), top, bottom = plot.axes[0].get_xlim(), plot.axes[0], plot.axes[-1]
    box, floor = top.get_position(), bottom.get_position().y0
    place = {"data_low": low, "data_high": high, "data_left": box.x0, "data_right": box.x1}
    style = f"top: {1 - box.y1:.2%}; bottom: {floor:.2%}"
    return tag(
        "figure", picture, tag("div", class_="cursor", style=style, **place) if has_cursor else None
    )


def _page(model: Model, sections: Sequence[Section], script: Html | None) -> Report:
    title = captions.name_of(model) or "Markov decision process"
    head = tag(
        "head",
        tag("meta", charset="utf-8"),
        tag("meta", http_equiv="Content-Security-Policy", content=_POLICY),
        tag("meta", name="viewport", content="width=device-width, initial-scale=1"),
        tag("meta", name="generator", content=f"mdpc {__version__}"),
        tag("title", title),
        tag("style", asset("style.css"), asset("report.css", "mdpc.visualization")),
    )
    anchors = [name.split()[0].lower() for name, _ in sections]
    pairs = list(zip(anchors, sections, strict=True))
    body = tag(
        "body",
        tag("h1", title),
        remark(
            "; ".join(filter(None, [describe(model), ", ".join(captions.parameters_in(model))]))
        ),
        tag("nav", *(tag("a", name, href=f"#{anchor}") for anchor, (name, _) in pairs)),
        *(tag("section", tag("h2", name), content, id=x) for x, (name, content) in pairs),
        script,
        class_="mdpc",
    )
    return Report(f"<!DOCTYPE html>\n{tag('html', head, body, lang='en')}\n")
